/* Large blocks. Each has a segment, as it has a mapping under the C library: freeing it gives back
 * both memory and address space, and other ranks map no more than the block.
 *
 * A fault in shared memory costs more than one in private memory. So a program that asks again for
 * what it has just freed gets a few segments kept for reuse, and those in huge pages; and
 * where it keeps filling blocks that are not kept, new ones start in huge pages.
 */
#include "opal/mca/common/shared_heap/heap.h"

#include "opal/mca/common/oriel/system.h"

#include <string.h>

enum {
    MOST_KEPT = 8,
    MOST_BYTES_KEPT = 256 << 20,
    SLACK_DIVISOR = 4,
    /* Blocks start at different offsets, or equal indices of two arrays would share a cache set. */
    COLORS = 16,
    COLOR_STEP = 4096 + 4 * ORIEL_CACHE_LINE,
};

/* Under the heap's lock. */
static heap_segment_t *kept[MOST_KEPT]; /* oldest first */
static size_t kept_count, kept_bytes, budget, last_removed_size;
static unsigned next_color;
static oriel_block_history_t history;

/* These belong to whoever has the segment's block. */
static size_t block_sizes[ORIEL_SHARED_HEAP_SEGMENTS]; /* as first asked for */
static bool was_collapsed[ORIEL_SHARED_HEAP_SEGMENTS];

static bool fits(size_t size, size_t room)
{
    return size <= room && room - size <= size / SLACK_DIVISOR;
}

static heap_segment_t *take_kept(size_t index)
{
    heap_segment_t *segment = kept[index];
    for (kept_count--; index < kept_count; index++) {
        kept[index] = kept[index + 1];
    }
    kept_bytes -= segment->size;
    return segment;
}

static heap_segment_t *reuse(size_t size)
{
    for (size_t i = kept_count; i-- > 0;) {
        if (fits(size, kept[i]->size)) {
            return take_kept(i);
        }
    }
    if (fits(size, last_removed_size) && size <= MOST_BYTES_KEPT) {
        budget = budget + size < MOST_BYTES_KEPT ? budget + size : MOST_BYTES_KEPT;
    }
    return NULL;
}

void *heap_large_alloc(size_t size, size_t alignment, bool zeroed)
{
    if (alignment > HEAP_GRANULE) {
        return NULL;
    }
    heap_lock();
    size_t color =
        (size_t) (next_color++ % COLORS * COLOR_STEP) & (alignment > 0 ? -alignment : SIZE_MAX);
    size_t whole = heap_round_up(size + (size_t) COLORS * COLOR_STEP, HEAP_GRANULE);
    heap_segment_t *segment = zeroed ? NULL : reuse(whole);
    char *start = segment != NULL ? segment->start : heap_grow(HEAP_LARGE, whole);
    bool is_filled = segment == NULL && start != NULL && oriel_block_history_take(&history, whole);
    heap_unlock();
    if (start == NULL) {
        return NULL;
    }
    size_t index = (size_t) (heap_segment_of(start) - heap_segments);
    if (is_filled) {
        oriel_huge_pages_fill(start + color, size);
    } else if (segment != NULL && !was_collapsed[index]) {
        oriel_huge_pages_collapse(start, segment->size);
    }
    was_collapsed[index] = segment != NULL;
    block_sizes[index] = size;
    return start + color;
}

static void keep_at_most(size_t count, size_t bytes)
{
    for (;;) {
        heap_lock();
        heap_segment_t *oldest = kept_count > count || kept_bytes > bytes ? take_kept(0) : NULL;
        heap_unlock();
        if (oldest == NULL) {
            return;
        }
        heap_segment_drop(oldest);
    }
}

/* Reused pages would stay where the last block's first touch had placed them. */
void heap_large_free(void *block)
{
    heap_segment_t *segment = heap_segment_of(block);
    bool may_keep = !oriel_placement_matters() && !oriel_address_space_is_limited();
    heap_lock();
    size_t limit = may_keep ? budget : 0;
    bool is_kept = segment->size <= limit && kept_count < MOST_KEPT;
    if (is_kept) {
        kept[kept_count++] = segment;
        kept_bytes += segment->size;
    }
    if (!is_kept || kept_bytes > limit) {
        last_removed_size = is_kept ? kept[0]->size : segment->size;
    }
    heap_unlock();
    if (!is_kept) {
        bool is_dense = oriel_block_is_dense(block, block_sizes[segment - heap_segments]);
        heap_lock();
        oriel_block_history_add(&history, segment->size, is_dense);
        heap_unlock();
        heap_segment_drop(segment);
    }
    keep_at_most(MOST_KEPT - 1, limit);
}

bool heap_large_is_kept(const heap_segment_t *segment)
{
    size_t i = 0;
    while (i < kept_count && kept[i] != segment) {
        i++;
    }
    return i < kept_count;
}

void heap_large_trim(void)
{
    keep_at_most(0, 0);
}

size_t heap_large_size(const void *block)
{
    const heap_segment_t *segment = heap_segment_of(block);
    return (size_t) (segment->start + segment->size - (const char *) block);
}

void heap_large_shrink(void *block, size_t size)
{
    uintptr_t end = (uintptr_t) block + heap_large_size(block);
    uintptr_t first = heap_round_up((uintptr_t) block + size, HEAP_GRANULE);
    if (first < end) {
        madvise((void *) first, end - first, MADV_DONTNEED);
    }
}

void heap_large_copy(char *to, const char *block)
{
    const heap_segment_t *segment = heap_segment_of(block);
    size_t color = (size_t) (block - segment->start), offset = color, length;
    if (!heap_segment_has_file(segment)) {
        memcpy(to, block, heap_large_size(block));
        return;
    }
    for (; (length = heap_segment_next_data(segment, &offset)) != 0; offset += length) {
        memcpy(to + offset - color, segment->start + offset, length);
    }
}
