/* Heaps: allocators over segments. A process has three, and more on request.
 *
 * The pool serves MPI_Alloc_mem. The window pool serves MPI_Win_allocate and its shared form, whose
 * memory a forked child shares. The control arena holds the tables, locks and rings of all windows.
 * Their bookkeeping is private memory, out of reach of stray one-sided writes. Every function may
 * be called from any thread. The segments are not a forked child's to change, so there allocations
 * fail and frees do nothing.
 */
#ifndef ORIEL_HEAP_H
#define ORIEL_HEAP_H

#include "opal/mca/common/oriel/shmem/segment.h"

typedef struct oriel_heap oriel_heap_t;

extern oriel_heap_t oriel_pool;
extern oriel_heap_t oriel_window_pool;
extern oriel_heap_t oriel_control_arena;

/** Whether MPI_Alloc_mem and MPI_Win_allocate should use the pool. Set by mpool oriel. */
extern bool oriel_pool_enabled;

/** Points to a flag that says whether several threads may call a heap at once, and so whether it
 *  must lock. At first it points to true. */
extern const bool *oriel_heap_uses_threads;

#define ORIEL_HEAP_DEFAULT_RETENTION ((size_t) 128 << 20)

/** Keep at most `bytes` of freed pages for reuse; the rest go back to the system, oldest first. The
 *  heap starts by keeping a quarter of that, and keeps more if it has to take pages back. */
void oriel_heap_set_retention(oriel_heap_t *heap, size_t bytes);

/** Back the heap's future segments with huge pages of this size, a power of two, whenever the
 * system has enough; else with ordinary ones, as for 0. Huge pages go back only with their
 * segment. */
void oriel_heap_set_huge_pages(oriel_heap_t *heap, size_t page_size);

/** A heap's statistics. Bytes are those of its blocks, rounded up to a size class or to pages.
 *  The peaks of the pool and the window pool are of both together, so the higher one holds. */
typedef struct {
    unsigned long allocations, failures, bytes, peak_bytes;
} oriel_heap_stats_t;

oriel_heap_stats_t oriel_heap_stats(oriel_heap_t *heap);

/** Another heap like the pool, which lasts until the process exits; or NULL. */
oriel_heap_t *oriel_heap_create(void);

/** At least `size` bytes, not cleared, aligned to 16 and to `alignment` (0 or a power of two).
 *  NULL, with errno set, if there is no memory. */
void *oriel_heap_alloc(oriel_heap_t *heap, size_t size, size_t alignment);

/** As realloc(3); on failure the block is unchanged. */
void *oriel_heap_realloc(oriel_heap_t *heap, void *block, size_t size);

/** As free(3), but anything that is not a live block of this heap is ignored. */
void oriel_heap_free(oriel_heap_t *heap, void *block);

/** Zero the first `size` bytes of a live block that no operation is using. Many whole pages are
 *  given back instead of written, which leaves their placement to the first touch; the registration
 *  caches are told. */
void oriel_heap_clear(oriel_heap_t *heap, void *block, size_t size);

/** Stop the pool, and the heaps from oriel_heap_create, from taking or freeing pages; for a fork.
 */
void oriel_pools_lock(void);
void oriel_pools_unlock(void);

/** The size of the large block, or of the slab of small ones, that starts at `page` in one of those
 *  heaps; 0 if the page is free. The caller has called oriel_pools_lock. */
size_t oriel_pools_used_at(const void *page);

/** From now on, give each forked child its own snapshot of the pool, as it has of malloc's memory.
 *  Without `copies` the child's writes stay its own, but it may see its parent's. Call it before
 *  there are blocks, from one thread. Returns 0 or an errno value. */
int oriel_fork_snapshot_enable(bool copies);

#endif /* ORIEL_HEAP_H */
