/* The functions that the library puts in the place of the C library's.
 *
 * What the C library and the dynamic linker allocate stays private: in a forked child they write to
 * their blocks, such as each stream's lock, before any handler can give the child its own copy.
 * The caller is known by its return address, so that includes a tail call from a function that the
 * C library has called.
 */
#include "opal/mca/common/shared_heap/heap.h"

#include "opal/mca/common/oriel/system.h"

#include <dlfcn.h>
#include <errno.h>
#include <jemalloc/jemalloc.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#define CALLER __builtin_return_address(0)

enum {
    ALIGNMENT = _Alignof(max_align_t), /* jemalloc gives less to smaller blocks */
    TRIM_SAMPLE = 64, /* free counts bytes at each block so aligned, as all of 16 KiB are */
};

static struct {
    void *(*malloc)(size_t size);
    void *(*calloc)(size_t count, size_t size);
    void *(*realloc)(void *block, size_t size);
    void *(*memalign)(size_t alignment, size_t size);
    int (*posix_memalign)(void **block, size_t alignment, size_t size);
    size_t (*malloc_usable_size)(void *block);
    int (*malloc_trim)(size_t pad);
    int (*madvise)(void *start, size_t length, int advice);
    void (*free)(void *block);
} next;

/* Constant once there are threads. Until the start every caller counts as the C library. */
static heap_range_t libc = {0, UINTPTR_MAX}, linker;
static bool is_started, is_probing;
static const void *probed_caller;
static uint64_t memory_limit;

/* The first call comes before there are threads: at the latest from start.c. */
static void find_next(void)
{
#define FIND(name) (next.name = (__typeof__(next.name)) dlsym(RTLD_NEXT, #name))
    if (next.free == NULL) {
        FIND(malloc), FIND(calloc), FIND(realloc), FIND(memalign), FIND(posix_memalign);
        FIND(malloc_usable_size), FIND(malloc_trim), FIND(madvise), FIND(free);
    }
}

bool heap_malloc_is_in_charge(heap_range_t own, heap_range_t c_library)
{
    find_next();
    is_probing = true;
    void *(*volatile first_definition)(size_t size) = malloc;
    free(first_definition(1));
    is_probing = false;
    return heap_range_holds(own, probed_caller)
           && heap_range_holds(c_library, (const void *) next.malloc);
}

void heap_malloc_start(heap_range_t c_library, heap_range_t dynamic_linker)
{
    memory_limit = oriel_memory_limit();
    libc = c_library;
    linker = dynamic_linker;
    is_started = true;
}

static inline bool is_served(const void *caller)
{
    return !heap_range_holds(libc, caller) && !heap_range_holds(linker, caller);
}

/* NULL leaves the request to the next allocator, which so decides on those that exceed memory. */
static void *allocate(size_t size, size_t alignment, bool zeroed, const void *caller)
{
    find_next();
    if (!is_served(caller) || size > memory_limit || alignment > memory_limit
        || (zeroed && heap_shows_parent)) {
        return NULL;
    }
    int saved_errno = errno;
    void *block = size >= HEAP_LARGE_BLOCK ? heap_large_alloc(size, alignment, zeroed) : NULL;
    if (block == NULL) {
        block = heap_arena_alloc(size > ALIGNMENT ? size : ALIGNMENT,
                                 alignment > ALIGNMENT ? alignment : 0, zeroed);
    }
    errno = saved_errno;
    return block;
}

__attribute__((noinline)) static void *malloc_slowly(size_t size, const void *caller)
{
    if (is_probing) {
        probed_caller = caller;
    }
    void *block = allocate(size, 0, false, caller);
    return block != NULL ? block : next.malloc(size);
}

static inline void *malloc_for(size_t size, const void *caller)
{
    if (size < HEAP_LARGE_BLOCK && is_served(caller)) {
        void *block = je_malloc(size > ALIGNMENT ? size : ALIGNMENT);
        if (__builtin_expect(heap_code_of(block) != 0, true)) {
            return block;
        }
        je_free(block);
    }
    return malloc_slowly(size, caller);
}

HEAP_EXPORT void *malloc(size_t size)
{
    return malloc_for(size, CALLER);
}

HEAP_EXPORT void *calloc(size_t count, size_t size)
{
    size_t bytes;
    void *block =
        allocate(__builtin_mul_overflow(count, size, &bytes) ? SIZE_MAX : bytes, 0, true, CALLER);
    return block != NULL ? block : next.calloc(count, size);
}

__attribute__((noinline)) static void free_slowly(void *block, unsigned code)
{
    int saved_errno = errno;
    if (code >= HEAP_ARENA) {
        heap_arenas_trim_if_shrunk();
        je_free(block);
    } else if (code != 0) {
        heap_large_free(block);
    } else if (block != NULL) {
        find_next();
        next.free(block);
    }
    errno = saved_errno;
}

