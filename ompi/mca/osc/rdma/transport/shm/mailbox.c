/* The mailbox route at the origin: turning operations into fragments for the outbox. Large data
 * goes in pieces, so that the origin fills one fragment while the target empties another. */
#include "ompi/mca/osc/rdma/transport/shm/shm.h"

#include "opal/mca/common/oriel/system.h"

enum {
    /* From here on, staging data for an absent target costs more than a system call of its own. */
    UNSTAGED_BYTES = 8 << 10,
    /* From here on, a copy by each side of half the data may be the best, and usually is. */
    SMALLEST_SHARED_COPY_BYTES = 32 << 10,
    SHARED_COPY_BYTES = 256 << 10,
    /* Of so many copies, two in a row are made by each method, and the second is timed. */
    COPIES_PER_TRIAL = 256,
    COPIES_BEFORE_TRIAL = 32,
    LARGEST_SHARE_BYTES = 2 << 20,
    /* A target that keeps up gets a burst in parts of this size, and works while the rest comes. */
    EARLY_BYTES = 768,
    EARLY_FRAGS = 4,
};

/* An operation's stages. Unless it is MIXED, its count is an oriel_copy_method_t. */
enum { PRIVATE, HAS_SHARED_COPY, MIXED };

static bool is_one_move(const oriel_transfer_t *transfer)
{
    return !(transfer->action.traits & (ORIEL_ATOMIC | ORIEL_ON_GPU))
           && transfer->operand.layout == NULL && transfer->result.layout == NULL;
}

static bool is_large_copy(const oriel_transfer_t *transfer, uint64_t bytes)
{
    return bytes >= UNSTAGED_BYTES && is_one_move(transfer) && transfer->target.layout == NULL;
}

/* The target's part of a get would look uninitialized to a memory checker. */
static bool can_share_copy(const oriel_outbox_t *outbox, uint64_t bytes)
{
    return bytes >= SMALLEST_SHARED_COPY_BYTES && outbox->has_cma && outbox->channel->target_has_cma
           && !oriel_memory_checker_is_active();
}

/* That many bytes of a put or get, straight between the program's buffer and the target. If CMA is
 * denied, the transfer starts again, which does a move no harm. */
static bool move_unstaged(oriel_shm_peer_t *shm, oriel_operation_t *operation, uint64_t total)
{
    oriel_peer_t *peer = &shm->super;
    oriel_walk_t *walk = operation->walk;
    oriel_sink_t *job = oriel_cma_begin(shm->local->proc, NULL);
    if (job == NULL) {
        return oriel_operation_lacks_memory(peer, operation);
    }
    for (uint64_t bytes = 0; total > 0; total -= bytes) {
        oriel_run_t run = oriel_walk_next(walk, total);
        bytes = oriel_run_bytes(&run);
        job->add(job, walk->transfer->action, &run, oriel_cursor_take(&walk->operand, bytes),
                 oriel_cursor_take(&walk->result, bytes));
    }
    oriel_count(&peer->window->stats, ORIEL_CLAIM_BACKS, operation->count != ORIEL_COPY_BY_CMA);
    oriel_cma_result_t result = oriel_cma_end(job);
    if (result.was_denied) {
        shm->outbox->has_cma = false;
        oriel_walk_start(walk, operation->transfer);
    } else if (result.met_bad_address) {
        operation->error =
            oriel_fail_status(peer->window->win, peer->rank, ORIEL_STATUS_BAD_ADDRESS);
    }
    return operation->error == MPI_SUCCESS;
}

