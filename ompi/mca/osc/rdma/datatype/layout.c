#include "ompi/mca/osc/rdma/datatype/layout.h"

#include <stdlib.h>

/* Up to the size of the second-level cache, many releases of glibc copy by `rep movsb` (its bug
 * 30994). On AMD's Zen 3 that is slower than the vector loop, and 20 times so if the destination
 * starts 1 to 31 bytes further into its page than the source: as in a get from a page boundary into
 * a large block from malloc. */
static bool prefers_short_copies(size_t bytes)
{
#if defined(__x86_64__)
    return __builtin_cpu_is("amd") && bytes <= 1 << 20;
#else
    (void) bytes;
    return false;
#endif
}

void oriel_copy_long(void *to, const void *from, size_t bytes)
{
    uint64_t distance = oriel_address(to) - oriel_address(from);
    size_t done = 0;
    /* In pieces, a copy to a higher address that overlaps would read what it has written. */
    if (prefers_short_copies(bytes) && distance >= bytes) {
        for (; bytes - done > ORIEL_SHORT_COPY_BYTES; done += ORIEL_SHORT_COPY_BYTES) {
            memmove((char *) to + done, (const char *) from + done, ORIEL_SHORT_COPY_BYTES);
        }
    }
    memmove((char *) to + done, (const char *) from + done, bytes - done);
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
