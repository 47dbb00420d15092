/* Access epochs: which peers may be reached now, and what the synchronization calls share. */
#ifndef ORIEL_OSC_API_EPOCH_H
#define ORIEL_OSC_API_EPOCH_H

#include "ompi/mca/osc/rdma/accelerator/accelerator.h"
#include "ompi/mca/osc/rdma/api/module.h"

/** Values of a peer's sync.lock. */
enum {
    ORIEL_UNLOCKED,
    ORIEL_LOCK_PENDING,
    ORIEL_LOCK_UNCHECKED,
    ORIEL_LOCK_SHARED,
    ORIEL_LOCK_EXCLUSIVE
};

ORIEL_INLINE uint8_t oriel_lock_mode(bool exclusive, int assertion)
{
    return assertion & MPI_MODE_NOCHECK ? ORIEL_LOCK_UNCHECKED
           : exclusive                  ? ORIEL_LOCK_EXCLUSIVE
                                        : ORIEL_LOCK_SHARED;
}

/** The peer for `rank` if it has been admitted in this epoch, or else NULL. */
ORIEL_INLINE oriel_peer_t *oriel_admitted(const oriel_module_t *module, int rank)
{
    oriel_peer_t *peer = oriel_window_known_peer(&module->window, rank);
    return peer != NULL && ORIEL_LOAD(peer->sync.admitted) == ORIEL_LOAD(module->epoch) ? peer
                                                                                        : NULL;
}

/** Admit `rank`, waiting for its post or its share of MPI_Win_lock_all, or report why not. If no
 *  epoch covers it and that is tolerated, this succeeds without admitting it. */
int oriel_admit(oriel_module_t *module, int rank, oriel_peer_t **peer);

/** End every admission. */
ORIEL_INLINE void oriel_change_access(oriel_module_t *module, oriel_access_t access)
{
    ORIEL_STORE(module->epoch, ORIEL_LOAD(module->epoch) + 1);
    ORIEL_STORE(module->access, access);
}

ORIEL_INLINE bool oriel_access_is_open(const oriel_module_t *module)
{
    return module->access > ORIEL_ACCESS_AFTER_FENCE;
}

/** Whether the window is one that osc/sm takes. That component completes each operation at once and
 *  checks no epochs, only that locks, starts and posts are paired. */
bool oriel_suits_osc_sm(const oriel_module_t *module) __attribute__((cold));

/** oriel_fail_or_warn: `call` does not go with the epoch that is open, or with there being none. */
int oriel_wrong_epoch(const oriel_module_t *module, const char *call, bool stock_runs_it)
    __attribute__((cold));

/** oriel_fail_or_warn: the caller holds no lock on `rank`. */
int oriel_not_locked(const oriel_module_t *module, int rank, bool stock_runs_it)
    __attribute__((cold));

/** Make way for another epoch inside that of a fence or an MPI_Win_start, by completing its
 *  operations. MPI_Win_complete remains due. */
void oriel_set_active_epoch_aside(oriel_module_t *module) __attribute__((cold));

/** What a synchronization call returns: its own `error`, or else one that has been pending. */
ORIEL_INLINE int oriel_finish_sync(oriel_module_t *module, int error)
{
    return ORIEL_UNLIKELY(oriel_errors_are_pending(&module->window.errors)) && error == MPI_SUCCESS
               ? oriel_errors_take(&module->window.errors)
               : error;
}

/* No mutex is held when the rest are called. */

/** Flush a peer, or all of them, and the copies that a GPU has under way. */
ORIEL_INLINE void oriel_epoch_flush(oriel_peer_t *peer, oriel_flush_t flush)
{
    oriel_flush_gpu_copies(peer->window);
    oriel_peer_flush(peer, flush);
}

ORIEL_INLINE void oriel_epoch_flush_all(oriel_window_t *window, oriel_flush_t flush)
{
    oriel_flush_gpu_copies(window);
    if (ORIEL_LOAD(window->busy) != NULL) {
        oriel_window_flush(window, flush, NULL);
    }
}

/** Later operations on the peer take effect once it has posted as often as it owes. */
void oriel_follow_post(oriel_peer_t *peer);

/** Have the peer's transport take or release its window lock. */
void oriel_request_lock(oriel_peer_t *peer, oriel_operation_kind_t kind, bool exclusive);

/** Later operations on the peer take effect under its lock. */
ORIEL_INLINE void oriel_peer_lock(oriel_peer_t *peer, bool exclusive)
{
    if (peer->control == NULL || !oriel_window_lock_take_if_free(&peer->control->lock, exclusive)) {
        oriel_request_lock(peer, ORIEL_LOCK, exclusive);
    }
}

/** Release the lock behind all earlier operations. It is free after the next flush. */
ORIEL_INLINE void oriel_peer_unlock(oriel_peer_t *peer, bool exclusive)
{
    oriel_flush_gpu_copies(peer->window);
    if (peer->control != NULL && oriel_peer_is_idle(peer)) {
        oriel_window_lock_release(&peer->control->lock, exclusive);
    } else {
        oriel_request_lock(peer, ORIEL_UNLOCK, exclusive);
    }
}

/* A lock on another node is only requested when MPI_Win_lock returns, but programs avoid deadlock
 * by locking in a fixed order. So before a thread takes another lock, in any window, it waits for
 * the one that it requested last. */

void oriel_await_requested_lock(oriel_context_t *context);

ORIEL_INLINE void oriel_keep_lock_order(oriel_context_t *context)
{
    if (ORIEL_UNLIKELY(context->requested_lock.ticket != 0)) {
        oriel_await_requested_lock(context);
    }
}

ORIEL_INLINE void oriel_peer_lock_in_order(oriel_peer_t *peer, bool exclusive)
{
    oriel_context_t *context = oriel_context();
    oriel_keep_lock_order(context);
    oriel_peer_lock(peer, exclusive);
    if (peer->control == NULL) {
        context->requested_lock.window_key = peer->window->key;
        context->requested_lock.rank = peer->rank;
        context->requested_lock.ticket = ORIEL_LOAD(peer->issued);
    }
}

/* active_target.c */

/** Make the peers that a barrier needs, so that none can fail. */
int oriel_barrier_prepare(oriel_window_t *window);

/** Complete all ranks' operations. */
void oriel_barrier(oriel_module_t *module);

/** End the epoch of an MPI_Win_start that was set aside, if there is one. */
void oriel_complete_set_aside(oriel_module_t *module);

void oriel_partners_clear(oriel_partners_t *partners);

/* passive_target.c */

/** End a passive-target epoch of any kind. */
void oriel_release_locks(oriel_module_t *module);

#endif /* ORIEL_OSC_API_EPOCH_H */
