/* Passive-target synchronization: locks, flushes and MPI_Win_sync. */
#include "ompi/mca/osc/rdma/api/epoch.h"
#include "ompi/mca/osc/rdma/api/mixed_locks.h"

/* By one load, since other threads may be taking and releasing locks. */
ORIEL_INLINE bool is_active(const oriel_module_t *module)
{
    oriel_access_t access = ORIEL_LOAD(module->access);
    return access == ORIEL_ACCESS_FENCE || access == ORIEL_ACCESS_START;
}

/* For a lock under no_locks, which osc/pt2pt reads only at creation, or in an active epoch. */
static int make_way_for_lock(oriel_module_t *module, const char *call)
{
    int error = MPI_SUCCESS;
    if (module->no_locks) {
        error = oriel_fail_or_warn(
            module->window.win, oriel_suits_osc_sm(module) || !module->made_with_no_locks,
            MPI_ERR_RMA_SYNC, "%s is not allowed: the window has no_locks set.", call);
    }
    if (error == MPI_SUCCESS && is_active(module)
        && (error = oriel_wrong_epoch(module, call, oriel_suits_osc_sm(module))) == MPI_SUCCESS) {
        oriel_set_active_epoch_aside(module);
    }
    return error;
}

ORIEL_INLINE void note_locked(const oriel_module_t *module, oriel_peer_t *peer, bool exclusive,
                              int assertion)
{
    ORIEL_STORE(peer->sync.lock, oriel_lock_mode(exclusive, assertion));
    ORIEL_STORE(peer->sync.admitted, module->epoch);
}

ORIEL_INLINE void note_unlocked(oriel_module_t *module, oriel_peer_t *peer)
{
    ORIEL_STORE(peer->sync.lock, ORIEL_UNLOCKED);
    if (--module->lock_count == 0) {
        ORIEL_STORE(module->access, ORIEL_ACCESS_NONE);
    }
}

ORIEL_INLINE void order_own_lock_for_tsan(const oriel_module_t *module, int rank)
{
    if (rank == module->window.rank) {
        oriel_tsan_order_via_origin();
    }
}

ORIEL_INLINE int lock(oriel_module_t *module, bool exclusive, int rank, int assertion)
{
    oriel_peer_t *peer = oriel_window_known_peer(&module->window, rank);
    if (ORIEL_UNLIKELY(peer == NULL)) {
        oriel_peer_t *touched = NULL;
        int error = oriel_window_peer(&module->window, rank, &touched);
        if (error != MPI_SUCCESS) {
            return error;
        }
        peer = touched;
    }
    oriel_mutex_lock(&module->lock_mutex);
    if (ORIEL_UNLIKELY(peer->sync.lock != ORIEL_UNLOCKED || module->access > ORIEL_ACCESS_LOCKS)) {
        oriel_mutex_unlock(&module->lock_mutex);
        return oriel_mixed_lock(module, exclusive, rank, assertion);
    }
    ORIEL_STORE(module->access, ORIEL_ACCESS_LOCKS);
    ORIEL_STORE(peer->sync.lock, ORIEL_LOCK_PENDING);
    module->lock_count++;
    oriel_mutex_unlock(&module->lock_mutex);
    if (assertion & MPI_MODE_NOCHECK) {
        oriel_full_fence();
    } else {
        oriel_peer_lock_in_order(peer, exclusive);
    }
    order_own_lock_for_tsan(module, rank);
    note_locked(module, peer, exclusive, assertion);
    return MPI_SUCCESS;
}

static ORIEL_NOINLINE int lock_fully(oriel_module_t *module, bool exclusive, int rank,
                                     int assertion)
{
    int error = ORIEL_UNLIKELY(module->no_locks || is_active(module))
                    ? make_way_for_lock(module, "MPI_Win_lock")
                    : MPI_SUCCESS;
    return error == MPI_SUCCESS ? lock(module, exclusive, rank, assertion) : error;
}

/* Without threads, a free lock on this node takes no call. */
int oriel_lock(int lock_type, int rank, int assertion, ompi_win_t *win)
{
    oriel_module_t *module = oriel_module_of(win);
    bool exclusive = lock_type == MPI_LOCK_EXCLUSIVE;
    oriel_peer_t *peer = oriel_window_known_peer(&module->window, rank);
    if (ORIEL_LIKELY(!oriel_has_threads() && peer != NULL && peer->control != NULL
                     && peer->sync.lock == ORIEL_UNLOCKED && module->access <= ORIEL_ACCESS_LOCKS
                     && !is_active(module) && !module->no_locks && !(assertion & MPI_MODE_NOCHECK)
                     && oriel_process_context.requested_lock.ticket == 0
                     && oriel_window_lock_take_if_free(&peer->control->lock, exclusive))) {
        ORIEL_STORE(module->access, ORIEL_ACCESS_LOCKS);
        module->lock_count++;
        note_locked(module, peer, exclusive, assertion);
        return MPI_SUCCESS;
    }
    return lock_fully(module, exclusive, rank, assertion);
}

