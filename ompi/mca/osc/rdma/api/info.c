#include "ompi/mca/osc/rdma/api/info.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

#include "ompi/mca/osc/rdma/base/settings.h"
#include "ompi/mca/osc/rdma/compat/info.h"

static const char alignment_key[] = "mpi_minimum_memory_alignment";
static const char granularity_key[] = "mpi_accumulate_granularity";

static opal_infosubscriber_t lender; /* of all windows' subscribers */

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
        oriel_compat_info_get(info, key, raw.text);
    }
    return normalized(raw.text);
}

/* Negative unless it is a whole number in decimal. */
static long long to_number(const char *text)
{
    char *end = NULL;
    errno = 0;
    long long number = strtoll(text, &end, 10);
    return end != text && *end == '\0' && errno == 0 ? number : -1;
}

/* Whether `text` is one of the words of `list`, which are separated by commas. */
static bool is_among(const char *text, size_t length, const char *list)
{
    for (;; list++) {
        size_t word = strcspn(list, ",");
        if (word == length && strncmp(text, list, length) == 0) {
            return true;
        }
        if (*(list += word) == '\0') {
            return false;
        }
    }
}

static bool is_one_of(const char *text, const char *list)
{
    return is_among(text, strlen(text), list);
}

static bool is_subset_of(const char *text, const char *list)
{
    for (;; text++) {
        size_t word = strcspn(text, ",");
        if (!is_among(text, word, list)) {
            return false;
        }
        if (*(text += word) == '\0') {
            return true;
        }
    }
}

static const char *flag_text(bool flag)
{
    return flag ? "true" : "false";
}

/* A reader gives the text to report for a value, or NULL if the value is invalid. */
typedef const char *reader_t(const char *text);

static const char *read_flag(const char *text)
{
    long long number = to_number(text);
    bool flag = number > 0 || is_one_of(text, "true,yes");
    return flag || number == 0 || is_one_of(text, "false,no") ? flag_text(flag) : NULL;
}

static const char *read_ordering(const char *text)
{
    return strcmp(text, "none") == 0 || is_subset_of(text, "rar,raw,war,waw") ? text : NULL;
}

static const char *read_operations(const char *text)
{
    return is_one_of(text, "same_op,same_op_no_op") ? text : NULL;
}

static const char *read_size(const char *text)
{
    return to_number(text) >= 0 ? text : NULL;
}

static const char *read_alignment(const char *text)
{
    long long number = to_number(text);
    return number > 0 && (number & (number - 1)) == 0 ? text : NULL;
}

static const char *read_kinds(const char *text)
{
    static const char known[] = "system,mpi,mpi:alloc_mem,mpi:win_allocate,mpi:win_allocate_shared";
    return is_subset_of(text, known) ? text : NULL;
}

bool oriel_info_flag(opal_info_t *info, const char *key, bool otherwise)
{
    const char *flag = read_flag(value_of(info, key).text);
    return flag != NULL ? strcmp(flag, "true") == 0 : otherwise;
}

size_t oriel_info_alignment(opal_info_t *info, size_t least)
{
    value_t value = value_of(info, alignment_key);
    size_t asked = read_alignment(value.text) != NULL ? (size_t) to_number(value.text) : 0;
    return asked > least ? asked : least;
}

bool oriel_info_is_elementwise(opal_info_t *info)
{
    long long bytes = to_number(value_of(info, granularity_key).text);
    return bytes > 0 && bytes <= (long long) sizeof(uint64_t);
}

/* The reader of a key that MPI_Win_set_info may change; NULL for any other. */
static reader_t *reader_of_changes(const oriel_module_t *module, const char *key)
{
    if (is_one_of(key, "no_locks,blocking_fence,same_size,same_disp_unit,alloc_shared_noncontig")) {
        return read_flag;
    }
    if (strcmp(key, "accumulate_ordering") == 0) {
        return read_ordering;
    }
    if (strcmp(key, "accumulate_ops") == 0) {
        return read_operations;
    }
    /* With RDMA it has chosen how all ranks accumulate. */
    return strcmp(key, granularity_key) == 0 && !module->window.may_use_rdma ? read_size : NULL;
}

static void take_effect(ompi_win_t *win, const char *key, const char *text)
{
    bool flag = strcmp(text, "true") == 0;
    if (strcmp(key, "no_locks") == 0) {
        /* Not OMPI_WIN_NO_LOCKS, with which the host would refuse a lock and name no cause. */
        oriel_module_of(win)->no_locks = flag;
    } else if (strcmp(key, "blocking_fence") == 0) {
        oriel_module_of(win)->fence_sleeps = flag;
    }
}

static oriel_info_text_t report(ompi_win_t *win, const char *key, const char *text)
{
    take_effect(win, key, text);
    return oriel_compat_report_set(win->super.s_info, key, text);
}

