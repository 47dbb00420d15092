#include "ompi/mca/osc/rdma/core/run.h"

ORIEL_INLINE void copy_each(uint64_t to, int64_t to_stride, uint64_t from, int64_t from_stride,
                            size_t length, uint64_t count)
{
#pragma GCC unroll 4
    for (uint64_t i = 0; i < count; i++) {
        memmove(oriel_pointer(to), oriel_pointer(from), length);
        to += (uint64_t) to_stride;
        from += (uint64_t) from_stride;
    }
}

void oriel_copy_blocks(uint64_t to, int64_t to_stride, uint64_t from, int64_t from_stride,
                       uint64_t length, uint64_t count)
{
    /* A length known at compile time makes each block a load and a store. */
    switch (length) {
    case 1:
        copy_each(to, to_stride, from, from_stride, 1, count);
        break;
    case 2:
        copy_each(to, to_stride, from, from_stride, 2, count);
        break;
    case 4:
        copy_each(to, to_stride, from, from_stride, 4, count);
        break;
    case 8:
        copy_each(to, to_stride, from, from_stride, 8, count);
        break;
    case 16:
        copy_each(to, to_stride, from, from_stride, 16, count);
        break;
    default:
        copy_each(to, to_stride, from, from_stride, length, count);
    }
}
