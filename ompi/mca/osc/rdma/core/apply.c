#include "ompi/mca/osc/rdma/core/apply.h"

static ORIEL_NOINLINE void reduce_gapped(oriel_action_t action, unsigned char *target,
                                         const void *operand, void *result)
{
    unsigned char packed[ORIEL_GAP_HEAD + ORIEL_GAP_TAIL];
    memcpy(packed, target, ORIEL_GAP_HEAD);
    memcpy(packed + ORIEL_GAP_HEAD, target + ORIEL_GAP_TAIL_OFFSET, ORIEL_GAP_TAIL);
    if (action.traits & ORIEL_FETCHES) {
        memcpy(result, packed, sizeof packed);
    }
    if (action.operation != ORIEL_NO_OP) {
        oriel_kernel_of(action)(packed, operand, sizeof packed);
        memcpy(target, packed, ORIEL_GAP_HEAD);
        memcpy(target + ORIEL_GAP_TAIL_OFFSET, packed + ORIEL_GAP_HEAD, ORIEL_GAP_TAIL);
    }
}

oriel_stripe_t *oriel_apply_across_stripes(oriel_applier_t applier, oriel_action_t action,
                                           oriel_run_t run, uint64_t shift,
                                           const unsigned char *operand, unsigned char *result)
{
    uint64_t from = oriel_address(operand);
    uint64_t to = oriel_address(result);
    for (uint64_t block = 0; block < run.count; block++) {
        uint64_t address = oriel_run_block(&run, block);
        for (uint64_t left = run.length; left > 0;) {
            uint64_t bytes = oriel_stripe_share(address, left, oriel_element_size(action));
            unsigned char *target = oriel_pointer(address + shift);
            oriel_applier_hold(&applier, address);
            if (ORIEL_UNLIKELY(action.element == ORIEL_SHORT_INT)) {
                reduce_gapped(action, target, oriel_pointer(from), oriel_pointer(to));
            } else {
                oriel_reduce(action, target, oriel_pointer(from), oriel_pointer(to), bytes);
            }
            address += bytes;
            from += bytes;
            to += bytes;
            left -= bytes;
        }
    }
    return applier.held;
}
