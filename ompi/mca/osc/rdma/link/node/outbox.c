#include "ompi/mca/osc/rdma/link/node/outbox.h"

#include <stdlib.h>

#include "ompi/mca/osc/rdma/core/error.h"
#include "ompi/mca/osc/rdma/core/gpu/copy.h"
#include "ompi/mca/osc/rdma/core/settings.h"
#include "ompi/mca/osc/rdma/link/node/cma.h"
#include "opal/mca/common/oriel/alloc/heap.h"

enum {
    /* Wait for the target about as long as CMA would take. */
    PATIENCE_NS = 3000,
    PATIENCE_NS_PER_RECORD = 250,
    POLLS_PER_CLOCK = 16,
};

static oriel_outbox_t *all_outboxes;
static oriel_outbox_t *active_outboxes; /* has all with a batch, and perhaps others */

static void announce(oriel_outbox_t *outbox)
{
    oriel_channel_t *channel = outbox->channel;
    _Atomic uint64_t *doorbell = oriel_proc_doorbell(outbox->peer);
    outbox->call =
        oriel_call_make(outbox->peer->own_number, oriel_segment_ref(channel, sizeof *channel));
    uint64_t top = atomic_load_explicit(doorbell, memory_order_relaxed);
    do {
        channel->announced_before = top;
    } while (!atomic_compare_exchange_weak_explicit(doorbell, &top, outbox->call,
                                                    memory_order_release, memory_order_relaxed));
}

static ORIEL_NOINLINE void call_again(const oriel_outbox_t *outbox)
{
    _Atomic uint64_t *doorbell = oriel_proc_doorbell(outbox->peer);
    uint64_t top = atomic_load_explicit(doorbell, memory_order_relaxed);
    if (top == 0) {
        atomic_compare_exchange_strong_explicit(doorbell, &top, outbox->call | ORIEL_CALL_ALONE,
                                                memory_order_release, memory_order_relaxed);
    }
}

oriel_outbox_t *oriel_outbox_find(const oriel_node_target_t *node)
{
    oriel_proc_t *peer = node->neighbor->peer;
    for (oriel_outbox_t *known = all_outboxes; known != NULL; known = known->next) {
        if (known->peer == peer) {
            /* A denial may have been passing. A batch that it cut short must stay the target's. */
            if (!known->has_cma && !known->is_active) {
                known->has_cma = oriel_settings.cma && oriel_cma_reaches(peer);
            }
            return known;
        }
    }
    oriel_outbox_t *outbox = malloc(sizeof *outbox);
    oriel_channel_t *channel =
        oriel_heap_alloc(&oriel_control_arena, sizeof *channel, _Alignof(oriel_channel_t));
    if (outbox == NULL || channel == NULL) {
        free(outbox);
        oriel_heap_free(&oriel_control_arena, channel);
        return NULL;
    }
    memset(channel, 0, sizeof *channel);
    *outbox = (oriel_outbox_t){.channel = channel,
                               .peer = peer,
                               .next = all_outboxes,
                               .has_cma = oriel_settings.cma && oriel_cma_reaches(peer)};
    all_outboxes = outbox;
    announce(outbox);
    return outbox;
}

void oriel_outbox_post(oriel_outbox_t *outbox)
{
    oriel_parcel_t *parcel = outbox->open;
    const oriel_batch_t *batch = &parcel->batch;
    oriel_ring_slot_t *slot = oriel_ring_request(&outbox->channel->ring, outbox->posted);
    oriel_posting_t *posting = (oriel_posting_t *) slot->payload;
    posting->control = parcel->node->neighbor->control_ref;
    if (oriel_batch_rides_in_slot(batch->used, batch->result_bytes)) {
        memcpy(posting->records, batch->records, sizeof posting->records);
    } else {
        posting->parcel = parcel->buffer;
    }
    slot->note = batch->used | batch->result_bytes << 16;
    oriel_ring_post(&outbox->channel->ring, outbox->posted);
    outbox->in_ring[outbox->posted++ % ORIEL_RING_SLOTS] = parcel;
    outbox->open = NULL;
    parcel->node->super.open_batch = NULL;
    oriel_counters.mailbox_batches++;
}

static unsigned char *results_of(oriel_outbox_t *outbox, uint64_t number)
{
    const oriel_batch_t *batch = &outbox->in_ring[number % ORIEL_RING_SLOTS]->batch;
    return oriel_batch_rides_in_slot(batch->used, batch->result_bytes)
               ? oriel_ring_reply(&outbox->channel->ring, number)->payload
               : batch->records + ORIEL_PARCEL_RECORDS;
}