/* The target's share is a fragment of its own, since one that it hands back is applied again. */
static bool share_copy(oriel_shm_peer_t *shm, oriel_operation_t *operation)
{
    oriel_walk_t *walk = operation->walk;
    oriel_action_t action = walk->transfer->action;
    oriel_peer_send(&shm->super);
    oriel_frag_t *frag = oriel_peer_frag(&shm->super, operation, ORIEL_LARGEST_HEADER, 0);
    if (frag == NULL) {
        return false;
    }
    /* The target starts later, and measures slower still at fetching a put's data. */
    uint64_t round = oriel_min(walk->left, 2 * (uint64_t) LARGEST_SHARE_BYTES);
    uint64_t theirs = round / 16 * (action.traits & ORIEL_FETCHES ? 8 : 7);
    oriel_record_t record = {oriel_walk_next(walk, theirs).address, 0, action,
                             ORIEL_FORM_REFERENCE};
    const unsigned char *operand = oriel_cursor_take(&walk->operand, theirs);
    const unsigned char *result = oriel_cursor_take(&walk->result, theirs);
    oriel_record_extra_t extra = {
        .reference = {oriel_address(action.traits & ORIEL_FETCHES ? result : operand), theirs}};
    (void) oriel_frag_add_record(frag, record, extra, 0); /* a shared buffer never grows */
    oriel_peer_send(&shm->super);
    operation->stage = HAS_SHARED_COPY;
    operation->holds_buffer = true;
    return move_unstaged(shm, operation, round - theirs);
}

static bool add_run(oriel_peer_t *peer, oriel_operation_t *operation, uint64_t most)
{
    oriel_action_t action = operation->transfer->action;
    oriel_frag_t *frag = oriel_peer_frag_for_run(peer, operation);
    if (frag == NULL) {
        return false;
    }
    oriel_run_t run =
        oriel_walk_next(operation->walk, oriel_min(most, oriel_frag_room(frag, action)));
    frag->flags |= action.traits & ORIEL_ON_GPU ? ORIEL_FRAG_FOR_GPU : 0;
    return oriel_frag_add_run(frag, operation->walk, &run)
           || oriel_operation_lacks_memory(peer, operation);
}

/* One block, by the route of its region. It is counted as the mailbox's until it proves mapped. */
static bool route_block(oriel_peer_t *peer, oriel_operation_t *operation)
{
    oriel_walk_t *walk = operation->walk;
    oriel_action_t action = walk->transfer->action;
    oriel_run_t ahead = oriel_cursor_ahead(&walk->target);
    uint64_t most = oriel_min(oriel_min(ahead.length, walk->left), ORIEL_WALK_STAGE_BYTES);
    const oriel_cached_region_t *region =
        oriel_lookup_region(oriel_peer_lookup(peer), ahead.address);
    if (region != NULL) {
        most = oriel_min(most, region->base + region->length - ahead.address);
    }
    oriel_buffer_t buffer =
        oriel_buffer_of(ahead.address, oriel_max(most, oriel_element_size(action)));
    oriel_lookup_t lookup = oriel_lookup(oriel_peer_lookup(peer), &buffer);
    if (lookup.kind != ORIEL_LOOKUP_MAPPED) {
        operation->count = 1; /* the mailbox has had a part */
        return add_run(peer, operation, buffer.bytes);
    }
    oriel_run_t block = oriel_walk_next(walk, buffer.bytes);
    oriel_applier_t applier = {.stripes = &peer->control->stripes};
    oriel_walk_apply(walk, &applier, &block, lookup.shift);
    oriel_applier_release(&applier);
    if (!walk->transfer->is_uncounted) {
        long moved = walk->left == 0 && operation->count == 0;
        oriel_count_traffic(&peer->window->stats, ORIEL_ROUTE_MAILBOX, -moved,
                            -(long) block.length);
        oriel_count_traffic(&peer->window->stats, ORIEL_ROUTE_DIRECT, moved, (long) block.length);
    }
    return true;
}

