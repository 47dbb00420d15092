#include "test/btl_strict/queue.h"

#include "test/btl_strict/clock.h"
#include "test/btl_strict/fatal.h"

#include <stdlib.h>

#define NEVER UINT64_MAX

enum { CACHE_LINE = 64 };

/* Usually the device lands an operation, and then it is reported. An early put is staged, reported,
 * and landed some time later. */
typedef struct entry {
    struct entry *next;
    uint64_t number;
    unsigned long depth; /* its place in the longest chain of round trips that leads to it */
    uint64_t start_at;   /* when it was posted, or a fence let it go */
    uint64_t act_at;     /* the device's next step; NEVER once landed */
    uint64_t report_at;  /* NEVER while there is nothing to report */
    bool early;
    strict_operation_t operation;
} entry_t;

static mca_btl_base_module_t *btl;
static entry_t *entries;

/* Guards all below. The device acts under it, so it comes before the locks of the atomics. */
static oriel_spin_lock_t lock;
static entry_t *vacant;
static entry_t *oldest;
static entry_t **end = &oldest;
static uint64_t posted;
static unsigned long completed_depth; /* the greatest that the caller has seen complete */
static uint64_t random_state;
static _Atomic uint64_t next_due = NEVER; /* nothing is due before; read without the lock */

