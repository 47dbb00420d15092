/* Starting a transfer over RDMA: checking its range, and then turning it into requests, into
 * records, into native atomics, or into an operation of the fallback peer. */
#include "ompi/mca/osc/rdma/transport/rdma/rdma.h"

#include "opal/mca/common/oriel/compat/btl_gpu.h"

enum {
    /* From here on, asking the registration cache costs less than a copy. */
    REGISTERED_BYTES = 8 << 10,
    /* A device in software frees a buffer only when its target polls. */
    EMULATED_REGISTERED_BYTES = 64 << 10,
    REGISTERED_PIECE = 16 << 20, /* bounds what one request pins */
    BOUNCED_PIECE = 32 << 10,
    /* A row of at least so many blocks, each smaller than this, is not worth a request each. */
    SMALL_BLOCK_BYTES = 1 << 10,
    MANY_BLOCKS = 4,
    TRAIN_OPERATIONS = 8, /* that go at once, before any is batched */
    MOST_REQUESTS = 1024, /* of a peer */
    MOST_PREFETCHES = 16,
    DENSE_GAP_BYTES = 512,
};

/* An operation's stages. With WANTS_NATIVE, it is one for the device's own atomics. */
enum { NEW, PREFETCHED, VALIDATED, CHECKS_BLOCKS, MOVES, ENCODES, NATIVE, FORWARDS, FORWARDED };
enum { WANTS_NATIVE = 1 };

/* What the check finds among the regions. */
enum { UNREGISTERED = 1, READ_ONLY = 2, ON_GPU = 4 };

typedef struct oriel_forwarded {
    oriel_operation_t operation;
    oriel_transfer_t transfer;
} forwarded_t;

static uint64_t base_of(const oriel_rdma_peer_t *rdma)
{
    return rdma->record->addresses[ORIEL_PART_MEMORY];
}

static void count_traffic(const oriel_peer_t *peer, const oriel_transfer_t *transfer,
                          oriel_route_t route, long sign)
{
    if (!transfer->is_uncounted) {
        oriel_count_traffic(&peer->window->stats, route, sign, sign * (long) transfer->bytes);
    }
}

static void note_findings(oriel_rdma_peer_t *rdma, const oriel_remote_region_t *region)
{
    rdma->findings |= (region->on_gpu ? ON_GPU : 0)
                      | (region->handle == NULL                      ? UNREGISTERED
                         : oriel_handle_is_read_only(region->handle) ? READ_ONLY
                                                                     : 0);
}

/* The gaps of a datatype need not be attached. The walk's cursor is borrowed, and then put back. */
static bool check_blocks(oriel_rdma_peer_t *rdma, oriel_operation_t *operation)
{
    oriel_cursor_t *cursor = &operation->walk->target;
    oriel_run_t *block = &rdma->unchecked;
    oriel_remote_region_t region;
    while (rdma->unchecked_bytes != 0 || block->length != block->count) {
        if (block->length == block->count) {
            *block = oriel_cursor_next_block(cursor, rdma->unchecked_bytes);
            block->count = 0; /* here: its bytes that have been checked */
            rdma->unchecked_bytes -= block->length;
        }
        if (!oriel_regions_fetch(rdma, operation, block->address + block->count, *block, &region)) {
            return false;
        }
        note_findings(rdma, &region);
        block->count = oriel_min(block->length, region.base + region.length - block->address);
    }
    oriel_cursor_start(cursor, &operation->transfer->target);
    return true;
}

static bool check_range(oriel_rdma_peer_t *rdma, oriel_operation_t *operation)
{
    const oriel_buffer_t *target = &operation->transfer->target;
    oriel_remote_region_t region;
    oriel_run_t span = {0};
    if (operation->stage == CHECKS_BLOCKS) {
        return check_blocks(rdma, operation);
    }
    bool overflows = !oriel_buffer_span(target, &span.address, &span.length);
    span.address += base_of(rdma);
    if (!oriel_regions_fetch(rdma, operation, span.address, span, &region)) {
        return false;
    }
    rdma->findings = 0;
    if (!overflows && oriel_range_holds(region.base, region.length, span.address, span.length)) {
        note_findings(rdma, &region);
        return true;
    }
    if (overflows || !rdma->super.window->dynamic) {
        operation->error =
            oriel_fail_range(rdma->super.window->win, rdma->super.rank, span.address, span.length,
                             &(oriel_region_t){.base = region.base, .length = region.length});
        return false;
    }
    operation->stage = CHECKS_BLOCKS;
    rdma->unchecked = (oriel_run_t){0};
    rdma->unchecked_bytes = target->bytes;
    return check_blocks(rdma, operation);
}

