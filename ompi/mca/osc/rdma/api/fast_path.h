/* The fast path, for plain calls: one predefined type without gaps on all sides, to an admitted
 * peer, from host memory.
 *
 * It is inlined in each entry point. For a word in the region that was hit last it makes no call,
 * and otherwise as few as it can, so that the entry point saves few registers. On mapped memory it
 * takes no mutex, and writes nothing that another thread reads.
 */
#ifndef ORIEL_OSC_API_FAST_PATH_H
#define ORIEL_OSC_API_FAST_PATH_H

#include "ompi/mca/osc/rdma/api/epoch.h"
#include "ompi/mca/osc/rdma/api/issue.h"

typedef struct {
    oriel_action_t action;
    uint64_t bytes; /* 0 if the call is not plain */
    const void *operand;
    void *result;
} oriel_plain_t;

/* The last steps, in issue.c. Each returns an MPI error class. */

/** The region hit last is mapped here and holds the bytes. */
int oriel_fast_path_apply(oriel_peer_t *peer, uint32_t packed_action, uint64_t address,
                          uint64_t bytes, const void *operand, void *result);

int oriel_fast_path_issue(oriel_peer_t *peer, uint32_t packed_action, uint64_t address,
                          uint64_t bytes, const void *operand, void *result);

/* Threads that update adjacent words would otherwise all queue for one stripe. */
ORIEL_INLINE bool oriel_fast_path_reduce(oriel_stripes_t *stripes, const oriel_context_t *context,
                                         int rank, oriel_plain_t plain, uint64_t address,
                                         void *here)
{
    unsigned index = oriel_stripe_index(address);
    if (ORIEL_UNLIKELY(stripes->has_sharers) && oriel_address(here) % sizeof(uint64_t) == 0) {
        /* Any slot will do; it is best if no other thread of the node has the same. */
        unsigned sharer = (context->index + 5U * (unsigned) rank) % ORIEL_SHARERS;
        if (!oriel_stripe_try_sharing(stripes, index, sharer)) {
            return false;
        }
        oriel_reduce_word_atomically(plain.action, here, plain.operand, plain.result);
        oriel_stripe_stop_sharing(stripes, sharer);
        return true;
    }
    if (!oriel_stripe_try(stripes, index)) {
        return false;
    }
    oriel_reduce_word(plain.action, here, plain.operand, plain.result);
    oriel_stripe_release(stripes, index);
    return true;
}

ORIEL_INLINE int oriel_fast_path_mapped(oriel_peer_t *peer, const oriel_context_t *context,
                                        const oriel_lookup_cache_t *cache, oriel_plain_t plain,
                                        uint64_t address)
{
    unsigned char *here = oriel_pointer(address + cache->last.shift);
    oriel_traffic_t *traffic = &cache->stats->routes[ORIEL_ROUTE_DIRECT];
    oriel_own_add(&traffic->operations, 1);
    oriel_own_add(&traffic->bytes, plain.bytes);
    if (!(plain.action.traits & ORIEL_ATOMIC)) {
        bool fetches = plain.action.traits & ORIEL_FETCHES;
        oriel_copy(fetches ? plain.result : here, fetches ? here : plain.operand, plain.bytes);
        return MPI_SUCCESS;
    }
    if (ORIEL_LIKELY(oriel_is_word_reduction(plain.action, plain.bytes)
                     && oriel_fast_path_reduce(&peer->control->stripes, context, peer->window->rank,
                                               plain, address, here))) {
        return MPI_SUCCESS;
    }
    oriel_stripes_t *stripes = &peer->control->stripes;
    unsigned index = oriel_stripe_index(address);
    if (ORIEL_LIKELY(address % ORIEL_STRIPE_BYTES + plain.bytes <= ORIEL_STRIPE_BYTES
                     && !stripes->has_sharers && oriel_stripe_try(stripes, index))) {
        oriel_reduce(plain.action, here, plain.operand, plain.result, plain.bytes);
        oriel_stripe_release(stripes, index);
        return MPI_SUCCESS;
    }
    return oriel_fast_path_apply(peer, oriel_action_pack(plain.action), address, plain.bytes,
                                 plain.operand, plain.result);
}

