/* The mailbox route at the target: adopting channels, and serving the fragments in them, which
 * their origins have checked against this process's tables.
 *
 * A process of another job, such as a spawned one, may leave long before this one. Its data is
 * unmapped with the last window that has it. Its control memory and channel stay while it lives,
 * since it may make another window at any moment; they go when a later window is freed.
 */
#include "ompi/mca/osc/rdma/transport/shm/shm.h"

#include "ompi/win/win.h"

/** The target's end of a channel. */
typedef struct inbox {
    oriel_channel_t *channel;
    oriel_proc_t *origin;
    _Atomic uint64_t prefetched;
    struct inbox *next;
} inbox_t;

typedef struct oriel_other_job {
    inbox_t inbox; /* with no channel until one is adopted */
    size_t windows;
    struct oriel_other_job *next;
} other_job_t;

typedef struct {
    oriel_executor_t super;
    const inbox_t *inbox;
} inbox_executor_t;

static _Atomic(oriel_proc_t *) self;

/* Guards changes to the rest, and all use of the other jobs. The inboxes of this job only grow at
 * the head of their list, by a release store, and any number of threads serve them at once. */
static oriel_mutex_t mutex;
static _Atomic(inbox_t *) inboxes;
static _Atomic(other_job_t *) other_jobs;
static _Atomic uint64_t unanswered; /* the part of the stack that has been taken but not adopted */
static uint64_t short_since_ns;     /* of what its adoption needs */

static other_job_t *other_job_of(const oriel_proc_t *proc)
{
    other_job_t *other = other_jobs;
    while (other != NULL && other->inbox.origin != proc) {
        other = other->next;
    }
    return other;
}

static bool adopt(oriel_proc_t *origin, oriel_channel_t *channel)
{
    if (channel->is_adopted) {
        return true;
    }
    other_job_t *other = other_job_of(origin);
    inbox_t *inbox = other != NULL ? &other->inbox : malloc(sizeof *inbox);
    if (inbox == NULL) {
        return false;
    }
    short_since_ns = 0;
    channel->target_has_cma = oriel_cma_reaches(origin);
    channel->is_adopted = true;
    *inbox = (inbox_t){.channel = channel, .origin = origin, .next = inboxes};
    if (other == NULL) {
        inboxes = inbox;
    }
    return true;
}

/* Returns what is left to try again, for want of memory or a mapping. */
static uint64_t adopt_stack(uint64_t announcement)
{
    while (announcement != 0) {
        oriel_proc_t *origin = oriel_proc_with_number(oriel_announcement_origin(announcement));
        oriel_channel_t *channel =
            origin != NULL
                ? oriel_proc_at(origin, oriel_announcement_channel(announcement), sizeof *channel)
                : NULL;
        if (channel == NULL || !adopt(origin, channel)) {
            if (origin == NULL || oriel_proc_has_gone(origin)) {
                return 0;
            }
            /* Where CMA works, origins carry out their fragments themselves. */
            if (!oriel_cma_reaches(origin)) {
                oriel_endure_shortage(&short_since_ns, "a local peer's operations cannot be mapped "
                                                       "(see ulimit -v and -n)");
            }
            break;
        }
        announcement = announcement & ORIEL_ANNOUNCEMENT_ALONE ? 0 : channel->announced_before;
    }
    return announcement;
}

/* One stack is kept for the next poll, so that a passing shortage needs no help from its origins.
 * Those of any other are announced again. */
static ORIEL_NOINLINE void adopt_channels(void)
{
    ORIEL_ASSERT_HELD(&mutex);
    uint64_t old = adopt_stack(unanswered);
    uint64_t rest = adopt_stack(atomic_exchange(oriel_proc_doorbell(self), 0));
    unanswered = old != 0 ? old : rest;
}

