/* Actions: what an operation does to the target's bytes, and which data goes each way. */
#ifndef ORIEL_ACTION_H
#define ORIEL_ACTION_H

#include <stdbool.h>

#include "ompi/mca/osc/rdma/core/compiler.h"
#include "ompi/mca/osc/rdma/core/reduce.h"

enum {
    ORIEL_FETCHES = 1,
    ORIEL_ATOMIC = 2,
    ORIEL_UNATTACHED =
        4, /* no table vouches for the addresses: the owner must see that they exist */
    ORIEL_REQUESTED = 8, /* it fetches, and has a request that can carry its error */
    ORIEL_ON_GPU = 16,   /* its bytes may be a GPU's, so only their owner can apply it */
};

typedef struct {
    uint8_t traits;
    uint8_t element;   /* an oriel_element_t */
    uint8_t operation; /* an oriel_operation_t */
} oriel_action_t;

#define ORIEL_PUT ((oriel_action_t){0, ORIEL_UINT8, ORIEL_REPLACE})
#define ORIEL_GET ((oriel_action_t){ORIEL_FETCHES, ORIEL_UINT8, ORIEL_NO_OP})

/** For passing one in a register: a compiler builds the struct in memory, and its load stalls. */
ORIEL_INLINE uint32_t oriel_action_pack(oriel_action_t action)
{
    return action.traits | (uint32_t) action.element << 8 | (uint32_t) action.operation << 16;
}

ORIEL_INLINE oriel_action_t oriel_action_unpack(uint32_t packed)
{
    return (oriel_action_t){(uint8_t) packed, (uint8_t) (packed >> 8), (uint8_t) (packed >> 16)};
}

ORIEL_INLINE uint64_t oriel_operand_bytes(oriel_action_t action, uint64_t target_bytes)
{
    if (action.operation == ORIEL_NO_OP) {
        return 0;
    }
    return action.operation == ORIEL_COMPARE_SWAP ? 2 * target_bytes : target_bytes;
}

ORIEL_INLINE uint64_t oriel_result_bytes(oriel_action_t action, uint64_t target_bytes)
{
    return action.traits & ORIEL_FETCHES ? target_bytes : 0;
}

ORIEL_INLINE uint64_t oriel_element_size(oriel_action_t action)
{
    return oriel_elements[action.element].size;
}

/** The most bytes of whole elements that fit in `room`. */
ORIEL_INLINE uint64_t oriel_whole_elements(oriel_action_t action, uint64_t room)
{
    uint64_t size = oriel_element_size(action);
    return (size & (size - 1)) == 0 ? room & ~(size - 1) : room / size * size;
}

ORIEL_INLINE oriel_kernel_t *oriel_kernel_of(oriel_action_t action)
{
    return oriel_elements[action.element].kernels[action.operation];
}

#endif /* ORIEL_ACTION_H */
