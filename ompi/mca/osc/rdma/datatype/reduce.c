#include "ompi/mca/osc/rdma/datatype/reduce.h"

#include <string.h>

#include "ompi/mca/osc/rdma/datatype/copy.h"

/* Fortran's REAL*16, where that is not C's long double. */
#if defined(__x86_64__)
typedef __float128 quad_t;
typedef _Complex float __attribute__((mode(TC))) quad_complex_t;
#else
typedef long double quad_t;
typedef _Complex long double quad_complex_t;
#endif

oriel_vectors_t oriel_vectors = ORIEL_BASELINE;

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and names. */

#define PARAMETERS void *target, const void *operand, size_t bytes, size_t count, ptrdiff_t stride
#define EACH_BLOCK(name, length)                                    \
    for (size_t i = 0; i < count; i++) {                            \
        name##_loop((char *) target + (ptrdiff_t) i * stride,       \
                    (const char *) operand + i * (length), length); \
    }

/* A VECTORIZED kernel is its plain loop, compiled once for each set of instructions. Blocks of one
 * element skip the choice and the loop's prologue, and a single block skips that of a row. SSE2
 * and NEON have no 64-bit product, and SSE2 no 64-bit comparison, so those stay scalar. */
#define VARIANT(name, set, ...)                                                              \
    __attribute__((__VA_ARGS__)) static void name##_##set(void *target, const void *operand, \
                                                          size_t bytes)                      \
    {                                                                                        \
        name##_loop(target, operand, bytes);                                                 \
    }                                                                                        \
    __attribute__((__VA_ARGS__)) static void name##_row_##set(PARAMETERS)                    \
    {                                                                                        \
        EACH_BLOCK(name, bytes)                                                              \
    }

#if defined(__x86_64__)
#define VARIANTS(name)                  \
    VARIANT(name, baseline, noinline)   \
    VARIANT(name, avx2, target("avx2")) \
    VARIANT(name, avx512, target("avx512f,avx512bw,avx512dq,avx512vl"))
#define CHOSEN(name)                               \
    (oriel_vectors == ORIEL_AVX512 ? name##_avx512 \
     : oriel_vectors == ORIEL_AVX2 ? name##_avx2   \
                                   : name##_baseline)

__attribute__((constructor)) static void choose_vectors(void)
{
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw")
        && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
        oriel_vectors = ORIEL_AVX512;
    } else if (__builtin_cpu_supports("avx2")) {
        oriel_vectors = ORIEL_AVX2;
    }
}
#else
#define VARIANTS(name) VARIANT(name, baseline, noinline)
#define CHOSEN(name) name##_baseline
#endif

