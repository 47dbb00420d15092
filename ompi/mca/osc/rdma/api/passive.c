/* Passive-target synchronization: locks, flushes and MPI_Win_sync. */
#include "ompi/mca/osc/rdma/api/calls.h"
#include "ompi/mca/osc/rdma/api/epoch.h"
#include "ompi/mca/osc/rdma/api/lock_order.h"
#include "ompi/mca/osc/rdma/api/mixed_locks.h"
#include "ompi/mca/osc/rdma/core/settings.h"

/* For a lock under no_locks, which osc/pt2pt reads only at creation, or in an active epoch. */
static int make_way_for_lock(oriel_module_t *module, const char *call)
{
    int error = MPI_SUCCESS;
    if (module->no_locks) {
        error = oriel_fail_or_warn(
            module->window.win, oriel_suits_osc_sm(module) || !module->made_with_no_locks,
            MPI_ERR_RMA_SYNC, "%s is not allowed: the window has no_locks set.", call);
    }
    if (error == MPI_SUCCESS && oriel_access_is_open(module) && !oriel_is_passive(module)
        && (error = oriel_wrong_epoch(module, call, oriel_suits_osc_sm(module))) == MPI_SUCCESS) {
        oriel_set_active_epoch_aside(module);
    }
    return error;
}

ORIEL_INLINE int lock(oriel_module_t *module, bool exclusive, int rank, int assertion)
{
    oriel_target_t *target = oriel_window_known(&module->window, rank);
    if (ORIEL_UNLIKELY(target == NULL)) {
        oriel_target_t *touched = NULL;
        int error = oriel_window_target(&module->window, rank, &touched);
        if (error != MPI_SUCCESS) {
            return error;
        }
        target = touched;
    }
    if (ORIEL_UNLIKELY(target->standing.lock != ORIEL_UNLOCKED)) {
        return oriel_mixed_lock(module, exclusive, rank, assertion);
    }
    module->access = ORIEL_ACCESS_LOCKS;
    module->lock_count++;
    if (assertion & MPI_MODE_NOCHECK) {
        target->standing.lock = ORIEL_LOCK_UNCHECKED;
        oriel_full_fence();
    } else {
        target->standing.lock = ORIEL_LOCK_PENDING;
        oriel_lock_order_secure();
        oriel_target_lock(target, exclusive);
        oriel_lock_order_note(target);
        target->standing.lock = exclusive ? ORIEL_LOCK_EXCLUSIVE : ORIEL_LOCK_SHARED;
    }
    target->standing.admitted = module->epoch;
    return MPI_SUCCESS;
}

static ORIEL_NOINLINE int lock_by_mistake(oriel_module_t *module, bool exclusive, int rank,
                                          int assertion)
{
    int error = make_way_for_lock(module, "MPI_Win_lock");
    if (error != MPI_SUCCESS) {
        return error;
    }
    return module->access > ORIEL_ACCESS_LOCKS
               ? oriel_mixed_lock(module, exclusive, rank, assertion)
               : lock(module, exclusive, rank, assertion);
}

int oriel_lock(int lock_type, int rank, int assertion, ompi_win_t *win)
{
    oriel_module_t *module = oriel_module_of(win);
    bool exclusive = lock_type == MPI_LOCK_EXCLUSIVE;
    oriel_enter();
    int error =
        ORIEL_UNLIKELY(module->no_locks
                       || (oriel_access_is_open(module) && module->access != ORIEL_ACCESS_LOCKS))
            ? lock_by_mistake(module, exclusive, rank, assertion)
            : lock(module, exclusive, rank, assertion);
    oriel_leave();
    return error;
}

int oriel_unlock(int rank, ompi_win_t *win)
{
    oriel_module_t *module = oriel_module_of(win);
    oriel_enter();
    oriel_target_t *target = oriel_admitted(module, rank);
    if (ORIEL_UNLIKELY(target == NULL || module->access != ORIEL_ACCESS_LOCKS)) {
        return oriel_finish_sync(module, oriel_mixed_unlock(module, rank));
    }
    target->standing.admitted = 0;
    if (target->standing.lock == ORIEL_LOCK_UNCHECKED) {
        oriel_full_fence();
    } else {
        oriel_target_unlock(target, target->standing.lock == ORIEL_LOCK_EXCLUSIVE);
    }
    oriel_target_drain(target, ORIEL_AT_TARGET);
    oriel_lock_order_forget(target);
    target->standing.lock = ORIEL_UNLOCKED;
    if (--module->lock_count == 0) {
        module->access = ORIEL_ACCESS_NONE;
    }
    oriel_progress_idle();
    return oriel_finish_sync(module, MPI_SUCCESS);
}

static void release_lock_all(oriel_module_t *module)
{
    oriel_target_t *locked = module->locked;
    module->locked = NULL;
    oriel_window_t *window = &module->window;
    for (oriel_target_t *target = locked; target != NULL; target = target->standing.next_locked) {
        oriel_target_unlock(target, false);
        target->standing.lock = ORIEL_UNLOCKED;
    }
    oriel_window_drain(window, ORIEL_AT_TARGET);
    oriel_change_access(module, ORIEL_ACCESS_NONE);
}

