/* Learning which addresses are host (CPU) memory, so that operations need not ask the GPU driver.
 *
 * Invariant: before a cached address can become GPU memory, `oriel_gpu_generation` rises. A learner
 * reads the generation before it looks at the address. The program's own synchronization orders the
 * rise before any use of the new memory, so a hit needs only a relaxed load.
 *
 * Open MPI's hooks report an unmapping before it happens, and so a learner may still see pages that
 * have been reported. Where it relies on the hooks it therefore caches only pages that the caller's
 * buffer keeps mapped.
 */
#include "opal/mca/common/oriel/accelerator/gpu.h"

#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "opal/mca/common/oriel/compat/patches.h"
#include "opal/mca/common/oriel/system.h"
#include "opal/mca/common/oriel/shmem/segment.h"

/* Proving that other memory may be cached takes system calls for each page. A thread that keeps
 * missing tries it only now and then, and for a large buffer it is not worth it. */
enum { EAGER_PROOFS = 64, MISSES_PER_PROOF = 32, MAX_PROVEN_PAGES = 16 };

enum { MAX_STATIC_RANGES = 256 };

typedef oriel_gpu_range_t range_t;

_Alignas(ORIEL_CACHE_LINE) _Atomic uint64_t oriel_gpu_generation;

/* Set once, by `initialize`. */
static range_t static_ranges[MAX_STATIC_RANGES];
static size_t static_count;
static uintptr_t heap_start = UINTPTR_MAX;
static pthread_key_t exit_key;
static bool has_exit_key;

static _Atomic enum { HOOKS_UNTRIED, HOOKS_ON, HOOKS_OFF } hooks;

static void invalidate(void)
{
    oriel_gpu_generation++;
}

static void invalidate_at_exit(void *unused)
{
    (void) unused;
    invalidate();
}

static void try_hooks(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards the change from untried */
    if (hooks == HOOKS_UNTRIED) {
        pthread_mutex_lock(&lock);
        if (hooks == HOOKS_UNTRIED) {
            hooks = oriel_compat_report_unmapping(invalidate) ? HOOKS_ON : HOOKS_OFF;
        }
        pthread_mutex_unlock(&lock);
    }
}

/* MPI_Finalize takes the hooks away, and a new session starts without them. */
void oriel_gpu_cache_start(bool has_driver)
{
    hooks = HOOKS_UNTRIED;
    invalidate();
    if (has_driver) {
        try_hooks();
    }
}

static bool holds(range_t outer, range_t inner)
{
    return oriel_gpu_range_holds(outer, inner.start, inner.length);
}

static range_t between(uintptr_t start, uintptr_t end)
{
    return (range_t){start, end > start ? end - start : 0};
}

static range_t pages_of(range_t range)
{
    size_t page = oriel_page_size();
    return between(range.start & -page, (range.start + range.length + page - 1) & -page);
}

static range_t loaded_range(const struct dl_phdr_info *object, int i)
{
    const ElfW(Phdr) *header = &object->dlpi_phdr[i];
    return (range_t){object->dlpi_addr + header->p_vaddr,
                     header->p_type == PT_LOAD ? header->p_memsz : 0};
}

/* Objects are listed in the order of loading. Those before the dynamic linker came with the
 * program, and cannot be unloaded. */
static int list_static_data(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void) size, (void) unused;
    for (int i = 0; i < object->dlpi_phnum && static_count < MAX_STATIC_RANGES; i++) {
        range_t range = loaded_range(object, i);
        if (range.length != 0 && !(object->dlpi_phdr[i].p_flags & PF_X)) {
            static_ranges[static_count++] = range;
        }
    }
    return getauxval(AT_BASE) == 0 || object->dlpi_addr == getauxval(AT_BASE);
}

/* Field 47 of /proc/self/stat. The second is the program's name, which may hold anything. */
static void find_heap_start(void)
{
    char line[2048];
    FILE *file = fopen("/proc/self/stat", "re");
    if (file == NULL) {
        return;
    }
    line[fread(line, 1, sizeof line - 1, file)] = '\0';
    (void) fclose(file);
    const char *field = strrchr(line, ')');
    for (int number = 2; number < 47 && field != NULL; number++) {
        field = strchr(field + 1, ' ');
    }
    uintptr_t start = field != NULL ? strtoull(field, NULL, 10) : 0;
    heap_start = start != 0 ? start : UINTPTR_MAX;
}

static void initialize(void)
{
    dl_iterate_phdr(list_static_data, NULL);
    find_heap_start();
    has_exit_key = pthread_key_create(&exit_key, invalidate_at_exit) == 0;
    oriel_segment_report_removals(invalidate);
}

static bool find_static(range_t buffer, range_t *found)
{
    for (size_t i = 0; i < static_count; i++) {
        if (holds(static_ranges[i], buffer)) {
            *found = static_ranges[i];
            return true;
        }
    }
    return false;
}

static bool find_in_pool(range_t buffer, range_t *found)
{
    uintptr_t start = 0;
    uintptr_t end = 0;
    bool is_found = oriel_segment_bounds((const void *) buffer.start, buffer.length, &start, &end);
    *found = between(start, end);
    return is_found;
}

