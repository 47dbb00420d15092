/* What a heap promises beyond disjoint blocks. Each case has a process, so a fresh heap, to itself.
 */
#include "test/unit/support/unit.h"

#include "opal/mca/common/oriel/alloc/heap.h"
#include "opal/mca/common/oriel/shmem/huge_pages.h"
#include "opal/mca/common/oriel/shmem/segment_owner.h"
#include "opal/mca/common/oriel/system.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

static char *allocate(size_t size)
{
    char *block = oriel_heap_alloc(&oriel_pool, size, 0);
    CHECK(block != NULL);
    return block;
}

static char *allocate_resident(size_t size)
{
    char *block = allocate(size);
    for (size_t offset = 0; offset < size; offset += 4 * KIB) {
        block[offset] = 1;
    }
    return block;
}

static void release(void *block)
{
    oriel_heap_free(&oriel_pool, block);
}

static void set_limit(int resource, size_t value)
{
    CHECK(setrlimit(resource, &(struct rlimit){value, value}) == 0);
}

static void freed_memory_is_reused(void)
{
    for (size_t size = 1; size < 100 * MIB; size = 3 * size + 1) {
        char *block = allocate(size);
        release(block);
        CHECK(allocate(size) == block);
    }
}

static void neighbours_coalesce(void)
{
    char *first = allocate(MIB), *second = allocate(MIB), *third = allocate(MIB);
    release(first);
    release(third);
    release(second);
    CHECK(allocate(3 * MIB) == first);
    release(first);
    CHECK(allocate(4 * MIB) == first); /* retained pages and untouched ones together */
}

static void realloc_stays_in_place(void)
{
    char *block = allocate_resident(MIB), *neighbour = allocate(MIB);
    release(neighbour);
    CHECK(oriel_heap_realloc(&oriel_pool, block, 3 * MIB) == block);
    CHECK(oriel_heap_realloc(&oriel_pool, block, MIB) == block);
    CHECK(allocate(MIB) == neighbour);

    CHECK(oriel_heap_realloc(&oriel_pool, block, SIZE_MAX) == NULL && errno == ENOMEM);
    char *moved = oriel_heap_realloc(&oriel_pool, block, 2 * MIB);
    CHECK(moved != NULL && moved != block && moved[MIB - 4 * KIB] == 1);

    char *small = oriel_heap_realloc(&oriel_pool, NULL, 100);
    CHECK(small != NULL && oriel_heap_realloc(&oriel_pool, small, 112) == small);
    CHECK(oriel_heap_realloc(&oriel_pool, small, 0) == NULL && allocate(100) == small);
}

static void any_alignment_is_met(void)
{
    for (size_t alignment = 1; alignment <= 4 * GIB; alignment *= 2) {
        for (size_t size = 0; size < 40000; size = 7 * size + 3) {
            char *block = oriel_heap_alloc(&oriel_pool, size, alignment);
            CHECK(block != NULL && (uintptr_t) block % alignment == 0);
            if (alignment > MIB) {
                release(block);
            }
        }
    }
    CHECK(oriel_heap_alloc(&oriel_pool, 8, 24) == NULL && errno == EINVAL);
    CHECK(oriel_heap_alloc(&oriel_pool, 8, SIZE_MAX / 2 + 1) == NULL && errno == ENOMEM);
}

static void memory_returns_to_the_system(void)
{
    char *blocks[96];
    for (int i = 0; i < 96; i++) {
        blocks[i] = allocate_resident(MIB);
    }
    for (int i = 0; i < 96; i++) {
        release(blocks[i * 7 % 96]);
        CHECK(i >= 32 || resident_segment_bytes() >= 96 * MIB);
    }
    CHECK(resident_segment_bytes() < ORIEL_HEAP_DEFAULT_RETENTION / 4 + 4 * MIB);
}

static void repeated_blocks_stay_within_the_retention(void)
{
    oriel_heap_set_retention(&oriel_pool, 32 * MIB);
    release(allocate_resident(16 * MIB));
    CHECK(resident_segment_bytes() < 4 * MIB);
    release(allocate_resident(16 * MIB));
    CHECK(resident_segment_bytes() >= 16 * MIB);
    for (int i = 0; i < 3; i++) {
        release(allocate_resident(32 * MIB));
        CHECK(resident_segment_bytes() < 20 * MIB);
    }
}

static void small_blocks_are_dense_and_return(void)
{
    enum { BLOCKS = 1000000 / SLOWDOWN, SIZE = 48 };
    static char *blocks[BLOCKS];
    oriel_heap_set_retention(&oriel_pool, 0);
    for (size_t i = 0; i < BLOCKS; i++) {
        blocks[i] = allocate_resident(SIZE);
    }
    CHECK(resident_segment_bytes() < BLOCKS * SIZE + MIB);
    for (size_t i = 0; i < BLOCKS; i++) {
        release(blocks[i * 104729 % BLOCKS]);
    }
    CHECK(resident_segment_bytes() < MIB);
}