/* In rank order: this node's ranks, or on request all. Any other is locked when it is first
 * reached. */
ORIEL_INLINE int lock_at_once(oriel_module_t *module)
{
    const oriel_window_t *window = &module->window;
    bool all = oriel_settings.locking_mode == ORIEL_LOCK_ALL_AT_ONCE;
    oriel_target_t *target = NULL;
    oriel_lock_order_secure();
    for (int i = 0; i < (all ? window->size : window->neighbor_count); i++) {
        int error = oriel_admit(module, all ? i : window->neighbors[i].rank, &target);
        if (error != MPI_SUCCESS) {
            return error;
        }
        oriel_target_drain(target, ORIEL_AT_TARGET);
    }
    return MPI_SUCCESS;
}

ORIEL_INLINE int lock_all(oriel_module_t *module, int assertion)
{
    int error = MPI_SUCCESS;
    oriel_change_access(module, ORIEL_ACCESS_LOCK_ALL);
    module->lock_all_unchecked = assertion & MPI_MODE_NOCHECK;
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
    oriel_enter();
    int error = ORIEL_UNLIKELY(module->no_locks || oriel_access_is_open(module))
                    ? lock_all_by_mistake(module, assertion)
                    : lock_all(module, assertion);
    oriel_leave();
    return error;
}

int oriel_unlock_all(ompi_win_t *win)
{
    oriel_module_t *module = oriel_module_of(win);
    oriel_enter();
    if (module->access != ORIEL_ACCESS_LOCK_ALL) {
        return oriel_finish_sync(module, oriel_mixed_unlock_all(module));
    }
    release_lock_all(module);
    oriel_full_fence();
    oriel_progress_idle();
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
    oriel_enter();
    oriel_progress_idle();
    oriel_leave();
    oriel_full_fence();
    return MPI_SUCCESS;
}

/* For a flush of a rank that has not been admitted under a lock. Under any lock, osc/pt2pt lets a
 * process flush itself, and flush any rank locally. */
static ORIEL_NOINLINE int find_flushed(oriel_module_t *module, int rank,
                                       oriel_completion_t completion, oriel_target_t **target)
{
    if (module->access == ORIEL_ACCESS_LOCK_ALL) {
        return oriel_admit(module, rank, target);
    }
    bool is_passive = oriel_is_passive(module);
    bool suits_sm = oriel_suits_osc_sm(module);
    int error = is_passive ? MPI_SUCCESS : oriel_wrong_epoch(module, "A flush", suits_sm);
    if (error == MPI_SUCCESS) {
        error = oriel_window_target(&module->window, rank, target);
    }
    if (error == MPI_SUCCESS && is_passive) {
        error = oriel_not_locked(
            module, rank, suits_sm || rank == module->window.rank || completion == ORIEL_LOCALLY);
    }
    return error;
}

static int drain_rank(oriel_module_t *module, int rank, oriel_completion_t completion)
{
    oriel_target_t *target = oriel_admitted(module, rank);
    if (rank == MPI_PROC_NULL) {
        return MPI_SUCCESS;
    }
    int error = oriel_is_passive(module) && target != NULL
                    ? MPI_SUCCESS
                    : find_flushed(module, rank, completion, &target);
    if (error == MPI_SUCCESS) {
        oriel_target_drain(target, completion);
    }
    return error;
}

static ORIEL_NOINLINE int flush_fully(oriel_module_t *module, int rank,
                                      oriel_completion_t completion)
{
    oriel_enter();
    int error = drain_rank(module, rank, completion);
    if (completion == ORIEL_AT_TARGET) {
        oriel_full_fence();
    }
    oriel_progress_idle();
    return oriel_finish_sync(module, error);
}

/* With nothing to wait for or report, this makes no call. */
ORIEL_INLINE int flush(ompi_win_t *win, int rank, oriel_completion_t completion)
{
    oriel_module_t *module = oriel_module_of(win);
    if (ORIEL_LIKELY(oriel_enter_soon())) {
        const oriel_target_t *target = oriel_admitted(module, rank);
        bool is_done =
            target != NULL && oriel_is_passive(module) && target->completed == target->issued
            && !oriel_errors_are_pending(&module->window.errors) && oriel_progress_can_wait();
        oriel_leave();
        if (ORIEL_LIKELY(is_done)) {
            if (completion == ORIEL_AT_TARGET) {
                oriel_full_fence();
            }
            return MPI_SUCCESS;
        }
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

static int flush_all(ompi_win_t *win, oriel_completion_t completion)
{
    oriel_module_t *module = oriel_module_of(win);
    oriel_enter();
    if (!oriel_is_passive(module)) {
        int error = oriel_wrong_epoch(module, "A flush", oriel_suits_osc_sm(module));
        if (error != MPI_SUCCESS) {
            return oriel_finish_sync(module, error);
        }
    }
    if (module->window.busy != NULL) {
        oriel_window_drain(&module->window, completion);
    }
    if (completion == ORIEL_AT_TARGET) {
        oriel_full_fence();
    }
    oriel_progress_idle();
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
