#include "ompi/mca/osc/rdma/link/node/mailbox.h"

#include <stdlib.h>

#include "ompi/mca/osc/rdma/core/error.h"
#include "ompi/mca/osc/rdma/core/gpu/copy.h"
#include "ompi/mca/osc/rdma/core/settings.h"
#include "ompi/mca/osc/rdma/link/node/channel.h"
#include "ompi/mca/osc/rdma/link/node/cma.h"
#include "ompi/mca/osc/rdma/link/node/parcel.h"
#include "opal/mca/common/oriel/heap.h"

enum {
    /* Wait for the target about as long as CMA would take. */
    PATIENCE_NS = 3000,
    PATIENCE_NS_PER_RECORD = 250,
    POLLS_PER_CLOCK = 16,
    /* From here on, staging data for an absent target costs more than a call of its own. */
    UNSTAGED_BYTES = 8 << 10,
    /* From here on, a copy by each side of half the data beats two pipelined copies of all of it.
     */
    SHARED_COPY_BYTES = 256 << 10,
    LARGEST_SHARE_BYTES = 2 << 20,
    /* A target that keeps up gets a burst in parts of this size, and works while the rest is
       issued. */
    EARLY_BYTES = 1024,
    EARLY_BATCHES = 4,
};

/* Batches `collected` to `posted` - 1 are in the ring; an open one has the next slot reserved. */
typedef struct oriel_mailbox {
    oriel_channel_t *channel;
    oriel_parcel_t *open;
    uint64_t posted, collected;
    uint64_t gpu_end; /* one past the last batch that CMA cannot apply */
    oriel_parcel_t *in_ring[ORIEL_RING_SLOTS];
    unsigned polls;       /* since the last reply */
    uint64_t deadline;    /* 0 until those polls have first read the clock */
    unsigned lost_shares; /* references that neither side could follow */
    bool has_cma;
    bool is_active;
    oriel_peer_t *peer;
    struct oriel_mailbox *next, *next_active;
} mailbox_t;

static mailbox_t *all_mailboxes;
static mailbox_t *active_mailboxes; /* has all with a batch, and perhaps others */

static void announce(oriel_channel_t *channel, const oriel_peer_t *self, const oriel_peer_t *target)
{
    _Atomic uint64_t *doorbell = oriel_peer_doorbell(target);
    uint64_t call =
        oriel_call_make(oriel_peer_card(self)->pid, oriel_segment_ref(channel, sizeof *channel));
    uint64_t top = atomic_load_explicit(doorbell, memory_order_relaxed);
    do {
        channel->announced_before = top;
    } while (!atomic_compare_exchange_weak_explicit(doorbell, &top, call, memory_order_release,
                                                    memory_order_relaxed));
}

static ORIEL_NOINLINE mailbox_t *find_mailbox(const oriel_node_target_t *node)
{
    oriel_peer_t *peer = node->neighbor->peer;
    for (mailbox_t *known = all_mailboxes; known != NULL; known = known->next) {
        if (known->peer == peer) {
            /* A denial may have been passing. A batch that it cut short must stay the target's. */
            if (!known->has_cma && !known->is_active) {
                known->has_cma = oriel_settings.cma && oriel_cma_reaches(peer);
            }
            return known;
        }
    }
    mailbox_t *mailbox = malloc(sizeof *mailbox);
    oriel_channel_t *channel =
        oriel_heap_alloc(&oriel_control_arena, sizeof *channel, _Alignof(oriel_channel_t));
    if (mailbox == NULL || channel == NULL) {
        free(mailbox);
        oriel_heap_free(&oriel_control_arena, channel);
        return NULL;
    }
    memset(channel, 0, sizeof *channel);
    *mailbox = (mailbox_t){.channel = channel,
                           .peer = peer,
                           .next = all_mailboxes,
                           .has_cma = oriel_settings.cma && oriel_cma_reaches(peer)};
    all_mailboxes = mailbox;
    announce(channel, node->super.window->self->peer, peer);
    return mailbox;
}