/* With threads, the fragment would need the peer's mutex. */
ORIEL_INLINE bool oriel_fast_path_joins_frag(oriel_peer_t *peer, oriel_plain_t plain,
                                             uint64_t address)
{
    if ((plain.action.traits & ORIEL_FETCHES) || plain.bytes != sizeof(uint64_t)
        || peer->open == NULL || peer->open->used >= peer->open_until
        || !oriel_lookup_hits(&peer->lookup, address, plain.bytes)) {
        return false;
    }
    oriel_record_t record = {address, sizeof(uint64_t), plain.action, ORIEL_FORM_BLOCK};
    oriel_traffic_t *traffic = &peer->window->stats.routes[ORIEL_ROUTE_MAILBOX];
    oriel_own_add(&traffic->operations, 1);
    oriel_own_add(&traffic->bytes, sizeof(uint64_t));
    memcpy(oriel_frag_append(peer->open, record, sizeof(uint64_t)), plain.operand,
           sizeof(uint64_t));
    return true;
}

ORIEL_INLINE bool oriel_fast_path_is_on_host(oriel_context_t *context, oriel_plain_t plain)
{
    /* The operand of a compare-and-swap is a copy on the stack. */
    return (plain.action.operation == ORIEL_NO_OP || plain.action.operation == ORIEL_COMPARE_SWAP
            || oriel_gpu_is_known_host(&context->host_memory, plain.operand, plain.bytes))
           && (!(plain.action.traits & ORIEL_FETCHES)
               || oriel_gpu_is_known_host(&context->host_memory, plain.result, plain.bytes));
}

/** Whether calls need more than the peer's own lookup cache. */
ORIEL_INLINE bool oriel_fast_path_needs_context(void)
{
    return oriel_has_threads() || oriel_gpu_is_possible();
}

/** Whether it took the call, and then set `error`. With `request`, only what completes here is
 *  taken. `needs_context` is a constant, which may be true in any case. */
ORIEL_INLINE bool oriel_fast_path(ompi_win_t *win, oriel_plain_t plain, int rank, ptrdiff_t disp,
                                  MPI_Request *request, bool needs_context, int *error)
{
    oriel_module_t *module = oriel_module_of(win);
    uint64_t address = 0;
    if (request != NULL) {
        oriel_progress_if_due();
    }
    oriel_peer_t *peer = oriel_admitted(module, rank);
    if (ORIEL_UNLIKELY(plain.bytes == 0 || peer == NULL
                       || ((plain.action.traits & ORIEL_ATOMIC) && module->window.native_atomics)
                       || !oriel_peer_address(peer, disp, &address))) {
        return false;
    }
    oriel_context_t *context = &oriel_process_context;
    const oriel_lookup_cache_t *cache = &peer->lookup;
    if (needs_context && oriel_has_threads()) {
        if (ORIEL_UNLIKELY((context = oriel_context_of_slot()) == NULL)) {
            return false;
        }
        cache = context->lookup_caches[peer->serial % ORIEL_LOOKUP_CACHES];
        cache = cache != NULL && cache->peer_serial == peer->serial ? cache : &oriel_no_regions;
    }
    if (needs_context && oriel_gpu_is_possible()
        && ORIEL_UNLIKELY(!oriel_fast_path_is_on_host(context, plain))) {
        return false;
    }
    if (ORIEL_LIKELY(oriel_lookup_hits_mapped(cache, address, plain.bytes))
        && (request == NULL || oriel_is_passive(module))) {
        if (request != NULL) {
            *request = &ompi_request_empty;
        }
        *error = oriel_fast_path_mapped(peer, context, cache, plain, address);
        return true;
    }
    if (request != NULL) {
        return false;
    }
    *error =
        !(needs_context && oriel_has_threads()) && oriel_fast_path_joins_frag(peer, plain, address)
            ? MPI_SUCCESS
            : oriel_fast_path_issue(peer, oriel_action_pack(plain.action), address, plain.bytes,
                                    plain.operand, plain.result);
    return true;
}

#endif /* ORIEL_OSC_API_FAST_PATH_H */
