#include "opal/mca/common/oriel/alloc/page_runs.h"
#include "opal/mca/common/oriel/system.h"
#include "opal/mca/common/oriel/debug.h"

#include <stdlib.h>

#define FIRST_SEGMENT_SIZE ((size_t) 4 << 20)
#define LARGEST_REQUEST ((size_t) 1 << (ORIEL_REF_OFFSET_BITS - 2))

enum {
    SLACK_DIVISOR = 8, /* address space may exceed what is needed by an eighth */
    RUNS_TRIED_PER_BIN = 8,
};

/* Maps the pages of one segment to their runs. A run is listed at its first and last page, a slab
 * at every page; other entries are NULL. So a large run touches little of the map, and no entry
 * outlives its run. */
struct oriel_page_map {
    oriel_segment_t segment;
    size_t in_use;     /* bytes */
    bool is_dedicated; /* made for one large block */
    oriel_page_run_t *runs[];
};

static size_t round_up(size_t value, size_t power_of_two)
{
    return (value + power_of_two - 1) & ~(power_of_two - 1);
}

static size_t page_size(const oriel_page_runs_t *runs)
{
    return (size_t) 1 << runs->page_bits;
}

static oriel_page_run_t **map_entry(const oriel_page_runs_t *runs, oriel_page_map_t *map,
                                    const char *address)
{
    return &map->runs[(size_t) (address - map->segment.contents) >> runs->page_bits];
}

static void list_ends_as(const oriel_page_runs_t *runs, const oriel_page_run_t *run,
                         oriel_page_run_t *entry)
{
    *map_entry(runs, run->map, run->start) = entry;
    *map_entry(runs, run->map, run->start + run->size - 1) = entry;
}

static void list_pages_as(const oriel_page_runs_t *runs, const oriel_page_run_t *run,
                          oriel_page_run_t *entry)
{
    for (size_t offset = 0; offset < run->size; offset += page_size(runs)) {
        *map_entry(runs, run->map, run->start + offset) = entry;
    }
}

static oriel_page_run_t *run_before(const oriel_page_runs_t *runs, const oriel_page_run_t *run)
{
    bool is_first = run->start == run->map->segment.contents;
    return is_first ? NULL : *map_entry(runs, run->map, run->start - 1);
}

static oriel_page_run_t *run_after(const oriel_page_runs_t *runs, const oriel_page_run_t *run)
{
    const char *end = run->start + run->size;
    bool is_last = end == run->map->segment.contents + run->map->segment.size;
    return is_last ? NULL : *map_entry(runs, run->map, end);
}

static unsigned bin_of(const oriel_page_runs_t *runs, size_t size)
{
    return oriel_size_class(size >> runs->page_bits);
}

static void put_in_bin(oriel_page_runs_t *runs, oriel_page_run_t *run)
{
    oriel_page_run_bins_t *bins = &runs->bins[run->state];
    unsigned bin = bin_of(runs, run->size);
    ORIEL_ASSERT(run->state != ORIEL_RUN_IN_USE && run->size % page_size(runs) == 0);
    oriel_list_prepend(&bins->lists[bin], &run->in_bin);
    bins->occupied[bin / 64] |= UINT64_C(1) << bin % 64;
    if (run->state == ORIEL_RUN_RETAINED) {
        oriel_list_prepend(&runs->retained_by_age, &run->by_age);
        runs->retained += run->size;
    }
}

static void take_from_bin(oriel_page_runs_t *runs, oriel_page_run_t *run)
{
    oriel_page_run_bins_t *bins = &runs->bins[run->state];
    unsigned bin = bin_of(runs, run->size);
    oriel_list_remove(&bins->lists[bin], &run->in_bin);
    if (bins->lists[bin].first == NULL) {
        bins->occupied[bin / 64] &= ~(UINT64_C(1) << bin % 64);
    }
    if (run->state == ORIEL_RUN_RETAINED) {
        oriel_list_remove(&runs->retained_by_age, &run->by_age);
        ORIEL_ASSERT(run->size <= runs->retained);
        runs->retained -= run->size;
    }
}

