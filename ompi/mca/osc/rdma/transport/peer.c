/* What all transports share for a peer: the queue of operations, the queue of fragments, flushes.
 */
#include "ompi/mca/osc/rdma/transport/window.h"

enum {
    /* Programs reuse small origin buffers too early, and other implementations let them. */
    COPIED_OPERAND_BYTES = 16 << 10,
    MOST_QUEUED_BYTES = 1 << 20,
    /* Past this much in the private fragments of all peers, each has credit for only one. */
    BUDGET_BYTES = 16 << 20,
    FRAG_OVERHEAD_BYTES = 768,
    MOST_SPARE_OPERATIONS = 64,
    MOST_SPARE_WALKS = 4,
};

typedef struct {
    oriel_operation_t super;
    oriel_transfer_t transfer;
    uint64_t bytes;      /* of memory that it takes */
    unsigned char *copy; /* of the operand, if that is not in `small_copy` */
    unsigned char small_copy[2 * ORIEL_ELEMENT_MAX_SIZE];
} pooled_t;

/* The peers that need polling. Each holds a reference to its window. */
static oriel_stack_t active_peers;
static atomic_bool has_stopped;
static unsigned long cost_of_private_frags;

bool oriel_operation_lacks_memory(const oriel_peer_t *peer, oriel_operation_t *operation)
{
    operation->error =
        oriel_fail(peer->window->win, MPI_ERR_NO_MEM,
                   "There is no memory to queue an operation for rank %d.", peer->rank);
    return false;
}

oriel_walk_t *oriel_operation_walk(const oriel_peer_t *peer, oriel_operation_t *operation)
{
    if (operation->walk == NULL) {
        operation->walk = oriel_free_list_alloc(ORIEL_SPARE_WALKS, sizeof *operation->walk);
        if (operation->walk == NULL) {
            oriel_operation_lacks_memory(peer, operation);
            return NULL;
        }
        oriel_walk_start(operation->walk, operation->transfer);
    }
    return operation->walk;
}

static void close_open_frag(oriel_peer_t *peer)
{
    oriel_frag_t *frag = peer->open;
    if (frag == NULL) {
        return;
    }
    peer->open = NULL;
    peer->open_until = 0;
    frag->cost = frag->allocated;
    if (!frag->shape.is_shared) {
        frag->cost = FRAG_OVERHEAD_BYTES + oriel_min(frag->allocated, 2 * frag->used)
                     + frag->payload_bytes + frag->result_bytes
                     + frag->delivery_count * sizeof *frag->deliveries;
        oriel_shared_add(&cost_of_private_frags, frag->cost);
    }
    peer->frag_cost += frag->cost;
}

static ORIEL_NOINLINE void fail_frag(const oriel_peer_t *peer, const oriel_frag_t *frag)
{
    int error = oriel_fail_status(peer->window->win, peer->rank, frag->status);
    oriel_errors_add(&peer->window->errors, error);
    oriel_frag_deliver_some(frag, NULL, NULL, error);
}

static void notify(oriel_completion_list_t *list, uint64_t ticket)
{
    while (list->first != NULL && list->first->ticket <= ticket) {
        oriel_completion_t *completion = list->first;
        list->first = completion->next;
        completion->callback(completion);
    }
}

/* The last ticket up to which all operations are on their way. */
static uint64_t last_sent(const oriel_peer_t *peer)
{
    return peer->leaving != NULL ? oriel_min(peer->started, peer->leaving->first_ticket - 1)
                                 : peer->started;
}

/* A flush may return, and its window go, as soon as it sees the new ticket. So requests are
 * completed first, and a window is freed only under its peers' mutexes. */