ORIEL_INLINE void flush_and_poll(oriel_peer_t *peer, oriel_flush_t completion)
{
    oriel_flush_gpu_copies(peer->window);
    if (oriel_peer_is_idle(peer)) {
        oriel_progress_if_due();
    } else {
        oriel_peer_await_ticket(peer, ORIEL_LOAD(peer->issued), completion);
    }
}

static ORIEL_NOINLINE int unlock_fully(oriel_module_t *module, int rank)
{
    oriel_peer_t *peer = oriel_admitted(module, rank);
    if (ORIEL_UNLIKELY(peer == NULL || module->access != ORIEL_ACCESS_LOCKS)) {
        return oriel_finish_sync(module, oriel_mixed_unlock(module, rank));
    }
    ORIEL_STORE(peer->sync.admitted, 0);
    order_own_lock_for_tsan(module, rank);
    if (peer->sync.lock == ORIEL_LOCK_UNCHECKED) {
        oriel_full_fence();
    } else {
        oriel_peer_unlock(peer, peer->sync.lock == ORIEL_LOCK_EXCLUSIVE);
    }
    flush_and_poll(peer, ORIEL_AT_TARGET);
    oriel_context_t *context = oriel_context();
    if (context->requested_lock.ticket != 0 && context->requested_lock.rank == rank
        && context->requested_lock.window_key == module->window.key) {
        context->requested_lock.ticket = 0;
    }
    oriel_mutex_lock(&module->lock_mutex);
    note_unlocked(module, peer);
    oriel_mutex_unlock(&module->lock_mutex);
    return oriel_finish_sync(module, MPI_SUCCESS);
}

/* Whether a flush has nothing to wait for or report, and need not poll. If so it has been counted.
 */
ORIEL_INLINE bool flush_is_spared(const oriel_module_t *module, const oriel_peer_t *peer,
                                  oriel_context_t *context)
{
    return oriel_peer_is_idle(peer) && !ORIEL_LOAD(module->window.has_gpu_copies)
           && !oriel_errors_are_pending(&module->window.errors) && !oriel_progress_is_due(context);
}

int oriel_unlock(int rank, ompi_win_t *win)
{
    oriel_module_t *module = oriel_module_of(win);
    oriel_peer_t *peer = oriel_admitted(module, rank);
    if (ORIEL_LIKELY(!oriel_has_threads() && peer != NULL && peer->control != NULL
                     && module->access == ORIEL_ACCESS_LOCKS
                     && peer->sync.lock != ORIEL_LOCK_UNCHECKED
                     && flush_is_spared(module, peer, &oriel_process_context))) {
        ORIEL_STORE(peer->sync.admitted, 0);
        oriel_window_lock_release(&peer->control->lock, peer->sync.lock == ORIEL_LOCK_EXCLUSIVE);
        note_unlocked(module, peer);
        return MPI_SUCCESS;
    }
    return unlock_fully(module, rank);
}

static void release_lock_all(oriel_module_t *module)
{
    for (oriel_peer_t *peer = module->locked; peer != NULL; peer = peer->sync.next_locked) {
        oriel_peer_unlock(peer, false);
        ORIEL_STORE(peer->sync.lock, ORIEL_UNLOCKED);
    }
    module->locked = NULL;
    oriel_epoch_flush_all(&module->window, ORIEL_AT_TARGET);
    oriel_change_access(module, ORIEL_ACCESS_NONE);
}

/* In rank order: this node's ranks, or on request all. Any other is locked when it is first
 * reached. */
ORIEL_INLINE int lock_at_once(oriel_module_t *module)
{
    const oriel_window_t *window = &module->window;
    bool all = oriel_settings.locking_mode == ORIEL_LOCK_ALL_AT_ONCE;
    oriel_peer_t *peer = NULL;
    oriel_keep_lock_order(oriel_context());
    for (int i = 0; i < (all ? window->size : window->local_count); i++) {
        int error = oriel_admit(module, all ? i : window->local_peers[i].rank, &peer);
        if (error != MPI_SUCCESS) {
            return error;
        }
        oriel_peer_flush(peer, ORIEL_AT_TARGET);
    }
    return MPI_SUCCESS;
}

ORIEL_INLINE int lock_all(oriel_module_t *module, int assertion)
{
    int error = MPI_SUCCESS;
    module->lock_all_unchecked = assertion & MPI_MODE_NOCHECK;
    oriel_change_access(module, ORIEL_ACCESS_LOCK_ALL);
    oriel_full_fence();
    if (!module->lock_all_unchecked && (error = lock_at_once(module)) != MPI_SUCCESS) {
        release_lock_all(module);
    }
    return error;
}

static ORIEL_NOINLINE int lock_all_by_mistake(oriel_module_t *module, int assertion)
{
    int error = make_way_for_lock(module, "MPI_Win_lock_all");
    if (error != MPI_SUCCESS) {
        return error;
    }
    return oriel_is_passive(module) ? oriel_mixed_lock_all(module, assertion)
                                    : lock_all(module, assertion);
}

