#include "ompi/mca/osc/rdma/api/epoch.h"

int oriel_fail_epoch(const oriel_module_t *module, const char *call)
{
    static const char *const states[] = {
        [ORIEL_ACCESS_NONE] = "no access epoch is open",
        [ORIEL_ACCESS_AFTER_FENCE] = "the last synchronization was MPI_Win_fence",
        [ORIEL_ACCESS_FENCE] = "operations since the last MPI_Win_fence await the next one",
        [ORIEL_ACCESS_START] = "the epoch of an MPI_Win_start is open",
        [ORIEL_ACCESS_LOCKS] = "the epoch of an MPI_Win_lock is open",
        [ORIEL_ACCESS_LOCK_ALL] = "the epoch of an MPI_Win_lock_all is open",
    };
    return oriel_fail(module->window.win, MPI_ERR_RMA_SYNC, "%s is not allowed here: %s%s.", call,
                      states[module->access],
                      module->exposed ? ", and an MPI_Win_post awaits its MPI_Win_wait" : "");
}

static void take_share_of_lock_all(oriel_module_t *module, oriel_target_t *target)
{
    oriel_standing_t *standing = &target->standing;
    if (standing->lock == ORIEL_UNLOCKED && !module->lock_all_unchecked) {
        standing->lock = ORIEL_LOCK_PENDING;
        oriel_target_lock(target, false);
        standing->lock = ORIEL_LOCK_SHARED;
        standing->next_locked = module->locked;
        module->locked = target;
    }
    /* Another thread may be taking it. */
    for (oriel_wait_t wait = {0}; standing->lock == ORIEL_LOCK_PENDING;) {
        oriel_wait_step(&wait);
    }
}

int oriel_admit(oriel_module_t *module, int rank, oriel_target_t **target)
{
    int error = oriel_window_target(&module->window, rank, target);
    if (error != MPI_SUCCESS || (*target)->standing.admitted == module->epoch) {
        return error;
    }
    switch (module->access) {
    case ORIEL_ACCESS_AFTER_FENCE:
    case ORIEL_ACCESS_FENCE:
        module->access = ORIEL_ACCESS_FENCE;
        break;
    case ORIEL_ACCESS_START:
        if ((*target)->standing.started != module->epoch) {
            return oriel_fail(module->window.win, MPI_ERR_RMA_SYNC,
                              "Rank %d is not in the group given to MPI_Win_start.", rank);
        }
        (*target)->link->follow_post(*target, (*target)->standing.posts);
        break;
    case ORIEL_ACCESS_LOCKS:
        return oriel_fail(module->window.win, MPI_ERR_RMA_SYNC,
                          "Rank %d is not locked by this process.", rank);
    case ORIEL_ACCESS_LOCK_ALL:
        take_share_of_lock_all(module, *target);
        break;
    default:
        return oriel_fail_epoch(module, "A one-sided operation");
    }
    (*target)->standing.admitted = module->epoch;
    return MPI_SUCCESS;
}
