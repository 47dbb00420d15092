/* Where the bytes of a buffer lie.
 *
 * A run is a row of equal blocks at a constant stride, the unit in which all data moves. A layout
 * describes a datatype as a flat program of runs and loops. It holds no pointers, so it travels to
 * a target as it is.
 */
#ifndef ORIEL_OSC_DATATYPE_LAYOUT_H
#define ORIEL_OSC_DATATYPE_LAYOUT_H

#include <string.h>

#include "ompi/mca/osc/rdma/datatype/copy.h"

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

/* Every loop at least doubles the size, so no type of a representable size nests deeper. */
enum { ORIEL_LAYOUT_MAX_DEPTH = 64 };

/** With `items` 0, `count` blocks of `length` bytes from `offset` on. Otherwise a loop: `count`
 *  passes over the next `items` nodes. Each block or pass lies `stride` bytes after the last. */
typedef struct {
    int64_t offset;
    int64_t stride;
    uint64_t length;
    uint32_t count;
    uint32_t items;
} oriel_layout_node_t;

typedef struct {
    uint64_t serial;             /* never used for another layout of this process */
    _Atomic uint64_t references; /* 0 if it is not counted: its maker then outlasts all uses */
    int64_t extent;
    uint64_t size;     /* these three follow from the nodes */
    int64_t low, high; /* the first byte, and one past the last */
    uint64_t node_count;
    oriel_layout_node_t nodes[];
} oriel_layout_t;

/** Work out size, low and high. False if the nodes are malformed or overflow; they may be any. */
bool oriel_layout_measure(oriel_layout_t *layout);

/** Both take NULL. The last release frees it. */
void oriel_layout_retain(const oriel_layout_t *layout);
void oriel_layout_release(const oriel_layout_t *layout);

/** A buffer as MPI describes it: `count` instances of a layout, or without one, contiguous bytes.
 */
typedef struct {
    uint64_t address;
    uint64_t bytes;
    const oriel_layout_t *layout;
    uint64_t count;
} oriel_buffer_t;

ORIEL_INLINE oriel_buffer_t oriel_buffer_of(uint64_t address, uint64_t bytes)
{
    return (oriel_buffer_t){.address = address, .bytes = bytes};
}

/** Field by field: a wide load of what narrow stores have just built would stall. */
ORIEL_INLINE void oriel_buffer_assign(oriel_buffer_t *to, oriel_buffer_t from)
{
    to->address = from.address;
    to->bytes = from.bytes;
    to->layout = from.layout;
    to->count = from.count;
}

/** The smallest range that holds a non-empty buffer. False if its length overflows. */
bool oriel_buffer_span(const oriel_buffer_t *buffer, uint64_t *start, uint64_t *length);

#endif /* ORIEL_OSC_DATATYPE_LAYOUT_H */