static void post(mailbox_t *mailbox)
{
    oriel_parcel_t *parcel = mailbox->open;
    const oriel_batch_t *batch = &parcel->batch;
    oriel_ring_slot_t *slot = oriel_ring_request(&mailbox->channel->ring, mailbox->posted);
    oriel_posting_t *posting = (oriel_posting_t *) slot->payload;
    posting->control = parcel->node->neighbor->control_ref;
    if (oriel_batch_rides_in_slot(batch->used, batch->result_bytes)) {
        memcpy(posting->records, batch->records, sizeof posting->records);
    } else {
        posting->parcel = parcel->buffer;
    }
    slot->note = batch->used | batch->result_bytes << 16;
    oriel_ring_post(&mailbox->channel->ring, mailbox->posted);
    mailbox->in_ring[mailbox->posted++ % ORIEL_RING_SLOTS] = parcel;
    mailbox->open = NULL;
    parcel->node->super.open_batch = NULL;
    oriel_counters.mailbox_batches++;
}

static unsigned char *results_of(mailbox_t *mailbox, uint64_t number)
{
    const oriel_batch_t *batch = &mailbox->in_ring[number % ORIEL_RING_SLOTS]->batch;
    return oriel_batch_rides_in_slot(batch->used, batch->result_bytes)
               ? oriel_ring_reply(&mailbox->channel->ring, number)->payload
               : batch->records + ORIEL_PARCEL_RECORDS;
}

static int report_failure(const oriel_target_t *target, oriel_service_t service)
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
    int error = report_failure(target, service);
    oriel_window_defer(target->window, error);
    oriel_batch_deliver_some(&parcel->batch, NULL, NULL, error);
}

