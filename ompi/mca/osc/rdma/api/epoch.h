/* Access epochs: which targets may be reached now. Callers hold the process lock. */
#ifndef ORIEL_EPOCH_H
#define ORIEL_EPOCH_H

#include "ompi/mca/osc/rdma/api/module.h"

/** Values of a target's standing.lock. */
enum {
    ORIEL_UNLOCKED,
    ORIEL_LOCK_PENDING,
    ORIEL_LOCK_UNCHECKED,
    ORIEL_LOCK_SHARED,
    ORIEL_LOCK_EXCLUSIVE
};

/** The target for `rank` if it has been admitted in this epoch, or else NULL. */
ORIEL_INLINE oriel_target_t *oriel_admitted(const oriel_module_t *module, int rank)
{
    oriel_target_t *target = oriel_window_known(&module->window, rank);
    return target != NULL && target->standing.admitted == module->epoch ? target : NULL;
}

/** Admit `rank`, waiting for its post or its share of MPI_Win_lock_all, or report why not. If no
 *  epoch covers it and that is tolerated, this succeeds without admitting it. */
int oriel_admit(oriel_module_t *module, int rank, oriel_target_t **target);

/** End every admission. */
ORIEL_INLINE void oriel_change_access(oriel_module_t *module, oriel_access_t access)
{
    module->epoch++;
    module->access = access;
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

#endif /* ORIEL_EPOCH_H */