/* The first occupied bin from `bin` on, or ORIEL_RUN_BINS. */
static unsigned next_occupied(const oriel_page_run_bins_t *bins, unsigned bin)
{
    for (; bin < ORIEL_RUN_BINS; bin = (bin / 64 + 1) * 64) {
        uint64_t rest = bins->occupied[bin / 64] >> bin % 64;
        if (rest != 0) {
            return bin + (unsigned) __builtin_ctzll(rest);
        }
    }
    return ORIEL_RUN_BINS;
}

/* Extend `run` over the run that follows it. Neither is in a bin. */
static void absorb(const oriel_page_runs_t *runs, oriel_page_run_t *run,
                   oriel_page_run_t *following)
{
    ORIEL_ASSERT(run->map == following->map && run->start + run->size == following->start);
    list_ends_as(runs, run, NULL);
    list_ends_as(runs, following, NULL);
    run->size += following->size;
    list_ends_as(runs, run, run);
    free(following);
}

/* Cut `run`, which is in no bin, down to `size`. Returns the rest; or NULL, having done nothing. */
static oriel_page_run_t *split(const oriel_page_runs_t *runs, oriel_page_run_t *run, size_t size)
{
    oriel_page_run_t *rest = malloc(sizeof *rest);
    if (rest == NULL) {
        return NULL;
    }
    *rest = (oriel_page_run_t){
        .start = run->start + size, .size = run->size - size, .state = run->state, .map = run->map};
    run->size = size;
    list_ends_as(runs, run, run);
    list_ends_as(runs, rest, rest);
    return rest;
}

/* Free `run` and merge it with neighbours in the same state. Returns the merged run. */
static oriel_page_run_t *make_free(oriel_page_runs_t *runs, oriel_page_run_t *run,
                                   oriel_page_run_state_t state)
{
    run->state = state;
    oriel_page_run_t *after = run_after(runs, run);
    if (after != NULL && after->state == state) {
        take_from_bin(runs, after);
        absorb(runs, run, after);
    }
    oriel_page_run_t *before = run_before(runs, run);
    if (before != NULL && before->state == state) {
        take_from_bin(runs, before);
        absorb(runs, before, run);
        run = before;
    }
    put_in_bin(runs, run);
    return run;
}

/* A lone small segment stays, or a loop round one block might make a segment each time. */
static bool is_removable(const oriel_page_runs_t *runs, const oriel_page_map_t *map)
{
    return runs->kind != ORIEL_SEGMENT_CONTROL
           && (runs->common_size > map->segment.size || map->segment.size > FIRST_SEGMENT_SIZE);
}

/* `run` is free and covers the whole segment. */
static void remove_segment(oriel_page_runs_t *runs, oriel_page_run_t *run)
{
    oriel_page_map_t *map = run->map;
    take_from_bin(runs, run);
    ORIEL_ASSERT(map->in_use == 0);
    runs->maps[map->segment.number] = NULL;
    runs->common_size -= map->is_dedicated ? 0 : map->segment.size;
    oriel_segment_drop(map->segment.number);
    free(map);
    free(run);
}

static void discard(oriel_page_runs_t *runs, oriel_page_run_t *run)
{
    oriel_segment_discard(run->start, run->size);
    runs->given_back += run->size;
    run = make_free(runs, run, ORIEL_RUN_DISCARDED);
    if (run->size == run->map->segment.size && is_removable(runs, run->map)) {
        remove_segment(runs, run);
    }
}

/* Remove a segment of which nothing is in use. */
static void discard_segment(oriel_page_runs_t *runs, oriel_page_map_t *map)
{
    oriel_page_run_t *run = map->runs[0];
    take_from_bin(runs, run);
    for (oriel_page_run_t *after; (after = run_after(runs, run)) != NULL;) {
        take_from_bin(runs, after);
        absorb(runs, run, after);
    }
    discard(runs, run);
}