#define VECTORIZED(name, size)                                         \
    VARIANTS(name)                                                     \
    static void name(PARAMETERS)                                       \
    {                                                                  \
        if (bytes == size) {                                           \
            EACH_BLOCK(name, size)                                     \
        } else if (count == 1) {                                       \
            CHOSEN(name)(target, operand, bytes);                      \
        } else {                                                       \
            CHOSEN(name##_row)(target, operand, bytes, count, stride); \
        }                                                              \
    }

#define SCALAR(name, size)       \
    static void name(PARAMETERS) \
    {                            \
        EACH_BLOCK(name, bytes)  \
    }

#define KERNEL(kind, name, type, result_of_a_and_b)                                \
    ORIEL_INLINE void name##_loop(void *target, const void *operand, size_t bytes) \
    {                                                                              \
        typedef type __attribute__((aligned(1), may_alias)) unaligned_t;           \
        unaligned_t *to = target;                                                  \
        const unaligned_t *from = operand;                                         \
        for (size_t i = 0; i < bytes / sizeof(type); i++) {                        \
            type a = to[i];                                                        \
            type b = from[i];                                                      \
            to[i] = (type) (result_of_a_and_b);                                    \
        }                                                                          \
    }                                                                              \
    kind(name, sizeof(type))

#define ORDER_KERNELS(kind, name, type)           \
    KERNEL(kind, max_##name, type, a > b ? a : b) \
    KERNEL(kind, min_##name, type, a < b ? a : b)

#define REAL_KERNELS(kind, name, type)         \
    KERNEL(kind, sum_##name, type, a + b)      \
    KERNEL(kind, prod_##name, type, (a) * (b)) \
    ORDER_KERNELS(kind, name, type)

/* Signed integers share the unsigned kernels, which wrap, for all but their order. */
#define INTEGER_KERNELS(bits)                                   \
    KERNEL(VECTORIZED, sum_##bits, uint##bits##_t, a + b)       \
    KERNEL(VECTORIZED, prod_##bits, uint##bits##_t, 1U * a * b) \
    KERNEL(VECTORIZED, land_##bits, uint##bits##_t, !!a & !!b)  \
    KERNEL(VECTORIZED, lor_##bits, uint##bits##_t, !!a | !!b)   \
    KERNEL(VECTORIZED, lxor_##bits, uint##bits##_t, !!a ^ !!b)  \
    KERNEL(VECTORIZED, band_##bits, uint##bits##_t, (a) & (b))  \
    KERNEL(VECTORIZED, bor_##bits, uint##bits##_t, a | b)       \
    KERNEL(VECTORIZED, bxor_##bits, uint##bits##_t, a ^ b)      \
    ORDER_KERNELS(VECTORIZED, uint##bits, uint##bits##_t)       \
    ORDER_KERNELS(VECTORIZED, int##bits, int##bits##_t)

#define LOCATION_KERNEL(name, pair, beats)                                          \
    ORIEL_INLINE void name##_loop(void *target, const void *operand, size_t bytes)  \
    {                                                                               \
        pair *to = target;                                                          \
        const pair *from = operand;                                                 \
        for (size_t i = 0; i < bytes / sizeof(pair); i++) {                         \
            if (from[i].value beats to[i].value                                     \
                || (from[i].value == to[i].value && from[i].index < to[i].index)) { \
                to[i] = from[i];                                                    \
            }                                                                       \
        }                                                                           \
    }                                                                               \
    SCALAR(name, sizeof(pair))

#define PAIR_KERNELS(name, value_type, index_type)      \
    typedef struct __attribute__((packed, may_alias)) { \
        value_type value;                               \
        index_type index;                               \
    } name##_t;                                         \
    LOCATION_KERNEL(maxloc_##name, name##_t, >)         \
    LOCATION_KERNEL(minloc_##name, name##_t, <)
/* NOLINTEND(bugprone-macro-parentheses) */

#define replace_loop oriel_copy

ORIEL_INLINE void no_op_loop(void *target, const void *operand, size_t bytes)
{
    (void) target, (void) operand, (void) bytes;
}

ORIEL_INLINE void compare_swap_loop(void *target, const char *operand, size_t bytes)
{
    if (memcmp(target, operand + bytes, bytes) == 0) {
        oriel_copy(target, operand, bytes);
    }
}

SCALAR(replace, 1)
SCALAR(no_op, 1)
SCALAR(compare_swap, 1)
INTEGER_KERNELS(8)
INTEGER_KERNELS(16)
INTEGER_KERNELS(32)
INTEGER_KERNELS(64)
REAL_KERNELS(VECTORIZED, float, float)
REAL_KERNELS(VECTORIZED, double, double)
REAL_KERNELS(SCALAR, long_double, long double)
REAL_KERNELS(SCALAR, quad, quad_t)
/* C's complex product recovers infinities from NaNs, which takes a branch. */
KERNEL(SCALAR, prod_float_complex, _Complex float, (a) * (b))
KERNEL(SCALAR, prod_double_complex, _Complex double, (a) * (b))
KERNEL(SCALAR, prod_long_double_complex, _Complex long double, (a) * (b))
KERNEL(SCALAR, prod_quad_complex, quad_complex_t, (a) * (b))
PAIR_KERNELS(short_int, short, int)
PAIR_KERNELS(int_int, int, int)
PAIR_KERNELS(long_int, long, int)
PAIR_KERNELS(float_int, float, int)
PAIR_KERNELS(double_int, double, int)
PAIR_KERNELS(long_double_int, long double, int)
PAIR_KERNELS(float_float, float, float)
PAIR_KERNELS(double_double, double, double)

#define MOVES [ORIEL_REPLACE] = replace, [ORIEL_NO_OP] = no_op
#define ARITHMETIC(name) MOVES, [ORIEL_SUM] = sum_##name, [ORIEL_PROD] = prod_##name
#define COMPLEX(part) MOVES, [ORIEL_SUM] = sum_##part, [ORIEL_PROD] = prod_##part##_complex
#define ORDER(name) [ORIEL_MAX] = max_##name, [ORIEL_MIN] = min_##name
#define INTEGER(sign, bits)                                                                        \
    ARITHMETIC(bits), ORDER(sign##bits),                                                           \
        [ORIEL_COMPARE_SWAP] = compare_swap, [ORIEL_LAND] = land_##bits, [ORIEL_LOR] = lor_##bits, \
        [ORIEL_LXOR] = lxor_##bits, [ORIEL_BAND] = band_##bits, [ORIEL_BOR] = bor_##bits,          \
        [ORIEL_BXOR] = bxor_##bits
#define PAIR(name) MOVES, [ORIEL_MAXLOC] = maxloc_##name, [ORIEL_MINLOC] = minloc_##name

const oriel_element_info_t oriel_elements[ORIEL_ELEMENTS] = {
    [ORIEL_UINT8] = {sizeof(uint8_t), {INTEGER(uint, 8)}},
    [ORIEL_UINT16] = {sizeof(uint16_t), {INTEGER(uint, 16)}},
    [ORIEL_UINT32] = {sizeof(uint32_t), {INTEGER(uint, 32)}},
    [ORIEL_UINT64] = {sizeof(uint64_t), {INTEGER(uint, 64)}},
    [ORIEL_INT8] = {sizeof(int8_t), {INTEGER(int, 8)}},
    [ORIEL_INT16] = {sizeof(int16_t), {INTEGER(int, 16)}},
    [ORIEL_INT32] = {sizeof(int32_t), {INTEGER(int, 32)}},
    [ORIEL_INT64] = {sizeof(int64_t), {INTEGER(int, 64)}},
    [ORIEL_FLOAT] = {sizeof(float), {ARITHMETIC(float), ORDER(float)}},
    [ORIEL_DOUBLE] = {sizeof(double), {ARITHMETIC(double), ORDER(double)}},
    [ORIEL_LONG_DOUBLE] = {sizeof(long double), {ARITHMETIC(long_double), ORDER(long_double)}},
    [ORIEL_QUAD] = {sizeof(quad_t), {ARITHMETIC(quad), ORDER(quad)}},
    [ORIEL_FLOAT_COMPLEX] = {2 * sizeof(float), {COMPLEX(float)}},
    [ORIEL_DOUBLE_COMPLEX] = {2 * sizeof(double), {COMPLEX(double)}},
    [ORIEL_LONG_DOUBLE_COMPLEX] = {2 * sizeof(long double), {COMPLEX(long_double)}},
    [ORIEL_QUAD_COMPLEX] = {2 * sizeof(quad_t), {COMPLEX(quad)}},
    [ORIEL_SHORT_INT] = {sizeof(short_int_t), {PAIR(short_int)}},
    [ORIEL_INT_INT] = {sizeof(int_int_t), {PAIR(int_int)}},
    [ORIEL_LONG_INT] = {sizeof(long_int_t), {PAIR(long_int)}},
    [ORIEL_FLOAT_INT] = {sizeof(float_int_t), {PAIR(float_int)}},
    [ORIEL_DOUBLE_INT] = {sizeof(double_int_t), {PAIR(double_int)}},
    [ORIEL_LONG_DOUBLE_INT] = {sizeof(long_double_int_t), {PAIR(long_double_int)}},
    [ORIEL_FLOAT_FLOAT] = {sizeof(float_float_t), {PAIR(float_float)}},
    [ORIEL_DOUBLE_DOUBLE] = {sizeof(double_double_t), {PAIR(double_double)}},
};
