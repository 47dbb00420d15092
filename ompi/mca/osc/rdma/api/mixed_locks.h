/* Locks that a program mixes against MPI's rules, in the ways that Open MPI's own components allow.
 *
 * osc/rdma lets a process lock a rank again, or overlap MPI_Win_lock and MPI_Win_lock_all. To
 * osc/sm an MPI_Win_lock_all is a lock on each rank, so either kind of unlock ends either kind of
 * lock.
 *
 * The first such call moves the window to ORIEL_ACCESS_MIXED_LOCKS, in which every lock and unlock
 * comes here until none is held. Each rank then has one mode from MPI_Win_lock and one from
 * MPI_Win_lock_all, and is locked in the stronger of the two.
 *
 * These functions take the calls that passive_target.c cannot, and report those that stay errors.
 * Callers hold no mutex.
 */
#ifndef ORIEL_OSC_API_MIXED_LOCKS_H
#define ORIEL_OSC_API_MIXED_LOCKS_H

#include "ompi/mca/osc/rdma/api/module.h"

/** These two need a passive-target epoch. */
int oriel_mixed_lock(oriel_module_t *module, bool exclusive, int rank, int assertion)
    __attribute__((cold));
int oriel_mixed_lock_all(oriel_module_t *module, int assertion) __attribute__((cold));

int oriel_mixed_unlock(oriel_module_t *module, int rank) __attribute__((cold));
int oriel_mixed_unlock_all(oriel_module_t *module) __attribute__((cold));

/** Release every lock, in any passive-target epoch but ORIEL_ACCESS_LOCK_ALL. */
void oriel_mixed_release(oriel_module_t *module);

#endif /* ORIEL_OSC_API_MIXED_LOCKS_H */
