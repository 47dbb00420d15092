/* Reductions, which an accumulate applies to each element, and the actions made of them.
 *
 * Open MPI's kernels cannot serve: they take aligned, padded elements only, saturate 8- and 16-bit
 * sums under AVX, and compare unsigned long and MPI_Offset with the wrong sign. These take packed
 * elements at any alignment.
 */
#ifndef ORIEL_OSC_DATATYPE_REDUCE_H
#define ORIEL_OSC_DATATYPE_REDUCE_H

#include "ompi/mca/osc/rdma/base/compiler.h"

typedef enum {
    ORIEL_UINT8,
    ORIEL_UINT16,
    ORIEL_UINT32,
    ORIEL_UINT64,
    ORIEL_INT8,
    ORIEL_INT16,
    ORIEL_INT32,
    ORIEL_INT64,
    ORIEL_FLOAT,
    ORIEL_DOUBLE,
    ORIEL_LONG_DOUBLE,
    ORIEL_QUAD,
    ORIEL_FLOAT_COMPLEX,
    ORIEL_DOUBLE_COMPLEX,
    ORIEL_LONG_DOUBLE_COMPLEX,
    ORIEL_QUAD_COMPLEX,
    ORIEL_SHORT_INT,
    ORIEL_INT_INT,
    ORIEL_LONG_INT,
    ORIEL_FLOAT_INT,
    ORIEL_DOUBLE_INT,
    ORIEL_LONG_DOUBLE_INT,
    ORIEL_FLOAT_FLOAT,
    ORIEL_DOUBLE_DOUBLE,
    ORIEL_ELEMENTS
} oriel_element_t;

/* ORIEL_SHORT_INT alone has a gap inside: its int does not follow its short directly. */
enum {
    ORIEL_GAP_HEAD = sizeof(short),
    ORIEL_GAP_TAIL = sizeof(int),
    ORIEL_GAP_TAIL_OFFSET = _Alignof(int),
};

typedef enum {
    ORIEL_REPLACE,
    ORIEL_NO_OP,
    ORIEL_COMPARE_SWAP, /* one element; the operand is the new value, then the expected one */
    ORIEL_SUM,
    ORIEL_PROD,
    ORIEL_MAX,
    ORIEL_MIN,
    ORIEL_LAND,
    ORIEL_LOR,
    ORIEL_LXOR,
    ORIEL_BAND,
    ORIEL_BOR,
    ORIEL_BXOR,
    ORIEL_MAXLOC,
    ORIEL_MINLOC,
    ORIEL_OPS
} oriel_op_t;

enum { ORIEL_ELEMENT_MAX_SIZE = 32 };

/** Reduces `count` blocks of `bytes`, which lie `stride` apart at the target and are packed in the
 *  operand. */
typedef void oriel_kernel_t(void *target, const void *operand, size_t bytes, size_t count,
                            ptrdiff_t stride);

typedef struct {
    size_t size;                        /* packed */
    oriel_kernel_t *kernels[ORIEL_OPS]; /* NULL where the element has no such operation */
} oriel_element_info_t;

extern const oriel_element_info_t oriel_elements[ORIEL_ELEMENTS];

/* The baseline is what the build targets: SSE2 on x86-64, NEON on AArch64. */
typedef enum { ORIEL_BASELINE, ORIEL_AVX2, ORIEL_AVX512 } oriel_vectors_t;

/** The instructions that kernels use: on loading, the widest that the processor runs. All give the
 *  same results, except for which of two NaNs a sum or product passes on. */
extern oriel_vectors_t oriel_vectors;

/* An action is what an operation does to the target's bytes. These are its traits. */
enum {
    ORIEL_FETCHES = 1,
    ORIEL_ATOMIC = 2,
    ORIEL_UNATTACHED = 4,  /* no table has the addresses: the owner must see that they exist */
    ORIEL_REQUESTED = 8,   /* it fetches, and has a request that can carry its error */
    ORIEL_ON_GPU = 16,     /* its bytes may be a GPU's, so only their owner can apply it */
    ORIEL_GPU_ORIGIN = 32, /* the origin's buffer is on a GPU, for a transport that takes that */
};

typedef struct {
    uint8_t traits;
    uint8_t element;   /* an oriel_element_t */
    uint8_t operation; /* an oriel_op_t */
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

#endif /* ORIEL_OSC_DATATYPE_REDUCE_H */