int oriel_outbox_fail(const oriel_target_t *target, oriel_service_t service)
{
    if (service == ORIEL_SERVED_BAD_ADDRESS) {
        return oriel_fail(target->window->win, MPI_ERR_RMA_RANGE,
                          "An operation on rank %d met memory that is unmapped or protected.",
                          target->rank);
    }
    if (service == ORIEL_SERVED_GPU_FAILED) {
        return oriel_gpu_fail_at(target->window->win, target->rank);
    }
    return oriel_fail(
        target->window->win, MPI_ERR_NO_MEM,
        "Operations on rank %d were lost: it could not map them; see its ulimit -v and -n.",
        target->rank);
}

/* The target waits for the signal of a batch that it could not read, unless a later one has come.
 */
static void signal_anyway(const oriel_parcel_t *parcel)
{
    const oriel_batch_t *batch = &parcel->batch;
    oriel_reader_t reader = {batch->records, batch->used, batch->records + ORIEL_PARCEL_RECORDS,
                             batch->result_bytes};
    for (oriel_item_t item = {0}; oriel_reader_next(&reader, &item);) {
        if (item.form == ORIEL_FORM_SIGNAL) {
            char *count = (char *) parcel->node->super.control + item.run.length;
            uint32_t before = (uint32_t) item.run.address - 1;
            atomic_compare_exchange_strong((_Atomic uint32_t *) count, &before, before + 1);
        }
    }
}

static ORIEL_NOINLINE void fail_batch(const oriel_parcel_t *parcel, oriel_service_t service)
{
    const oriel_target_t *target = &parcel->node->super;
    if (service == ORIEL_NOT_SERVED) {
        signal_anyway(parcel);
    }
    int error = oriel_outbox_fail(target, service);
    oriel_window_defer(target->window, error);
    oriel_batch_deliver_some(&parcel->batch, NULL, NULL, error);
}

static oriel_cma_status_t apply_by_cma(oriel_outbox_t *outbox, uint64_t number)
{
    const oriel_parcel_t *parcel = outbox->in_ring[number % ORIEL_RING_SLOTS];
    oriel_control_t *control = parcel->node->super.control;
    oriel_reader_t reader = {parcel->batch.records, parcel->batch.used, results_of(outbox, number),
                             parcel->batch.result_bytes};
    oriel_item_t item = {0};
    oriel_cma_begin(outbox->peer, control);
    while (oriel_reader_next(&reader, &item)) {
        if (item.form == ORIEL_FORM_REFERENCE) {
            unsigned char *here = oriel_pointer(item.extra.reference.address);
            item.run.length = item.extra.reference.length;
            oriel_cma_add(item.action, &item.run, here, here);
        } else if (item.form != ORIEL_FORM_SIGNAL) {
            oriel_cma_add(item.action, &item.run, item.operand, item.result);
        } else if (oriel_cma_end() != ORIEL_CMA_DENIED) {
            oriel_control_signal(control, item.run.length, (uint32_t) item.run.address);
        }
    }
    return oriel_cma_end();
}

static oriel_service_t service_of(oriel_cma_status_t status)
{
    return status == ORIEL_CMA_BAD_ADDRESS ? ORIEL_SERVED_BAD_ADDRESS : ORIEL_SERVED;
}

/* If this side is denied too, the transfer, which is waiting for the batch, starts again. */
static ORIEL_NOINLINE oriel_service_t take_share_back(oriel_outbox_t *outbox, uint64_t number)
{
    oriel_cma_status_t status = apply_by_cma(outbox, number);
    if (status == ORIEL_CMA_DENIED) {
        outbox->has_cma = false;
        outbox->lost_shares++;
    }
    return service_of(status);
}

int oriel_outbox_collect(oriel_outbox_t *outbox)
{
    oriel_ring_t *ring = &outbox->channel->ring;
    int count = 0;
    for (; outbox->collected < outbox->posted && oriel_ring_is_done(ring, outbox->collected);
         count++) {
        uint64_t number = outbox->collected++;
        oriel_parcel_t *parcel = outbox->in_ring[number % ORIEL_RING_SLOTS];
        oriel_service_t service = oriel_ring_reply(ring, number)->note;
        if (ORIEL_UNLIKELY(service == ORIEL_HANDED_BACK)) {
            service = take_share_back(outbox, number);
        }
        if (ORIEL_LIKELY(service == ORIEL_SERVED)) {
            oriel_batch_deliver(&parcel->batch, results_of(outbox, number));
        } else {
            fail_batch(parcel, service);
        }
        oriel_target_end_batch(&parcel->node->super);
        oriel_parcel_return(parcel);
        outbox->polls = 0;
        outbox->deadline = 0;
    }
    return count;
}