static oriel_cma_status_t apply_by_cma(mailbox_t *mailbox, uint64_t number)
{
    const oriel_parcel_t *parcel = mailbox->in_ring[number % ORIEL_RING_SLOTS];
    oriel_control_t *control = parcel->node->super.control;
    oriel_reader_t reader = {parcel->batch.records, parcel->batch.used, results_of(mailbox, number),
                             parcel->batch.result_bytes};
    oriel_item_t item = {0};
    oriel_cma_begin(mailbox->peer, control);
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
static ORIEL_NOINLINE oriel_service_t take_share_back(mailbox_t *mailbox, uint64_t number)
{
    oriel_cma_status_t status = apply_by_cma(mailbox, number);
    if (status == ORIEL_CMA_DENIED) {
        mailbox->has_cma = false;
        mailbox->lost_shares++;
    }
    return service_of(status);
}

static int collect(mailbox_t *mailbox)
{
    oriel_ring_t *ring = &mailbox->channel->ring;
    int count = 0;
    for (; mailbox->collected < mailbox->posted && oriel_ring_is_done(ring, mailbox->collected);
         count++) {
        uint64_t number = mailbox->collected++;
        oriel_parcel_t *parcel = mailbox->in_ring[number % ORIEL_RING_SLOTS];
        oriel_service_t service = oriel_ring_reply(ring, number)->note;
        if (ORIEL_UNLIKELY(service == ORIEL_HANDED_BACK)) {
            service = take_share_back(mailbox, number);
        }
        if (ORIEL_LIKELY(service == ORIEL_SERVED)) {
            oriel_batch_deliver(&parcel->batch, results_of(mailbox, number));
        } else {
            fail_batch(parcel, service);
        }
        oriel_target_end_batch(&parcel->node->super);
        oriel_parcel_return(parcel);
        mailbox->polls = 0;
        mailbox->deadline = 0;
    }
    return count;
}

static ORIEL_NOINLINE void claim_back(mailbox_t *mailbox)
{
    oriel_ring_t *ring = &mailbox->channel->ring;
    uint64_t number = 0;
    mailbox->deadline = 0;
    if (!oriel_ring_claim(ring, &number)) {
        return;
    }
    atomic_store_explicit(&mailbox->channel->away, 1, memory_order_relaxed);
    oriel_cma_status_t status = apply_by_cma(mailbox, number);
    if (status == ORIEL_CMA_DENIED) {
        oriel_cma_progress_t progress = oriel_cma_progress();
        if (progress.met_bad_address) {
            fail_batch(mailbox->in_ring[number % ORIEL_RING_SLOTS], ORIEL_SERVED_BAD_ADDRESS);
        }
        mailbox->has_cma = false;
        mailbox->channel->applied = progress.bytes;
        oriel_ring_unclaim(ring, number);
        return;
    }
    oriel_ring_reply(ring, number)->note = service_of(status);
    oriel_ring_finish(ring, number);
    mailbox->in_ring[number % ORIEL_RING_SLOTS]
        ->node->super.window->tally.events[ORIEL_CLAIM_BACKS]++;
}

static bool target_is_away(const mailbox_t *mailbox)
{
    return mailbox->has_cma && atomic_load_explicit(&mailbox->channel->away, memory_order_relaxed);
}

static bool is_late(mailbox_t *mailbox)
{
    if (!mailbox->has_cma || ++mailbox->polls % POLLS_PER_CLOCK != 0) {
        return false;
    }
    uint64_t now = oriel_clock_ns();
    if (mailbox->deadline == 0) {
        uint64_t records =
            mailbox->in_ring[mailbox->collected % ORIEL_RING_SLOTS]->batch.record_count;
        mailbox->deadline = now + PATIENCE_NS + records * PATIENCE_NS_PER_RECORD;
    }
    return now >= mailbox->deadline;
}

int oriel_mailbox_poll(void)
{
    int completed = 0;
    for (mailbox_t **link = &active_mailboxes; *link != NULL;) {
        mailbox_t *mailbox = *link;
        if (mailbox->open != NULL) {
            post(mailbox);
        }
        completed += collect(mailbox);
        if (mailbox->collected < mailbox->posted && mailbox->collected >= mailbox->gpu_end
            && (target_is_away(mailbox) || is_late(mailbox))) {
            claim_back(mailbox);
            completed += collect(mailbox);
        }
        if (mailbox->collected == mailbox->posted) {
            mailbox->is_active = false;
            *link = mailbox->next_active;
        } else {
            link = &mailbox->next_active;
        }
    }
    return completed;
}

static oriel_batch_t *start_batch(mailbox_t *mailbox, oriel_node_target_t *node)
{
    if ((mailbox->open = oriel_parcel_take()) == NULL) {
        return NULL;
    }
    mailbox->open->node = node;
    oriel_target_begin_batch(&node->super);
    if (!mailbox->is_active) {
        mailbox->is_active = true;
        mailbox->next_active = active_mailboxes;
        active_mailboxes = mailbox;
    }
    return &mailbox->open->batch;
}

/* The target's open batch, with room for `bytes` of this action; NULL if memory runs out. */
static oriel_batch_t *batch_with_room(oriel_node_target_t *node, oriel_action_t action,
                                      uint64_t bytes)
{
    if (node->mailbox == NULL && (node->mailbox = find_mailbox(node)) == NULL) {
        return NULL;
    }
    mailbox_t *mailbox = node->mailbox;
    for (oriel_wait_t wait = {0};; oriel_wait_step(&wait)) {
        oriel_parcel_t *open = mailbox->open;
        if (open != NULL && open->node == node && oriel_batch_room(&open->batch, action) >= bytes) {
            return &open->batch;
        }
        if (open != NULL) {
            post(mailbox);
            collect(mailbox);
        }
        if (mailbox->posted - mailbox->collected < ORIEL_RING_SLOTS) {
            oriel_batch_t *batch = start_batch(mailbox, node);
            if (batch != NULL || mailbox->posted == mailbox->collected) {
                return batch;
            }
        }
    }
}

static int no_memory(const oriel_node_target_t *node)
{
    return oriel_fail(node->super.window->win, MPI_ERR_NO_MEM,
                      "There is no memory to queue an operation for rank %d.", node->super.rank);
}

static void note_results(oriel_node_target_t *node, oriel_action_t action)
{
    if (action.traits & ORIEL_FETCHES) {
        oriel_target_borrow(&node->super);
    }
}

int oriel_mailbox_add_run(oriel_node_target_t *node, oriel_walk_t *walk, const oriel_run_t *run)
{
    oriel_batch_t *batch = batch_with_room(node, walk->transfer->action, oriel_run_bytes(run));
    if (batch == NULL || !oriel_batch_add_run(batch, walk, run)) {
        return no_memory(node);
    }
    if (walk->transfer->action.traits & ORIEL_ON_GPU) {
        node->mailbox->gpu_end = node->mailbox->posted + 1;
    }
    note_results(node, walk->transfer->action);
    return MPI_SUCCESS;
}

static bool is_one_move(const oriel_transfer_t *transfer)
{
    return !(transfer->action.traits & ORIEL_ATOMIC) && transfer->operand.layout == NULL
           && transfer->result.layout == NULL;
}

static bool can_skip_staging(const mailbox_t *mailbox, const oriel_walk_t *walk)
{
    return mailbox != NULL && walk->left >= UNSTAGED_BYTES && is_one_move(walk->transfer)
           && target_is_away(mailbox);
}

static bool can_share_copy(const mailbox_t *mailbox, const oriel_walk_t *walk)
{
    return mailbox != NULL && walk->left >= SHARED_COPY_BYTES && is_one_move(walk->transfer)
           && walk->transfer->target.layout == NULL && mailbox->has_cma
           && atomic_load_explicit(&mailbox->channel->target_has_cma, memory_order_relaxed);
}

/* That many bytes of a put or get, straight between the user's buffer and the target. */
static oriel_cma_status_t move_unstaged(oriel_node_target_t *node, oriel_walk_t *walk,
                                        uint64_t total)
{
    oriel_cma_begin(node->mailbox->peer, node->super.control);
    for (uint64_t bytes = 0; total > 0; total -= bytes) {
        oriel_run_t run = oriel_walk_next(walk, total);
        bytes = oriel_run_bytes(&run);
        oriel_cma_add(walk->transfer->action, &run, oriel_cursor_take(&walk->operand, bytes),
                      oriel_cursor_take(&walk->result, bytes));
    }
    node->super.window->tally.events[ORIEL_CLAIM_BACKS]++;
    return oriel_cma_end();
}

static bool post_reference(oriel_node_target_t *node, oriel_walk_t *walk, uint64_t bytes)
{
    oriel_action_t action = walk->transfer->action;
    /* A batch of its own, since one that the target hands back is applied a second time. */
    oriel_mailbox_push(node);
    oriel_batch_t *batch = batch_with_room(node, action, 1);
    if (batch == NULL || batch->used != 0) {
        return false;
    }
    oriel_run_t run = oriel_walk_next(walk, bytes);
    const unsigned char *operand = oriel_cursor_take(&walk->operand, bytes);
    const unsigned char *result = oriel_cursor_take(&walk->result, bytes);
    oriel_record_extra_t extra = {
        .reference = {oriel_address(action.traits & ORIEL_FETCHES ? result : operand), bytes}};
    oriel_batch_append_extra(batch, (oriel_record_t){run.address, 0, action, ORIEL_FORM_REFERENCE},
                             extra, 0);
    oriel_target_borrow(&node->super);
    post(node->mailbox);
    return true;
}

/* How many bytes the origin should now move by CMA itself, after giving the target any share. */
static uint64_t own_share(oriel_node_target_t *node, oriel_walk_t *walk)
{
    if (can_skip_staging(node->mailbox, walk)) {
        return walk->left;
    }
    if (!can_share_copy(node->mailbox, walk)) {
        return 0;
    }
    uint64_t half = oriel_min(walk->left / 2, LARGEST_SHARE_BYTES);
    return post_reference(node, walk, half) ? oriel_min(walk->left, LARGEST_SHARE_BYTES) : 0;
}

static int add_or_move(oriel_node_target_t *node, const oriel_transfer_t *transfer, bool *shares)
{
    oriel_walk_t walk;
    oriel_walk_start(&walk, transfer);
    while (walk.left > 0) {
        uint64_t left = walk.left;
        uint64_t share = own_share(node, &walk);
        *shares |= walk.left != left;
        if (share != 0) {
            oriel_cma_status_t status = move_unstaged(node, &walk, share);
            if (status == ORIEL_CMA_BAD_ADDRESS) {
                return report_failure(&node->super, ORIEL_SERVED_BAD_ADDRESS);
            }
            if (status != ORIEL_CMA_DONE) {
                node->mailbox->has_cma = false;
                oriel_walk_start(&walk, transfer);
            }
            continue;
        }
        oriel_batch_t *batch = batch_with_room(node, transfer->action, 1);
        if (batch == NULL) {
            return no_memory(node);
        }
        oriel_run_t run = oriel_walk_next(&walk, oriel_batch_room(batch, transfer->action));
        if (!oriel_batch_add_run(batch, &walk, &run)) {
            return no_memory(node);
        }
        note_results(node, transfer->action);
    }
    return MPI_SUCCESS;
}

/* The target's share is awaited, so that it can be sent another way before anything follows it. */
static ORIEL_NOINLINE int add_in_pieces(oriel_node_target_t *node, const oriel_transfer_t *transfer)
{
    unsigned lost_shares = node->mailbox != NULL ? node->mailbox->lost_shares : 0;
    bool shares = false;
    int error = add_or_move(node, transfer, &shares);
    if (shares) {
        oriel_target_drain(&node->super, ORIEL_LOCALLY);
        if (error == MPI_SUCCESS && node->mailbox->lost_shares != lost_shares) {
            error = add_or_move(node, transfer, &shares);
        }
    }
    return error;
}

static void post_early_or_stay_open(mailbox_t *mailbox)
{
    oriel_target_t *target = &mailbox->open->node->super;
    oriel_batch_t *batch = &mailbox->open->batch;
    if (batch->used >= EARLY_BYTES && mailbox->posted - mailbox->collected < EARLY_BATCHES
        && !target_is_away(mailbox)) {
        post(mailbox);
        return;
    }
    target->open_batch = batch;
    target->open_until =
        (uint32_t) oriel_min((batch->used / EARLY_BYTES + 1) * (uint64_t) EARLY_BYTES,
                             batch->capacity - ORIEL_LARGEST_HEADER);
}

int oriel_mailbox_transfer(oriel_node_target_t *node, const oriel_transfer_t *transfer)
{
    oriel_tally_transfer(&node->super.window->tally, ORIEL_ROUTE_MAILBOX, transfer);
    if (oriel_transfer_is_plain(transfer) && transfer->bytes < UNSTAGED_BYTES) {
        oriel_parcel_t *open = node->mailbox != NULL ? node->mailbox->open : NULL;
        oriel_batch_t *batch = open != NULL && open->node == node
                                   ? &open->batch
                                   : batch_with_room(node, transfer->action, transfer->bytes);
        if (batch != NULL && oriel_batch_add_plain(batch, transfer)) {
            note_results(node, transfer->action);
            post_early_or_stay_open(node->mailbox);
            return MPI_SUCCESS;
        }
    }
    return add_in_pieces(node, transfer);
}

void oriel_mailbox_foretell(const oriel_node_target_t *node, uint64_t address)
{
    if (node->mailbox != NULL) {
        atomic_store_explicit(&node->mailbox->channel->foretold, address, memory_order_relaxed);
    }
}

bool oriel_mailbox_signal(oriel_node_target_t *node, size_t offset, uint32_t count)
{
    oriel_batch_t *batch = batch_with_room(node, ORIEL_PUT, 1);
    if (batch != NULL) {
        oriel_record_t record = {
            count, (uint32_t) offset, {.operation = ORIEL_NO_OP}, ORIEL_FORM_SIGNAL};
        oriel_batch_append(batch, record, 0);
        post(node->mailbox);
    }
    return batch != NULL;
}

void oriel_mailbox_push(oriel_node_target_t *node)
{
    mailbox_t *mailbox = node->mailbox;
    if (mailbox != NULL && mailbox->open != NULL && mailbox->open->node == node) {
        post(mailbox);
    }
}

void oriel_mailbox_forget(const oriel_peer_t *target)
{
    oriel_mailbox_poll(); /* takes it off the active list */
    for (mailbox_t **link = &all_mailboxes; *link != NULL; link = &(*link)->next) {
        mailbox_t *mailbox = *link;
        if (mailbox->peer == target && !mailbox->is_active) {
            *link = mailbox->next;
            oriel_heap_free(&oriel_control_arena, mailbox->channel);
            free(mailbox);
            return;
        }
    }
}

void oriel_mailbox_finalize(void)
{
    while (all_mailboxes != NULL) {
        mailbox_t *mailbox = all_mailboxes;
        all_mailboxes = mailbox->next;
        free(mailbox);
    }
    active_mailboxes = NULL;
    oriel_parcel_release_spares();
}
