/* Applying an action to memory that is mapped here: the one place where every route ends. */
#ifndef ORIEL_APPLY_H
#define ORIEL_APPLY_H

#include "ompi/mca/osc/rdma/core/action.h"
#include "ompi/mca/osc/rdma/core/control.h"
#include "ompi/mca/osc/rdma/core/run.h"

/** Keeps one stripe of the target's from one accumulate to the next. Rest it before any wait. */
typedef struct {
    oriel_control_t *control;
    oriel_stripe_t *held;
} oriel_applier_t;

ORIEL_INLINE void oriel_applier_rest(oriel_applier_t *applier)
{
    if (applier->held != NULL) {
        oriel_stripe_release(applier->held);
        applier->held = NULL;
    }
}

ORIEL_INLINE void oriel_applier_hold(oriel_applier_t *applier, uint64_t address)
{
    oriel_stripe_t *stripe = oriel_stripe_of(applier->control, address);
    if (applier->held != stripe) {
        oriel_applier_rest(applier);
        oriel_stripe_take(stripe);
        applier->held = stripe;
    }
}

/* Counters, flags and links are single 64-bit words, for which a kernel's call is most of the cost.
 */
ORIEL_INLINE bool oriel_is_word_reduction(oriel_action_t action, uint64_t bytes)
{
    if (ORIEL_UNLIKELY(bytes != sizeof(uint64_t))) {
        return false;
    }
    if (ORIEL_LIKELY(action.element == ORIEL_INT64 || action.element == ORIEL_UINT64)) {
        return action.operation == ORIEL_SUM || action.operation <= ORIEL_COMPARE_SWAP;
    }
    return action.element == ORIEL_DOUBLE && action.operation <= ORIEL_NO_OP;
}

ORIEL_INLINE void oriel_reduce_word(oriel_action_t action, void *target, const void *operand,
                                    void *result)
{
    uint64_t old = 0;
    memcpy(&old, target, sizeof old);
    uint64_t value = 0;
    if (ORIEL_LIKELY(action.operation == ORIEL_SUM)) {
        memcpy(&value, operand, sizeof value);
        value += old;
        memcpy(target, &value, sizeof value);
    } else if (action.operation == ORIEL_REPLACE
               || (action.operation == ORIEL_COMPARE_SWAP
                   && memcmp(&old, (const unsigned char *) operand + sizeof old, sizeof old)
                          == 0)) {
        memmove(target, operand, sizeof old);
    }
    if (action.traits & ORIEL_FETCHES) {
        memcpy(result, &old, sizeof old);
    }
}

/** Fetch and reduce packed elements, whose stripe the caller holds. */
ORIEL_INLINE void oriel_reduce(oriel_action_t action, void *target, const void *operand,
                               void *result, uint64_t bytes)
{
    if (oriel_is_word_reduction(action, bytes)) {
        oriel_reduce_word(action, target, operand, result);
        return;
    }
    /* Programs fetch into their operand, though MPI forbids it; for one element that is harmless.
     */
    unsigned char old[ORIEL_ELEMENT_MAX_SIZE];
    bool fetches = action.traits & ORIEL_FETCHES;
    bool in_place = fetches && ORIEL_UNLIKELY(result == operand) && bytes <= sizeof old;
    if (fetches) {
        oriel_copy(in_place ? old : result, target, bytes);
    }
    if (action.operation == ORIEL_REPLACE) {
        oriel_copy(target, operand, bytes);
    } else if (action.operation != ORIEL_NO_OP) {
        oriel_kernel_of(action)(target, operand, bytes);
    }
    if (in_place) {
        memcpy(result, old, bytes);
    }
}

/** Returns the stripe that is held afterwards. */
oriel_stripe_t *oriel_apply_across_stripes(oriel_applier_t applier, oriel_action_t action,
                                           oriel_run_t run, uint64_t shift,
                                           const unsigned char *operand, unsigned char *result);

/** `run` has the owner's addresses, which lie `shift` further on here. Operand and result are
 *  packed, and are looked at only if the action has them. */
ORIEL_INLINE void oriel_apply(oriel_applier_t *applier, oriel_action_t action,
                              const oriel_run_t *run, uint64_t shift, const unsigned char *operand,
                              unsigned char *result)
{
    if (!(action.traits & ORIEL_ATOMIC)) {
        if (action.traits & ORIEL_FETCHES) {
            oriel_run_gather(run, shift, result);
        } else {
            oriel_run_scatter(run, shift, operand);
        }
    } else if (ORIEL_LIKELY(run->count == 1 && action.element != ORIEL_SHORT_INT
                            && run->address % ORIEL_STRIPE_BYTES + run->length
                                   <= ORIEL_STRIPE_BYTES)) {
        oriel_applier_hold(applier, run->address);
        oriel_reduce(action, oriel_pointer(run->address + shift), operand, result, run->length);
    } else {
        applier->held = oriel_apply_across_stripes(*applier, action, *run, shift, operand, result);
    }
}

#endif /* ORIEL_APPLY_H */
