/* The outbox: posting fragments, collecting replies, and claiming back what the target leaves.
 *
 * Claiming back is a choice between renting and buying. The origin waits about as long as CMA would
 * take, but not long; it then works in slices, each as large as all before it, and leaves the rest
 * to a target that has returned.
 */
#include "ompi/mca/osc/rdma/transport/shm/shm.h"

#include "opal/mca/common/oriel/alloc/heap.h"

enum {
    PATIENCE_NS = 3000,
    PATIENCE_NS_PER_BLOCK = 300,
    LONGEST_PATIENCE_NS = 20 * 1000,
    FIRST_SLICE_BLOCKS = 16,
    POLLS_PER_CLOCK = 16,
    POLLS_FOR_REPLY = 32,
};

static oriel_mutex_t list_mutex;
static oriel_outbox_t *all_outboxes;

static void announce(oriel_outbox_t *outbox)
{
    oriel_channel_t *channel = outbox->channel;
    _Atomic uint64_t *doorbell = oriel_proc_doorbell(outbox->proc);
    outbox->announcement = oriel_announcement_make(outbox->proc->own_number,
                                                   oriel_segment_ref(channel, sizeof *channel));
    uint64_t top = atomic_load_explicit(doorbell, memory_order_relaxed);
    do {
        channel->announced_before = top;
    } while (!atomic_compare_exchange_weak_explicit(doorbell, &top, outbox->announcement,
                                                    memory_order_release, memory_order_relaxed));
}

static ORIEL_NOINLINE void announce_again(const oriel_outbox_t *outbox)
{
    _Atomic uint64_t *doorbell = oriel_proc_doorbell(outbox->proc);
    uint64_t top = atomic_load_explicit(doorbell, memory_order_relaxed);
    if (top == 0) {
        atomic_compare_exchange_strong_explicit(doorbell, &top,
                                                outbox->announcement | ORIEL_ANNOUNCEMENT_ALONE,
                                                memory_order_release, memory_order_relaxed);
    }
}

static oriel_outbox_t *create(oriel_proc_t *proc)
{
    oriel_outbox_t *outbox = malloc(sizeof *outbox);
    oriel_channel_t *channel =
        oriel_heap_alloc(&oriel_control_arena, sizeof *channel, _Alignof(oriel_channel_t));
    if (outbox == NULL || channel == NULL) {
        free(outbox);
        oriel_heap_free(&oriel_control_arena, channel);
        return NULL;
    }
    memset(channel, 0, sizeof *channel);
    *outbox = (oriel_outbox_t){.channel = channel, .proc = proc, .next = all_outboxes};
    announce(outbox);
    return all_outboxes = outbox;
}

oriel_outbox_t *oriel_outbox_find(oriel_proc_t *proc)
{
    oriel_mutex_lock(&list_mutex);
    oriel_outbox_t *outbox = all_outboxes;
    while (outbox != NULL && outbox->proc != proc) {
        outbox = outbox->next;
    }
    outbox = outbox != NULL ? outbox : create(proc);
    oriel_mutex_unlock(&list_mutex);
    /* A denial may have been passing, so each window tries anew. */
    if (outbox != NULL && !outbox->has_cma) {
        outbox->has_cma = oriel_cma_reaches(proc);
    }
    return outbox;
}

void oriel_outbox_forget(const oriel_proc_t *proc)
{
    oriel_mutex_lock(&list_mutex);
    for (oriel_outbox_t **link = &all_outboxes, *outbox; (outbox = *link) != NULL;) {
        if (proc != NULL && outbox->proc != proc) {
            link = &outbox->next;
            continue;
        }
        *link = outbox->next;
        /* A process that lives may still poll the channel. */
        oriel_heap_free(&oriel_control_arena, proc != NULL ? outbox->channel : NULL);
        free(outbox);
    }
    oriel_mutex_unlock(&list_mutex);
}

static void post(oriel_outbox_t *outbox, oriel_frag_t *frag)
{
    oriel_ring_slot_t *slot = oriel_ring_request(&outbox->channel->ring, outbox->posted);
    oriel_posting_t *posting = (oriel_posting_t *) slot->payload;
    posting->control = ((oriel_shm_peer_t *) frag->peer)->local->control_ref;
    if (oriel_frag_rides_in_slot(frag->used, frag->result_bytes)) {
        memcpy(posting->records, frag->records, sizeof posting->records);
    } else {
        posting->buffer = frag->ref;
    }
    slot->note = frag->used | frag->result_bytes << 16;
    oriel_ring_post(&outbox->channel->ring, outbox->posted);
    frag->number = outbox->posted++;
    outbox->in_ring[frag->number % ORIEL_RING_SLOTS] = frag;
    outbox->gpu_end = frag->flags & ORIEL_FRAG_FOR_GPU ? outbox->posted : outbox->gpu_end;
    oriel_count(&frag->peer->window->stats, ORIEL_MAILBOX_FRAGS, 1);
}