/* Without the target, small blocks can share a get, but never a put. */
static bool batches_blocks(oriel_rdma_peer_t *rdma, oriel_walk_t *walk)
{
    uint64_t length = oriel_cursor_ahead(&walk->target).length;
    if (length >= SMALL_BLOCK_BYTES || walk->left < MANY_BLOCKS * length) {
        return false;
    }
    if ((walk->transfer->action.traits & ORIEL_FETCHES) || !oriel_ring_target_is_away(rdma)) {
        return true;
    }
    oriel_ring_probe(rdma, walk->left / length);
    return false;
}

/* Small puts or gets that follow each other with no flush or poll between are batched like the
 * blocks of one. Whoever waits for a request wants no batch, nor does an emulated device, where
 * local completion would then need the target. */
static bool joins_train(oriel_rdma_peer_t *rdma, const oriel_operation_t *operation)
{
    const oriel_transfer_t *transfer = operation->transfer;
    const oriel_frag_t *open = rdma->super.open;
    bool is_get = transfer->action.traits & ORIEL_FETCHES;
    rdma->is_near_last =
        transfer->target.address - rdma->last_end <= (is_get ? DENSE_GAP_BYTES : 0);
    rdma->last_end = transfer->target.address + transfer->bytes;
    uint64_t earlier = open != NULL ? operation->ticket - open->first_ticket : 0;
    if (earlier < TRAIN_OPERATIONS || transfer->bytes >= SMALL_BLOCK_BYTES
        || transfer->completion != NULL || (transfer->action.traits & ORIEL_GPU_ORIGIN)
        || (rdma->findings & ON_GPU) || oriel_device.passive != ORIEL_BTL_PASSIVE_ALWAYS) {
        return false;
    }
    if (rdma->is_near_last || !oriel_ring_target_is_away(rdma)) {
        return true;
    }
    if (earlier == TRAIN_OPERATIONS) {
        oriel_ring_probe(rdma, 1);
    }
    return false;
}

/* A BTL that takes GPU memory says nothing of its atomics. */
static bool choose_way(oriel_rdma_peer_t *rdma, oriel_operation_t *operation)
{
    const oriel_transfer_t *transfer = operation->transfer;
    oriel_peer_t *peer = &rdma->super;
    bool is_native =
        operation->count == WANTS_NATIVE && !(rdma->findings & (ON_GPU | UNREGISTERED));
    if ((rdma->findings & READ_ONLY) && transfer->action.operation != ORIEL_NO_OP) {
        operation->error = oriel_fail(
            peer->window->win, MPI_ERR_RMA_RANGE,
            "The operation would write to memory that is read-only on rank %d.", peer->rank);
    } else if (((transfer->action.traits & ORIEL_GPU_ORIGIN) && (rdma->findings & UNREGISTERED))
               || (!is_native && peer != oriel_window_known_peer(peer->window, peer->rank))) {
        operation->error = ORIEL_DECLINED;
    }
    rdma->is_near_last = false;
    operation->stage =
        rdma->findings & UNREGISTERED ? FORWARDS
        : is_native                   ? NATIVE
        : (transfer->action.traits & ORIEL_ATOMIC) || transfer->result.layout != NULL
                || (transfer->target.layout != NULL ? batches_blocks(rdma, operation->walk)
                                                    : joins_train(rdma, operation))
            ? ENCODES
            : MOVES;
    rdma->bounced_bytes = 0;
    return operation->error == MPI_SUCCESS;
}

