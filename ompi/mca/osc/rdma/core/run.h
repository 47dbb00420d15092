/* Runs: equal blocks of bytes at a constant stride, the unit in which all data moves. */
#ifndef ORIEL_RUN_H
#define ORIEL_RUN_H

#include <stddef.h>
#include <string.h>

#include "ompi/mca/osc/rdma/core/compiler.h"

typedef struct {
    uint64_t address;
    uint64_t length; /* of one block */
    uint64_t count;
    int64_t stride;
} oriel_run_t;

ORIEL_INLINE oriel_run_t oriel_run_of(uint64_t address, uint64_t length)
{
    return (oriel_run_t){.address = address, .length = length, .count = 1};
}

ORIEL_INLINE uint64_t oriel_run_bytes(const oriel_run_t *run)
{
    return run->length * run->count;
}

ORIEL_INLINE uint64_t oriel_run_block(const oriel_run_t *run, uint64_t index)
{
    return run->address + index * (uint64_t) run->stride;
}

/** memmove that spares a word the call, and moves it in one piece for whoever polls it. */
ORIEL_INLINE void oriel_copy(void *to, const void *from, size_t bytes)
{
    if (ORIEL_LIKELY(bytes == sizeof(uint64_t))) {
        memmove(to, from, sizeof(uint64_t));
    } else if (bytes == sizeof(uint32_t)) {
        memmove(to, from, sizeof(uint32_t));
    } else {
        memmove(to, from, bytes);
    }
}

void oriel_copy_blocks(uint64_t to, int64_t to_stride, uint64_t from, int64_t from_stride,
                       uint64_t length, uint64_t count);

/** Copy the run's blocks, found at their addresses plus `shift`, end to end into `packed`. */
ORIEL_INLINE void oriel_run_gather(const oriel_run_t *run, uint64_t shift, void *packed)
{
    if (run->count == 1) {
        oriel_copy(packed, oriel_pointer(run->address + shift), run->length);
    } else {
        oriel_copy_blocks(oriel_address(packed), (int64_t) run->length, run->address + shift,
                          run->stride, run->length, run->count);
    }
}

ORIEL_INLINE void oriel_run_scatter(const oriel_run_t *run, uint64_t shift, const void *packed)
{
    if (run->count == 1) {
        oriel_copy(oriel_pointer(run->address + shift), packed, run->length);
    } else {
        oriel_copy_blocks(run->address + shift, run->stride, oriel_address(packed),
                          (int64_t) run->length, run->length, run->count);
    }
}

#endif /* ORIEL_RUN_H */
