/* A small block is a slot in a slab, which is a page run; a large block is a run of its own. */
#include "opal/mca/common/oriel/alloc/heap.h"
#include "opal/mca/common/oriel/alloc/page_runs.h"
#include "opal/mca/common/oriel/alloc/release_watch.h"
#include "opal/mca/common/oriel/spin.h"
#include "opal/mca/common/oriel/system.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    GRAIN = 16,
    MOST_SLOTS = 64 * 64, /* 64 words of bits */
    FEWEST_SLOTS = 4,
    MOST_WASTE_DIVISOR = 16,
    SLAB_ALIGNMENT = 4096, /* no page is smaller */
    LARGEST_SLOT = 16384,
    SLOT_CLASSES = 36, /* the class of LARGEST_SLOT, plus 1 */
    MOST_PAGES_WRITTEN = 16,
};

typedef struct oriel_slab {
    oriel_list_item_t in_class; /* while it has a free slot */
    oriel_page_run_t *run;
    unsigned size_class;
    uint32_t slot_size, slots, used;
    uint32_t reciprocal; /* 2^32 / slot_size, rounded up: exact for offsets within a slab */
    uint64_t words_with_free_slots;
    uint64_t free_slots[];
} slab_t;

struct oriel_heap {
    oriel_spin_lock_t lock; /* guards the rest, but for `next_pool` */
    oriel_list_t open_slabs[SLOT_CLASSES];
    slab_t *recent; /* the slab that a slot was last taken from, or NULL */
    oriel_heap_stats_t stats;
    const oriel_heap_t *partner; /* whose bytes count towards the peak too, read without its lock */
    /* Also held to change `runs`, at every thread level, since any thread may fork. */
    oriel_spin_lock_t pages_lock;
    oriel_page_runs_t runs;
    oriel_heap_t *next_pool;
};

/* A live block. */
typedef struct {
    oriel_page_run_t *run;
    uint32_t slot; /* if the run is a slab */
    size_t size;
} block_t;

oriel_heap_t oriel_pool = {
    .partner = &oriel_window_pool,
    .runs = {.kind = ORIEL_SEGMENT_DATA, .retention = ORIEL_HEAP_DEFAULT_RETENTION}};
oriel_heap_t oriel_window_pool = {
    .partner = &oriel_pool,
    .runs = {.kind = ORIEL_SEGMENT_WINDOW, .retention = ORIEL_HEAP_DEFAULT_RETENTION}};
oriel_heap_t oriel_control_arena = {
    .runs = {.kind = ORIEL_SEGMENT_CONTROL, .retention = ORIEL_HEAP_DEFAULT_RETENTION}};
bool oriel_pool_enabled;

/* Guards the list of oriel_pool and the heaps like it. Taken before their `pages_lock`. */
static oriel_spin_lock_t pools_lock;

const bool *oriel_heap_uses_threads = &(const bool){true};

/* Callers unlock unconditionally, which is harmless if this has not locked. */
static void lock(oriel_heap_t *heap)
{
    if (*oriel_heap_uses_threads) {
        oriel_spin_lock(&heap->lock);
    }
}

static bool is_locked(const oriel_heap_t *heap)
{
    return !*oriel_heap_uses_threads || oriel_spin_is_mine(&heap->lock);
}

static uint64_t low_bits(uint32_t count)
{
    return count >= 64 ? UINT64_MAX : (UINT64_C(1) << count) - 1;
}

static unsigned slot_class(size_t size)
{
    return oriel_size_class((size + GRAIN - 1) / GRAIN);
}

static void count_bytes(oriel_heap_t *heap, size_t before, size_t after)
{
    ORIEL_ASSERT(is_locked(heap) && before <= heap->stats.bytes);
    unsigned long bytes = heap->stats.bytes + after - before;
    __atomic_store_n(&heap->stats.bytes, bytes, __ATOMIC_RELAXED);
    if (heap->partner != NULL) {
        bytes += __atomic_load_n(&heap->partner->stats.bytes, __ATOMIC_RELAXED);
    }
    if (bytes > heap->stats.peak_bytes) {
        heap->stats.peak_bytes = bytes;
    }
}

