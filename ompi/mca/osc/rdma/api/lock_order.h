/* Lock order. A lock over messages is only requested when MPI_Win_lock returns, but programs avoid
 * deadlock by locking in a fixed order. So before a thread takes another lock, in any window, its
 * last request is secured. Callers hold the process lock.
 */
#ifndef ORIEL_LOCK_ORDER_H
#define ORIEL_LOCK_ORDER_H

#include "ompi/mca/osc/rdma/link/target.h"

extern ORIEL_HIDDEN oriel_target_t *oriel_lock_requests; /* at most one for each thread */

void oriel_lock_order_wait(void);
void oriel_lock_order_add(oriel_target_t *target);
void oriel_lock_order_remove(const oriel_target_t *target);

/** Before taking a lock. */
ORIEL_INLINE void oriel_lock_order_secure(void)
{
    if (ORIEL_UNLIKELY(oriel_lock_requests != NULL)) {
        oriel_lock_order_wait();
    }
}

/** After the link has been asked for it. */
ORIEL_INLINE void oriel_lock_order_note(oriel_target_t *target)
{
    if (target->completed != target->issued) {
        oriel_lock_order_add(target);
    }
}

/** Once it has been released. */
ORIEL_INLINE void oriel_lock_order_forget(const oriel_target_t *target)
{
    if (ORIEL_UNLIKELY(oriel_lock_requests != NULL)) {
        oriel_lock_order_remove(target);
    }
}

#endif /* ORIEL_LOCK_ORDER_H */