static int retire(oriel_peer_t *peer)
{
    int count = 0;
    uint64_t completed = ORIEL_LOAD(peer->completed);
    while (peer->leaving != peer->unsent && !ORIEL_LOAD(peer->leaving->is_being_sent)) {
        peer->leaving = peer->leaving->next;
    }
    for (oriel_frag_t *frag;
         (frag = peer->first_frag) != peer->leaving && ORIEL_LOAD(frag->is_done); count++) {
        if (ORIEL_UNLIKELY(frag->status != ORIEL_STATUS_DONE)) {
            fail_frag(peer, frag);
        }
        peer->first_frag = frag->next;
        peer->frag_cost -= frag->cost;
        if (!frag->shape.is_shared) {
            oriel_shared_add(&cost_of_private_frags, -(long) frag->cost);
        }
        completed = frag->ticket;
        oriel_frag_return(frag);
    }
    if (peer->first_frag == NULL) {
        peer->last_frag = NULL;
        completed = peer->started;
    }
    notify(&peer->awaiting_send, last_sent(peer));
    notify(&peer->awaiting_completion, completed);
    if (completed != ORIEL_LOAD(peer->completed)) {
        ORIEL_ASSERT(completed > peer->completed && completed <= peer->issued);
        ORIEL_STORE(peer->completed, completed);
    }
    return count;
}

void oriel_peer_send(oriel_peer_t *peer)
{
    ORIEL_ASSERT_HELD(&peer->mutex);
    close_open_frag(peer);
    peer->transport->advance(peer);
}

static bool has_credit(const oriel_peer_t *peer)
{
    return peer->first_frag == NULL
           || (peer->frag_cost < peer->credit
               && (peer->frag_shape.is_shared
                   || oriel_shared_load(&cost_of_private_frags) < BUDGET_BYTES));
}

oriel_frag_t *oriel_peer_frag(oriel_peer_t *peer, oriel_operation_t *operation,
                              uint64_t record_bytes, uint64_t result_bytes)
{
    ORIEL_ASSERT_HELD(&peer->mutex);
    if (peer->open != NULL) {
        if (oriel_frag_fits(peer->open, record_bytes, result_bytes)) {
            return peer->open;
        }
        oriel_peer_send(peer);
        retire(peer);
    }
    if (!has_credit(peer)) {
        return NULL;
    }
    oriel_frag_t *frag = oriel_frag_alloc(peer->frag_shape);
    if (frag == NULL) {
        if (peer->first_frag == NULL && operation->kind == ORIEL_TRANSFER) {
            oriel_operation_lacks_memory(peer, operation);
        }
        return NULL;
    }
    frag->peer = peer;
    frag->ticket = peer->started;
    frag->first_ticket = peer->started + 1;
    *(peer->last_frag != NULL ? &peer->last_frag->next : &peer->first_frag) = frag;
    peer->unsent = peer->unsent != NULL ? peer->unsent : frag;
    peer->leaving = peer->leaving != NULL ? peer->leaving : frag;
    return peer->open = peer->last_frag = frag;
}

static void await_completion(oriel_peer_t *peer, const oriel_operation_t *operation,
                             oriel_completion_t *completion)
{
    oriel_completion_list_t *list =
        operation->holds_buffer ? &peer->awaiting_completion : &peer->awaiting_send;
    completion->ticket = operation->ticket;
    completion->next = NULL;
    *(list->first != NULL ? &list->last->next : &list->first) = completion;
    list->last = completion;
}

static oriel_completion_t *completion_of(const oriel_operation_t *operation)
{
    return operation->transfer != NULL && !operation->is_part ? operation->transfer->completion
                                                              : NULL;
}

/* With `is_pooled`, the submitter has returned. */
static bool start(oriel_peer_t *peer, oriel_operation_t *operation, bool is_pooled)
{
    if (!peer->transport->start(peer, operation) && operation->error == MPI_SUCCESS) {
        return false;
    }
    if (operation->walk != NULL) {
        oriel_free_list_return(ORIEL_SPARE_WALKS, operation->walk, MOST_SPARE_WALKS);
    }
    peer->started = operation->ticket;
    if (peer->last_frag != NULL) {
        peer->last_frag->ticket = operation->ticket;
    }
    if (operation->holds_buffer) {
        peer->last_to_hold_buffer = operation->ticket;
    }
    oriel_completion_t *completion = completion_of(operation);
    if (completion != NULL && is_pooled) {
        if (operation->error != MPI_SUCCESS) {
            completion->error = operation->error;
        }
        await_completion(peer, operation, completion);
    } else if (completion != NULL && operation->error == MPI_SUCCESS) {
        completion->is_taken = true;
        await_completion(peer, operation, completion);
    } else if (is_pooled && operation->error != MPI_SUCCESS) {
        oriel_errors_add(&peer->window->errors, operation->error);
    }
    return true;
}