/* On some devices an attempt to register constant data empties the registration cache. */
static bool register_buffer(const oriel_transfer_t *transfer, uint64_t address, uint64_t bytes,
                            oriel_registration_t *registration)
{
    bool is_get = transfer->action.traits & ORIEL_FETCHES;
    uint32_t access = is_get ? MCA_BTL_REG_FLAG_LOCAL_WRITE : 0;
    if (transfer->action.traits & ORIEL_GPU_ORIGIN) {
        return oriel_device_takes_gpu(address, bytes, false, &access)
               && oriel_device_register(address, bytes, access, registration);
    }
    return bytes <= (is_get ? oriel_device.btl->btl_get_local_registration_threshold
                            : oriel_device.btl->btl_put_local_registration_threshold)
           || ((is_get || oriel_device.registers_read_only
                || oriel_run_is_usable(oriel_run_of(address, 1), ORIEL_PUT))
               && oriel_device_register(address, bytes, access, registration));
}

/* Each of the next three returns how many of `bytes` it has taken; 0 if it must be called again. */

static uint64_t move_bounced(oriel_rdma_peer_t *rdma, oriel_walk_t *walk,
                             oriel_remote_address_t remote, uint64_t bytes)
{
    unsigned char small[ORIEL_INLINE_PUT_BYTES];
    bytes = oriel_min(bytes, BOUNCED_PIECE);
    if (walk->transfer->action.traits & ORIEL_FETCHES) {
        oriel_queue_read(&rdma->queue, remote, oriel_cursor_take(&walk->result, bytes), bytes,
                         ORIEL_UNORDERED);
    } else if (bytes <= sizeof small) {
        oriel_cursor_pack(&walk->operand, small, bytes);
        oriel_queue_write(&rdma->queue, remote, small, bytes, ORIEL_UNORDERED);
    } else {
        /* A request that waits for a bounce buffer must not find them all taken behind it. */
        oriel_queue_post(&rdma->queue);
        unsigned char *buffer =
            rdma->queue.unposted == NULL ? oriel_bounce_alloc(bytes, true) : NULL;
        if (buffer == NULL) {
            return 0;
        }
        oriel_cursor_pack(&walk->operand, buffer, bytes);
        oriel_queue_move(&rdma->queue, ORIEL_RDMA_PUT, remote, buffer,
                         oriel_device.area_registration, bytes, ORIEL_UNORDERED)
            ->bounce_bytes = (uint32_t) bytes;
    }
    rdma->bounced_bytes -= oriel_min(bytes, rdma->bounced_bytes);
    return bytes;
}

static uint64_t move_in_place(oriel_rdma_peer_t *rdma, oriel_operation_t *operation,
                              oriel_cursor_t *buffer, oriel_remote_address_t remote, uint64_t bytes)
{
    const oriel_transfer_t *transfer = operation->transfer;
    oriel_registration_t registration = NULL;
    if (register_buffer(transfer, buffer->rest.address + buffer->taken, bytes, &registration)) {
        oriel_queue_move(
            &rdma->queue, transfer->action.traits & ORIEL_FETCHES ? ORIEL_RDMA_GET : ORIEL_RDMA_PUT,
            remote, oriel_cursor_take(buffer, bytes), registration, bytes, ORIEL_UNORDERED)
            ->registered = registration;
        operation->holds_buffer = true;
        return bytes;
    }
    /* The registrations of requests under way may be all that stands in the way. */
    if (!oriel_queue_is_empty(&rdma->queue)) {
        rdma->mark = rdma->queue.added;
        return 0;
    }
    if (transfer->action.traits & ORIEL_GPU_ORIGIN) {
        operation->error = ORIEL_DECLINED;
        return 0;
    }
    /* All of it is copied, since each refusal empties the registration cache. */
    oriel_trace(ORIEL_TRACE_FALLBACKS, rdma->super.window->win,
                "copies %llu bytes for rank %d, since their buffer cannot be registered",
                (unsigned long long) bytes, rdma->super.rank);
    oriel_count(&rdma->super.window->stats, ORIEL_BOUNCED_BYTES, bytes);
    rdma->bounced_bytes = bytes;
    return move_bounced(rdma, operation->walk, remote, bytes);
}

