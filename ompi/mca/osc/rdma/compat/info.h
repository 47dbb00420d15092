/* Reading the host's info objects, and following their changes. */
#ifndef ORIEL_OSC_COMPAT_INFO_H
#define ORIEL_OSC_COMPAT_INFO_H

#include "opal/mca/common/oriel/compat/series.h"

#include <stdio.h>
#include <string.h>

#include "opal/util/info.h"
#include "opal/util/info_subscriber.h"

/* oriel_info_text_t: the strings that a subscriber's callback takes and returns.
 *
 * oriel_compat_info_get: copy a key's value; `value` is untouched if the key is not set.
 *
 * oriel_compat_report_create: an info object for a subscriber, whose get_info call then reports
 * what the callbacks returned.
 *
 * oriel_compat_report_set: set a key in such an object. Returns its own copy of the value, for a
 * callback to return, or NULL if memory ran out.
 *
 * oriel_compat_report_overrule: call it after that, if the user gave another value.
 *
 * oriel_compat_subscribe: follow the changes of a key. The callback may be called at once, also for
 * a key that it does not know, and must then return NULL. */
#if ORIEL_OMPI_IS_5

typedef const char *oriel_info_text_t;

static inline void oriel_compat_info_get(opal_info_t *info, const char *key,
                                         char value[OPAL_MAX_INFO_VAL + 1])
{
    opal_cstring_t *text = NULL;
    int found = 0;
    if (opal_info_get(info, key, &text, &found) == OPAL_SUCCESS && found) {
        (void) snprintf(value, OPAL_MAX_INFO_VAL + 1, "%s", text->string);
        OBJ_RELEASE(text);
    }
}

/* The host keeps a key that a callback has declined, as an internal one. */
static inline bool oriel_compat_report_hides(opal_info_t *report, const char *key)
{
    opal_info_entry_t *entry = NULL;
    OPAL_LIST_FOREACH(entry, &report->super, opal_info_entry_t)
    {
        if (strcmp(entry->ie_key->string, key) == 0) {
            return entry->ie_internal;
        }
    }
    return false;
}

static inline opal_info_t *oriel_compat_report_create(void)
{
    return OBJ_NEW(opal_info_t);
}

static inline oriel_info_text_t oriel_compat_report_set(opal_info_t *report, const char *key,
                                                        const char *value)
{
    opal_cstring_t *text = NULL;
    int found = 0;
    if (opal_info_set(report, key, value) != OPAL_SUCCESS
        || opal_info_get(report, key, &text, &found) != OPAL_SUCCESS || !found) {
        return NULL;
    }
    const char *copy = text->string;
    OBJ_RELEASE(text); /* the entry still holds it */
    return copy;
}

static inline void oriel_compat_report_overrule(opal_info_t *report, const char *key)
{
    (void) report, (void) key;
}

static inline void oriel_compat_subscribe(opal_infosubscriber_t *object, const char *key,
                                          opal_key_interest_callback_t *callback)
{
    opal_infosubscribe_subscribe(object, key, "", callback);
}

#else

typedef char *oriel_info_text_t;

static inline void oriel_compat_info_get(opal_info_t *info, const char *key,
                                         char value[OPAL_MAX_INFO_VAL + 1])
{
    int found = 0;
    opal_info_get(info, key, OPAL_MAX_INFO_VAL, value, &found);
}

static inline bool oriel_compat_report_hides(opal_info_t *report, const char *key)
{
    (void) report, (void) key;
    return false;
}

/* After each callback the host appends the user's own text under _OMPI_IN_key, and reports that
 * instead, even if it was invalid. No call of a component's runs in between, and nothing else lets
 * MPI_Win_get_info give the value in effect. So where the two differ, and only there, the list's
 * backward link is turned to a siding until the next change. The host appends through that link
 * and searches through the forward ones, so it never finds its entry. */
typedef struct {
    opal_info_t super;
    opal_list_item_t *last_reported; /* NULL while the list is whole */
    opal_list_item_t siding;
} oriel_compat_report_t;