static void visit_layouts(const oriel_transfer_t *transfer, void (*visit)(const oriel_layout_t *))
{
    visit(transfer->target.layout);
    visit(transfer->operand.layout);
    visit(transfer->result.layout);
}

static void copy_operand(pooled_t *pooled, unsigned char *copy, uint64_t bytes)
{
    oriel_walk_t *walk = pooled->super.walk;
    oriel_cursor_t cursor;
    oriel_cursor_start(&cursor, &pooled->transfer.operand);
    oriel_cursor_pack(&cursor, copy, bytes);
    pooled->transfer.operand = oriel_buffer_of(oriel_address(copy), bytes);
    pooled->super.has_copied_operand = true;
    if (walk != NULL) {
        oriel_cursor_start(&walk->operand, &pooled->transfer.operand);
        (void) oriel_cursor_take(&walk->operand, pooled->transfer.bytes - walk->left);
    }
}

/* A copy of the operation that outlasts the call, or NULL. */
static oriel_operation_t *move_to_pool(oriel_peer_t *peer, const oriel_operation_t *operation)
{
    const oriel_transfer_t *transfer = operation->transfer;
    uint64_t bytes = transfer != NULL && !(transfer->action.traits & ORIEL_GPU_ORIGIN)
                         ? oriel_operand_bytes(transfer->action, transfer->bytes)
                         : 0;
    bytes = bytes <= COPIED_OPERAND_BYTES ? bytes : 0;
    pooled_t *pooled = oriel_free_list_alloc(ORIEL_SPARE_OPERATIONS, sizeof *pooled);
    unsigned char *copy = bytes > sizeof pooled->small_copy ? malloc(bytes) : NULL;
    if (pooled == NULL || (bytes > sizeof pooled->small_copy && copy == NULL)) {
        free(pooled);
        free(copy);
        return NULL;
    }
    *pooled = (pooled_t){.super = *operation, .bytes = sizeof *pooled + bytes, .copy = copy};
    if (transfer != NULL) {
        pooled->transfer = *transfer;
        pooled->super.transfer = &pooled->transfer;
        if (operation->walk != NULL) {
            operation->walk->transfer = &pooled->transfer;
        }
        if (bytes != 0) {
            copy_operand(pooled, copy != NULL ? copy : pooled->small_copy, bytes);
        }
        visit_layouts(&pooled->transfer, oriel_layout_retain);
    }
    if (completion_of(operation) != NULL) {
        completion_of(operation)->is_taken = true;
    }
    peer->queued_bytes += pooled->bytes;
    return &pooled->super;
}

static void return_to_pool(oriel_peer_t *peer, pooled_t *pooled)
{
    peer->queued_bytes -= pooled->bytes;
    visit_layouts(&pooled->transfer, oriel_layout_release);
    free(pooled->copy);
    oriel_free_list_return(ORIEL_SPARE_OPERATIONS, pooled, MOST_SPARE_OPERATIONS);
}

static void start_queued(oriel_peer_t *peer)
{
    for (oriel_operation_t *operation; (operation = peer->first_operation) != NULL
                                       && start(peer, operation, !operation->stays_in_place);) {
        peer->first_operation = operation->next;
        if (operation->stays_in_place) {
            ORIEL_STORE(operation->has_started, true);
        } else {
            return_to_pool(peer, (pooled_t *) operation);
        }
    }
    /* The fast path must not pass what is still queued. */
    peer->open_until = 0;
}

