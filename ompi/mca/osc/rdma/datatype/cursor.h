/* Cursors: a walk through a buffer's bytes in datatype order, run by run.
 *
 * The caller counts the bytes, and never asks for more than the buffer has left.
 */
#ifndef ORIEL_OSC_DATATYPE_CURSOR_H
#define ORIEL_OSC_DATATYPE_CURSOR_H

#include "ompi/mca/osc/rdma/datatype/layout.h"
#include "ompi/mca/osc/rdma/datatype/reduce.h"

typedef struct {
    uint64_t base;   /* of the pass under way */
    uint64_t passes; /* left after it */
    uint32_t first, end;
} oriel_cursor_loop_t;

typedef struct {
    oriel_run_t rest; /* of the current node */
    uint64_t taken;   /* from the first block of `rest` */
    const oriel_layout_t *layout;
    uint32_t next_node;
    uint32_t depth;
    oriel_cursor_loop_t loops[ORIEL_LAYOUT_MAX_DEPTH];
} oriel_cursor_t;

void oriel_cursor_start_layout(oriel_cursor_t *cursor, const oriel_buffer_t *buffer);
void oriel_cursor_next_node(oriel_cursor_t *cursor);

ORIEL_INLINE void oriel_cursor_start(oriel_cursor_t *cursor, const oriel_buffer_t *buffer)
{
    cursor->taken = 0;
    cursor->layout = buffer->layout;
    if (buffer->layout == NULL) {
        cursor->rest = oriel_run_of(buffer->address, buffer->bytes);
    } else {
        oriel_cursor_start_layout(cursor, buffer);
    }
}

/** The next run of at most `limit` bytes, which is not 0: whole blocks, or a part of one. */
ORIEL_INLINE oriel_run_t oriel_cursor_next(oriel_cursor_t *cursor, uint64_t limit)
{
    oriel_run_t *rest = &cursor->rest;
    if (rest->count == 0) {
        oriel_cursor_next_node(cursor);
    }
    oriel_run_t run = *rest;
    if (cursor->taken != 0 || run.length > limit) {
        run =
            oriel_run_of(run.address + cursor->taken, oriel_min(run.length - cursor->taken, limit));
        cursor->taken += run.length;
        if (cursor->taken < rest->length) {
            return run;
        }
        cursor->taken = 0;
    } else if (oriel_run_bytes(&run) > limit) {
        run.count = limit / run.length;
    }
    rest->address = oriel_run_block(rest, run.count);
    rest->count -= run.count;
    return run;
}

/** Likewise, but never more than one block. */
ORIEL_INLINE oriel_run_t oriel_cursor_next_block(oriel_cursor_t *cursor, uint64_t limit)
{
    if (cursor->rest.count == 0) {
        oriel_cursor_next_node(cursor);
    }
    return oriel_cursor_next(cursor, oriel_min(cursor->rest.length, limit));
}

/** Take the next `bytes` of a buffer that has no layout, where they are. */
ORIEL_INLINE unsigned char *oriel_cursor_take(oriel_cursor_t *cursor, uint64_t bytes)
{
    cursor->taken += bytes;
    return oriel_pointer(cursor->rest.address + cursor->taken - bytes);
}

/** The next run of whole elements; `limit` is a multiple of their size. An element with a gap comes
 *  alone, as a run of its packed size. Length 0 if the layout is not made of such elements. */
oriel_run_t oriel_cursor_next_elements(oriel_cursor_t *cursor, oriel_element_t element,
                                       uint64_t limit);

void oriel_cursor_pack(oriel_cursor_t *cursor, void *packed, uint64_t bytes);
void oriel_cursor_unpack(oriel_cursor_t *cursor, const void *packed, uint64_t bytes);

/** What is left of the cursor's block, with the equal blocks that follow if it is whole. */
static inline oriel_run_t oriel_cursor_ahead(oriel_cursor_t *cursor)
{
    if (cursor->rest.count == 0) {
        oriel_cursor_next_node(cursor);
    }
    const oriel_run_t *rest = &cursor->rest;
    return cursor->taken == 0
               ? *rest
               : oriel_run_of(rest->address + cursor->taken, rest->length - cursor->taken);
}

#endif /* ORIEL_OSC_DATATYPE_CURSOR_H */
