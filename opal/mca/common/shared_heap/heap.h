/* The shared heap: a preloaded library that puts a program's heap, and its executable's static
 * data, into segments that the node's other ranks can map.
 *
 * malloc.c sends each request to one of three places: the next allocator, which is the C library's;
 * jemalloc's arenas (arenas.c); or a segment of its own (large.c). fork.c gives a child its copy,
 * and start.c decides whether the process gets any of this.
 */
#ifndef ORIEL_SHARED_HEAP_HEAP_H
#define ORIEL_SHARED_HEAP_HEAP_H

#include "opal/mca/common/shared_heap/segments.h"

typedef struct {
    uintptr_t start, length;
} heap_range_t;

static inline bool heap_range_holds(heap_range_t range, const void *address)
{
    return (uintptr_t) address - range.start < range.length;
}

/* malloc.c */

/** Whether the program's calls of malloc come straight here, and would otherwise go to the C
 * library. `own` is this library. */
bool heap_malloc_is_in_charge(heap_range_t own, heap_range_t c_library);

/** From now on serve all callers but those two. Call it while there is one thread. */
void heap_malloc_start(heap_range_t c_library, heap_range_t dynamic_linker);

/* arenas.c. A thread that has not been bound gets memory whose code is 0. */

void *je_malloc(size_t size);
void je_free(void *block);

/** Initialize jemalloc, which registers its fork handlers. */
bool heap_arenas_start(void);

/** Binds the thread if need be. `alignment` is 0 or a power of two. NULL on failure. */
void *heap_arena_alloc(size_t size, size_t alignment, bool zeroed);

/** Give free pages back if this thread has freed much more than it has allocated since. */
void heap_arenas_trim_if_shrunk(void);
void heap_arenas_trim(void);

/* large.c */

enum { HEAP_LARGE_BLOCK = 8 << 20 };

/** NULL if the block cannot have a segment. */
void *heap_large_alloc(size_t size, size_t alignment, bool zeroed);
void heap_large_free(void *block);
size_t heap_large_size(const void *block);

/** Give back all that lies behind the block's first `size` bytes. */
void heap_large_shrink(void *block, size_t size);

/** Copy a block into zeroed memory, leaving out the pages that were never touched. */
void heap_large_copy(char *to, const char *block);

/** Whether the segment holds no block, and is only kept for reuse. The caller has the lock. */
bool heap_large_is_kept(const heap_segment_t *segment);

/** Remove the segments that are kept for reuse. */
void heap_large_trim(void);

/* fork.c */

/** Register the fork handlers, which must be the first. */
bool heap_fork_start(void);

/** In a child whose copy did not fit: pages that it has not written are its parent's, not zeros. */
extern bool heap_shows_parent;

#endif /* ORIEL_SHARED_HEAP_HEAP_H */