static ORIEL_NOINLINE bool start_in_pieces(oriel_shm_peer_t *shm, oriel_operation_t *operation)
{
    oriel_peer_t *peer = &shm->super;
    const oriel_outbox_t *outbox = shm->outbox;
    oriel_walk_t *walk = oriel_operation_walk(peer, operation);
    bool goes_on = walk != NULL;
    while (goes_on && walk->left > 0) {
        bool is_large = is_large_copy(walk->transfer, walk->left);
        if (operation->stage == MIXED) {
            goes_on = route_block(peer, operation);
        } else if (is_large
                   && (oriel_outbox_target_is_away(outbox)
                       || (operation->count == ORIEL_COPY_BY_CMA && outbox->has_cma))) {
            goes_on = move_unstaged(shm, operation, oriel_min(walk->left, LARGEST_SHARE_BYTES));
        } else if (is_large && operation->count == ORIEL_COPY_SHARED
                   && can_share_copy(outbox, walk->left)) {
            goes_on = share_copy(shm, operation);
        } else {
            goes_on = add_run(peer, operation, UINT64_MAX);
        }
    }
    if (!goes_on || operation->stage != HAS_SHARED_COPY) {
        return goes_on;
    }
    /* The target's shares are awaited, so that they can go another way before anything follows. */
    if (peer->first_frag != NULL) {
        return false;
    }
    operation->stage = PRIVATE;
    if (!atomic_exchange(&shm->has_lost_share, false)) {
        return true;
    }
    oriel_walk_start(walk, operation->transfer);
    return start_in_pieces(shm, operation);
}

static bool start_signal(oriel_peer_t *peer, oriel_operation_t *operation)
{
    uint32_t offset = oriel_signal_offset(peer->window, operation->signal);
    if (peer->first_frag == NULL) {
        ORIEL_STORE(*oriel_signal_at(peer->control, offset), operation->count);
        return true;
    }
    oriel_frag_t *frag = oriel_peer_frag(peer, operation, sizeof(oriel_record_t), 0);
    if (frag != NULL) {
        oriel_record_t record = {
            operation->count, offset, {.operation = ORIEL_NO_OP}, ORIEL_FORM_SIGNAL};
        oriel_frag_append(frag, record, 0);
        frag->signal = operation->signal + 1;
        frag->count = operation->count;
        oriel_peer_send(peer);
    }
    return frag != NULL;
}

bool oriel_mailbox_start(oriel_peer_t *peer, oriel_operation_t *operation)
{
    oriel_shm_peer_t *shm = (oriel_shm_peer_t *) peer;
    const oriel_transfer_t *transfer = operation->transfer;
    if (transfer == NULL) {
        return start_signal(peer, operation);
    }
    if (operation->walk != NULL || !oriel_transfer_is_plain(transfer)
        || transfer->bytes >= UNSTAGED_BYTES || operation->stage != PRIVATE
        || (transfer->action.traits & ORIEL_ON_GPU)) {
        return start_in_pieces(shm, operation);
    }
    oriel_frag_t *frag = oriel_peer_frag(peer, operation, oriel_plain_record_bytes(transfer),
                                         oriel_result_bytes(transfer->action, transfer->bytes));
    if (frag == NULL) {
        return false;
    }
    if (!oriel_frag_add_plain(frag, transfer, transfer->target.address)) {
        return oriel_operation_lacks_memory(peer, operation);
    }
    if (frag->used >= EARLY_BYTES && peer->frag_cost < EARLY_FRAGS * ORIEL_MAILBOX_FRAG_BYTES
        && !oriel_outbox_target_is_away(ORIEL_LOAD(shm->outbox))) {
        oriel_peer_send(peer);
    } else {
        peer->open_until = oriel_min((frag->used / EARLY_BYTES + 1) * (uint64_t) EARLY_BYTES,
                                     ORIEL_MAILBOX_RECORDS - ORIEL_LARGEST_HEADER);
    }
    return true;
}

static oriel_copy_method_t cheapest(oriel_copy_costs_t *costs, uint64_t bytes)
{
    oriel_copy_method_t best = bytes >= SHARED_COPY_BYTES ? ORIEL_COPY_SHARED : ORIEL_COPY_BY_RING;
    for (oriel_copy_method_t method = 0; method < ORIEL_COPY_METHODS; method++) {
        uint32_t cost = ORIEL_LOAD(costs->ns_per_mib[method]);
        best = cost != 0 && cost < ORIEL_LOAD(costs->ns_per_mib[best]) ? method : best;
    }
    return best;
}