/* The main thread's bounds include room to grow, where anything may be mapped. So only the part
 * above this frame counts, and only if it has no hole: the frame may be on a coroutine's stack. */
static bool find_on_stack(range_t buffer, range_t *found)
{
    static _Thread_local range_t bounds, in_use;
    pthread_attr_t attributes;
    if (bounds.start == 0) {
        void *lowest = NULL;
        if (has_exit_key && pthread_getattr_np(pthread_self(), &attributes) == 0) {
            pthread_attr_getstack(&attributes, &lowest, &bounds.length);
            pthread_attr_destroy(&attributes);
        }
        bounds.start = lowest != NULL ? (uintptr_t) lowest : UINTPTR_MAX;
    }
    range_t above = between((uintptr_t) __builtin_frame_address(0), bounds.start + bounds.length);
    if (!holds(in_use, buffer) && holds(bounds, above) && holds(above, buffer)
        && msync((void *) pages_of(above).start, pages_of(above).length, MS_ASYNC) == 0) {
        in_use = above;
    }
    *found = in_use;
    return holds(in_use, buffer) && pthread_setspecific(exit_key, &exit_key) == 0;
}

/* The heap shrinks from its end, so the buffer keeps all below it mapped. */
static bool find_in_heap(range_t buffer, range_t *found)
{
    /* sbrk may be a system call, which the many buffers beyond any heap's reach are spared. */
    static const uintptr_t largest_heap = UINT64_C(1) << 40;
    if (buffer.start - heap_start >= largest_heap
        || !holds(between(heap_start, (uintptr_t) sbrk(0)), buffer)) {
        return false;
    }
    range_t pages = pages_of(buffer);
    *found = hooks == HOOKS_ON ? between(heap_start, pages.start + pages.length) : (range_t){0};
    return true;
}

static int overlaps_object(struct dl_phdr_info *object, size_t size, void *context)
{
    const range_t *pages = context;
    (void) size;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        range_t range = loaded_range(object, i);
        if (range.length != 0 && range.start < pages->start + pages->length
            && pages->start < range.start + range.length) {
            return 1;
        }
    }
    return 0;
}

/* Whether these pages are mapped, and cannot go without a report. The hooks see neither dlclose
 * nor what a driver does with the pinned memory that it has allocated. */
static bool hooks_cover(range_t pages)
{
    size_t page = oriel_page_size();
    oriel_gpu_allocation_t found = {0};
    if (pages.length > MAX_PROVEN_PAGES * page || hooks != HOOKS_ON) {
        return false;
    }
    for (uintptr_t address = pages.start; address < pages.start + pages.length; address += page) {
        if (oriel_gpu_find(address, &found) || !found.unknown || !oriel_page_is_readable(address)) {
            return false;
        }
    }
    return dl_iterate_phdr(overlaps_object, &pages) == 0;
}

static bool ask_driver(oriel_gpu_cache_t *cache, range_t buffer, range_t *found)
{
    oriel_gpu_allocation_t allocation;
    range_t pages = pages_of(buffer);
    if (oriel_gpu_find(buffer.start, &allocation)
        || (pages.length > oriel_page_size()
            && oriel_gpu_find(buffer.start + buffer.length - 1, &allocation))) {
        return false;
    }
    bool is_due = ++cache->misses <= EAGER_PROOFS || cache->misses % MISSES_PER_PROOF == 0;
    *found = is_due && hooks_cover(pages) ? pages : (range_t){0};
    return true;
}

/* The new range goes first, and absorbs those that it touches. The oldest may drop out. */
static void insert(oriel_gpu_cache_t *cache, range_t range)
{
    range_t kept[ORIEL_GPU_CACHE_RANGES] = {0};
    size_t count = 0;
    for (size_t i = 0; i < ORIEL_GPU_CACHE_RANGES; i++) {
        range_t old = cache->ranges[i];
        uintptr_t end = range.start + range.length;
        uintptr_t old_end = old.start + old.length;
        if (old.start <= end && range.start <= old_end) {
            range = between(old.start < range.start ? old.start : range.start,
                            old_end > end ? old_end : end);
        } else {
            kept[count++] = old;
        }
    }
    cache->ranges[0] = range;
    memcpy(&cache->ranges[1], kept, sizeof kept - sizeof *kept);
}

bool oriel_gpu_learn_host(oriel_gpu_cache_t *cache, const void *address, size_t bytes)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    range_t buffer = {(uintptr_t) address, bytes};
    range_t found = {0};
    if (bytes == 0 || !oriel_gpu_is_present()) {
        return true;
    }
    if (bytes > UINTPTR_MAX - buffer.start) {
        return false;
    }
    pthread_once(&once, initialize);
    try_hooks();
    uint64_t generation = oriel_gpu_generation;
    if (cache->generation != generation) {
        *cache = (oriel_gpu_cache_t){.generation = generation, .misses = cache->misses};
    }
    if (!find_in_pool(buffer, &found) && !find_on_stack(buffer, &found)
        && !find_in_heap(buffer, &found) && !find_static(buffer, &found)
        && !ask_driver(cache, buffer, &found)) {
        return false;
    }
    if (found.length != 0) {
        insert(cache, found);
    }
    return true;
}
