/* Large blocks. Each has a segment, as it has a mapping under the C library: freeing it gives back
 * both memory and address space, and other ranks map no more than the block.
 *
 * A fault in shared memory costs more than one in private memory. So a program that asks again for
 * what it has just freed gets a few segments kept for reuse, and those in huge pages.
 */
#include "opal/mca/common/shared_heap/heap.h"

#include "opal/mca/common/oriel/system.h"

#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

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

/* Belongs to whoever has the segment's block. */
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

/* Only where every page is there already, so that nothing more becomes resident. */
static void collapse(const heap_segment_t *segment)
{
    size_t offset = 0, length;
    if (was_collapsed[segment - heap_segments] || !heap_segment_has_file(segment)) {
        return;
    }
    was_collapsed[segment - heap_segments] = true;
    for (; (length = heap_segment_next_data(segment, &offset)) != 0; offset += length) {
        size_t first = heap_round_up(offset, HEAP_GRANULE), end = (offset + length) & -HEAP_GRANULE;
        if (first < end) {
            madvise(segment->start + first, end - first, MADV_COLLAPSE);
        }
    }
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
    heap_unlock();
    if (segment != NULL) {
        collapse(segment);
    } else if (start != NULL) {
        was_collapsed[heap_segment_of(start) - heap_segments] = false;
    }
    return start != NULL ? start + color : NULL;
}

static bool threads_span_numa_nodes(void)
{
    cpu_set_t cpus;
    unsigned node;
    if (access("/sys/devices/system/node/node1", F_OK) != 0) {
        return false;
    }
    if (getcpu(NULL, &node) != 0 || sched_getaffinity(0, sizeof cpus, &cpus) != 0) {
        return true;
    }
    for (unsigned cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        char path[64];
        (void) snprintf(path, sizeof path, "/sys/devices/system/node/node%u/cpu%u", node, cpu);
        if (CPU_ISSET(cpu, &cpus) && access(path, F_OK) != 0) {
            return true;
        }
    }
    return false;
}

/* Set before there are threads, which a runtime may bind one by one. */
static bool spans_numa_nodes;

void heap_large_start(void)
{
    spans_numa_nodes = threads_span_numa_nodes();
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
    bool may_keep = !spans_numa_nodes && !oriel_address_space_is_limited();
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