static inline void release(void *block)
{
    unsigned code = heap_code_of(block);
    if (__builtin_expect(code >= HEAP_ARENA && (uintptr_t) block % TRIM_SAMPLE != 0, true)) {
        je_free(block);
    } else {
        free_slowly(block, code);
    }
}

HEAP_EXPORT void free(void *block)
{
    release(block);
}

/* The C library shrinks a block in place, and programs come to rely on that for attached memory. */
static bool may_be_in_window(const void *block)
{
    const heap_segment_t *segment = heap_segment_of(block);
    return segment != NULL && segment->holds > 1;
}

/* A block that grows gets room to spare, so that growing in small steps copies it only a few times.
 */
static void *resize_large(void *block, size_t size, const void *caller)
{
    size_t room = heap_large_size(block);
    bool is_tight = oriel_address_space_is_limited();
    bool is_wasteful = size < HEAP_LARGE_BLOCK || (is_tight && size < room / 2);
    if (size <= room && (!is_wasteful || may_be_in_window(block))) {
        heap_large_shrink(block, size);
        return block;
    }
    bool grows = size > room;
    void *moved =
        grows && !is_tight && size < 2 * room ? allocate(2 * room, 0, true, caller) : NULL;
    if (moved == NULL && (moved = allocate(size, 0, grows, caller)) == NULL
        && (moved = next.calloc(1, size)) == NULL) {
        return grows ? NULL : block;
    }
    if (grows) {
        heap_large_copy(moved, block);
    } else {
        memcpy(moved, block, size);
    }
    release(block);
    return moved;
}

static void *resize_in_arena(void *block, size_t size, const void *caller)
{
    size_t room = sallocx(block, 0);
    if (size <= room && (size >= room / 2 || may_be_in_window(block))) {
        return block;
    }
    void *moved = malloc_for(size, caller);
    if (moved != NULL) {
        memcpy(moved, block, size < room ? size : room);
        release(block);
    }
    return moved;
}

static void *resize(void *block, size_t size, const void *caller)
{
    unsigned code = heap_code_of(block);
    if (block == NULL) {
        return malloc_for(size, caller);
    }
    if (code == 0) {
        find_next();
        return next.realloc(block, size);
    }
    if (size == 0) {
        release(block);
        return NULL;
    }
    return code >= HEAP_ARENA ? resize_in_arena(block, size, caller)
                              : resize_large(block, size, caller);
}

HEAP_EXPORT void *realloc(void *block, size_t size)
{
    return resize(block, size, CALLER);
}

/* The C library's would call realloc, and so count as its own caller. */
HEAP_EXPORT void *reallocarray(void *block, size_t count, size_t size)
{
    if (__builtin_mul_overflow(count, size, &size)) {
        errno = ENOMEM;
        return NULL;
    }
    return is_started ? resize(block, size, CALLER) : realloc(block, size);
}

static void *allocate_aligned(size_t alignment, size_t size, const void *caller)
{
    bool is_valid = alignment != 0 && (alignment & (alignment - 1)) == 0;
    return allocate(is_valid ? size : SIZE_MAX, alignment, false, caller);
}

HEAP_EXPORT int posix_memalign(void **result, size_t alignment, size_t size)
{
    void *block = allocate_aligned(alignment < sizeof(void *) ? 0 : alignment, size, CALLER);
    if (block == NULL) {
        return next.posix_memalign(result, alignment, size);
    }
    *result = block;
    return 0;
}

HEAP_EXPORT void *memalign(size_t alignment, size_t size)
{
    void *block = allocate_aligned(alignment, size, CALLER);
    return block != NULL ? block : next.memalign(alignment, size);
}

HEAP_EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
    void *block = allocate_aligned(alignment, size, CALLER);
    return block != NULL ? block : next.memalign(alignment, size);
}

HEAP_EXPORT void *valloc(size_t size)
{
    void *block = allocate_aligned(oriel_page_size(), size, CALLER);
    return block != NULL ? block : next.memalign(oriel_page_size(), size);
}

HEAP_EXPORT size_t malloc_usable_size(void *block)
{
    unsigned code = heap_code_of(block);
    if (code == 0) {
        find_next();
        return next.malloc_usable_size(block);
    }
    return code >= HEAP_ARENA ? sallocx(block, 0) : heap_large_size(block);
}

HEAP_EXPORT int malloc_trim(size_t pad)
{
    find_next();
    if (is_started) {
        heap_large_trim();
        heap_arenas_trim();
    }
    return next.malloc_trim(pad);
}

/* On shared memory these two would neither free the pages nor zero them. */
HEAP_EXPORT int madvise(void *start, size_t length, int advice)
{
    bool discards = advice == MADV_DONTNEED || advice == MADV_FREE;
    find_next();
    return next.madvise(start, length,
                        discards && heap_is_shared(start, length) ? MADV_REMOVE : advice);
}