static uint64_t move_piece(oriel_rdma_peer_t *rdma, oriel_operation_t *operation,
                           oriel_remote_address_t remote, uint64_t bytes)
{
    oriel_walk_t *walk = operation->walk;
    bool is_get = walk->transfer->action.traits & ORIEL_FETCHES;
    oriel_cursor_t *buffer = is_get ? &walk->result : &walk->operand;
    uint64_t alignment = is_get ? oriel_device.get_alignment : 1;
    bool is_aligned =
        (((buffer->rest.address + buffer->taken) | remote.address) & (alignment - 1)) == 0;
    uint64_t piece = oriel_min(bytes, REGISTERED_PIECE) & -alignment;
    if (walk->transfer->action.traits & ORIEL_GPU_ORIGIN) {
        operation->error = is_aligned && bytes % alignment == 0 ? MPI_SUCCESS : ORIEL_DECLINED;
        return operation->error == MPI_SUCCESS
                   ? move_in_place(rdma, operation, buffer, remote, piece)
                   : 0;
    }
    uint64_t least = !is_get && oriel_device.passive == ORIEL_BTL_PASSIVE_NEVER
                         ? EMULATED_REGISTERED_BYTES
                         : REGISTERED_BYTES;
    return buffer->layout == NULL && is_aligned && piece >= least && rdma->bounced_bytes == 0
                   && !operation->has_copied_operand
               ? move_in_place(rdma, operation, buffer, remote, piece)
               : move_bounced(rdma, walk, remote, bytes);
}

/* The region of the walk's next byte, and that byte's block. */
static bool look_ahead(oriel_rdma_peer_t *rdma, oriel_operation_t *operation, oriel_run_t *ahead,
                       oriel_remote_region_t *region)
{
    *ahead = oriel_cursor_ahead(&operation->walk->target);
    ahead->address += base_of(rdma);
    return oriel_regions_fetch(rdma, operation, ahead->address, *ahead, region)
           && (region->handle != NULL
               || (operation->error = oriel_fail(
                       rdma->super.window->win, MPI_ERR_RMA_RANGE,
                       "Rank %d detached a region while an operation on it was being issued.",
                       rdma->super.rank))
                      == MPI_SUCCESS);
}

/* The fragment comes first, so that no request is ever without one. */
static bool move(oriel_rdma_peer_t *rdma, oriel_operation_t *operation)
{
    oriel_walk_t *walk = operation->walk;
    oriel_remote_region_t region;
    oriel_run_t ahead;
    if (!oriel_rdma_has_retired(rdma, rdma->mark)
        || oriel_peer_frag(&rdma->super, operation, 0, 0) == NULL) {
        return false;
    }
    for (uint64_t taken = 1; taken != 0 && walk->left > 0
                             && rdma->queue.added - rdma->queue.retired < MOST_REQUESTS
                             && look_ahead(rdma, operation, &ahead, &region);) {
        taken = move_piece(rdma, operation,
                           (oriel_remote_address_t){rdma->endpoint, ahead.address, region.handle},
                           oriel_min(oriel_min(ahead.length, walk->left),
                                     region.base + region.length - ahead.address));
        if (taken != 0) {
            (void) oriel_walk_next(walk, taken);
        }
    }
    rdma->super.open->requests_end = oriel_rdma_end_step(rdma);
    return walk->left == 0;
}

/* A later detach of another region drops the cache, so a fragment keeps the handles that it needs.
 */
static bool note_region(const oriel_rdma_peer_t *rdma, oriel_frag_t *frag,
                        const oriel_remote_region_t *region)
{
    size_t bytes = oriel_extent_bytes();
    uint32_t count = frag->region_count;
    if (!rdma->super.window->dynamic
        || (count != 0
            && ((oriel_rdma_extent_t *) (frag->regions + (count - 1) * bytes))->address
                   == region->base)) {
        return true;
    }
    if ((count & (count - 1)) == 0) {
        unsigned char *grown = realloc(frag->regions, oriel_max(2 * count, 1) * bytes);
        if (grown == NULL) {
            return false;
        }
        frag->regions = grown;
    }
    oriel_rdma_extent_t *extent = (oriel_rdma_extent_t *) (frag->regions + count * bytes);
    *extent = (oriel_rdma_extent_t){.address = region->base, .length = region->length};
    memcpy(extent + 1, region->handle, oriel_device.handle_bytes);
    frag->region_count++;
    return true;
}