static unsigned char *results_of(oriel_outbox_t *outbox, const oriel_frag_t *frag)
{
    return oriel_frag_rides_in_slot(frag->used, frag->result_bytes)
               ? oriel_ring_reply(&outbox->channel->ring, frag->number)->payload
               : oriel_results_behind(frag->records, frag->used);
}

static oriel_status_t execute_other(oriel_executor_t *executor, const oriel_item_t *item)
{
    if (item->form == ORIEL_FORM_REFERENCE) {
        unsigned char *here = oriel_pointer(item->extra.reference.address);
        oriel_run_t run = oriel_run_of(item->run.address, item->extra.reference.length);
        executor->sink->add(executor->sink, item->action, &run, here, here);
    } else if (oriel_cma_finish(executor->sink)) {
        oriel_control_t *control =
            ORIEL_LIST_OWNER(executor->applier.stripes, oriel_control_t, stripes);
        ORIEL_STORE(*oriel_signal_at(control, item->run.length), (uint32_t) item->run.address);
    }
    return ORIEL_STATUS_DONE;
}

/* Whether the fragment is finished. If not, `applied` is how far it has got. */
static bool apply_by_cma(oriel_outbox_t *outbox, oriel_frag_t *frag, uint64_t block_limit,
                         uint64_t *applied)
{
    oriel_stripes_t *stripes = &frag->peer->control->stripes;
    oriel_executor_t executor = {.applier = {.stripes = stripes},
                                 .sink = oriel_cma_begin(outbox->proc, stripes),
                                 .execute_other = execute_other,
                                 .applied = *applied,
                                 .block_limit = block_limit};
    if (executor.sink == NULL) {
        return false;
    }
    oriel_status_t status =
        oriel_execute(&executor, &(oriel_reader_t){frag->records, frag->used,
                                                   results_of(outbox, frag), frag->result_bytes});
    oriel_cma_result_t result = oriel_cma_end(executor.sink);
    /* A reference is not counted in bytes, and is carried out again whole. */
    *applied = oriel_min(executor.applied, *applied + result.bytes);
    frag->status = result.met_bad_address ? ORIEL_STATUS_BAD_ADDRESS : frag->status;
    if (result.was_denied) {
        oriel_trace(ORIEL_TRACE_FALLBACKS, frag->peer->window->win,
                    "CMA to rank %d is denied, so it must serve its mailbox", frag->peer->rank);
        outbox->has_cma = false;
    }
    return status != ORIEL_STATUS_UNFINISHED && !result.was_denied;
}

static ORIEL_NOINLINE void take_failure(oriel_outbox_t *outbox, oriel_frag_t *frag,
                                        oriel_status_t status)
{
    oriel_peer_t *peer = frag->peer;
    if (status == ORIEL_STATUS_UNFINISHED) {
        /* A reference that the target could not follow. Its transfer is waiting for it. */
        if (!apply_by_cma(outbox, frag, 0, &(uint64_t){0})) {
            outbox->has_cma = false;
            ((oriel_shm_peer_t *) peer)->has_lost_share = true;
        }
        return;
    }
    frag->status = status;
    /* The target waits for the signal of a fragment that it could not read, unless a later one has
     * come. */
    if (status == ORIEL_STATUS_NO_MEMORY && frag->signal != 0) {
        uint32_t offset = oriel_signal_offset(peer->window, frag->signal - 1);
        atomic_compare_exchange_strong(oriel_signal_at(peer->control, offset),
                                       &(uint32_t){frag->count - 1}, frag->count);
    }
}

