/* Applying an action to memory that is mapped here: the one place where every route ends. */
#ifndef ORIEL_APPLY_H
#define ORIEL_APPLY_H

#include "ompi/mca/osc/rdma/core/action.h"
#include "ompi/mca/osc/rdma/core/control.h"
#include "ompi/mca/osc/rdma/core/run.h"

/** Keeps one stripe of the target's from one accumulate to the next. Rest it before any wait. */
typedef struct {
    oriel_control_t *control;
    oriel_spin_lock_t *held;
} oriel_applier_t;

ORIEL_INLINE void oriel_applier_rest(oriel_applier_t *applier)
{
    if (applier->held != NULL) {
        oriel_spin_unlock(applier->held);
        applier->held = NULL;
    }
}

void oriel_apply_atomic(oriel_applier_t *applier, oriel_action_t action, const oriel_run_t *run,
                        uint64_t shift, const unsigned char *operand, unsigned char *result);

/** `run` has the owner's addresses, which lie `shift` further on here. Operand and result are
 *  packed, and are looked at only if the action has them. */
ORIEL_INLINE void oriel_apply(oriel_applier_t *applier, oriel_action_t action,
                              const oriel_run_t *run, uint64_t shift, const unsigned char *operand,
                              unsigned char *result)
{
    if (action.traits & ORIEL_ATOMIC) {
        oriel_apply_atomic(applier, action, run, shift, operand, result);
    } else if (action.traits & ORIEL_FETCHES) {
        oriel_run_gather(run, shift, result);
    } else {
        oriel_run_scatter(run, shift, operand);
    }
}

/** Fetch and reduce packed elements, whose stripe the caller holds. */
ORIEL_INLINE void oriel_reduce(oriel_action_t action, void *target, const void *operand,
                               void *result, uint64_t bytes)
{
    if (action.traits & ORIEL_FETCHES) {
        oriel_copy(result, target, bytes);
    }
    oriel_kernel_of(action)(target, operand, bytes);
}

#endif /* ORIEL_APPLY_H */
