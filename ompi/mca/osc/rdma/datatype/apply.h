/* Applying an action to memory that is mapped here: the one place where every route ends. */
#ifndef ORIEL_OSC_DATATYPE_APPLY_H
#define ORIEL_OSC_DATATYPE_APPLY_H

#include "ompi/mca/osc/rdma/datatype/layout.h"
#include "ompi/mca/osc/rdma/datatype/reduce.h"
#include "ompi/mca/osc/rdma/sync/stripe.h"

/** Keeps one stripe of the target's from one accumulate to the next. Release it before any wait. */
typedef struct {
    oriel_stripes_t *stripes;
    unsigned held; /* the stripe's index + 1, or 0 */
} oriel_applier_t;

ORIEL_INLINE void oriel_applier_release(oriel_applier_t *applier)
{
    if (applier->held != 0) {
        oriel_stripe_release(applier->stripes, applier->held - 1);
        applier->held = 0;
    }
}

ORIEL_INLINE void oriel_applier_hold(oriel_applier_t *applier, uint64_t address)
{
    unsigned index = oriel_stripe_index(address);
    if (applier->held != index + 1) {
        oriel_applier_release(applier);
        oriel_stripe_take(applier->stripes, index);
        applier->held = index + 1;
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
    return action.element == ORIEL_DOUBLE
           && (action.operation <= ORIEL_NO_OP || action.operation == ORIEL_SUM);
}

ORIEL_INLINE uint64_t oriel_sum_of_words(oriel_action_t action, uint64_t a, uint64_t b)
{
    union {
        uint64_t bits;
        double real;
    } sum = {a}, addend = {b};
    if (action.element != ORIEL_DOUBLE) {
        return a + b;
    }
    sum.real += addend.real;
    return sum.bits;
}

ORIEL_INLINE void oriel_reduce_word(oriel_action_t action, void *target, const void *operand,
                                    void *result)
{
    uint64_t old = 0;
    memcpy(&old, target, sizeof old);
    uint64_t value = 0;
    if (ORIEL_LIKELY(action.operation == ORIEL_SUM)) {
        memcpy(&value, operand, sizeof value);
        value = oriel_sum_of_words(action, old, value);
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

/** The same for an aligned word, by one atomic instruction, so that its stripe may be shared. */
ORIEL_INLINE void oriel_reduce_word_atomically(oriel_action_t action, _Atomic uint64_t *target,
                                               const unsigned char *operand, void *result)
{
    uint64_t old = 0;
    uint64_t value = 0;
    if (action.operation != ORIEL_NO_OP) {
        memcpy(&value, operand, sizeof value);
    }
    if (ORIEL_LIKELY(action.operation == ORIEL_SUM && action.element != ORIEL_DOUBLE)) {
        old = atomic_fetch_add(target, value);
    } else if (action.operation == ORIEL_SUM) {
        for (old = *target;
             !atomic_compare_exchange_weak(target, &old, oriel_sum_of_words(action, old, value));) {
        }
    } else if (action.operation == ORIEL_COMPARE_SWAP) {
        memcpy(&old, operand + sizeof old, sizeof old);
        atomic_compare_exchange_strong(target, &old, value);
    } else {
        old = action.operation == ORIEL_REPLACE ? atomic_exchange(target, value) : *target;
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
        oriel_kernel_of(action)(target, operand, bytes, 1, 0);
    }
    if (in_place) {
        memcpy(result, old, bytes);
    }
}

/** Likewise for one ORIEL_SHORT_INT, which lies at the target with its gap. */
void oriel_reduce_gapped(oriel_action_t action, unsigned char *target, const void *operand,
                         void *result);

/** The slow path of oriel_apply. Returns the applier's new `held`. */
unsigned oriel_apply_across_stripes(oriel_applier_t applier, oriel_action_t action, oriel_run_t run,
                                    uint64_t shift, const unsigned char *operand,
                                    unsigned char *result);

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

#endif /* ORIEL_OSC_DATATYPE_APPLY_H */