/* An element may lie in several regions. */
static bool note_regions_of_element(oriel_rdma_peer_t *rdma, oriel_operation_t *operation,
                                    oriel_frag_t *frag, uint64_t address)
{
    oriel_action_t action = operation->transfer->action;
    oriel_piece_t element = {
        .action = action, .address = address, .length = oriel_element_size(action)};
    oriel_remote_region_t region;
    oriel_run_t ranges[2];
    for (unsigned i = 0, count = oriel_piece_ranges(&element, ranges); i < count; i++) {
        for (uint64_t at = ranges[i].address; at < ranges[i].address + ranges[i].length;
             at = region.base + region.length) {
            if (!oriel_regions_fetch(rdma, operation, at, ranges[i], &region)
                || (region.handle != NULL && !note_region(rdma, frag, &region)
                    && !oriel_operation_lacks_memory(&rdma->super, operation))) {
                return false;
            }
        }
    }
    return true;
}

/* One record of at most `most` bytes. */
static bool encode_run(oriel_rdma_peer_t *rdma, oriel_operation_t *operation, uint64_t most)
{
    oriel_action_t action = operation->transfer->action;
    oriel_remote_region_t region;
    oriel_run_t ahead;
    oriel_frag_t *frag = NULL;
    if (!look_ahead(rdma, operation, &ahead, &region)
        || (frag = oriel_peer_frag_for_run(&rdma->super, operation)) == NULL) {
        return false;
    }
    if (!note_region(rdma, frag, &region)) {
        return oriel_operation_lacks_memory(&rdma->super, operation);
    }
    most = oriel_min(oriel_min(most, oriel_frag_room(frag, action)), ORIEL_RDMA_FRAG_BYTES);
    if (action.element == ORIEL_SHORT_INT
        || !oriel_range_holds(region.base, region.length, ahead.address, ahead.length)
        || !oriel_range_holds(region.base, region.length, oriel_run_block(&ahead, ahead.count - 1),
                              ahead.length)) {
        most = oriel_whole_elements(action, oriel_min(oriel_min(most, ahead.length),
                                                      region.base + region.length - ahead.address));
        if (most == 0 && !note_regions_of_element(rdma, operation, frag, ahead.address)) {
            return false;
        }
        most = oriel_max(most, oriel_element_size(action));
    }
    oriel_run_t run = oriel_walk_next(operation->walk, most);
    bool was_empty = frag->used == 0;
    run.address += base_of(rdma);
    if (!oriel_frag_add_run(frag, operation->walk, &run)) {
        return oriel_operation_lacks_memory(&rdma->super, operation);
    }
    bool is_dense_get =
        (action.traits & (ORIEL_ATOMIC | ORIEL_FETCHES)) == ORIEL_FETCHES
        && (run.count > 1 ? (uint64_t) llabs(run.stride) <= run.length + DENSE_GAP_BYTES
                          : operation->transfer->target.layout == NULL
                                && operation->transfer->result.layout != NULL);
    frag->flags |= (is_dense_get || rdma->is_near_last ? 0 : ORIEL_FRAG_NEEDS_SEVERAL)
                   | (region.on_gpu ? ORIEL_FRAG_NOT_FOR_RING : 0);
    rdma->record_frags += was_empty;
    return true;
}

/* MCA_BTL_ATOMIC_LAST if the device has none for it. */
static mca_btl_base_atomic_op_t native_op(oriel_action_t action)
{
    static const struct {
        mca_btl_base_atomic_op_t op;
        uint32_t support;
    } table[ORIEL_OPS] = {
        [ORIEL_REPLACE] = {MCA_BTL_ATOMIC_SWAP, MCA_BTL_ATOMIC_SUPPORTS_SWAP},
        [ORIEL_SUM] = {MCA_BTL_ATOMIC_ADD, MCA_BTL_ATOMIC_SUPPORTS_ADD},
        [ORIEL_BAND] = {MCA_BTL_ATOMIC_AND, MCA_BTL_ATOMIC_SUPPORTS_AND},
        [ORIEL_BOR] = {MCA_BTL_ATOMIC_OR, MCA_BTL_ATOMIC_SUPPORTS_OR},
        [ORIEL_BXOR] = {MCA_BTL_ATOMIC_XOR, MCA_BTL_ATOMIC_SUPPORTS_XOR},
    };
    bool fits = action.element <= ORIEL_INT64 || action.operation == ORIEL_REPLACE;
    return fits && oriel_settings.acc_use_amo
                   && (oriel_device.btl->btl_atomic_flags & table[action.operation].support)
               ? table[action.operation].op
               : MCA_BTL_ATOMIC_LAST;
}