/* A quarter of the retention at first, and more for a program that comes back for what it freed. */
static size_t retention_budget(const oriel_page_runs_t *runs)
{
    size_t bytes = runs->retention / 4 + runs->taken_back;
    return bytes < runs->retention ? bytes : runs->retention;
}

static void note_fresh_pages(oriel_page_runs_t *runs, size_t bytes)
{
    size_t again = bytes < runs->given_back ? bytes : runs->given_back;
    runs->given_back -= again;
    runs->taken_back += again;
}

static void retain_at_most(oriel_page_runs_t *runs, size_t bytes)
{
    while (runs->retained > bytes) {
        oriel_page_run_t *oldest =
            ORIEL_LIST_OWNER(runs->retained_by_age.last, oriel_page_run_t, by_age);
        take_from_bin(runs, oldest);
        discard(runs, oldest);
    }
}

static size_t padding(const oriel_page_run_t *run, size_t alignment)
{
    return -(uintptr_t) run->start & (alignment - 1);
}

/* A run in a segment of at most `largest` bytes. A bin's runs differ in size, so only those of the
 * first few bins can be too small. */
static oriel_page_run_t *find_in_bins(const oriel_page_runs_t *runs,
                                      const oriel_page_run_bins_t *bins, size_t size,
                                      size_t alignment, size_t largest)
{
    for (unsigned bin = next_occupied(bins, bin_of(runs, size)); bin < ORIEL_RUN_BINS;
         bin = next_occupied(bins, bin + 1)) {
        oriel_list_item_t *item = bins->lists[bin].first;
        for (int tried = 0; item != NULL && tried < RUNS_TRIED_PER_BIN; tried++) {
            oriel_page_run_t *run = ORIEL_LIST_OWNER(item, oriel_page_run_t, in_bin);
            if (run->size >= padding(run, alignment) + size && run->map->segment.size <= largest) {
                return run;
            }
            item = item->next;
        }
    }
    return NULL;
}

/* Put `size` bytes, from `offset` into the free `run`, to use. The rest of it stays free. */
static oriel_page_run_t *carve(oriel_page_runs_t *runs, oriel_page_run_t *run, size_t offset,
                               size_t size)
{
    take_from_bin(runs, run);
    if (offset > 0) {
        oriel_page_run_t *rest = split(runs, run, offset);
        put_in_bin(runs, run);
        if (rest == NULL) {
            return NULL;
        }
        run = rest;
    }
    if (run->size > size) {
        oriel_page_run_t *rest = split(runs, run, size);
        if (rest == NULL) {
            make_free(runs, run, run->state);
            return NULL;
        }
        put_in_bin(runs, rest);
    }
    if (run->state == ORIEL_RUN_DISCARDED && oriel_segment_reserve(run->start, size) != 0) {
        make_free(runs, run, run->state);
        return NULL;
    }
    if (run->state == ORIEL_RUN_DISCARDED) {
        note_fresh_pages(runs, size);
    }
    run->state = ORIEL_RUN_IN_USE;
    run->map->in_use += size;
    return run;
}

/* The size of a new segment for many blocks. It grows with those there are, so few are needed. */
static size_t usual_segment_size(const oriel_page_runs_t *runs)
{
    size_t size = runs->common_size / (oriel_segments_are_scarce() ? 2 : SLACK_DIVISOR);
    return size > FIRST_SEGMENT_SIZE ? round_up(size, FIRST_SEGMENT_SIZE) : FIRST_SEGMENT_SIZE;
}

static oriel_page_map_t *new_map(const oriel_page_runs_t *runs, size_t size)
{
    return calloc(1, sizeof(oriel_page_map_t)
                         + (size >> runs->page_bits) * sizeof(oriel_page_run_t *));
}

static oriel_page_map_t *new_ordinary_segment(const oriel_page_runs_t *runs, size_t needed,
                                              size_t wanted)
{
    oriel_page_map_t *map = new_map(runs, wanted);
    if (map == NULL) {
        wanted = needed;
        map = new_map(runs, wanted);
    }
    if (map != NULL && oriel_segment_create(runs->kind, needed, wanted, &map->segment) != 0) {
        free(map);
        return NULL;
    }
    return map;
}

