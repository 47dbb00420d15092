/* Reductions: what an accumulate does to each element.
 *
 * The host's kernels cannot serve: they take aligned, padded elements only, saturate 8- and 16-bit
 * sums under AVX, and compare unsigned long and MPI_Offset with the wrong sign. These take packed
 * elements at any alignment.
 */
#ifndef ORIEL_REDUCE_H
#define ORIEL_REDUCE_H

#include <stddef.h>
#include <stdint.h>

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
    ORIEL_OPERATIONS
} oriel_operation_t;

enum { ORIEL_ELEMENT_MAX_SIZE = 32 };

typedef void oriel_kernel_t(void *target, const void *operand, size_t bytes);

typedef struct {
    size_t size;                               /* packed */
    oriel_kernel_t *kernels[ORIEL_OPERATIONS]; /* NULL where the element has no such operation */
} oriel_element_info_t;

extern const oriel_element_info_t oriel_elements[ORIEL_ELEMENTS];

/* The baseline is what the build targets: SSE2 on x86-64, NEON on AArch64. */
typedef enum { ORIEL_BASELINE, ORIEL_AVX2, ORIEL_AVX512 } oriel_vectors_t;

/** The instructions that kernels use: on loading, the widest that the processor runs. All give the
 *  same results, except for which of two NaNs a sum or product passes on. */
extern oriel_vectors_t oriel_vectors;

#endif /* ORIEL_REDUCE_H */
