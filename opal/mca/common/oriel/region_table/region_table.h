/* Region table: the address ranges that one rank has attached to one window.
 *
 * Ranges are half-open, non-empty and disjoint. The table is a B+-tree in the owner's control
 * arena. The owner is the only writer and serializes its own calls; readers, in any process of the
 * node, take no lock.
 */
#ifndef ORIEL_REGION_TABLE_H
#define ORIEL_REGION_TABLE_H

#include "opal/mca/common/oriel/shmem/proc.h"

typedef struct {
    uint64_t base;
    uint64_t length;
    uint32_t descriptor; /* how to reach it: see oriel_descriptor_make */
} oriel_region_t;

enum { ORIEL_HANDLES_MAX = (UINT64_C(1) << 32) / ORIEL_SEGMENTS_MAX };

/** A descriptor packs two numbers: the segment that holds a region (0 for private memory), and the
 *  index of its BTL registration handle. */
static inline uint32_t oriel_descriptor_make(uint32_t segment, uint32_t handle)
{
    return handle * ORIEL_SEGMENTS_MAX + segment;
}

static inline uint32_t oriel_descriptor_segment(uint32_t descriptor)
{
    return descriptor % ORIEL_SEGMENTS_MAX;
}

static inline uint32_t oriel_descriptor_handle(uint32_t descriptor)
{
    return descriptor / ORIEL_SEGMENTS_MAX;
}

static inline bool oriel_region_is_on_gpu(const oriel_region_t *region)
{
    return oriel_descriptor_segment(region->descriptor) == ORIEL_SEGMENT_GPU;
}

/** The head of a table, where readers start. It lives in the control arena; all zeros is empty.
 *
 *  The two counters are the table's generation, and their difference is the number of regions.
 *  `detaches` rises, by a release store, after a region has left the tree. So a region found after
 *  an acquire load of `detaches` stays attached for as long as that value stands. */
typedef struct {
    _Alignas(ORIEL_CACHE_LINE) _Atomic uint64_t attaches;
    uint64_t bytes; /* in all regions; for the owner alone */
    _Alignas(ORIEL_CACHE_LINE) _Atomic uint64_t detaches;
    _Alignas(ORIEL_CACHE_LINE) _Atomic oriel_ref_t root;
} oriel_table_head_t;

/** The owner's private handle on its table. */
typedef struct oriel_table oriel_table_t;

typedef enum {
    ORIEL_TABLE_OK,
    ORIEL_TABLE_ABSENT,
    ORIEL_TABLE_OVERLAP,
    ORIEL_TABLE_NO_MEMORY, /* for a reader: a part of the table cannot be mapped */
} oriel_table_status_t;

/** A table behind the zeroed `head`, or NULL. It takes no shared memory before the first insert. */
oriel_table_t *oriel_table_create(oriel_table_head_t *head);

/** Have a function called with each new chunk of nodes before any is used, for example to register
 *  it with a NIC. If that returns false, the insert fails. */
typedef bool oriel_chunk_callback_t(void *context, void *chunk, size_t bytes);
void oriel_table_on_new_chunk(oriel_table_t *table, oriel_chunk_callback_t *on_new_chunk,
                              void *context);

/** Release the table and whatever is still in it. No reader may be left. NULL is ignored. */
void oriel_table_destroy(oriel_table_t *table);

/** Add `region`, whose end must not wrap, or count it once more if its range is there already.
 *  On any other overlap, `clash` is one of the regions in the way. Failure changes nothing.
 *  A region that has been counted UINT32_MAX times yields ORIEL_TABLE_NO_MEMORY. */
oriel_table_status_t oriel_table_insert(oriel_table_t *table, const oriel_region_t *region,
                                        oriel_region_t *clash);

/** Undo one insert of the region that starts at `base`. Never needs memory. */
oriel_table_status_t oriel_table_remove(oriel_table_t *table, uint64_t base);

/** The region that holds `address`. `head` is `owner`'s, as mapped here. O(log n). */
oriel_table_status_t oriel_table_find(const oriel_table_head_t *head, oriel_proc_t *owner,
                                      uint64_t address, oriel_region_t *found);

/** A reader's hint for its next search of one table: the leaf in which the last one ended. It is
 * all zeros at first, and good while the table lives. One thread at a time may use it. */
typedef struct {
    const void *leaf;
    int depth; /* branches on the way there */
    /* Any address that the reader will need, which the next search prefetches just before its leaf.
     * A prefetch stalls the CPU until its page is translated, but two in a row overlap. */
    const void *also_prefetch;
} oriel_table_hint_t;

/** Start fetching the hint's leaf, which the owner may have changed. */
void oriel_table_hint_prefetch(const oriel_table_hint_t *hint);

/** As oriel_table_find, but O(1) near the last search. */
oriel_table_status_t oriel_table_find_from(oriel_table_hint_t *hint, const oriel_table_head_t *head,
                                           oriel_proc_t *owner, uint64_t address,
                                           oriel_region_t *found);

/** The region that holds `address` or else lies closest to it, on either side; for error messages.
 */
oriel_table_status_t oriel_table_nearest(const oriel_table_head_t *head, oriel_proc_t *owner,
                                         uint64_t address, oriel_region_t *found);

#endif /* ORIEL_REGION_TABLE_H */