static oriel_page_run_t *take_run(oriel_heap_t *heap, size_t size, size_t alignment, slab_t *slab)
{
    oriel_spin_lock(&heap->pages_lock);
    oriel_page_run_t *run = oriel_page_runs_take(&heap->runs, size, alignment);
    if (run != NULL && slab != NULL) {
        oriel_page_runs_set_slab(&heap->runs, run, slab);
    }
    oriel_spin_unlock(&heap->pages_lock);
    return run;
}

__attribute__((noinline)) static void release_run(oriel_heap_t *heap, oriel_page_run_t *run)
{
    oriel_spin_lock(&heap->pages_lock);
    oriel_page_runs_release(&heap->runs, run);
    oriel_spin_unlock(&heap->pages_lock);
}

/* As few pages as hold some slots with little waste, since one live block keeps them all. */
static size_t slab_size(size_t slot_size)
{
    size_t page = oriel_page_size(), size = page;
    while (size < FEWEST_SLOTS * slot_size || size % slot_size > size / MOST_WASTE_DIVISOR) {
        size += page;
    }
    return size;
}

__attribute__((noinline)) static bool add_slab(oriel_heap_t *heap, unsigned size_class)
{
    uint32_t slot_size = (uint32_t) oriel_size_class_units(size_class) * GRAIN;
    size_t size = slab_size(slot_size);
    uint32_t slots = size / slot_size < MOST_SLOTS ? (uint32_t) (size / slot_size) : MOST_SLOTS;
    uint32_t words = (slots + 63) / 64;
    slab_t *slab = malloc(sizeof *slab + words * sizeof slab->free_slots[0]);
    oriel_page_run_t *run = slab != NULL ? take_run(heap, size, 0, slab) : NULL;
    if (run == NULL) {
        free(slab);
        return false;
    }
    *slab = (slab_t){.run = run,
                     .size_class = size_class,
                     .slot_size = slot_size,
                     .slots = slots,
                     .reciprocal = UINT32_MAX / slot_size + 1,
                     .words_with_free_slots = low_bits(words)};
    for (uint32_t word = 0; word < words; word++) {
        slab->free_slots[word] = low_bits(slots - 64 * word);
    }
    oriel_list_prepend(&heap->open_slabs[size_class], &slab->in_class);
    return true;
}

static void *take_slot(oriel_heap_t *heap, unsigned size_class)
{
    oriel_list_t *open = &heap->open_slabs[size_class];
    if (open->first == NULL && !add_slab(heap, size_class)) {
        return NULL;
    }
    slab_t *slab = ORIEL_LIST_OWNER(open->first, slab_t, in_class);
    ORIEL_ASSERT(slab->used < slab->slots && slab->words_with_free_slots != 0);
    heap->recent = slab;
    size_t word = (size_t) __builtin_ctzll(slab->words_with_free_slots);
    size_t slot = 64 * word + (size_t) __builtin_ctzll(slab->free_slots[word]);
    slab->free_slots[word] &= slab->free_slots[word] - 1;
    if (slab->free_slots[word] == 0) {
        slab->words_with_free_slots &= ~(UINT64_C(1) << word);
    }
    if (++slab->used == slab->slots) {
        oriel_list_remove(open, &slab->in_class);
    }
    count_bytes(heap, 0, slab->slot_size);
    return slab->run->start + slot * slab->slot_size;
}