static oriel_page_map_t *new_huge_segment(const oriel_page_runs_t *runs, size_t length)
{
    size_t size = round_up(length, runs->huge_page_size) - 2 * page_size(runs);
    oriel_page_map_t *map = new_map(runs, size);
    if (map != NULL
        && oriel_segment_create_huge(runs->kind, runs->huge_page_size, size, &map->segment) != 0) {
        free(map);
        return NULL;
    }
    return map;
}

static oriel_page_map_t *new_segment(const oriel_page_runs_t *runs, size_t needed, size_t wanted)
{
    if (runs->huge_page_size == 0) {
        return new_ordinary_segment(runs, needed, wanted);
    }
    size_t least = needed + 2 * page_size(runs);
    oriel_page_map_t *map = wanted > least ? new_huge_segment(runs, wanted) : NULL;
    if (map == NULL) {
        map = new_huge_segment(runs, least);
    }
    if (map == NULL && (map = new_ordinary_segment(runs, needed, wanted)) != NULL) {
        oriel_segment_advise_huge(&map->segment);
    }
    return map;
}

/* Returns the free run that covers a new segment, or NULL. */
static oriel_page_run_t *grow(oriel_page_runs_t *runs, size_t needed, bool is_dedicated)
{
    size_t usual = is_dedicated ? 0 : usual_segment_size(runs);
    size_t wanted = usual > needed ? usual : needed;
    oriel_page_run_t *run = malloc(sizeof *run);
    oriel_page_map_t *map = run != NULL ? new_segment(runs, needed, wanted) : NULL;
    if (map == NULL) {
        free(run);
        return NULL;
    }
    runs->maps[map->segment.number] = map;
    map->is_dedicated = is_dedicated;
    runs->common_size += is_dedicated ? 0 : map->segment.size;
    *run = (oriel_page_run_t){.start = map->segment.contents,
                              .size = map->segment.size,
                              .state = ORIEL_RUN_DISCARDED,
                              .map = map};
    list_ends_as(runs, run, run);
    put_in_bin(runs, run);
    return run;
}

static oriel_page_run_t *find_free(const oriel_page_runs_t *runs, size_t size, size_t alignment,
                                   size_t largest)
{
    oriel_page_run_t *run =
        find_in_bins(runs, &runs->bins[ORIEL_RUN_RETAINED], size, alignment, largest);
    return run != NULL
               ? run
               : find_in_bins(runs, &runs->bins[ORIEL_RUN_DISCARDED], size, alignment, largest);
}

static oriel_page_run_t *find_or_grow(oriel_page_runs_t *runs, size_t size, size_t alignment)
{
    size_t needed = size + alignment - page_size(runs);
    /* Other procs map whole segments, so a large block gets one of its own size. */
    bool is_dedicated = size >= ORIEL_LARGE_BLOCK && runs->kind != ORIEL_SEGMENT_CONTROL
                        && !oriel_segments_are_scarce();
    size_t largest = needed + needed / SLACK_DIVISOR + runs->huge_page_size;
    oriel_page_run_t *run = find_free(runs, size, alignment, is_dedicated ? largest : SIZE_MAX);
    if (run != NULL || size > oriel_memory_limit()) {
        return run;
    }
    if (is_dedicated && (run = grow(runs, needed, true)) != NULL) {
        return run;
    }
    /* Retained runs may be all that separates discarded ones. */
    retain_at_most(runs, 0);
    run = find_free(runs, size, alignment, SIZE_MAX);
    return run != NULL ? run : grow(runs, needed, false);
}