/* The fragments may be other peers', which retire them. */
static void collect(oriel_outbox_t *outbox)
{
    oriel_ring_t *ring = &outbox->channel->ring;
    for (; outbox->collected < outbox->posted && oriel_ring_is_done(ring, outbox->collected);
         outbox->collected++) {
        oriel_frag_t *frag = outbox->in_ring[outbox->collected % ORIEL_RING_SLOTS];
        oriel_status_t status = oriel_ring_reply(ring, outbox->collected)->note;
        if (ORIEL_UNLIKELY(status != ORIEL_STATUS_DONE)) {
            take_failure(outbox, frag, status);
        }
        if (frag->status == ORIEL_STATUS_DONE && frag->delivery_count != 0) {
            oriel_frag_deliver(frag, results_of(outbox, frag));
        }
        ORIEL_STORE(frag->is_done, true);
        outbox->polls = 0;
        outbox->deadline_ns = 0;
    }
}

static ORIEL_NOINLINE void claim_back(oriel_outbox_t *outbox)
{
    oriel_channel_t *channel = outbox->channel;
    uint64_t number = 0;
    outbox->deadline_ns = 0;
    if (!oriel_ring_claim(&channel->ring, &number)) {
        return;
    }
    oriel_frag_t *frag = outbox->in_ring[number % ORIEL_RING_SLOTS];
    uint64_t done_before = ORIEL_LOAD(channel->away) ? outbox->slice_blocks : 0;
    uint64_t slice = oriel_max(done_before, FIRST_SLICE_BLOCKS);
    outbox->slice_blocks = done_before + oriel_min(slice, frag->block_count);
    ORIEL_STORE(channel->away, 1);
    if (!apply_by_cma(outbox, frag, slice, &channel->applied)) {
        oriel_ring_unclaim(&channel->ring, number);
        return;
    }
    channel->applied = 0;
    oriel_ring_reply(&channel->ring, number)->note = ORIEL_STATUS_DONE;
    oriel_ring_finish(&channel->ring, number);
    oriel_count(&frag->peer->window->stats, ORIEL_CLAIM_BACKS, 1);
}

static bool is_late(oriel_outbox_t *outbox)
{
    if (!ORIEL_LOAD(outbox->has_cma) || ++outbox->polls % POLLS_PER_CLOCK != 0) {
        return false;
    }
    uint64_t now = oriel_clock_ns();
    if (outbox->deadline_ns == 0) {
        uint64_t cost = PATIENCE_NS;
        for (uint64_t number = outbox->collected; number < outbox->posted; number++) {
            cost += outbox->in_ring[number % ORIEL_RING_SLOTS]->block_count * PATIENCE_NS_PER_BLOCK;
        }
        outbox->deadline_ns = now + oriel_min(cost, LONGEST_PATIENCE_NS);
    }
    return now >= outbox->deadline_ns;
}

static void post_closed(oriel_outbox_t *outbox, oriel_peer_t *peer)
{
    for (; peer->unsent != NULL && outbox->posted - outbox->collected < ORIEL_RING_SLOTS;
         peer->unsent = peer->unsent->next) {
        post(outbox, peer->unsent);
    }
}

void oriel_outbox_advance(oriel_peer_t *peer)
{
    oriel_outbox_t *outbox = ORIEL_LOAD(((oriel_shm_peer_t *) peer)->outbox);
    if (peer->first_frag == NULL) {
        return;
    }
    oriel_mutex_lock(&outbox->mutex);
    post_closed(outbox, peer);
    collect(outbox);
    if (outbox->collected < outbox->posted) {
        if (outbox->collected >= outbox->gpu_end
            && (oriel_outbox_target_is_away(outbox) || is_late(outbox))) {
            claim_back(outbox);
            collect(outbox);
        }
        if (ORIEL_UNLIKELY(!ORIEL_LOAD(outbox->channel->is_adopted))) {
            announce_again(outbox);
        }
    }
    post_closed(outbox, peer);
    oriel_mutex_unlock(&outbox->mutex);
}

/* An adopted channel also shows that this process has an inbox to poll. */
void oriel_outbox_await_reply(oriel_peer_t *peer)
{
    oriel_outbox_t *outbox = ORIEL_LOAD(((oriel_shm_peer_t *) peer)->outbox);
    if (peer->first_frag == NULL || !ORIEL_LOAD(outbox->channel->is_adopted)
        || oriel_outbox_target_is_away(outbox)) {
        return;
    }
    for (int polls = 0; polls < POLLS_FOR_REPLY && outbox->collected < outbox->posted
                        && !oriel_ring_is_done(&outbox->channel->ring, outbox->posted - 1);
         polls++) {
        if (oriel_inbox_poll() == 0) {
            oriel_spin_pause();
        }
    }
}