static void release_slot(oriel_heap_t *heap, slab_t *slab, uint32_t slot)
{
    oriel_list_t *open = &heap->open_slabs[slab->size_class];
    ORIEL_ASSERT(slab->used > 0);
    slab->free_slots[slot / 64] |= UINT64_C(1) << slot % 64;
    slab->words_with_free_slots |= UINT64_C(1) << slot / 64;
    if (slab->used-- == slab->slots) {
        oriel_list_prepend(open, &slab->in_class);
    }
    /* The last open slab stays, or a loop around one block would build a slab each time. */
    if (slab->used == 0 && open->first != open->last) {
        oriel_list_remove(open, &slab->in_class);
        release_run(heap, slab->run);
        heap->recent = NULL;
        free(slab);
    }
}

static void *take_block(oriel_heap_t *heap, size_t size, size_t alignment)
{
    if (size <= LARGEST_SLOT && alignment <= SLAB_ALIGNMENT) {
        /* Slots are aligned to every power of two that divides their size. */
        return take_slot(heap, slot_class((size + alignment - 1) & ~(alignment - 1)));
    }
    oriel_page_run_t *run = take_run(heap, size, alignment, NULL);
    count_bytes(heap, 0, run != NULL ? run->size : 0);
    return run != NULL ? run->start : NULL;
}

static inline oriel_page_run_t *find_run(const oriel_heap_t *heap, const char *start)
{
    bool is_recent =
        heap->recent != NULL
        && (uintptr_t) start - (uintptr_t) heap->recent->run->start < heap->recent->run->size;
    return is_recent ? heap->recent->run : oriel_page_runs_find(&heap->runs, start);
}

static inline bool find_block(const oriel_heap_t *heap, const char *start, block_t *block)
{
    oriel_page_run_t *run = find_run(heap, start);
    if (run == NULL) {
        return false;
    }
    const slab_t *slab = run->slab;
    if (slab == NULL) {
        *block = (block_t){.run = run, .size = run->size};
        return start == run->start;
    }
    uint32_t offset = (uint32_t) (start - run->start);
    uint32_t slot = (uint32_t) ((uint64_t) offset * slab->reciprocal >> 32);
    *block = (block_t){.run = run, .slot = slot, .size = slab->slot_size};
    return offset == slot * slab->slot_size && slot < slab->slots
           && (slab->free_slots[slot / 64] >> slot % 64 & 1) == 0;
}

static bool resize_in_place(oriel_heap_t *heap, const block_t *block, size_t size)
{
    if (block->run->slab != NULL) {
        return size <= block->size;
    }
    oriel_spin_lock(&heap->pages_lock);
    bool is_resized = oriel_page_runs_resize(&heap->runs, block->run, size);
    oriel_spin_unlock(&heap->pages_lock);
    count_bytes(heap, block->size, block->run->size);
    return is_resized;
}

void *oriel_heap_alloc(oriel_heap_t *heap, size_t size, size_t alignment)
{
    if ((alignment & (alignment - 1)) != 0) {
        errno = EINVAL;
        return NULL;
    }
    void *block = NULL;
    if (!oriel_segments_inherited) {
        lock(heap);
        block = take_block(heap, size > 0 ? size : 1, alignment > GRAIN ? alignment : GRAIN);
        heap->stats.allocations += block != NULL;
        heap->stats.failures += block == NULL;
        oriel_spin_unlock(&heap->lock);
    }
    if (block == NULL) {
        errno = ENOMEM;
    }
    return block;
}

void *oriel_heap_realloc(oriel_heap_t *heap, void *block, size_t size)
{
    if (block == NULL) {
        return oriel_heap_alloc(heap, size, 0);
    }
    if (size == 0) {
        oriel_heap_free(heap, block);
        return NULL;
    }
    if (oriel_segments_inherited) {
        errno = ENOMEM;
        return NULL;
    }

    block_t old;
    lock(heap);
    bool is_live = find_block(heap, block, &old);
    bool is_resized = is_live && resize_in_place(heap, &old, size);
    oriel_spin_unlock(&heap->lock);
    if (!is_live) {
        errno = EINVAL;
        return NULL;
    }
    if (is_resized) {
        return block;
    }

    /* Only growth moves a block. */
    void *moved = oriel_heap_alloc(heap, size, 0);
    if (moved != NULL) {
        memcpy(moved, block, old.size);
        oriel_heap_free(heap, block);
    }
    return moved;
}

