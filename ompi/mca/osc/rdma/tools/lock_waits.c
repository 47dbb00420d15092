#include "ompi/mca/osc/rdma/tools/lock_waits.h"

#include "ompi_config.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "opal/runtime/opal_progress.h"

#include "ompi/mca/osc/rdma/base/settings.h"
#include "ompi/mca/osc/rdma/tools/call_site.h"
#include "ompi/mca/osc/rdma/tools/finding.h"
#include "ompi/mca/osc/rdma/tools/origin_buffers.h"

struct oriel_lock_record {
    oriel_list_item_t in_list;
    const ompi_win_t *win;
    int rank;
    bool exclusive;
    const void *site, *made_at;
    uint64_t report_at_ns; /* UINT64_MAX once it has been */
};

/* Guards both lists, which have the newest first. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static oriel_list_t awaited, held;

static oriel_lock_record_t *record_at(oriel_list_item_t *item)
{
    return ORIEL_LIST_OWNER(item, oriel_lock_record_t, in_list);
}

/* The target's rank in MPI_COMM_WORLD connects the lines of windows with different groups. */
static void append(char *text, const char *before, const oriel_lock_record_t *record)
{
    char target[64] = "all ranks";
    if (record->rank != ORIEL_ALL_RANKS) {
        unsigned world = ompi_group_get_proc_name(record->win->w_group, record->rank).vpid;
        int length = snprintf(target, sizeof target, "rank %d", record->rank);
        if (world != (unsigned) record->rank) {
            (void) snprintf(target + length, sizeof target - (size_t) length,
                            " (%u in MPI_COMM_WORLD)", world);
        }
    }
    size_t used = strlen(text);
    oriel_quoted_t name = oriel_quote(record->win->w_name);
    bool is_named = record->win->w_name[0] != '\0';
    if (!is_named) {
        oriel_call_site_describe(record->made_at, name.text, sizeof name.text);
    }
    (void) snprintf(text + used, ORIEL_DETAIL_BYTES - used, "%s%s lock on %s of %s %s", before,
                    record->exclusive ? "an exclusive" : "a shared", target,
                    is_named ? "window" : "the window made at", name.text);
}

static void report(const oriel_lock_record_t *wait)
{
    char locks[ORIEL_DETAIL_BYTES] = "";
    append(locks, "", wait);
    for (oriel_list_item_t *item = held.first; item != NULL; item = item->next) {
        append(locks, item == held.first ? ", and holds " : ", ", record_at(item));
    }
    oriel_finding_t finding =
        oriel_finding(ORIEL_LOCK_NOT_GRANTED, wait->win,
                      held.first != NULL ? record_at(held.first)->site : NULL, wait->site);
    oriel_finding_report(&finding, "has waited %u s for %s", oriel_settings.audit_lock_seconds,
                         locks);
}

static int report_long_waits(void)
{
    if (pthread_mutex_trylock(&lock) == 0) {
        for (oriel_list_item_t *item = awaited.first; item != NULL; item = item->next) {
            if (oriel_clock_ns() >= record_at(item)->report_at_ns) {
                record_at(item)->report_at_ns = UINT64_MAX;
                report(record_at(item));
            }
        }
        pthread_mutex_unlock(&lock);
    }
    return 0;
}

void oriel_lock_waits_init(void)
{
    if (oriel_settings.audit_lock_seconds != 0) {
        (void) opal_progress_register_lp(report_long_waits);
    }
}

void oriel_lock_waits_finalize(void)
{
    if (oriel_settings.audit_lock_seconds != 0) {
        (void) opal_progress_unregister(report_long_waits);
    }
}

oriel_lock_record_t *oriel_lock_waits_begin(const ompi_win_t *win, const void *made_at, int rank,
                                            bool exclusive)
{
    uint64_t patience_ns = oriel_settings.audit_lock_seconds * UINT64_C(1000000000);
    oriel_lock_record_t *record = oriel_audit_allocate(sizeof *record);
    *record = (oriel_lock_record_t){.win = win,
                                    .made_at = made_at,
                                    .rank = rank,
                                    .exclusive = exclusive,
                                    .site = oriel_call_site(),
                                    .report_at_ns = oriel_clock_ns() + patience_ns};
    pthread_mutex_lock(&lock);
    oriel_list_prepend(&awaited, &record->in_list);
    pthread_mutex_unlock(&lock);
    return record;
}

void oriel_lock_waits_end(oriel_lock_record_t *record, bool granted)
{
    pthread_mutex_lock(&lock);
    oriel_list_remove(&awaited, &record->in_list);
    if (granted) {
        oriel_list_prepend(&held, &record->in_list);
    } else {
        free(record);
    }
    pthread_mutex_unlock(&lock);
}

void oriel_lock_waits_release(const ompi_win_t *win, int rank)
{
    pthread_mutex_lock(&lock);
    for (oriel_list_item_t *item = held.first, *next; item != NULL; item = next) {
        oriel_lock_record_t *record = record_at(item);
        next = item->next;
        if (record->win == win && (rank == ORIEL_ALL_RANKS || rank == record->rank)) {
            oriel_list_remove(&held, item);
            free(record);
        }
    }
    pthread_mutex_unlock(&lock);
}