int oriel_lock_all(int assertion, ompi_win_t *win)
{
    oriel_module_t *module = oriel_module_of(win);
    return ORIEL_UNLIKELY(module->no_locks || oriel_access_is_open(module))
               ? lock_all_by_mistake(module, assertion)
               : lock_all(module, assertion);
}

int oriel_unlock_all(ompi_win_t *win)
{
    oriel_module_t *module = oriel_module_of(win);
    if (module->access != ORIEL_ACCESS_LOCK_ALL) {
        return oriel_finish_sync(module, oriel_mixed_unlock_all(module));
    }
    release_lock_all(module);
    oriel_full_fence();
    oriel_progress_if_due();
    return oriel_finish_sync(module, MPI_SUCCESS);
}

void oriel_release_locks(oriel_module_t *module)
{
    if (module->access == ORIEL_ACCESS_LOCK_ALL) {
        release_lock_all(module);
    } else {
        oriel_mixed_release(module);
    }
}

int oriel_sync(ompi_win_t *win)
{
    (void) win;
    oriel_progress_if_due();
    oriel_tsan_order_via_origin();
    oriel_full_fence();
    return MPI_SUCCESS;
}

/* For a flush of a rank that has not been admitted under a lock. Under any lock, osc/pt2pt lets a
 * process flush itself, and flush any rank locally. */
static ORIEL_NOINLINE int find_flushed(oriel_module_t *module, int rank, oriel_flush_t completion,
                                       oriel_peer_t **peer)
{
    if (module->access == ORIEL_ACCESS_LOCK_ALL) {
        return oriel_admit(module, rank, peer);
    }
    bool is_passive = oriel_is_passive(module);
    bool suits_sm = oriel_suits_osc_sm(module);
    int error = is_passive ? MPI_SUCCESS : oriel_wrong_epoch(module, "A flush", suits_sm);
    if (error == MPI_SUCCESS) {
        error = oriel_window_peer(&module->window, rank, peer);
    }
    if (error == MPI_SUCCESS && is_passive) {
        error = oriel_not_locked(
            module, rank, suits_sm || rank == module->window.rank || completion == ORIEL_LOCALLY);
    }
    return error;
}

static int flush_rank(oriel_module_t *module, int rank, oriel_flush_t completion)
{
    oriel_peer_t *peer = oriel_admitted(module, rank);
    if (rank == MPI_PROC_NULL) {
        return MPI_SUCCESS;
    }
    int error = oriel_is_passive(module) && peer != NULL
                    ? MPI_SUCCESS
                    : find_flushed(module, rank, completion, &peer);
    if (error == MPI_SUCCESS) {
        flush_and_poll(peer, completion);
    }
    return error;
}

static ORIEL_NOINLINE int flush_fully(oriel_module_t *module, int rank, oriel_flush_t completion)
{
    int error = flush_rank(module, rank, completion);
    if (completion == ORIEL_AT_TARGET) {
        oriel_full_fence();
    }
    return oriel_finish_sync(module, error);
}

/* With nothing to wait for or report, this makes no call. */
ORIEL_INLINE int flush(ompi_win_t *win, int rank, oriel_flush_t completion)
{
    oriel_module_t *module = oriel_module_of(win);
    const oriel_peer_t *peer = oriel_admitted(module, rank);
    oriel_context_t *context = oriel_context_if_at_hand();
    if (ORIEL_LIKELY(peer != NULL && context != NULL && oriel_is_passive(module)
                     && flush_is_spared(module, peer, context))) {
        if (completion == ORIEL_AT_TARGET) {
            oriel_full_fence();
        }
        return MPI_SUCCESS;
    }
    return flush_fully(module, rank, completion);
}

int oriel_flush(int rank, ompi_win_t *win)
{
    return flush(win, rank, ORIEL_AT_TARGET);
}

int oriel_flush_local(int rank, ompi_win_t *win)
{
    return flush(win, rank, ORIEL_LOCALLY);
}

static int flush_all(ompi_win_t *win, oriel_flush_t completion)
{
    oriel_module_t *module = oriel_module_of(win);
    if (!oriel_is_passive(module)) {
        int error = oriel_wrong_epoch(module, "A flush", oriel_suits_osc_sm(module));
        if (error != MPI_SUCCESS) {
            return oriel_finish_sync(module, error);
        }
    }
    oriel_epoch_flush_all(&module->window, completion);
    if (completion == ORIEL_AT_TARGET) {
        oriel_full_fence();
    }
    oriel_progress_if_due();
    return oriel_finish_sync(module, MPI_SUCCESS);
}

int oriel_flush_all(ompi_win_t *win)
{
    return flush_all(win, ORIEL_AT_TARGET);
}

int oriel_flush_local_all(ompi_win_t *win)
{
    return flush_all(win, ORIEL_LOCALLY);
}