static uint64_t number_at(const void *element, size_t size)
{
    uint32_t narrow = 0;
    uint64_t wide = 0;
    memcpy(size == sizeof narrow ? (void *) &narrow : &wide, element, size);
    return narrow | wide;
}

/* What the device lacks is a loop of compare-and-swap, so that all operations on an element of a
 * size that it takes are atomic against each other. */
static bool is_loop(oriel_action_t action)
{
    return action.operation != ORIEL_NO_OP && action.operation != ORIEL_COMPARE_SWAP
           && native_op(action) == MCA_BTL_ATOMIC_LAST;
}

static void post_element(oriel_rdma_peer_t *rdma, oriel_action_t action, const void *handle)
{
    size_t size = oriel_element_size(action);
    oriel_remote_address_t word = {rdma->endpoint, rdma->element.address, handle};
    const unsigned char *operand = (const unsigned char *) rdma->element.operand;
    uint64_t *old = &rdma->element.old;
    uint64_t updated = rdma->element.expected = *old;
    if (action.operation == ORIEL_NO_OP) {
        /* Adding 0 would write, and the memory may be constant. */
        oriel_queue_read(&rdma->queue, word, old, size, ORIEL_UNORDERED);
    } else if (is_loop(action)) {
        oriel_kernel_of(action)(&updated, operand, size, 1, 0);
        oriel_queue_compare_swap(&rdma->queue, word, number_at(old, size),
                                 number_at(&updated, size), old, ORIEL_UNORDERED)
            ->bytes = size;
    } else if (action.operation == ORIEL_COMPARE_SWAP) {
        oriel_queue_compare_swap(&rdma->queue, word, number_at(operand + size, size),
                                 number_at(operand, size), old, ORIEL_UNORDERED)
            ->bytes = size;
    } else {
        oriel_queue_fetch_op(&rdma->queue, word, native_op(action), number_at(operand, size), old,
                             ORIEL_UNORDERED)
            ->bytes = size;
    }
    rdma->element.is_under_way = true;
    rdma->mark = oriel_rdma_end_step(rdma);
}

/* One element at a time, which keeps their order. An unaligned one takes its stripe, as it does
 * from every origin. An aligned one lies in one page, so any region that has a part has its handle.
 */
static bool apply_natively(oriel_rdma_peer_t *rdma, oriel_operation_t *operation)
{
    oriel_walk_t *walk = operation->walk;
    oriel_action_t action = walk->transfer->action;
    size_t size = oriel_element_size(action);
    oriel_remote_region_t region;
    oriel_run_t ahead;
    if (rdma->element.is_under_way) {
        if (!oriel_rdma_has_retired(rdma, rdma->mark)) {
            return false;
        }
        if (is_loop(action) && rdma->element.old != rdma->element.expected
            && oriel_regions_find(rdma, rdma->element.address, &region)) {
            post_element(rdma, action, region.handle);
            return false;
        }
        rdma->element.is_under_way = false;
        oriel_cursor_unpack(&walk->result, &rdma->element.old, oriel_result_bytes(action, size));
    }
    while (walk->left > 0 && look_ahead(rdma, operation, &ahead, &region)) {
        if (ahead.address % size == 0) {
            if (rdma->record_frags != 0) {
                return false; /* it must not pass an earlier accumulate */
            }
            (void) oriel_walk_next(walk, size);
            oriel_cursor_pack(&walk->operand, rdma->element.operand,
                              oriel_operand_bytes(action, size));
            rdma->element.address = ahead.address;
            rdma->element.old = 0;
            post_element(rdma, action, region.handle);
            return false;
        }
        if (!encode_run(rdma, operation, size)) {
            return false;
        }
    }
    return walk->left == 0;
}

/* The epoch is this transport's, and accumulates keep their order, so the operation goes alone. It
 * must be in the queue first, where its buffers stay put. */