static bool needs_polling(const oriel_peer_t *peer)
{
    return (peer->leaving != NULL || peer->first_operation != NULL
            || peer->transport->needs_polling(peer))
           && !ORIEL_LOAD(has_stopped);
}

static void activate(oriel_peer_t *peer)
{
    if (!peer->is_active && needs_polling(peer)) {
        peer->is_active = true;
        oriel_window_retain(peer->window);
        oriel_stack_push(&active_peers, &peer->in_active);
    }
}

int oriel_peer_advance(oriel_peer_t *peer)
{
    oriel_peer_send(peer);
    int retired = retire(peer);
    if (peer->first_operation != NULL) {
        start_queued(peer);
        oriel_peer_send(peer);
        retired += retire(peer);
    }
    activate(peer);
    return retired;
}

int oriel_peers_poll(void)
{
    int retired = 0;
    for (oriel_stack_item_t *item = oriel_stack_take(&active_peers), *next; item != NULL;
         item = next) {
        oriel_peer_t *peer = ORIEL_LIST_OWNER(item, oriel_peer_t, in_active);
        bool stays = true;
        next = item->next;
        if (oriel_mutex_trylock(&peer->mutex)) {
            retired += needs_polling(peer) ? oriel_peer_advance(peer) : 0;
            stays = peer->is_active = needs_polling(peer);
            oriel_mutex_unlock(&peer->mutex);
        }
        if (stays) {
            oriel_stack_push(&active_peers, item);
        } else {
            oriel_window_release(peer->window);
        }
    }
    return retired;
}

void oriel_peers_start(void)
{
    ORIEL_STORE(has_stopped, false);
    oriel_progress_add(oriel_peers_poll);
}

void oriel_peers_stop(void)
{
    ORIEL_STORE(has_stopped, true);
    (void) oriel_peers_poll();
}

static void append(oriel_peer_t *peer, oriel_operation_t *operation)
{
    operation->next = NULL;
    *(peer->first_operation != NULL ? &peer->last_operation->next : &peer->first_operation) =
        operation;
    peer->last_operation = operation;
    peer->open_until = 0;
}

/* Give it a ticket, and start it if nothing is in the way. */
ORIEL_INLINE bool try_start(oriel_peer_t *peer, oriel_operation_t *operation)
{
    operation->ticket = ORIEL_LOAD(peer->issued) + 1;
    operation->holds_buffer =
        operation->transfer != NULL && (operation->transfer->action.traits & ORIEL_FETCHES);
    if (!peer->is_busy) {
        oriel_window_note_busy(peer);
    }
    ORIEL_STORE(peer->issued, operation->ticket);
    if (peer->first_operation != NULL || !start(peer, operation, false)) {
        return false;
    }
    if (peer->open == NULL) {
        retire(peer);
    }
    return true;
}

void oriel_peer_enqueue(oriel_peer_t *peer, oriel_operation_t *operation)
{
    ORIEL_ASSERT_HELD(&peer->mutex);
    operation->stays_in_place = true;
    if (try_start(peer, operation)) {
        ORIEL_STORE(operation->has_started, true);
    } else {
        append(peer, operation);
    }
    activate(peer);
}

/* Another thread may be part-way through the active peers, and stay there for long. */
static void wait_step(oriel_peer_t *peer, oriel_wait_t *wait)
{
    oriel_wait_step(wait);
    if (oriel_has_threads() && wait->steps % 16 == 0 && oriel_mutex_trylock(&peer->mutex)) {
        oriel_peer_advance(peer);
        oriel_mutex_unlock(&peer->mutex);
    }
}