/* An invalid value, or one that comes too late, leaves the present one. */
static oriel_info_text_t change(opal_infosubscriber_t *object, oriel_info_text_t key,
                                oriel_info_text_t text)
{
    if (object == &lender || oriel_compat_report_hides(object->s_info, key)) {
        return NULL;
    }
    ompi_win_t *win = (ompi_win_t *) object;
    value_t present = value_of(object->s_info, key);
    value_t asked = normalized(text);
    reader_t *read = reader_of_changes(oriel_module_of(win), key);
    const char *accepted = read != NULL ? read(asked.text) : NULL;
    if (present.text[0] == '\0') {
        return NULL;
    }
    oriel_info_text_t in_effect = report(win, key, accepted != NULL ? accepted : present.text);
    if (in_effect != NULL && strcmp(in_effect, text) != 0) {
        oriel_compat_report_overrule(object->s_info, key);
    }
    return in_effect;
}

void oriel_info_init(void)
{
    static const char *const keys[] = {"oriel_version",
                                       "no_locks",
                                       "blocking_fence",
                                       "same_size",
                                       "same_disp_unit",
                                       "accumulate_ordering",
                                       "accumulate_ops",
                                       granularity_key,
                                       "acc_single_intrinsic",
                                       "alloc_shared_noncontig",
                                       "mpi_memory_alloc_kinds",
                                       "mpi_assert_memory_alloc_kinds",
                                       alignment_key};
    OBJ_CONSTRUCT(&lender, opal_infosubscriber_t);
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++) {
        oriel_compat_subscribe(&lender, keys[i], change);
    }
}

void oriel_info_finalize(void)
{
    OBJ_DESTRUCT(&lender);
}

/* Without a `usual` value, the window has the key only if the user gave it. */
static void report_given(ompi_win_t *win, opal_info_t *info, const char *key, reader_t *read,
                         const char *usual)
{
    value_t given;
    const char *accepted = NULL;
    if (info != NULL) {
        given = value_of(info, key);
        accepted = read(given.text);
    }
    if (accepted != NULL || usual != NULL) {
        report(win, key, accepted != NULL ? accepted : usual);
    }
}

static void report_accumulate_keys(ompi_win_t *win, opal_info_t *info)
{
    oriel_module_t *module = oriel_module_of(win);
    bool native = module->window.native_atomics != NULL;
    bool single =
        oriel_info_flag(info, "acc_single_intrinsic", oriel_settings.acc_single_intrinsic);
    module->window.accumulates_elementwise = native && oriel_info_is_elementwise(info);

    value_t order = value_of(info, "accumulate_order"); /* Open MPI's own spelling */
    report_given(win, info, "accumulate_ordering", read_ordering,
                 read_ordering(order.text) != NULL ? order.text : "rar,raw,war,waw");
    report_given(win, info, "accumulate_ops", read_operations, "same_op_no_op");
    report_given(win, info, granularity_key, read_size, "0");
    report(win, "acc_single_intrinsic", flag_text(native && single));
}

opal_info_t *oriel_info_prepare(void)
{
    return oriel_compat_report_create();
}

void oriel_info_subscribe(ompi_win_t *win, opal_info_t *info, opal_info_t *fresh,
                          bool noncontiguous)
{
    /* The host has copied all of the user's keys, and would report them as they were given. That
     * copy may be `info` itself, so it goes last. */
    opal_info_t *copy = win->super.s_info;
    win->super.s_info = fresh;
    oriel_compat_subscribers_lend(&lender, &win->super, &oriel_module_of(win)->own_subscribers);
    info = info != NULL && !opal_list_is_empty(&info->super) ? info : NULL;

    report(win, "oriel_version", ORIEL_VERSION);
    report_given(win, info, "no_locks", read_flag, flag_text(oriel_settings.no_locks));
    oriel_module_of(win)->made_with_no_locks = oriel_module_of(win)->no_locks;
    report_given(win, info, "blocking_fence", read_flag, "false");
    report_given(win, info, "same_size", read_flag, "false");
    report_given(win, info, "same_disp_unit", read_flag, "false");
    report_accumulate_keys(win, info);
    report(win, "alloc_shared_noncontig", flag_text(noncontiguous));
    report(win, "mpi_memory_alloc_kinds", "mpi,system");
    report_given(win, info, "mpi_assert_memory_alloc_kinds", read_kinds, NULL);
    if (win->w_flavor == MPI_WIN_FLAVOR_ALLOCATE || win->w_flavor == MPI_WIN_FLAVOR_SHARED) {
        report_given(win, info, alignment_key, read_alignment, NULL);
    }
    OBJ_RELEASE(copy);
}

void oriel_info_unsubscribe(ompi_win_t *win)
{
    oriel_compat_subscribers_return(&win->super, &oriel_module_of(win)->own_subscribers);
}