/* A page of its own for each, at most, but for the largest slots. */
static void survivors_keep_few_pages(void)
{
    enum { BLOCKS = 20000, EVERY = 100 };
    static char *blocks[BLOCKS];
    oriel_heap_set_retention(&oriel_pool, 0);
    for (size_t size = 256; size <= KIB; size *= 2) {
        size_t before = resident_segment_bytes();
        for (size_t i = 0; i < BLOCKS; i++) {
            blocks[i] = allocate_resident(size);
        }
        for (size_t i = 0; i < BLOCKS; i++) {
            release(i % EVERY != 0 ? blocks[i] : NULL);
        }
        CHECK(resident_segment_bytes() <= before + BLOCKS / EVERY * oriel_page_size() + 256 * KIB);
    }
}

/* By its first huge page, of which a part is there even if the system had none to spare. */
static bool is_filled(char *block)
{
    unsigned char state;
    CHECK(mincore(block + -(uintptr_t) block % ORIEL_HUGE_PAGE, 1, &state) == 0);
    return state & 1;
}

static bool system_allows_filling(void)
{
    enum { COLLAPSE = 25 };
    char setting[64] = "[never]";
    FILE *file = fopen("/sys/kernel/mm/transparent_hugepage/enabled", "r");
    CHECK(file == NULL || (fgets(setting, sizeof setting, file) != NULL && fclose(file) == 0));
    return strstr(setting, "[never]") == NULL && oriel_page_size() == 4 * KIB
           && madvise(NULL, 0, COLLAPSE) == 0 && !oriel_placement_matters()
           && !oriel_overcommit_is_strict();
}

static void only_habitually_dense_blocks_are_filled(void)
{
    const size_t size = 16 * MIB;
    oriel_heap_set_retention(&oriel_pool, 0);
    release(allocate_resident(size));
    char *block = allocate(size);
    CHECK(!is_filled(block));
    release(block);

    release(allocate_resident(size));
    release(allocate_resident(size));
    char *other = allocate(2 * size);
    CHECK(!is_filled(other));
    block = allocate(size);
    CHECK(is_filled(block) == system_allows_filling());
    CHECK(!is_filled(allocate(size)));
    release(block); /* unwritten */
    release(allocate_resident(size));
    CHECK(!is_filled(allocate(size)));
}

static void huge_blocks_need_few_segments(void)
{
    size_t largest = oriel_memory_limit() < 5 * GIB ? oriel_memory_limit() : 5 * GIB;
    for (size_t size = 16 * MIB; size <= largest; size += 16 * MIB) {
        char *block = allocate(size);
        block[0] = 1;
        block[size - 1] = 2;
        CHECK(oriel_segment_ref(block + size - 1, 1) == oriel_segment_ref(block, size) + size - 1);
        release(block);
    }
    CHECK(segment_count() <= 4);
    CHECK(oriel_heap_alloc(&oriel_pool, oriel_memory_limit() + 1, 0) == NULL && errno == ENOMEM);
}

static void bad_frees_are_ignored(void)
{
    char *small = allocate(64), *large = allocate_resident(MIB), *freed = allocate(MIB);
    char *freed_small = allocate(64), on_stack;
    release(freed);
    release(freed_small);
    char *bad[] = {&on_stack,   freed,     freed_small,     small + 16,
                   small + 640, large + 1, large + MIB / 2, large + MIB - 4 * KIB};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        release(bad[i]);
        CHECK(oriel_heap_realloc(&oriel_pool, bad[i], 8) == NULL && errno == EINVAL);
    }
    oriel_heap_free(&oriel_control_arena, small);
    CHECK(allocate(64) == freed_small && allocate(64) == freed_small + 64);
    CHECK(allocate(MIB) == freed && allocate(MIB) == freed + MIB);
}

static char *inherited, *control_page;

static void use_inherited_heap(void)
{
    CHECK(inherited[0] == 1);
    CHECK(msync(control_page, 1, MS_ASYNC) != 0 && errno == ENOMEM);
    CHECK(oriel_heap_alloc(&oriel_pool, 64, 0) == NULL);
    CHECK(oriel_heap_realloc(&oriel_pool, inherited, 1) == NULL);
    release(inherited);
    oriel_proc_address_t card;
    CHECK(oriel_segment_own_address(&card) != 0);
}