int oriel_peer_submit(oriel_peer_t *peer, oriel_operation_t *operation)
{
    oriel_operation_t *queued = NULL;
    oriel_mutex_lock(&peer->mutex);
    if (ORIEL_UNLIKELY(!try_start(peer, operation))) {
        if (operation->stays_in_place || peer->queued_bytes >= MOST_QUEUED_BYTES
            || (queued = move_to_pool(peer, operation)) == NULL) {
            queued = operation;
            operation->stays_in_place = true;
        }
        append(peer, queued);
    }
    activate(peer);
    oriel_mutex_unlock(&peer->mutex);
    for (oriel_wait_t wait = {.arrival = peer->transport->arrival};
         queued == operation && !ORIEL_LOAD(operation->has_started);) {
        wait_step(peer, &wait);
    }
    return operation->error;
}

void oriel_peer_push(oriel_peer_t *peer)
{
    oriel_mutex_lock(&peer->mutex);
    oriel_peer_advance(peer);
    oriel_mutex_unlock(&peer->mutex);
}

/* Returns the ticket that must still complete. */
static uint64_t await_send(oriel_peer_t *peer, uint64_t ticket, oriel_wait_t *wait)
{
    for (;; oriel_wait_step(wait)) {
        oriel_mutex_lock(&peer->mutex);
        peer->awaited = oriel_max(peer->awaited, ticket);
        oriel_peer_advance(peer);
        bool is_sent = last_sent(peer) >= ticket;
        uint64_t holder = oriel_min(peer->last_to_hold_buffer, ticket);
        oriel_mutex_unlock(&peer->mutex);
        if (is_sent) {
            return holder;
        }
    }
}

void oriel_peer_await_ticket(oriel_peer_t *peer, uint64_t ticket, oriel_flush_t flush)
{
    oriel_wait_t wait = {.arrival = peer->transport->arrival};
    if (flush == ORIEL_LOCALLY) {
        ticket = await_send(peer, ticket, &wait);
    } else if (ORIEL_LOAD(peer->completed) < ticket) {
        oriel_mutex_lock(&peer->mutex);
        peer->awaited = oriel_max(peer->awaited, ticket);
        oriel_peer_advance(peer);
        oriel_mutex_unlock(&peer->mutex);
    }
    /* While the answer is on its way, this costs nothing. A wait for messages polls anyway. */
    if (wait.arrival != ORIEL_BY_MESSAGE || ORIEL_LOAD(peer->completed) >= ticket) {
        oriel_progress_if_due();
    }
    if (peer->transport->await_reply != NULL && !oriel_has_threads()
        && ORIEL_LOAD(peer->completed) < ticket) {
        peer->transport->await_reply(peer);
        oriel_peer_push(peer);
    }
    while (ORIEL_LOAD(peer->completed) < ticket) {
        wait_step(peer, &wait);
    }
}

void oriel_peer_await_signal(oriel_peer_t *peer, oriel_signal_t signal, uint32_t count)
{
    oriel_wait_t wait = {.arrival = peer->transport->arrival};
    while (!oriel_peer_has_signaled(peer, signal, count)) {
        oriel_wait_step(&wait);
    }
}

oriel_lookup_cache_t *oriel_peer_lookup_of_thread(oriel_peer_t *peer)
{
    oriel_lookup_cache_t **cache =
        &oriel_context()->lookup_caches[peer->serial % ORIEL_LOOKUP_CACHES];
    if (*cache == NULL || (*cache)->peer_serial != peer->serial) {
        *cache = *cache != NULL ? *cache : oriel_must_malloc(sizeof **cache);
        **cache = peer->lookup;
        (*cache)->peer_serial = peer->serial;
        (*cache)->stats = oriel_window_stats_of_thread(peer->window);
    }
    return *cache;
}

int oriel_peer_refuse(oriel_peer_t *peer, const oriel_lookup_t *lookup, oriel_region_t nearest)
{
    if (lookup->kind == ORIEL_LOOKUP_NO_MEMORY) {
        return oriel_fail(
            peer->window->win, MPI_ERR_NO_MEM,
            "There is no memory to read the region table of rank %d; see ulimit -v and -n.",
            peer->rank);
    }
    return oriel_fail_range(peer->window->win, peer->rank, lookup->start, lookup->length, &nearest);
}