void oriel_heap_free(oriel_heap_t *heap, void *block)
{
    if (block == NULL || oriel_segments_inherited) {
        return;
    }
    block_t found;
    lock(heap);
    if (find_block(heap, block, &found)) {
        oriel_release_announce(block, found.size, "MPI_Free_mem or MPI_Win_free");
        count_bytes(heap, found.size, 0);
        if (found.run->slab != NULL) {
            release_slot(heap, found.run->slab, found.slot);
        } else {
            release_run(heap, found.run);
        }
    }
    oriel_spin_unlock(&heap->lock);
}

void oriel_heap_clear(oriel_heap_t *heap, void *block, size_t size)
{
    (void) heap; /* the block is the caller's, so no lock is needed */
    size_t page = oriel_page_size();
    size_t head = -(uintptr_t) block % page;
    size_t whole = size > head + MOST_PAGES_WRITTEN * page ? (size - head) / page * page : 0;
    char *pages = (char *) block + head;
    if (whole == 0 || !oriel_segment_zero(pages, whole)) {
        memset(block, 0, size);
        return;
    }
    memset(block, 0, head);
    memset(pages + whole, 0, size - head - whole);
}

void oriel_heap_set_retention(oriel_heap_t *heap, size_t bytes)
{
    if (oriel_segments_inherited) {
        return;
    }
    lock(heap);
    oriel_spin_lock(&heap->pages_lock);
    oriel_page_runs_set_retention(&heap->runs, bytes);
    oriel_spin_unlock(&heap->pages_lock);
    oriel_spin_unlock(&heap->lock);
}

void oriel_heap_set_huge_pages(oriel_heap_t *heap, size_t page_size)
{
    if (oriel_segments_inherited) {
        return;
    }
    lock(heap);
    heap->runs.huge_page_size = page_size;
    oriel_spin_unlock(&heap->lock);
}

oriel_heap_stats_t oriel_heap_stats(oriel_heap_t *heap)
{
    oriel_heap_stats_t stats = {0};
    if (!oriel_segments_inherited) {
        oriel_spin_lock(&heap->lock);
        stats = heap->stats;
        oriel_spin_unlock(&heap->lock);
    }
    return stats;
}

oriel_heap_t *oriel_heap_create(void)
{
    oriel_heap_t *heap = calloc(1, sizeof *heap);
    if (heap != NULL) {
        heap->runs.kind = ORIEL_SEGMENT_DATA;
        heap->runs.retention = ORIEL_HEAP_DEFAULT_RETENTION;
        oriel_spin_lock(&pools_lock);
        heap->next_pool = oriel_pool.next_pool;
        oriel_pool.next_pool = heap;
        oriel_spin_unlock(&pools_lock);
    }
    return heap;
}

void oriel_pools_lock(void)
{
    oriel_spin_lock(&pools_lock);
    for (oriel_heap_t *heap = &oriel_pool; heap != NULL; heap = heap->next_pool) {
        oriel_spin_lock(&heap->pages_lock);
    }
}

void oriel_pools_unlock(void)
{
    for (oriel_heap_t *heap = &oriel_pool; heap != NULL; heap = heap->next_pool) {
        oriel_spin_unlock(&heap->pages_lock);
    }
    oriel_spin_unlock(&pools_lock);
}

size_t oriel_pools_used_at(const void *page)
{
    ORIEL_ASSERT(oriel_spin_is_mine(&pools_lock));
    for (const oriel_heap_t *heap = &oriel_pool; heap != NULL; heap = heap->next_pool) {
        const oriel_page_run_t *run = oriel_page_runs_find(&heap->runs, page);
        if (run != NULL) {
            return (size_t) (run->start + run->size - (const char *) page);
        }
    }
    return 0;
}