static oriel_status_t execute_other(oriel_executor_t *executor, const oriel_item_t *item)
{
    const inbox_t *inbox = ((inbox_executor_t *) executor)->inbox;
    if (item->form == ORIEL_FORM_SIGNAL) {
        oriel_control_t *control =
            ORIEL_LIST_OWNER(executor->applier.stripes, oriel_control_t, stripes);
        ORIEL_STORE(*oriel_signal_at(control, item->run.length), (uint32_t) item->run.address);
        return ORIEL_STATUS_DONE;
    }
    oriel_run_t there = oriel_run_of(item->extra.reference.address, item->extra.reference.length);
    unsigned char *here = oriel_pointer(item->run.address);
    oriel_sink_t *job = oriel_cma_begin(inbox->origin, NULL);
    if (job == NULL) {
        return ORIEL_STATUS_UNFINISHED;
    }
    job->add(job, item->action.traits & ORIEL_FETCHES ? ORIEL_PUT : ORIEL_GET, &there, here, here);
    oriel_cma_result_t result = oriel_cma_end(job);
    if (result.was_denied) {
        inbox->channel->target_has_cma = false;
    }
    return result.was_denied || result.met_bad_address ? ORIEL_STATUS_UNFINISHED
                                                       : ORIEL_STATUS_DONE;
}

static void serve(const inbox_t *inbox, uint64_t number)
{
    oriel_channel_t *channel = inbox->channel;
    const oriel_ring_slot_t *request = oriel_ring_request(&channel->ring, number);
    oriel_ring_slot_t *reply = oriel_ring_reply(&channel->ring, number);
    /* The origin polls the reply's line, so it is written once, at the end. */
    unsigned char results[ORIEL_RING_PAYLOAD];
    oriel_posting_t posting;
    memcpy(&posting, request->payload, sizeof posting);
    uint64_t record_bytes = request->note & UINT16_MAX;
    uint64_t result_bytes = request->note >> 16;
    bool in_slot = oriel_frag_rides_in_slot(record_bytes, result_bytes);
    unsigned char *buffer =
        in_slot ? NULL : oriel_proc_at(inbox->origin, posting.buffer, ORIEL_MAILBOX_FRAG_BYTES);
    for (size_t at = 0;
         buffer != NULL && at < oriel_min(record_bytes, ORIEL_PREFETCHED_RECORD_BYTES);
         at += ORIEL_CACHE_LINE) {
        __builtin_prefetch(buffer + at);
    }
    oriel_control_t *control = oriel_proc_at(ORIEL_LOAD(self), posting.control, sizeof *control);
    inbox_executor_t executor = {{.applier = {.stripes = &control->stripes},
                                  .execute_other = execute_other,
                                  .applied = channel->applied},
                                 inbox};
    if (ORIEL_UNLIKELY(channel->applied != 0)) {
        /* The origin has left the results of its part where the whole fragment's belong. */
        memcpy(results, reply->payload, sizeof results);
        channel->applied = 0;
    }
    oriel_tsan_order_via_origin();
    oriel_status_t status = ORIEL_STATUS_NO_MEMORY;
    if (in_slot || buffer != NULL) {
        status = oriel_execute(
            &executor.super,
            &(oriel_reader_t){in_slot ? posting.records : buffer, record_bytes,
                              in_slot ? results : oriel_results_behind(buffer, record_bytes),
                              result_bytes});
    }
    oriel_tsan_order_via_origin();
    if (in_slot && result_bytes != 0) {
        oriel_copy(reply->payload, results, result_bytes);
    }
    reply->note = status;
    oriel_ring_finish(&channel->ring, number);
}

ORIEL_INLINE int poll_inbox(inbox_t *inbox)
{
    oriel_channel_t *channel = inbox->channel;
    uint64_t prefetch = ORIEL_LOAD(channel->prefetch);
    uint64_t number = 0;
    int served = 0;
    if (ORIEL_UNLIKELY(ORIEL_LOAD(channel->away))) {
        ORIEL_STORE(channel->away, 0);
    }
    if (ORIEL_UNLIKELY(prefetch != ORIEL_LOAD(inbox->prefetched))) {
        ORIEL_STORE(inbox->prefetched, prefetch);
        __builtin_prefetch(oriel_pointer(prefetch));
    }
    for (; served < ORIEL_RING_SLOTS && oriel_ring_claim(&channel->ring, &number); served++) {
        serve(inbox, number);
    }
    return served;
}

