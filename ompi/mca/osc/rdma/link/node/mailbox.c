#include "ompi/mca/osc/rdma/link/node/mailbox.h"

#include "ompi/mca/osc/rdma/core/error.h"
#include "ompi/mca/osc/rdma/link/node/cma.h"
#include "ompi/mca/osc/rdma/link/node/outbox.h"

enum {
    /* From here on, staging data for an absent target costs more than a call of its own. */
    UNSTAGED_BYTES = 8 << 10,
    /* From here on, a copy by each side of half the data beats two pipelined copies of all of it.
     */
    SHARED_COPY_BYTES = 256 << 10,
    LARGEST_SHARE_BYTES = 2 << 20,
    /* A target that keeps up gets a burst in parts of this size, and works while the rest is
       issued. */
    EARLY_BYTES = 768,
    EARLY_BATCHES = 4,
};

/* The target's open batch, with room for `bytes` of this action; NULL if memory runs out. */
static oriel_batch_t *batch_with_room(oriel_node_target_t *node, oriel_action_t action,
                                      uint64_t bytes)
{
    if (node->outbox == NULL && (node->outbox = oriel_outbox_find(node)) == NULL) {
        return NULL;
    }
    oriel_outbox_t *outbox = node->outbox;
    for (oriel_wait_t wait = {0};; oriel_wait_step(&wait)) {
        oriel_parcel_t *open = outbox->open;
        if (open != NULL && open->node == node && oriel_batch_room(&open->batch, action) >= bytes) {
            return &open->batch;
        }
        if (open != NULL) {
            oriel_outbox_post(outbox);
            oriel_outbox_collect(outbox);
        }
        if (outbox->posted - outbox->collected < ORIEL_RING_SLOTS) {
            oriel_batch_t *batch = oriel_outbox_start_batch(outbox, node);
            if (batch != NULL || outbox->posted == outbox->collected) {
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
        node->outbox->gpu_end = node->outbox->posted + 1;
    }
    note_results(node, walk->transfer->action);
    return MPI_SUCCESS;
}

static bool is_one_move(const oriel_transfer_t *transfer)
{
    return !(transfer->action.traits & ORIEL_ATOMIC) && transfer->operand.layout == NULL
           && transfer->result.layout == NULL;
}

static bool can_skip_staging(const oriel_outbox_t *outbox, const oriel_walk_t *walk)
{
    return walk->left >= UNSTAGED_BYTES && is_one_move(walk->transfer)
           && oriel_outbox_target_is_away(outbox);
}

static bool can_share_copy(const oriel_outbox_t *outbox, const oriel_walk_t *walk)
{
    return walk->left >= SHARED_COPY_BYTES && is_one_move(walk->transfer)
           && walk->transfer->target.layout == NULL && outbox->has_cma
           && atomic_load_explicit(&outbox->channel->target_has_cma, memory_order_relaxed);
}

/* That many bytes of a put or get, straight between the user's buffer and the target. */
static oriel_cma_status_t move_unstaged(oriel_node_target_t *node, oriel_walk_t *walk,
                                        uint64_t total)
{
    oriel_cma_begin(node->outbox->peer, node->super.control);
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
    oriel_outbox_post(node->outbox);
    return true;
}

/* How many bytes the origin should now move by CMA itself, after giving the target any share. */
static uint64_t own_share(oriel_node_target_t *node, oriel_walk_t *walk)
{
    if (can_skip_staging(node->outbox, walk)) {
        return walk->left;
    }
    if (!can_share_copy(node->outbox, walk)) {
        return 0;
    }
    /* The target starts later, and measures slower still at fetching a put's data. */
    uint64_t sixteenths = walk->transfer->action.traits & ORIEL_FETCHES ? 8 : 7;
    uint64_t round = oriel_min(walk->left, 2 * (uint64_t) LARGEST_SHARE_BYTES);
    uint64_t theirs = round / 16 * sixteenths;
    return post_reference(node, walk, theirs) ? round - theirs : 0;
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
                return oriel_outbox_fail(&node->super, ORIEL_SERVED_BAD_ADDRESS);
            }
            if (status != ORIEL_CMA_DONE) {
                node->outbox->has_cma = false;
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
    if (node->outbox == NULL && (node->outbox = oriel_outbox_find(node)) == NULL) {
        return no_memory(node);
    }
    unsigned lost_shares = node->outbox->lost_shares;
    bool shares = false;
    int error = add_or_move(node, transfer, &shares);
    if (shares) {
        oriel_target_drain(&node->super, ORIEL_LOCALLY);
        if (error == MPI_SUCCESS && node->outbox->lost_shares != lost_shares) {
            error = add_or_move(node, transfer, &shares);
        }
    }
    return error;
}

static void post_early_or_stay_open(oriel_outbox_t *outbox)
{
    oriel_target_t *target = &outbox->open->node->super;
    oriel_batch_t *batch = &outbox->open->batch;
    if (batch->used >= EARLY_BYTES && outbox->posted - outbox->collected < EARLY_BATCHES
        && !oriel_outbox_target_is_away(outbox)) {
        oriel_outbox_post(outbox);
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
        oriel_parcel_t *open = node->outbox != NULL ? node->outbox->open : NULL;
        oriel_batch_t *batch = open != NULL && open->node == node
                                   ? &open->batch
                                   : batch_with_room(node, transfer->action, transfer->bytes);
        if (batch != NULL && oriel_batch_add_plain(batch, transfer)) {
            note_results(node, transfer->action);
            post_early_or_stay_open(node->outbox);
            return MPI_SUCCESS;
        }
    }
    return add_in_pieces(node, transfer);
}

void oriel_mailbox_foretell(const oriel_node_target_t *node, uint64_t address)
{
    if (node->outbox != NULL) {
        atomic_store_explicit(&node->outbox->channel->foretold, address, memory_order_relaxed);
    }
}

bool oriel_mailbox_signal(oriel_node_target_t *node, size_t offset, uint32_t count)
{
    oriel_batch_t *batch = batch_with_room(node, ORIEL_PUT, 1);
    if (batch != NULL) {
        oriel_record_t record = {
            count, (uint32_t) offset, {.operation = ORIEL_NO_OP}, ORIEL_FORM_SIGNAL};
        oriel_batch_append(batch, record, 0);
        oriel_outbox_post(node->outbox);
    }
    return batch != NULL;
}

void oriel_mailbox_push(oriel_node_target_t *node)
{
    oriel_outbox_t *outbox = node->outbox;
    if (outbox != NULL && outbox->open != NULL && outbox->open->node == node) {
        oriel_outbox_post(outbox);
    }
}
