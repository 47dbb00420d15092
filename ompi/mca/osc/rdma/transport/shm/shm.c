#include "ompi/mca/osc/rdma/transport/shm/shm.h"

#include "ompi/mca/osc/rdma/accelerator/accelerator.h"

static int go_direct(oriel_peer_t *peer, const oriel_lookup_cache_t *cache,
                     const oriel_transfer_t *transfer, uint64_t shift)
{
    if (!transfer->is_uncounted) {
        oriel_own_add(&cache->stats->routes[ORIEL_ROUTE_DIRECT].operations, 1);
        oriel_own_add(&cache->stats->routes[ORIEL_ROUTE_DIRECT].bytes, transfer->bytes);
    }
    oriel_transfer_apply(transfer, &peer->control->stripes, shift);
    return MPI_SUCCESS;
}

static int reach_unattached(oriel_shm_peer_t *shm, const oriel_transfer_t *transfer)
{
    oriel_transfer_t unattached = *transfer;
    unattached.action.traits |= ORIEL_UNATTACHED;
    int error = oriel_mailbox_issue(shm, &unattached, false);
    /* These bytes have no route of their own yet, so a later accumulate might take the other. */
    oriel_peer_flush(&shm->super, ORIEL_AT_TARGET);
    return error;
}

/* A search and then the access would each wait for memory. The next region tends to be of the last
 * one's kind, so both can start at once; a wrong guess only wastes a prefetch. */
static void prefetch(const oriel_shm_peer_t *shm, oriel_lookup_cache_t *cache, uint64_t address)
{
    enum { UNCACHED_DEPTH = 3 };
    const oriel_outbox_t *outbox = ORIEL_LOAD(shm->outbox);
    bool mapped = cache->last.mapped_length != 0;
    const void *guess = mapped ? oriel_pointer(address + cache->last.shift) : (const void *) cache;
    cache->hint.also_prefetch = guess;
    if (oriel_range_holds(cache->last.base, cache->last.length, address, 1)) {
        /* Perhaps it has been detached and attached again. */
        __builtin_prefetch(guess);
        oriel_table_hint_prefetch(&cache->hint);
    } else if (!mapped && cache->hint.depth >= UNCACHED_DEPTH && outbox != NULL) {
        ORIEL_STORE(outbox->channel->prefetch, address);
    }
}

static ORIEL_NOINLINE int check_and_route(oriel_shm_peer_t *shm, oriel_lookup_cache_t *cache,
                                          const oriel_transfer_t *transfer)
{
    oriel_peer_t *peer = &shm->super;
    if (transfer->target.layout == NULL) {
        prefetch(shm, cache, transfer->target.address);
    }
    oriel_lookup_t lookup = oriel_lookup(cache, &transfer->target);
    if (ORIEL_UNLIKELY(lookup.on_gpu)) {
        return transfer->action.traits & ORIEL_ON_GPU
                   ? oriel_mailbox_issue(shm, transfer, false)
                   : oriel_accelerator_issue_local(peer, transfer);
    }
    if (lookup.kind == ORIEL_LOOKUP_MAPPED) {
        return go_direct(peer, cache, transfer, lookup.shift);
    }
    if (lookup.kind == ORIEL_LOOKUP_PRIVATE || lookup.kind == ORIEL_LOOKUP_MIXED) {
        return oriel_mailbox_issue(shm, transfer, lookup.kind == ORIEL_LOOKUP_MIXED);
    }
    if (lookup.kind == ORIEL_LOOKUP_OUTSIDE && cache->dynamic && oriel_settings.allow_unattached) {
        if (!cache->own) {
            return reach_unattached(shm, transfer);
        }
        if (oriel_buffer_is_usable(&transfer->target, transfer->action)) {
            return go_direct(peer, cache, transfer, 0);
        }
    }
    return oriel_peer_refuse(peer, &lookup, oriel_lookup_nearest(cache, lookup.start));
}

static int issue(oriel_peer_t *peer, const oriel_transfer_t *transfer)
{
    oriel_lookup_cache_t *cache = oriel_peer_lookup(peer);
    return transfer->target.layout == NULL && cache->last.mapped_length == 0
                   && oriel_lookup_hits(cache, transfer->target.address, transfer->target.bytes)
               ? oriel_mailbox_issue((oriel_shm_peer_t *) peer, transfer, false)
               : check_and_route((oriel_shm_peer_t *) peer, cache, transfer);
}