static bool forward(oriel_rdma_peer_t *rdma, oriel_operation_t *operation)
{
    oriel_peer_t *peer = &rdma->super;
    oriel_peer_t *fallback = NULL;
    if (peer->first_operation != operation || peer->first_frag != NULL
        || (operation->error = oriel_window_fallback_peer(peer, &fallback)) != MPI_SUCCESS) {
        return false;
    }
    if (rdma->forwarded == NULL && (rdma->forwarded = malloc(sizeof *rdma->forwarded)) == NULL) {
        return oriel_operation_lacks_memory(peer, operation);
    }
    forwarded_t *forwarded = rdma->forwarded;
    if (operation->stage == FORWARDS) {
        operation->stage = FORWARDED;
        *forwarded = (forwarded_t){{.transfer = &forwarded->transfer, .is_part = true},
                                   *operation->transfer};
        count_traffic(peer, operation->transfer, ORIEL_ROUTE_RDMA, -1);
        count_traffic(peer, operation->transfer, ORIEL_ROUTE_MESSAGE, 1);
        oriel_mutex_lock(&fallback->mutex);
        oriel_peer_enqueue(fallback, &forwarded->operation);
        oriel_peer_advance(fallback);
        oriel_mutex_unlock(&fallback->mutex);
    }
    if (!ORIEL_LOAD(forwarded->operation.has_started)
        || ORIEL_LOAD(fallback->completed) < forwarded->operation.ticket) {
        return false;
    }
    operation->error = forwarded->operation.error;
    return true;
}

static bool start_transfer(oriel_rdma_peer_t *rdma, oriel_operation_t *operation)
{
    if (operation->stage == PREFETCHED && oriel_regions_are_current(rdma)) {
        return oriel_rdma_await_requests(rdma, operation);
    }
    /* What was read ahead must not be delivered over what is read now. */
    if (operation->stage == PREFETCHED && !oriel_queue_is_empty(&rdma->queue)) {
        return false;
    }
    if (operation->stage <= PREFETCHED) {
        operation->stage = NEW;
        if (!oriel_regions_revalidate(rdma, operation)) {
            return false;
        }
        operation->stage = VALIDATED;
    }
    if (oriel_operation_walk(&rdma->super, operation) == NULL
        || (operation->stage <= CHECKS_BLOCKS
            && (!check_range(rdma, operation) || !choose_way(rdma, operation)))) {
        return false;
    }
    switch (operation->stage) {
    case MOVES:
        return move(rdma, operation);
    case NATIVE:
        return apply_natively(rdma, operation);
    case ENCODES:
        while (operation->walk->left > 0 && encode_run(rdma, operation, UINT64_MAX)) {
        }
        return operation->walk->left == 0;
    default:
        return forward(rdma, operation);
    }
}

bool oriel_rdma_start_transfer(oriel_rdma_peer_t *rdma, oriel_operation_t *operation)
{
    bool has_started = start_transfer(rdma, operation);
    if (operation->error != MPI_SUCCESS && operation->stage != FORWARDED) {
        count_traffic(&rdma->super, operation->transfer, ORIEL_ROUTE_RDMA, -1);
    }
    return has_started;
}

/* state.h has the protocol. The word may be another peer's for now. */
static bool guard_against_detach(oriel_rdma_peer_t *rdma, const oriel_operation_t *get)
{
    if (!rdma->super.window->dynamic) {
        return true;
    }
    if (get->ticket > rdma->super.awaited
        || (rdma->prefetch_mark == 0 && atomic_fetch_or(oriel_prefetch_word(rdma), 1) % 2 != 0)) {
        return false;
    }
    rdma->prefetch_mark = rdma->queue.added;
    oriel_full_fence();
    return oriel_regions_are_current(rdma);
}