oriel_page_run_t *oriel_page_runs_take(oriel_page_runs_t *runs, size_t size, size_t alignment)
{
    if (size > LARGEST_REQUEST || alignment > LARGEST_REQUEST) {
        return NULL;
    }
    if (runs->page_bits == 0) {
        runs->page_bits = (unsigned) __builtin_ctzll(oriel_page_size());
    }
    size = round_up(size, page_size(runs));
    alignment = alignment > page_size(runs) ? alignment : page_size(runs);
    oriel_page_run_t *run = find_or_grow(runs, size, alignment);
    if (run == NULL) {
        return NULL;
    }
    oriel_page_map_t *map = run->map;
    bool is_fresh = run->state == ORIEL_RUN_DISCARDED;
    run = carve(runs, run, padding(run, alignment), size);
    if (run != NULL && is_fresh && oriel_block_history_take(&runs->history, size)) {
        oriel_segment_fill(run->start, size);
    }
    if (run == NULL && map->in_use == 0 && is_removable(runs, map)) {
        discard_segment(runs, map);
    }
    return run;
}

void oriel_page_runs_release(oriel_page_runs_t *runs, oriel_page_run_t *run)
{
    if (run->slab != NULL) {
        run->slab = NULL;
        list_pages_as(runs, run, NULL);
        list_ends_as(runs, run, run);
    }
    oriel_page_map_t *map = run->map;
    ORIEL_ASSERT(run->state == ORIEL_RUN_IN_USE && run->size <= map->in_use);
    map->in_use -= run->size;
    if (map->in_use == 0 && is_removable(runs, map) && oriel_address_space_is_limited()) {
        /* A few retained pages would keep all of it from the program's own allocations. */
        make_free(runs, run, ORIEL_RUN_RETAINED);
        discard_segment(runs, map);
    } else if (run->size >= retention_budget(runs)) {
        /* A window's block would be emptied again by oriel_heap_clear. */
        if (run->size >= ORIEL_LARGE_BLOCK && runs->kind == ORIEL_SEGMENT_DATA) {
            oriel_block_history_add(&runs->history, run->size,
                                    oriel_block_is_dense(run->start, run->size));
        }
        discard(runs, run);
    } else {
        make_free(runs, run, ORIEL_RUN_RETAINED);
        retain_at_most(runs, retention_budget(runs));
    }
}

static bool can_extend(const oriel_page_runs_t *runs, const oriel_page_run_t *run, size_t size)
{
    size_t reach = run->size;
    while (reach < size) {
        run = run_after(runs, run);
        if (run == NULL || run->state == ORIEL_RUN_IN_USE) {
            return false;
        }
        reach += run->size;
    }
    return true;
}

bool oriel_page_runs_resize(oriel_page_runs_t *runs, oriel_page_run_t *run, size_t size)
{
    if (size > LARGEST_REQUEST) {
        return false;
    }
    size = round_up(size, page_size(runs));
    if (size < run->size) {
        oriel_page_run_t *rest = split(runs, run, size);
        if (rest != NULL) {
            oriel_page_runs_release(runs, rest);
        }
        return true;
    }
    if (!can_extend(runs, run, size) || (size > run->size && size > oriel_memory_limit())) {
        return false;
    }
    while (run->size < size) {
        oriel_page_run_t *after = run_after(runs, run);
        size_t missing = size - run->size;
        after = carve(runs, after, 0, missing < after->size ? missing : after->size);
        if (after == NULL) {
            return false;
        }
        absorb(runs, run, after);
    }
    return true;
}

void oriel_page_runs_set_slab(oriel_page_runs_t *runs, oriel_page_run_t *run,
                              struct oriel_slab *slab)
{
    run->slab = slab;
    list_pages_as(runs, run, run);
}

oriel_page_run_t *oriel_page_runs_find(const oriel_page_runs_t *runs, const void *address)
{
    /* Foreign memory yields segment 0, the root, which belongs to no heap. */
    oriel_page_map_t *map = runs->maps[oriel_ref_segment(oriel_segment_ref(address, 1))];
    oriel_page_run_t *run = map != NULL ? *map_entry(runs, map, address) : NULL;
    return run != NULL && run->state == ORIEL_RUN_IN_USE ? run : NULL;
}

void oriel_page_runs_set_retention(oriel_page_runs_t *runs, size_t bytes)
{
    runs->retention = bytes;
    retain_at_most(runs, bytes);
}