/* Direct accesses pass the peer's queue, so whatever must come before them is done in the call. */
static void synchronize(oriel_peer_t *peer, oriel_operation_t *operation)
{
    oriel_lock_claim_t claim = {.exclusive = operation->exclusive};
    switch (operation->kind) {
    case ORIEL_LOCK:
        claim.ignores_gate_until_ns = ((oriel_shm_peer_t *) peer)->ignores_gate_until_ns;
        for (oriel_wait_t wait = {0}; !oriel_window_lock_try(&peer->control->lock, &claim);) {
            oriel_wait_step(&wait);
        }
        ((oriel_shm_peer_t *) peer)->ignores_gate_until_ns = claim.ignores_gate_until_ns;
        break;
    case ORIEL_UNLOCK:
        oriel_peer_flush(peer, ORIEL_AT_TARGET);
        oriel_window_lock_release(&peer->control->lock, operation->exclusive);
        break;
    case ORIEL_FOLLOW_POST:
        oriel_peer_await_signal(peer, ORIEL_SIGNAL_POST, operation->count);
        break;
    default:
        if (operation->signal == ORIEL_SIGNAL_POST || oriel_peer_is_idle(peer)) {
            uint32_t offset = oriel_signal_offset(peer->window, operation->signal);
            ORIEL_STORE(*oriel_signal_at(peer->control, offset), operation->count);
        } else {
            operation->stays_in_place = true;
            (void) oriel_peer_submit(peer, operation);
        }
    }
}

static uint32_t signals_heard(oriel_peer_t *peer, oriel_signal_t signal)
{
    const oriel_window_t *window = peer->window;
    ptrdiff_t source = ((oriel_shm_peer_t *) peer)->local - window->local_peers;
    return ORIEL_LOAD(window->self->control->signals[source].count[signal]);
}

static bool needs_polling(const oriel_peer_t *peer)
{
    return peer->first_frag != NULL;
}

static int add_peer(oriel_window_t *window, int rank, oriel_peer_t **peer)
{
    oriel_local_peer_t *local = oriel_window_local_peer(window, rank);
    oriel_shm_peer_t *shm = local != NULL ? calloc(1, sizeof *shm) : NULL;
    if (shm == NULL) {
        return local != NULL ? MPI_ERR_NO_MEM : MPI_ERR_OTHER;
    }
    shm->local = local;
    *peer = &shm->super;
    shm->super.base = local->memory.base;
    shm->super.control = local->control;
    shm->super.frag_shape =
        (oriel_frag_shape_t){ORIEL_MAILBOX_RECORDS, ORIEL_MAILBOX_RESULTS, true, true};
    shm->super.credit = (ORIEL_RING_SLOTS + 1) * ORIEL_MAILBOX_FRAG_BYTES;
    oriel_lookup_init(&shm->super.lookup, &local->segments,
                      local->segments.owner == window->self->proc, &local->control->table,
                      window->dynamic ? NULL : &local->memory, &window->stats);
    oriel_trace(ORIEL_TRACE_PEERS, window->win, "rank %d gets transport shm, being %s; route: %s",
                rank, local == window->self ? "this process" : "on this node",
                window->dynamic                             ? "by region"
                : shm->super.lookup.last.mapped_length != 0 ? "direct"
                : local->memory.length == 0                 ? "none, since it has no memory"
                                            : "mailbox, since its memory cannot be mapped");
    return MPI_SUCCESS;
}

static void remove_peer(oriel_peer_t *peer)
{
    free(peer);
}

static int create(oriel_window_t *window, struct oriel_wireup *wireup, int error)
{
    (void) wireup;
    if (error == MPI_SUCCESS && window->local_count > 1 && !oriel_inbox_add_window(window)) {
        return oriel_fail(window->win, MPI_ERR_NO_MEM, "There is no memory for a new window.");
    }
    return error;
}

/* A local peer's channel must be adopted while it lives, and one of another job may soon exit. */
static void quiesce(oriel_window_t *window)
{
    for (int i = 0; i < window->local_count; i++) {
        oriel_xpmem_forget_table(&window->local_peers[i].segments.attachments);
    }
    oriel_progress_now();
}

static void destroy(oriel_window_t *window)
{
    for (int i = 0; i < window->local_count; i++) {
        oriel_segment_map_t *segments = &window->local_peers[i].segments;
        oriel_proc_stop_using(segments->owner, &segments->used);
        oriel_xpmem_close(&segments->attachments);
    }
    oriel_inbox_remove_window(window);
}

static void finalize(void)
{
    oriel_outbox_forget(NULL);
    oriel_inbox_finalize();
}

const oriel_transport_t oriel_shm_transport = {
    .name = "shm",
    .create = create,
    .quiesce = quiesce,
    .destroy = destroy,
    .finalize = finalize,
    .add_peer = add_peer,
    .remove_peer = remove_peer,
    .issue = issue,
    .synchronize = synchronize,
    .signals_heard = signals_heard,
    .await_reply = oriel_outbox_await_reply,
    .start = oriel_mailbox_start,
    .advance = oriel_outbox_advance,
    .needs_polling = needs_polling,
};