static void child_leaves_the_pool_alone(void)
{
    oriel_heap_set_retention(&oriel_pool, 0);
    inherited = allocate_resident(MIB);
    control_page = oriel_heap_alloc(&oriel_control_arena, MIB, 0);
    CHECK(msync(control_page, 1, MS_ASYNC) == 0);
    finish_child(start_child(use_inherited_heap));
    CHECK(inherited[0] == 1 && inherited[MIB - 4 * KIB] == 1);
}

static void file_size_limit_raises_no_signal(void)
{
    set_limit(RLIMIT_FSIZE, MIB);
    allocate_resident(MIB / 2);
    CHECK(oriel_heap_alloc(&oriel_pool, MIB, 0) == NULL);
    set_limit(RLIMIT_FSIZE, 0);
    CHECK(oriel_heap_alloc(&oriel_control_arena, 8, 0) == NULL);
}

static void pool_leaves_descriptors_free(void)
{
    set_limit(RLIMIT_FSIZE, MIB);
    set_limit(RLIMIT_NOFILE, 64);
    while (oriel_heap_alloc(&oriel_pool, MIB / 2, 0) != NULL) {
        CHECK(segment_count() <= 16);
    }
    CHECK(oriel_heap_alloc(&oriel_control_arena, 8, 0) != NULL);
}

static size_t address_space(void)
{
    size_t pages;
    FILE *sizes = fopen("/proc/self/statm", "r");
    CHECK(sizes != NULL && fscanf(sizes, "%zu", &pages) == 1);
    fclose(sizes);
    return pages * oriel_page_size();
}

static void tight_address_space_is_enough(void)
{
    allocate(8);
    set_limit(RLIMIT_AS, address_space() + 400 * MIB);
    allocate(300 * MIB)[300 * MIB - 1] = 1;
    CHECK(oriel_heap_alloc(&oriel_pool, 300 * MIB, 0) == NULL && errno == ENOMEM);
}

static size_t mapped_bytes(void)
{
    size_t bytes = 0;
    for (uint32_t segment = 1; segment < ORIEL_SEGMENT_XPMEM; segment++) {
        bytes += oriel_segment_header(segment) != NULL ? oriel_segment_header(segment)->length : 0;
    }
    return bytes;
}

static void blocks_take_their_own_size_and_give_it_back(void)
{
    enum { TOTAL = 1100 };
    static char *blocks[TOTAL];
    set_limit(RLIMIT_NOFILE, 1024);
    set_limit(RLIMIT_AS, address_space() + 2 * GIB);
    const size_t sizes[] = {TOTAL, 100, 10, 1};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        size_t count = TOTAL / sizes[i];
        for (size_t block = 0; block < count; block++) {
            blocks[block] = allocate(sizes[i] * MIB);
        }
        CHECK(mapped_bytes() <= (TOTAL + (sizes[i] > 1 ? 5 : TOTAL / 8 + 5)) * MIB);
        for (size_t block = 0; block < count; block++) {
            release(blocks[block * 7 % count]);
        }
        CHECK(mapped_bytes() <= 5 * MIB);
    }
}

static void many_large_blocks_share_segments(void)
{
    set_limit(RLIMIT_NOFILE, 128);
    for (int i = 0; i < 200; i++) {
        allocate(ORIEL_LARGE_BLOCK);
    }
}

static void held_segments_stay(void)
{
    char *block = allocate(200 * MIB);
    uint32_t segment = oriel_ref_segment(oriel_segment_ref(block, 1));
    CHECK(oriel_segment_hold(segment));
    release(block);
    CHECK(block[0] == 0 && oriel_segment_ref(block, 1) != 0);
    oriel_segment_drop(segment);
    CHECK(mapped_bytes() == 0 && oriel_segment_ref(block, 1) == 0 && !oriel_segment_hold(segment));
}

static void closed_streams_are_not_reused(void)
{
    close(STDIN_FILENO);
    allocate(8);
    char byte;
    CHECK(read(STDIN_FILENO, &byte, 1) < 0 && errno == EBADF);
}

int main(void)
{
    void (*cases[])(void) = {
        freed_memory_is_reused,
        neighbours_coalesce,
        realloc_stays_in_place,
        any_alignment_is_met,
        memory_returns_to_the_system,
        small_blocks_are_dense_and_return,
        survivors_keep_few_pages,
        only_habitually_dense_blocks_are_filled,
        huge_blocks_need_few_segments,
        bad_frees_are_ignored,
        child_leaves_the_pool_alone,
        file_size_limit_raises_no_signal,
        pool_leaves_descriptors_free,
        tight_address_space_is_enough,
        closed_streams_are_not_reused,
        repeated_blocks_stay_within_the_retention,
        held_segments_stay,
        many_large_blocks_share_segments,
        blocks_take_their_own_size_and_give_it_back,
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        finish_child(start_child(cases[i]));
    }
    return 0;
}