static inline void oriel_compat_report_construct(oriel_compat_report_t *report)
{
    report->last_reported = NULL;
}

/* Makes the list whole again, without what was on the siding. */
static inline void oriel_compat_siding_close(oriel_compat_report_t *report)
{
    opal_list_t *list = &report->super.super;
    if (report->last_reported == NULL) {
        return;
    }
    report->last_reported->opal_list_next = report->siding.opal_list_next;
    report->siding.opal_list_next->opal_list_prev = report->last_reported;
    while (opal_list_get_last(list) != report->last_reported) {
        opal_list_item_t *entry = opal_list_remove_last(list);
        OBJ_RELEASE(entry);
    }
    report->last_reported = NULL;
}

static inline void oriel_compat_report_overrule(opal_info_t *info, const char *key)
{
    oriel_compat_report_t *report = (oriel_compat_report_t *) info;
    char saved[2 * OPAL_MAX_INFO_KEY];
    (void) snprintf(saved, sizeof saved, OPAL_INFO_SAVE_PREFIX "%s", key);
    opal_info_delete(info, saved);
    opal_list_item_t *end = opal_list_get_end(&info->super);
    report->last_reported = (opal_list_item_t *) end->opal_list_prev;
    report->siding.opal_list_next = end;
    end->opal_list_prev = &report->siding;
}

static inline opal_info_t *oriel_compat_report_create(void)
{
    static OBJ_CLASS_INSTANCE(oriel_compat_report_t, opal_info_t, oriel_compat_report_construct,
                              oriel_compat_siding_close);
    return (opal_info_t *) OBJ_NEW(oriel_compat_report_t);
}

static inline oriel_info_text_t oriel_compat_report_set(opal_info_t *report, const char *key,
                                                        const char *value)
{
    OPAL_THREAD_LOCK(report->i_lock);
    oriel_compat_siding_close((oriel_compat_report_t *) report);
    OPAL_THREAD_UNLOCK(report->i_lock);
    bool is_set = opal_info_set(report, key, value) == OPAL_SUCCESS;

    opal_info_entry_t *entry = NULL;
    OPAL_LIST_FOREACH(entry, &report->super, opal_info_entry_t)
    {
        if (is_set && strcmp(entry->ie_key, key) == 0) {
            return entry->ie_value;
        }
    }
    return NULL;
}

/* The host refuses a key that is too long for its prefix, as some of the standard's are. So each
 * is subscribed under a short name, whose subscribers then move to the real one. */
static inline void oriel_compat_subscribe(opal_infosubscriber_t *object, const char *key,
                                          opal_key_interest_callback_t *callback)
{
    char alias[] = "oriel";
    opal_hash_table_t *table = &object->s_subscriber_table;
    void *subscribers = NULL;
    opal_infosubscribe_subscribe(object, alias, "", callback);
    if (opal_hash_table_get_value_ptr(table, alias, strlen(alias), &subscribers) == OPAL_SUCCESS
        && opal_hash_table_set_value_ptr(table, key, strlen(key), subscribers) == OPAL_SUCCESS) {
        opal_hash_table_remove_value_ptr(table, alias, strlen(alias));
    }
}

#endif

/* Subscribing takes most of the time of making a window, so windows borrow one table of
 * subscribers, which the host only reads. The object's own is kept in `own` until it is returned.
 */
static inline void oriel_compat_subscribers_lend(const opal_infosubscriber_t *lender,
                                                 opal_infosubscriber_t *object,
                                                 opal_hash_table_t *own)
{
    *own = object->s_subscriber_table;
    object->s_subscriber_table = lender->s_subscriber_table;
}

static inline void oriel_compat_subscribers_return(opal_infosubscriber_t *object,
                                                   const opal_hash_table_t *own)
{
    object->s_subscriber_table = *own;
}

#endif /* ORIEL_OSC_COMPAT_INFO_H */
