/* Random allocations, resizes and frees, alone and in threads. Every block carries a pattern of its
 * own, which any overlap, bad copy or misplaced hole would damage. */
#include "test/unit/support/unit.h"

#include "opal/mca/common/oriel/alloc/heap.h"

#include <pthread.h>

enum { BLOCKS = 600, STEPS = 40000 / (SLOWDOWN > 1 ? 5 : 1), THREADS = 3, GRAIN = 16, PAGE = 4096 };

typedef struct {
    unsigned char *start;
    size_t size;
    unsigned char pattern;
} block_t;

/* Blocks start on a grain, and large ones on a page: sampling those offsets misses no overlap. */
static size_t next_sample(size_t offset)
{
    return offset + (offset < PAGE ? GRAIN : PAGE);
}

static void fill(const block_t *block)
{
    for (size_t offset = 0; offset < block->size; offset = next_sample(offset)) {
        block->start[offset] = block->pattern;
    }
    block->start[block->size - 1] = block->pattern;
}

static void check_samples(const block_t *block, size_t size)
{
    for (size_t offset = 0; offset < size; offset = next_sample(offset)) {
        CHECK(block->start[offset] == block->pattern);
    }
}

static size_t random_size(uint64_t *seed)
{
    return 1 + random_below(seed, (size_t) 2 << random_below(seed, 19));
}

static void step(oriel_heap_t *heap, block_t *block, uint64_t *seed)
{
    size_t size = random_size(seed), alignment = GRAIN;
    if (block->start == NULL) {
        size_t asked = random_below(seed, 3) == 0 ? (size_t) 1 << random_below(seed, 21) : 0;
        alignment = asked > alignment ? asked : alignment;
        block->start = oriel_heap_alloc(heap, size, asked);
        CHECK(block->start != NULL);
    } else {
        check_samples(block, block->size);
        CHECK(block->start[block->size - 1] == block->pattern);
        if (random_below(seed, 3) > 0) {
            oriel_heap_free(heap, block->start);
            block->start = NULL;
            return;
        }
        block->start = oriel_heap_realloc(heap, block->start, size);
        CHECK(block->start != NULL);
        check_samples(block, size < block->size ? size : block->size);
    }
    CHECK((uintptr_t) block->start % alignment == 0);
    CHECK(oriel_segment_ref(block->start, size) != 0);
    block->size = size;
    block->pattern = (unsigned char) (1 + random_below(seed, 255));
    fill(block);
}

static void *exercise(void *number)
{
    uint64_t seed = (uintptr_t) number;
    oriel_heap_t *heaps[] = {&oriel_pool, &oriel_pool, &oriel_control_arena};
    block_t blocks[BLOCKS] = {0};
    for (int i = 0; i < STEPS; i++) {
        uint64_t which = random_below(&seed, BLOCKS);
        step(heaps[which % 3], &blocks[which], &seed);
    }
    for (int which = 0; which < BLOCKS; which++) {
        check_samples(&blocks[which], blocks[which].start != NULL ? blocks[which].size : 0);
        oriel_heap_free(heaps[which % 3], blocks[which].start);
    }
    return NULL;
}

int main(void)
{
    exercise(NULL);

    oriel_heap_set_retention(&oriel_pool, MIB);
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++) {
        CHECK(pthread_create(&threads[i], NULL, exercise, (void *) (i + 1)) == 0);
    }
    for (int i = 0; i < THREADS; i++) {
        CHECK(pthread_join(threads[i], NULL) == 0);
    }

    /* Only one empty slab of each size class may stay. */
    oriel_heap_set_retention(&oriel_pool, 0);
    oriel_heap_set_retention(&oriel_control_arena, 0);
    CHECK(resident_segment_bytes() < 5 * MIB);
    CHECK(segment_count() < 40);
    return 0;
}