/* Which method is best depends on how far apart the two cores are, and that changes as ranks or
 * virtual processors move. So now and then each is timed, to its completion. */
static ORIEL_NOINLINE int submit_large_copy(oriel_shm_peer_t *shm, oriel_operation_t *operation)
{
    oriel_outbox_t *outbox = shm->outbox;
    uint64_t bytes = operation->transfer->bytes;
    unsigned size = oriel_min(63 - __builtin_clzll(bytes / UNSTAGED_BYTES), ORIEL_COPY_SIZES - 1);
    oriel_copy_costs_t *costs =
        &outbox->costs[operation->transfer->action.traits & ORIEL_FETCHES][size];
    if (ORIEL_LOAD(outbox->carries_gpu_work)) {
        /* The other methods would wait behind that, for a target that may be computing. */
        operation->count = ORIEL_COPY_BY_CMA;
        return oriel_peer_submit(&shm->super, operation);
    }
    uint32_t count = ORIEL_LOAD(costs->count);
    uint32_t place = (count - COPIES_BEFORE_TRIAL) % COPIES_PER_TRIAL;
    bool is_trial = place / 2 < ORIEL_COPY_METHODS
                    && (place / 2 != ORIEL_COPY_SHARED || can_share_copy(outbox, bytes));
    ORIEL_STORE(costs->count, count + 1);
    operation->count = is_trial ? place / 2 : cheapest(costs, bytes);
    if (!is_trial || place % 2 == 0) {
        return oriel_peer_submit(&shm->super, operation);
    }
    oriel_peer_flush(&shm->super, ORIEL_AT_TARGET);
    uint64_t start = oriel_clock_ns();
    int error = oriel_peer_submit(&shm->super, operation);
    oriel_peer_flush(&shm->super, ORIEL_AT_TARGET);
    uint64_t cost = ((oriel_clock_ns() - start) << 20) / bytes + 1;
    uint64_t before = ORIEL_LOAD(costs->ns_per_mib[place / 2]);
    /* One slow copy, such as an interrupted one, must not count for much. */
    cost = oriel_min(before != 0 ? (3 * before + oriel_min(cost, 2 * before)) / 4 : cost, cost);
    ORIEL_STORE(costs->ns_per_mib[place / 2], (uint32_t) oriel_min(cost, UINT32_MAX));
    return error;
}

/* With CMA, starting depends on no other rank, so the caller may as well see to it: it then
 * overlaps the target's work. A mixed transfer must start before any later direct access. */
int oriel_mailbox_issue(oriel_shm_peer_t *shm, const oriel_transfer_t *transfer, bool is_mixed)
{
    oriel_peer_t *peer = &shm->super;
    oriel_operation_t operation = {.transfer = transfer, .stage = is_mixed ? MIXED : PRIVATE};
    oriel_outbox_t *outbox = ORIEL_LOAD(shm->outbox);
    if (ORIEL_UNLIKELY(outbox == NULL)) {
        if ((outbox = oriel_outbox_find(shm->local->proc)) == NULL) {
            oriel_operation_lacks_memory(peer, &operation);
            return operation.error;
        }
        shm->outbox = outbox;
    }
    if (!transfer->is_uncounted) {
        oriel_count_traffic(&peer->window->stats, ORIEL_ROUTE_MAILBOX, 1, (long) transfer->bytes);
    }
    if (ORIEL_UNLIKELY(transfer->action.traits & ORIEL_ON_GPU)) {
        ORIEL_STORE(outbox->carries_gpu_work, true);
    }
    operation.stays_in_place =
        is_mixed || (ORIEL_LOAD(outbox->has_cma) && !(transfer->action.traits & ORIEL_ON_GPU));
    return is_large_copy(transfer, transfer->bytes) && !is_mixed && operation.stays_in_place
                   && !oriel_outbox_target_is_away(outbox)
               ? submit_large_copy(shm, &operation)
               : oriel_peer_submit(peer, &operation);
}
