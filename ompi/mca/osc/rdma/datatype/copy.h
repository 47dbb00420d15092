/* Copies of one block, or of equal blocks at a stride. */
#ifndef ORIEL_OSC_DATATYPE_COPY_H
#define ORIEL_OSC_DATATYPE_COPY_H

#include <string.h>

#include "ompi/mca/osc/rdma/base/compiler.h"

/** The longest copy for which glibc never uses a string instruction. */
enum { ORIEL_SHORT_COPY_BYTES = 2048 };

/** Longer ones, up to this size, are made with AVX2 instead of by glibc. 0 on most processors. */
extern ORIEL_HIDDEN size_t oriel_longest_vector_copy;

void oriel_copy_long(void *to, const void *from, size_t bytes);

/** memmove that spares a word the call, and moves it in one piece for whoever polls it. */
ORIEL_INLINE void oriel_copy(void *to, const void *from, size_t bytes)
{
    if (ORIEL_LIKELY(bytes == sizeof(uint64_t))) {
        memmove(to, from, sizeof(uint64_t));
    } else if (bytes == sizeof(uint32_t)) {
        memmove(to, from, sizeof(uint32_t));
    } else if (ORIEL_LIKELY(bytes <= ORIEL_SHORT_COPY_BYTES)) {
        memmove(to, from, bytes);
    } else {
        oriel_copy_long(to, from, bytes);
    }
}

void oriel_copy_blocks(uint64_t to, int64_t to_stride, uint64_t from, int64_t from_stride,
                       uint64_t length, uint64_t count);

#endif /* ORIEL_OSC_DATATYPE_COPY_H */
