#include "ompi/mca/osc/rdma/datatype/copy.h"

#include "opal/mca/common/oriel/system.h"

size_t oriel_longest_vector_copy;

#if defined(__x86_64__)
/* Up to the size of the second-level cache, many releases of glibc copy by `rep movsb` (its bug
 * 30994). On AMD's Zen 3 that is slower than vectors, and 20 times so if the destination starts 1
 * to 31 bytes further into its page than the source: as in a get from a page boundary into a large
 * block from malloc. But a memory checker sees only the C library's copies. */
__attribute__((constructor)) static void choose_copies(void)
{
    __builtin_cpu_init();
    if (__builtin_cpu_is("amd") && __builtin_cpu_supports("avx2")
        && !oriel_memory_checker_is_active()) {
        oriel_longest_vector_copy = 1 << 20;
    }
}

typedef char vector_t __attribute__((vector_size(32), aligned(1), may_alias));

__attribute__((target("avx2"))) static void copy_by_vectors(char *to, const char *from,
                                                            size_t bytes)
{
    size_t last = bytes - sizeof(vector_t);
    *(vector_t *) to = *(const vector_t *) from;
#pragma GCC unroll 4
    for (size_t at = -oriel_address(to) % sizeof(vector_t); at < last; at += sizeof(vector_t)) {
        *(vector_t *) (to + at) = *(const vector_t *) (from + at);
    }
    *(vector_t *) (to + last) = *(const vector_t *) (from + last);
}
#endif

void oriel_copy_long(void *to, const void *from, size_t bytes)
{
#if defined(__x86_64__)
    if (bytes <= oriel_longest_vector_copy && oriel_address(to) - oriel_address(from) >= bytes
        && oriel_address(from) - oriel_address(to) >= bytes) {
        copy_by_vectors(to, from, bytes);
        return;
    }
#endif
    memmove(to, from, bytes);
}

/* A size known at compile time makes a copy a few loads and stores. A block of up to twice that
 * size is two such copies, which overlap. */
ORIEL_INLINE void copy_each(uint64_t to, int64_t to_stride, uint64_t from, int64_t from_stride,
                            uint64_t length, uint64_t count, size_t size)
{
#pragma GCC unroll 4
    for (uint64_t i = 0; i < count; i++) {
        memcpy(oriel_pointer(to), oriel_pointer(from), size);
        if (length != size) {
            memcpy(oriel_pointer(to + length - size), oriel_pointer(from + length - size), size);
        }
        to += (uint64_t) to_stride;
        from += (uint64_t) from_stride;
    }
}

void oriel_copy_blocks(uint64_t to, int64_t to_stride, uint64_t from, int64_t from_stride,
                       uint64_t length, uint64_t count)
{
#define COPY_IF_UNDER_TWICE(size)                                         \
    if (length / 2 < (size)) {                                            \
        copy_each(to, to_stride, from, from_stride, length, count, size); \
        return;                                                           \
    }
    COPY_IF_UNDER_TWICE(1);
    COPY_IF_UNDER_TWICE(2);
    COPY_IF_UNDER_TWICE(4);
    COPY_IF_UNDER_TWICE(8);
    COPY_IF_UNDER_TWICE(16);
    COPY_IF_UNDER_TWICE(32);
    COPY_IF_UNDER_TWICE(64);
    for (uint64_t i = 0; i < count; i++) {
        oriel_copy(oriel_pointer(to + i * to_stride), oriel_pointer(from + i * from_stride),
                   length);
    }
}