static ORIEL_NOINLINE void claim_back(oriel_outbox_t *outbox)
{
    oriel_ring_t *ring = &outbox->channel->ring;
    uint64_t number = 0;
    outbox->deadline = 0;
    if (!oriel_ring_claim(ring, &number)) {
        return;
    }
    atomic_store_explicit(&outbox->channel->away, 1, memory_order_relaxed);
    oriel_cma_status_t status = apply_by_cma(outbox, number);
    if (status == ORIEL_CMA_DENIED) {
        oriel_cma_progress_t progress = oriel_cma_progress();
        if (progress.met_bad_address) {
            fail_batch(outbox->in_ring[number % ORIEL_RING_SLOTS], ORIEL_SERVED_BAD_ADDRESS);
        }
        outbox->has_cma = false;
        outbox->channel->applied = progress.bytes;
        oriel_ring_unclaim(ring, number);
        return;
    }
    oriel_ring_reply(ring, number)->note = service_of(status);
    oriel_ring_finish(ring, number);
    outbox->in_ring[number % ORIEL_RING_SLOTS]
        ->node->super.window->tally.events[ORIEL_CLAIM_BACKS]++;
}

static bool is_late(oriel_outbox_t *outbox)
{
    if (!outbox->has_cma || ++outbox->polls % POLLS_PER_CLOCK != 0) {
        return false;
    }
    uint64_t now = oriel_clock_ns();
    if (outbox->deadline == 0) {
        uint64_t records =
            outbox->in_ring[outbox->collected % ORIEL_RING_SLOTS]->batch.record_count;
        outbox->deadline = now + PATIENCE_NS + records * PATIENCE_NS_PER_RECORD;
    }
    return now >= outbox->deadline;
}

int oriel_outbox_poll(void)
{
    int completed = 0;
    for (oriel_outbox_t **link = &active_outboxes; *link != NULL;) {
        oriel_outbox_t *outbox = *link;
        if (outbox->open != NULL) {
            oriel_outbox_post(outbox);
        }
        completed += oriel_outbox_collect(outbox);
        if (outbox->collected < outbox->posted && outbox->collected >= outbox->gpu_end
            && (oriel_outbox_target_is_away(outbox) || is_late(outbox))) {
            claim_back(outbox);
            completed += oriel_outbox_collect(outbox);
        }
        if (outbox->collected == outbox->posted) {
            outbox->is_active = false;
            *link = outbox->next_active;
        } else {
            if (ORIEL_UNLIKELY(
                    !atomic_load_explicit(&outbox->channel->is_adopted, memory_order_relaxed))) {
                call_again(outbox);
            }
            link = &outbox->next_active;
        }
    }
    return completed;
}

oriel_batch_t *oriel_outbox_start_batch(oriel_outbox_t *outbox, oriel_node_target_t *node)
{
    if ((outbox->open = oriel_parcel_take()) == NULL) {
        return NULL;
    }
    outbox->open->node = node;
    oriel_target_begin_batch(&node->super);
    if (!outbox->is_active) {
        outbox->is_active = true;
        outbox->next_active = active_outboxes;
        active_outboxes = outbox;
    }
    return &outbox->open->batch;
}

void oriel_outbox_forget(const oriel_proc_t *target)
{
    oriel_outbox_poll(); /* takes it off the active list */
    for (oriel_outbox_t **link = &all_outboxes; *link != NULL; link = &(*link)->next) {
        oriel_outbox_t *outbox = *link;
        if (outbox->peer == target && !outbox->is_active) {
            *link = outbox->next;
            oriel_heap_free(&oriel_control_arena, outbox->channel);
            free(outbox);
            return;
        }
    }
}

void oriel_outbox_finalize(void)
{
    while (all_outboxes != NULL) {
        oriel_outbox_t *outbox = all_outboxes;
        all_outboxes = outbox->next;
        free(outbox);
    }
    active_outboxes = NULL;
    oriel_parcel_release_spares();
}