int oriel_inbox_poll(void)
{
    const oriel_proc_t *own = ORIEL_LOAD(self);
    bool has_announcements = ORIEL_LOAD(*oriel_proc_doorbell(own)) | ORIEL_LOAD(unanswered);
    int served = 0;
    oriel_procs_poll(own);
    oriel_xpmem_poll();
    if (ORIEL_UNLIKELY(has_announcements || ORIEL_LOAD(other_jobs) != NULL)
        && oriel_mutex_trylock(&mutex)) {
        if (has_announcements) {
            adopt_channels();
        }
        for (other_job_t *other = other_jobs; other != NULL; other = other->next) {
            served += other->inbox.channel != NULL ? poll_inbox(&other->inbox) : 0;
        }
        oriel_mutex_unlock(&mutex);
    }
    for (inbox_t *inbox = ORIEL_LOAD(inboxes); inbox != NULL; inbox = inbox->next) {
        served += poll_inbox(inbox);
    }
    return served;
}

static bool count_other_job(oriel_local_peer_t *local)
{
    other_job_t *other = other_job_of(local->proc);
    if (other == NULL) {
        if ((other = malloc(sizeof *other)) == NULL) {
            return false;
        }
        *other = (other_job_t){.inbox = {.origin = local->proc}, .next = other_jobs};
        other_jobs = other;
    }
    other->windows++;
    local->other_job = other;
    return true;
}

bool oriel_inbox_add_window(oriel_window_t *window)
{
    bool is_counted = true;
    self = window->self->proc;
    oriel_mutex_lock(&mutex);
    for (int i = 0; i < window->local_count && is_counted; i++) {
        oriel_local_peer_t *local = &window->local_peers[i];
        is_counted = ompi_group_get_proc_name(window->win->w_group, local->rank).jobid
                         == OPAL_PROC_MY_NAME.jobid
                     || count_other_job(local);
    }
    oriel_mutex_unlock(&mutex);
    oriel_progress_add(oriel_inbox_poll);
    if (window->local_count < window->size) {
        oriel_progress_favor_local_peers();
    }
    return is_counted;
}

/* The channel of one that has gone may lie in the stack, and link to others. */
static void give_up_departed(void)
{
    other_job_t *kept = NULL;
    for (other_job_t *other = other_jobs, *next; other != NULL; other = next) {
        oriel_proc_t *proc = other->inbox.origin;
        bool has_gone = other->windows == 0 && oriel_proc_has_gone(proc);
        next = other->next;
        if (has_gone && unanswered == 0 && ORIEL_LOAD(*oriel_proc_doorbell(self)) == 0) {
            oriel_outbox_forget(proc);
            oriel_proc_close(proc);
            free(other);
        } else {
            other->next = kept;
            kept = other;
        }
    }
    other_jobs = kept;
}

void oriel_inbox_remove_window(oriel_window_t *window)
{
    if (other_jobs == NULL) {
        return;
    }
    oriel_mutex_lock(&mutex);
    for (int i = 0; i < window->local_count; i++) {
        other_job_t *other = window->local_peers[i].other_job;
        if (other != NULL && --other->windows == 0) {
            oriel_proc_unmap_data(other->inbox.origin);
        }
    }
    adopt_channels();
    give_up_departed();
    oriel_mutex_unlock(&mutex);
}

void oriel_inbox_finalize(void)
{
    for (inbox_t *inbox = atomic_exchange(&inboxes, NULL), *next; inbox != NULL; inbox = next) {
        next = inbox->next;
        free(inbox);
    }
}
