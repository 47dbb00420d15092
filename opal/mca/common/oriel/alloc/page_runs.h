/* Page runs: the lower half of a heap, which hands out ranges of whole pages from its segments.
 *
 * Every page belongs to one run. A free run is *retained*, and probably resident, or *discarded*;
 * free neighbours in the same state are always merged. Retained runs are reused first, and the
 * oldest are discarded when they exceed the budget. A segment that is all discarded is removed.
 * Every operation takes constant time, apart from system calls. The caller serializes all calls.
 */
#ifndef ORIEL_PAGE_RUNS_H
#define ORIEL_PAGE_RUNS_H

#include "opal/mca/common/oriel/list.h"
#include "opal/mca/common/oriel/shmem/huge_pages.h"
#include "opal/mca/common/oriel/shmem/segment_owner.h"

/* Size classes are 1 to 8 units, then four to each doubling (10, 12, 14, 16, 20, 24 ...). Rounding
 * up to a class wastes under a fifth, and keeps a multiple of a power of two a multiple. */

/** The smallest class that holds `units`, which is at least 1. */
static inline unsigned oriel_size_class(size_t units)
{
    size_t last = units - 1;
    if (last < 8) {
        return (unsigned) last;
    }
    unsigned step_bits = 61 - (unsigned) __builtin_clzll(last);
    return 4 * step_bits + (unsigned) (last >> step_bits);
}

static inline size_t oriel_size_class_units(unsigned size_class)
{
    if (size_class < 8) {
        return size_class + 1;
    }
    return (size_t) (size_class % 4 + 5) << (size_class / 4 - 1);
}

typedef enum { ORIEL_RUN_RETAINED, ORIEL_RUN_DISCARDED, ORIEL_RUN_IN_USE } oriel_page_run_state_t;

typedef struct oriel_page_map oriel_page_map_t;

typedef struct {
    char *start;
    size_t size;
    oriel_page_run_state_t state;
    struct oriel_slab *slab; /* set by oriel_page_runs_set_slab */
    oriel_page_map_t *map;
    oriel_list_item_t in_bin, by_age;
} oriel_page_run_t;

enum { ORIEL_RUN_BIN_WORDS = 3, ORIEL_RUN_BINS = 64 * ORIEL_RUN_BIN_WORDS };

/** Free runs by the size class of their page count. */
typedef struct {
    uint64_t occupied[ORIEL_RUN_BIN_WORDS];
    oriel_list_t lists[ORIEL_RUN_BINS];
} oriel_page_run_bins_t;

/** One heap's pages. It starts as all zeros but for `kind`, `retention` and `huge_page_size`. */
typedef struct {
    oriel_segment_kind_t kind;
    size_t retention;
    size_t huge_page_size; /* to try for each new segment, or 0 */
    size_t retained;       /* bytes in retained runs */
    size_t given_back;     /* bytes that were discarded, less `taken_back` */
    size_t taken_back;     /* bytes that were discarded and then needed again */
    size_t common_size;    /* bytes in the segments that hold many blocks each */
    unsigned page_bits;
    oriel_block_history_t history;
    oriel_list_t retained_by_age;                 /* newest first */
    oriel_page_run_bins_t bins[ORIEL_RUN_IN_USE]; /* by state */
    oriel_page_map_t *maps[ORIEL_SEGMENTS_MAX];   /* by segment; NULL for those of other heaps */
} oriel_page_runs_t;

/** A run of at least `size` > 0 bytes, aligned to a page and to `alignment`; or NULL. */
oriel_page_run_t *oriel_page_runs_take(oriel_page_runs_t *runs, size_t size, size_t alignment);

void oriel_page_runs_release(oriel_page_runs_t *runs, oriel_page_run_t *run);

/** Resize a run that is no slab to `size` > 0 bytes in place. False if it cannot grow there. */
bool oriel_page_runs_resize(oriel_page_runs_t *runs, oriel_page_run_t *run, size_t size);

/** Mark `run` as a slab, a run that is cut into small blocks, so that any address in it finds it.
 */
void oriel_page_runs_set_slab(oriel_page_runs_t *runs, oriel_page_run_t *run,
                              struct oriel_slab *slab);

/** The run in use whose first or last page, or whose slab, holds `address`; or NULL. */
oriel_page_run_t *oriel_page_runs_find(const oriel_page_runs_t *runs, const void *address);

void oriel_page_runs_set_retention(oriel_page_runs_t *runs, size_t bytes);

#endif /* ORIEL_PAGE_RUNS_H */
