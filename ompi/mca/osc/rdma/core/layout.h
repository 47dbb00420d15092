/* Layouts: where a datatype's bytes lie, as a flat program of strided blocks and loops.
 *
 * A layout holds no pointers, so it travels to a target as it is.
 */
#ifndef ORIEL_LAYOUT_H
#define ORIEL_LAYOUT_H

#include <stdbool.h>

#include "ompi/mca/osc/rdma/core/run.h"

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
    uint64_t serial; /* never used for another layout of this process */
    int64_t extent;
    uint64_t size;     /* these three follow from the nodes */
    int64_t low, high; /* the first byte, and one past the last */
    uint64_t node_count;
    oriel_layout_node_t nodes[];
} oriel_layout_t;

/** Work out size, low and high. False if the nodes are malformed or overflow; they may be any. */
bool oriel_layout_measure(oriel_layout_t *layout);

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

/** The smallest range that holds a non-empty buffer. False if its length overflows. */
bool oriel_buffer_span(const oriel_buffer_t *buffer, uint64_t *start, uint64_t *length);

#endif /* ORIEL_LAYOUT_H */
