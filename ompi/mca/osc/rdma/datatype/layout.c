#include "ompi/mca/osc/rdma/datatype/layout.h"

#include <stdlib.h>

void oriel_layout_retain(const oriel_layout_t *layout)
{
    if (layout != NULL && layout->references != 0) {
        ((oriel_layout_t *) layout)->references++;
    }
}

void oriel_layout_release(const oriel_layout_t *layout)
{
    oriel_layout_t *counted = (oriel_layout_t *) layout;
    if (layout != NULL && layout->references != 0 && --counted->references == 0) {
        free(counted);
    }
}

typedef struct {
    int64_t size, low, high;
} bounds_t;

static bool repeat(bounds_t *bounds, uint64_t count, int64_t stride)
{
    int64_t reach = 0;
    if (count == 0 || __builtin_mul_overflow(count - 1, stride, &reach)
        || __builtin_mul_overflow(bounds->size, count, &bounds->size)) {
        return false;
    }
    int64_t *edge = reach < 0 ? &bounds->low : &bounds->high;
    return !__builtin_add_overflow(*edge, reach, edge);
}

static bool measure(const oriel_layout_node_t *nodes, uint64_t count, int depth, bounds_t *all)
{
    *all = (bounds_t){.low = INT64_MAX, .high = INT64_MIN};
    for (uint64_t i = 0; i < count; i += 1 + (uint64_t) nodes[i].items) {
        const oriel_layout_node_t *node = &nodes[i];
        bounds_t one = {.size = (int64_t) node->length, .low = node->offset};
        bool valid = false;
        if (node->items == 0) {
            valid = one.size > 0 && !__builtin_add_overflow(one.low, one.size, &one.high);
        } else {
            valid = node->items < count - i && depth + 1 < ORIEL_LAYOUT_MAX_DEPTH
                    && measure(node + 1, node->items, depth + 1, &one);
        }
        if (!valid || !repeat(&one, node->count, node->stride)
            || __builtin_add_overflow(all->size, one.size, &all->size)) {
            return false;
        }
        all->low = one.low < all->low ? one.low : all->low;
        all->high = one.high > all->high ? one.high : all->high;
    }
    return count > 0;
}

bool oriel_layout_measure(oriel_layout_t *layout)
{
    bounds_t bounds;
    if (!measure(layout->nodes, layout->node_count, 0, &bounds)) {
        return false;
    }
    layout->size = (uint64_t) bounds.size;
    layout->low = bounds.low;
    layout->high = bounds.high;
    return true;
}

bool oriel_buffer_span(const oriel_buffer_t *buffer, uint64_t *start, uint64_t *length)
{
    const oriel_layout_t *layout = buffer->layout;
    *start = buffer->address;
    *length = buffer->bytes;
    if (layout == NULL) {
        return true;
    }
    bounds_t bounds = {(int64_t) layout->size, layout->low, layout->high};
    if (!repeat(&bounds, buffer->count, layout->extent)) {
        return false;
    }
    *start += (uint64_t) bounds.low;
    *length = (uint64_t) bounds.high - (uint64_t) bounds.low;
    return true;
}
