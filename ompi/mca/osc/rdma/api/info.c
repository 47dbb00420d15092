#include "ompi/mca/osc/rdma/api/info.h"

#include <ctype.h>
#include <stdlib.h>

#include "ompi/mca/osc/rdma/core/settings.h"
#include "opal/mca/common/oriel/host/mpi/info.h"

typedef struct {
    char text[OPAL_MAX_INFO_VAL + 1];
} value_t;

static value_t normalized(const char *text)
{
    value_t value = {{0}};
    for (size_t length = 0; *text != '\0' && length < OPAL_MAX_INFO_VAL; text++) {
        if (!isspace((unsigned char) *text)) {
            value.text[length++] = (char) tolower((unsigned char) *text);
        }
    }
    return value;
}

/* Empty if the key is not set. */
static value_t value_of(opal_info_t *info, const char *key)
{
    value_t raw = {{0}};
    if (info != NULL) {
        oriel_host_info_get(info, key, raw.text);
    }
    return normalized(raw.text);
}

static bool to_flag(const char *text, bool otherwise)
{
    if (strcmp(text, "true") == 0 || strcmp(text, "yes") == 0 || strcmp(text, "1") == 0) {
        return true;
    }
    return otherwise && strcmp(text, "false") != 0 && strcmp(text, "no") != 0
           && strcmp(text, "0") != 0;
}

bool oriel_info_flag(opal_info_t *info, const char *key, bool otherwise)
{
    return to_flag(value_of(info, key).text, otherwise);
}

size_t oriel_info_alignment(opal_info_t *info, size_t least)
{
    value_t value = value_of(info, "mpi_minimum_memory_alignment");
    char *end = NULL;
    unsigned long long asked = strtoull(value.text, &end, 10);
    return *end == '\0' && asked > least && (asked & (asked - 1)) == 0 ? asked : least;
}

static bool is_ordering(const char *text)
{
    if (strcmp(text, "none") == 0) {
        return true;
    }
    for (;; text += 4) {
        if ((text[0] != 'r' && text[0] != 'w') || text[1] != 'a'
            || (text[2] != 'r' && text[2] != 'w')) {
            return false;
        }
        if (text[3] != ',') {
            return text[3] == '\0';
        }
    }
}

static char *flag_text(bool flag)
{
    return flag ? "true" : "false";
}

/* For hints that only promise what Oriel does not depend on. */
static oriel_info_text_t accept_hint(opal_infosubscriber_t *object, oriel_info_text_t key,
                                     oriel_info_text_t value)
{
    (void) object;
    (void) key;
    return value;
}

static oriel_info_text_t set_no_locks(opal_infosubscriber_t *object, oriel_info_text_t key,
                                      oriel_info_text_t value)
{
    (void) key;
    ompi_win_t *win = (ompi_win_t *) object;
    bool no_locks = to_flag(normalized(value).text, !ompi_win_allow_locks(win));
    win->w_flags = (uint16_t) (no_locks ? win->w_flags | OMPI_WIN_NO_LOCKS
                                        : win->w_flags & ~OMPI_WIN_NO_LOCKS);
    return flag_text(no_locks);
}

static void subscribe(ompi_win_t *win, const char *key, const char *value,
                      opal_key_interest_callback_t *callback)
{
    opal_infosubscribe_subscribe(&win->super, (char *) key, (char *) value, callback);
}

void oriel_info_subscribe(ompi_win_t *win, opal_info_t *info, bool noncontiguous)
{
    /* The host has copied all of the user's keys, and would report them as they were given. That
     * copy may be `info` itself, so it goes last. */
    opal_info_t *copy = win->super.s_info;
    win->super.s_info = OBJ_NEW(opal_info_t);

    value_t ordering = value_of(info, "accumulate_ordering");
    bool same_op = strcmp(value_of(info, "accumulate_ops").text, "same_op") == 0;
    subscribe(win, "oriel_version", ORIEL_VERSION, accept_hint);
    subscribe(win, "no_locks",
              flag_text(oriel_info_flag(info, "no_locks", oriel_settings.no_locks)), set_no_locks);
    subscribe(win, "accumulate_ordering",
              is_ordering(ordering.text) ? ordering.text : "rar,raw,war,waw", accept_hint);
    subscribe(win, "accumulate_ops", same_op ? "same_op" : "same_op_no_op", accept_hint);
    subscribe(win, "same_size", flag_text(oriel_info_flag(info, "same_size", false)), accept_hint);
    subscribe(win, "same_disp_unit", flag_text(oriel_info_flag(info, "same_disp_unit", false)),
              accept_hint);
    subscribe(win, "acc_single_intrinsic", flag_text(oriel_module_of(win)->window.native_atomics),
              accept_hint);
    subscribe(win, "alloc_shared_noncontig", flag_text(noncontiguous), accept_hint);
    OBJ_RELEASE(copy);
}
