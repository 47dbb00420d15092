#include "ompi/mca/osc/rdma/datatype/cursor.h"

static oriel_run_t run_of_node(const oriel_layout_node_t *node, uint64_t base)
{
    return (oriel_run_t){base + (uint64_t) node->offset, node->length, node->count, node->stride};
}

void oriel_cursor_start_layout(oriel_cursor_t *cursor, const oriel_buffer_t *buffer)
{
    const oriel_layout_t *layout = buffer->layout;
    cursor->rest = (oriel_run_t){0};
    cursor->depth = 0;
    cursor->next_node = 0;
    cursor->loops[0] = (oriel_cursor_loop_t){
        .base = buffer->address, .passes = buffer->count - 1, .end = (uint32_t) layout->node_count};
    if (layout->node_count == 1 && layout->nodes[0].count == 1) {
        /* The instances of one block are themselves a run. */
        cursor->rest = run_of_node(&layout->nodes[0], buffer->address);
        cursor->rest.count = buffer->count;
        cursor->rest.stride = layout->extent;
    }
}

void oriel_cursor_next_node(oriel_cursor_t *cursor)
{
    const oriel_layout_node_t *nodes = cursor->layout->nodes;
    oriel_cursor_loop_t *loop = &cursor->loops[cursor->depth];
    while (cursor->next_node == loop->end && loop->passes == 0) {
        loop--;
    }
    if (cursor->next_node == loop->end) {
        bool outermost = loop == cursor->loops;
        loop->base +=
            (uint64_t) (outermost ? cursor->layout->extent : nodes[loop->first - 1].stride);
        loop->passes--;
        cursor->next_node = loop->first;
    }
    const oriel_layout_node_t *node = &nodes[cursor->next_node++];
    while (node->items != 0) {
        loop[1] = (oriel_cursor_loop_t){.base = loop->base,
                                        .passes = node->count - 1,
                                        .first = cursor->next_node,
                                        .end = cursor->next_node + node->items};
        loop++;
        node = &nodes[cursor->next_node++];
    }
    cursor->depth = (uint32_t) (loop - cursor->loops);
    cursor->rest = run_of_node(node, loop->base);
}

static oriel_run_t next_gapped_element(oriel_cursor_t *cursor)
{
    oriel_run_t head = oriel_cursor_next(cursor, ORIEL_GAP_HEAD);
    oriel_run_t tail = oriel_cursor_next(cursor, ORIEL_GAP_TAIL);
    bool whole = head.length == ORIEL_GAP_HEAD && tail.length == ORIEL_GAP_TAIL
                 && tail.address == head.address + ORIEL_GAP_TAIL_OFFSET;
    return oriel_run_of(head.address, whole ? ORIEL_GAP_HEAD + ORIEL_GAP_TAIL : 0);
}

oriel_run_t oriel_cursor_next_elements(oriel_cursor_t *cursor, oriel_element_t element,
                                       uint64_t limit)
{
    if (element == ORIEL_SHORT_INT) {
        return next_gapped_element(cursor);
    }
    oriel_run_t run = oriel_cursor_next(cursor, limit);
    uint64_t size = oriel_elements[element].size;
    bool power_of_two = (size & (size - 1)) == 0;
    if ((power_of_two ? run.length & (size - 1) : run.length % size) != 0) {
        run.length = 0;
    }
    return run;
}

/* Irregular types are rows of single blocks, which need no run made of each. Returns the bytes
 * moved. */
ORIEL_INLINE uint64_t move_single_blocks(oriel_cursor_t *cursor, unsigned char *packed,
                                         uint64_t bytes, bool packs)
{
    const oriel_cursor_loop_t *loop = &cursor->loops[cursor->depth];
    const oriel_layout_node_t *nodes = cursor->layout->nodes;
    const oriel_layout_node_t *node = nodes + cursor->next_node;
    const oriel_layout_node_t *end = nodes + loop->end;
    uint64_t base = loop->base;
    uint64_t done = 0;
    for (; node < end && node->items == 0 && node->count == 1 && node->length <= bytes - done;
         node++) {
        unsigned char *block = oriel_pointer(base + (uint64_t) node->offset);
        oriel_copy(packs ? packed + done : block, packs ? block : packed + done, node->length);
        done += node->length;
    }
    cursor->next_node = (uint32_t) (node - nodes);
    return done;
}

ORIEL_INLINE void move(oriel_cursor_t *cursor, unsigned char *packed, uint64_t bytes, bool packs)
{
    for (uint64_t done = 0; done < bytes;) {
        if (cursor->rest.count == 0
            && (done += move_single_blocks(cursor, packed + done, bytes - done, packs)) == bytes) {
            return;
        }
        oriel_run_t run = oriel_cursor_next(cursor, bytes - done);
        if (packs) {
            oriel_run_gather(&run, 0, packed + done);
        } else {
            oriel_run_scatter(&run, 0, packed + done);
        }
        done += oriel_run_bytes(&run);
    }
}

void oriel_cursor_pack(oriel_cursor_t *cursor, void *packed, uint64_t bytes)
{
    move(cursor, packed, bytes, true);
}

void oriel_cursor_unpack(oriel_cursor_t *cursor, const void *packed, uint64_t bytes)
{
    move(cursor, (unsigned char *) packed, bytes, false);
}
