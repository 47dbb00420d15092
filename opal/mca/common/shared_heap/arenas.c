/* jemalloc's arenas on segments.
 *
 * Arena 0 is left as it is, and so jemalloc's own data stays private: out of reach of stray
 * one-sided writes. Threads are dealt to further arenas, whose extent hooks cut up segments.
 */
#include "opal/mca/common/shared_heap/heap.h"

#include "opal/mca/common/oriel/system.h"

#include <errno.h>
#include <jemalloc/jemalloc.h>
#include <sched.h>
#include <stdio.h>

enum {
    ARENAS_PER_CPU = 4, /* as jemalloc has by itself */
    MOST_ARENAS = 1024,
    SMALLEST_SEGMENT = 16 << 20,
    GROWTH_DIVISOR = 4,
    /* jemalloc gives pages back as they age, but only while it is being called. */
    MOST_BYTES_KEPT = 64 << 20,
};

/* That threshold would send larger blocks to an arena without hooks. */
const char *je_malloc_conf = "narenas:1,oversize_threshold:0";

/* What is left of the newest segment; under the heap's lock. */
static char *spare;
static size_t spare_size, total_size;

static unsigned arena_count;
static _Atomic unsigned arenas[MOST_ARENAS], threads_bound;

static _Thread_local struct {
    bool is_bound;
    uint64_t *allocated, *freed;
    int64_t peak; /* of their difference, since the last trim */
} thread;

static void add_spare(size_t needed)
{
    size_t usual = total_size / GROWTH_DIVISOR > SMALLEST_SEGMENT ? total_size / GROWTH_DIVISOR
                                                                  : SMALLEST_SEGMENT;
    size_t size = heap_round_up(needed > usual ? needed : usual, HEAP_GRANULE);
    char *start = heap_grow(HEAP_ARENA, size);
    if (start == NULL && needed < usual) {
        size = heap_round_up(needed, HEAP_GRANULE);
        start = heap_grow(HEAP_ARENA, size);
    }
    if (start != NULL) {
        spare = start;
        spare_size = size;
        total_size += size;
    }
}

static void *allocate_extent(extent_hooks_t *hooks, void *address, size_t size, size_t alignment,
                             bool *is_zeroed, bool *is_committed, unsigned arena)
{
    (void) hooks, (void) arena;
    if (address != NULL) {
        return NULL;
    }
    char *extent = NULL;
    heap_lock();
    if (-(uintptr_t) spare % alignment + size > spare_size) {
        add_spare(size + (alignment > HEAP_GRANULE ? alignment : 0));
    }
    size_t taken = -(uintptr_t) spare % alignment + size;
    if (taken <= spare_size) {
        extent = spare + taken - size;
        spare += taken;
        spare_size -= taken;
        *is_zeroed = *is_committed = true;
    }
    heap_unlock();
    return extent;
}

/* These hooks return false for success. madvise is malloc.c's, which punches a hole. */
static bool purge_extent(extent_hooks_t *hooks, void *extent, size_t size, size_t offset,
                         size_t length, unsigned arena)
{
    (void) hooks, (void) size, (void) arena;
    int saved_errno = errno;
    bool has_failed = madvise((char *) extent + offset, length, MADV_DONTNEED) != 0;
    errno = saved_errno;
    return has_failed;
}

static bool split_extent(extent_hooks_t *hooks, void *extent, size_t size, size_t first_size,
                         size_t second_size, bool is_committed, unsigned arena)
{
    (void) hooks, (void) extent, (void) size, (void) first_size, (void) second_size;
    (void) is_committed, (void) arena;
    return false;
}

/* A block must lie within one segment. */
static bool merge_extents(extent_hooks_t *hooks, void *first, size_t first_size, void *second,
                          size_t second_size, bool is_committed, unsigned arena)
{
    (void) hooks, (void) first_size, (void) second_size, (void) is_committed, (void) arena;
    return heap_code_of(first) != heap_code_of(second);
}

static extent_hooks_t segment_hooks = {.alloc = allocate_extent,
                                       .purge_forced = purge_extent,
                                       .split = split_extent,
                                       .merge = merge_extents};

/* Hooks that are set afterwards do not serve the arena's metadata. Returns 0 on failure. */
static unsigned create_arena(void)
{
    unsigned arena;
    char name[48];
    extent_hooks_t *hooks = &segment_hooks;
    if (mallctl("arenas.create", &arena, &(size_t){sizeof arena}, NULL, 0) != 0) {
        return 0;
    }
    (void) snprintf(name, sizeof name, "arena.%u.extent_hooks", arena);
    return mallctl(name, NULL, NULL, &hooks, sizeof(extent_hooks_t *)) == 0 ? arena : 0;
}

static void bind_thread(void)
{
    _Atomic unsigned *slot = &arenas[threads_bound++ % arena_count];
    unsigned arena = *slot;
    if (arena == 0) {
        *slot = arena = create_arena();
    }
    thread.is_bound = mallctl("thread.arena", NULL, NULL, &arena, sizeof arena) == 0 && arena != 0;
}

bool heap_arenas_start(void)
{
    cpu_set_t cpus;
    unsigned count = sched_getaffinity(0, sizeof cpus, &cpus) == 0
                         ? ARENAS_PER_CPU * (unsigned) CPU_COUNT(&cpus)
                         : MOST_ARENAS;
    arena_count = count < MOST_ARENAS ? count : MOST_ARENAS;
    bind_thread();
    return thread.is_bound;
}

/* A thread's cache may hold blocks of arena 0 from before it was bound. A thread that is ending is
 * served by that arena again. */
void *heap_arena_alloc(size_t size, size_t alignment, bool zeroed)
{
    if (!thread.is_bound) {
        bind_thread();
        mallctl("thread.tcache.flush", NULL, NULL, NULL, 0);
    }
    void *block = mallocx(size, (alignment != 0 ? MALLOCX_ALIGN(alignment) : 0)
                                    | (zeroed ? MALLOCX_ZERO : 0));
    if (block != NULL && heap_code_of(block) == 0) {
        dallocx(block, MALLOCX_TCACHE_NONE);
        return NULL;
    }
    return block;
}

void heap_arenas_trim(void)
{
    char name[48];
    (void) snprintf(name, sizeof name, "arena.%d.purge", MALLCTL_ARENAS_ALL);
    mallctl(name, NULL, NULL, NULL, 0);
}

void heap_arenas_trim_if_shrunk(void)
{
    size_t size = sizeof(uint64_t *);
    if (thread.freed == NULL
        && (mallctl("thread.allocatedp", &thread.allocated, &size, NULL, 0) != 0
            || mallctl("thread.deallocatedp", &thread.freed, &size, NULL, 0) != 0)) {
        return;
    }
    int64_t live = (int64_t) (*thread.allocated - *thread.freed);
    if (thread.peak - live > MOST_BYTES_KEPT) {
        heap_arenas_trim();
        thread.peak = live;
    } else if (live > thread.peak) {
        thread.peak = live;
    }
}