void oriel_rdma_prefetch(oriel_rdma_peer_t *rdma, const oriel_operation_t *lock)
{
    oriel_operation_t *next = rdma->super.first_operation == lock ? lock->next : NULL;
    oriel_remote_region_t region;
    for (int count = 0; next != NULL && count < MOST_PREFETCHES; next = next->next, count++) {
        const oriel_transfer_t *get = next->transfer;
        if (next->stage == PREFETCHED) {
            continue;
        }
        uint64_t address = get != NULL ? get->target.address + base_of(rdma) : 0;
        if (get == NULL || (get->action.traits & ~ORIEL_REQUESTED) != ORIEL_FETCHES
            || !oriel_transfer_is_plain(get) || get->bytes > BOUNCED_PIECE
            || !guard_against_detach(rdma, next) || !oriel_regions_find(rdma, address, &region)
            || region.handle == NULL
            || !oriel_range_holds(region.base, region.length, address, get->bytes)) {
            break;
        }
        oriel_queue_read(&rdma->queue,
                         (oriel_remote_address_t){rdma->endpoint, address, region.handle},
                         oriel_pointer(get->result.address), get->bytes, ORIEL_IN_ORDER);
        next->stage = PREFETCHED;
        rdma->prefetch_mark = rdma->prefetch_mark != 0 ? rdma->queue.added : 0;
    }
    oriel_queue_post(&rdma->queue);
}

void oriel_rdma_discard_prefetches(const oriel_operation_t *lock)
{
    for (oriel_operation_t *next = lock->next;
         next != NULL && next->transfer != NULL && next->stage == PREFETCHED; next = next->next) {
        next->stage = NEW;
    }
}

static bool fits_native_atomics(const oriel_transfer_t *transfer, bool elementwise)
{
    uint64_t size = oriel_element_size(transfer->action);
    return (transfer->action.traits & ORIEL_ATOMIC)
           && (elementwise || (transfer->target.bytes == size && oriel_transfer_is_plain(transfer)))
           && (size == sizeof(uint64_t)
               || (size == sizeof(uint32_t)
                   && (oriel_device.btl->btl_atomic_flags & MCA_BTL_ATOMIC_SUPPORTS_32BIT)));
}

/* The call waits for its operation to start if the program can handle a range error. So it does if
 * the operand is too large to copy now and would be packed later, since programs reuse it too early
 * where other implementations have packed it by then. */
static int submit(oriel_peer_t *peer, const oriel_transfer_t *transfer, oriel_operation_t operation)
{
    enum { COPIED_BYTES = 16 << 10 };
    bool is_packed = (transfer->action.traits & ORIEL_ATOMIC) || !oriel_transfer_is_plain(transfer);
    bool is_passive = oriel_device.passive != ORIEL_BTL_PASSIVE_NEVER;
    operation.transfer = transfer;
    operation.stays_in_place |=
        (transfer->action.traits & ORIEL_GPU_ORIGIN)
        || ((is_passive || transfer->completion == NULL)
            && !oriel_errors_are_fatal(peer->window->win))
        || (is_packed && is_passive && transfer->completion == NULL
            && oriel_operand_bytes(transfer->action, transfer->bytes) > COPIED_BYTES);
    count_traffic(peer, transfer, ORIEL_ROUTE_RDMA, 1);
    if (!is_passive) {
        oriel_count(&peer->window->stats, ORIEL_EMULATED_OPERATIONS, 1);
    }
    return oriel_peer_submit(peer, &operation);
}

int oriel_rdma_issue(oriel_peer_t *peer, const oriel_transfer_t *transfer)
{
    if (fits_native_atomics(transfer, false)) {
        oriel_count(&peer->window->stats, ORIEL_LOCKED_ELEMENTS, 1);
    }
    return submit(peer, transfer, (oriel_operation_t){0});
}

/* A local peer's epoch is its own transport's, which knows nothing of these, so they end here. */
bool oriel_rdma_issue_atomic(oriel_peer_t *peer, const oriel_transfer_t *transfer, int *error)
{
    oriel_operation_t operation = {.count = WANTS_NATIVE};
    oriel_peer_t *rdma = peer;
    if (!fits_native_atomics(transfer, peer->window->accumulates_elementwise)) {
        return false;
    }
    if (peer->transport == &oriel_rdma_transport) {
        *error = submit(peer, transfer, operation);
    } else if ((*error = oriel_window_fallback_peer(peer, &rdma)) == MPI_SUCCESS) {
        oriel_transfer_t relative = *transfer;
        oriel_peer_flush(peer, ORIEL_AT_TARGET);
        relative.target.address -= peer->base;
        operation.stays_in_place = true;
        *error = submit(rdma, &relative, operation);
        oriel_peer_flush(rdma, ORIEL_AT_TARGET);
    }
    return *error != ORIEL_DECLINED;
}