static uint64_t earlier(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static uint64_t later(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static uint64_t random_below(uint64_t bound)
{
    random_state = random_state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return bound ? (random_state >> 32) % bound : 0;
}

static bool chance(unsigned percent)
{
    return percent > 0 && random_below(100) < percent;
}

static uint64_t hold_back(void)
{
    return chance(strict_settings.reorder_percent) ? random_below(strict_settings.reorder_delay)
                                                   : 0;
}

/* At a cache line of the target, so that no aligned word is torn. */
static size_t choose_split(const strict_operation_t *operation)
{
    if (operation->size <= CACHE_LINE || !chance(strict_settings.reorder_percent)) {
        return 0;
    }
    uint64_t byte = operation->remote + CACHE_LINE + random_below(operation->size - CACHE_LINE);
    return byte - byte % CACHE_LINE - operation->remote;
}

/* Equal times act in the order of posting. */
static void schedule(entry_t *entry, uint64_t now)
{
    const strict_operation_t *operation = &entry->operation;
    strict_history_t *history = &operation->target->history;
    history->start_at = later(history->start_at, now);
    if (operation->fenced) {
        history->start_at = later(history->start_at, history->fetch_complete_at);
        history->fence_depth = history->fetch_depth;
    }
    entry->start_at = history->start_at;
    entry->depth = later(completed_depth, history->fence_depth) + 1;
    history->depth = later(history->depth, entry->depth);

    /* Before half time, so that the system call which moves the data fits in the latency. */
    entry->act_at = entry->start_at + strict_settings.latency / 4 + hold_back();
    if (!strict_settings.ordered) {
        return;
    }
    entry->act_at = later(entry->act_at, history->put_act_at);
    if (operation->kind == STRICT_PUT) {
        history->put_act_at = entry->act_at;
        return;
    }
    if (operation->kind == STRICT_GET) {
        entry->act_at = later(entry->act_at, history->fetch_act_at);
    }
    history->fetch_act_at = later(history->fetch_act_at, entry->act_at);
    history->fetch_complete_at =
        later(history->fetch_act_at, entry->start_at + strict_settings.latency);
    history->fetch_depth = later(history->fetch_depth, entry->depth);
}

static void count(const entry_t *entry)
{
    const strict_operation_t *operation = &entry->operation;
    strict_counters.round_trips = later(strict_counters.round_trips, entry->depth);
    strict_counters.operations++;
    if (operation->kind == STRICT_PUT) {
        strict_counters.puts++;
    } else if (operation->kind == STRICT_GET) {
        strict_counters.gets++;
        strict_counters.bytes_read += operation->size;
    } else {
        strict_counters.atomics++;
    }
}

static void report(const strict_operation_t *operation)
{
    const strict_callback_t *callback = &operation->callback;
    if (strict_settings.flush_callbacks) {
        strict_operation_deliver(operation);
    }
    if (callback->function) {
        callback->function(btl, operation->target, operation->local, callback->local_handle,
                           callback->context, callback->data, OPAL_SUCCESS);
    }
}

static void stage(entry_t *entry, uint64_t now)
{
    strict_operation_stage(&entry->operation);
    entry->act_at = now + strict_settings.latency + random_below(strict_settings.reorder_delay);
}

static void act(entry_t *entry, uint64_t now)
{
    if (entry->early && !entry->operation.staged) {
        stage(entry, now);
        entry->report_at = now;
        return;
    }
    strict_operation_land(&entry->operation);
    /* A flush that runs no callbacks must still bring the result. */
    if (!strict_settings.flush_callbacks) {
        strict_operation_deliver(&entry->operation);
    }
    entry->act_at = NEVER;
    if (!entry->early) {
        entry->report_at = later(entry->start_at + strict_settings.latency, now) + hold_back();
    }
}

static void retire_if_done(entry_t **link)
{
    entry_t *entry = *link;
    if (entry->act_at == NEVER && entry->report_at == NEVER) {
        *link = entry->next;
        end = entry->next ? end : link;
        entry->next = vacant;
        vacant = entry;
    }
}

typedef struct {
    entry_t **to_act;
    entry_t **to_report;
    uint64_t act_at;
    uint64_t report_at;
} agenda_t;

static agenda_t survey(void)
{
    agenda_t next = {.act_at = NEVER, .report_at = NEVER};
    for (entry_t **link = &oldest; *link; link = &(*link)->next) {
        if ((*link)->act_at < next.act_at) {
            next.act_at = (*link)->act_at;
            next.to_act = link;
        }
        if ((*link)->report_at < next.report_at) {
            next.report_at = (*link)->report_at;
            next.to_report = link;
        }
    }
    atomic_store_explicit(&next_due, earlier(next.act_at, next.report_at), memory_order_relaxed);
    return next;
}

/* In the order of their times, however late this call is. */
static agenda_t act_until(uint64_t now)
{
    agenda_t next = survey();
    while (next.to_act && next.act_at <= now) {
        act(*next.to_act, now);
        retire_if_done(next.to_act);
        next = survey();
    }
    return next;
}

int strict_queue_post(const strict_operation_t *operation)
{
    uint64_t now = strict_now();
    oriel_spin_lock(&lock);
    entry_t *entry = vacant;
    if (!entry || chance(strict_settings.refuse_percent)) {
        strict_counters.refusals++;
        oriel_spin_unlock(&lock);
        return OPAL_ERR_OUT_OF_RESOURCE;
    }
    vacant = entry->next;
    *entry = (entry_t){
        .number = posted++,
        .report_at = NEVER,
        .early =
            operation->kind == STRICT_PUT && strict_settings.early_completion != STRICT_EARLY_NEVER,
        .operation = *operation,
    };
    schedule(entry, now);
    entry->operation.split = choose_split(operation);
    bool report_now = entry->early && strict_settings.early_completion == STRICT_EARLY_FROM_PUT
                      && operation->size <= btl->btl_put_local_registration_threshold;
    if (report_now) {
        stage(entry, now);
    } else if (operation->kind == STRICT_PUT && !entry->early && !operation->checks_local) {
        strict_operation_stage(&entry->operation);
    }
    *end = entry;
    end = &entry->next;
    atomic_store_explicit(&next_due, earlier(next_due, entry->act_at), memory_order_relaxed);
    count(entry);
    oriel_spin_unlock(&lock);

    if (report_now) {
        report(operation);
    }
    return OPAL_SUCCESS;
}

static bool is_due(uint64_t now)
{
    return atomic_load_explicit(&next_due, memory_order_relaxed) <= now;
}

int strict_queue_progress(void)
{
    if (atomic_load_explicit(&next_due, memory_order_relaxed) == NEVER) {
        return 0;
    }
    int reported = 0;
    for (uint64_t now = strict_now(); is_due(now); reported++) {
        oriel_spin_lock(&lock);
        agenda_t next = act_until(now);
        if (!next.to_report || next.report_at > now) {
            oriel_spin_unlock(&lock);
            break;
        }
        strict_operation_t operation = (*next.to_report)->operation;
        (*next.to_report)->report_at = NEVER;
        if (!(*next.to_report)->early) {
            completed_depth = later(completed_depth, (*next.to_report)->depth);
        }
        retire_if_done(next.to_report);
        survey();
        oriel_spin_unlock(&lock);
        report(&operation);
    }
    return reported;
}

bool strict_queue_work(void)
{
    oriel_spin_lock(&lock);
    bool more = act_until(strict_now()).to_act != NULL;
    oriel_spin_unlock(&lock);
    return more;
}

/* Lowers *before to the number of operations posted. */
static bool is_flushed(const strict_endpoint_t *target, uint64_t *before)
{
    uint64_t now = strict_settings.flush_callbacks ? 0 : strict_now();
    bool flushed = true;
    oriel_spin_lock(&lock);
    *before = earlier(*before, posted);
    for (entry_t *entry = oldest; flushed && entry && entry->number < *before;
         entry = entry->next) {
        flushed = (target && entry->operation.target != target)
                  || (entry->act_at == NEVER && entry->report_at <= now);
    }
    if (flushed) {
        completed_depth =
            later(completed_depth, target ? target->history.depth : strict_counters.round_trips);
    }
    oriel_spin_unlock(&lock);
    return flushed;
}

void strict_queue_flush(const strict_endpoint_t *target)
{
    uint64_t before = NEVER;
    /* Callers loop on flush alone until their callbacks have run, so each call runs some. */
    strict_queue_progress();
    for (unsigned attempts = 0; !is_flushed(target, &before); attempts++) {
        oriel_spin_back_off(attempts);
        if (strict_settings.flush_callbacks) {
            strict_queue_progress();
        } else {
            strict_queue_work();
        }
    }
}

void strict_queue_start(mca_btl_base_module_t *module)
{
    btl = module;
    random_state = ((uint64_t) strict_settings.seed << 32) + strict_self.rank;
    entries = calloc(strict_settings.queue_depth, sizeof *entries);
    if (!entries) {
        strict_fatal("out of memory; lower btl_strict_queue_depth");
    }
    for (unsigned i = 0; i < strict_settings.queue_depth; i++) {
        entries[i].next = vacant;
        vacant = &entries[i];
    }
}

void strict_queue_stop(void)
{
    for (entry_t *entry = oldest; entry; entry = entry->next) {
        if (entry->act_at != NEVER) {
            free(entry->operation.staged);
            free(entry->operation.blocks);
        }
    }
    oldest = vacant = NULL;
    end = &oldest;
    next_due = NEVER;
    free(entries);
}
