/* One rank's window memory as seen from this process: the range check, and where the bytes are.
 *
 * It keeps the regions that it has hit. Only a detach can make them wrong, so they are all dropped
 * when the table's count of detaches moves. Callers hold the process lock.
 */
#ifndef ORIEL_MEMORY_H
#define ORIEL_MEMORY_H

#include "ompi/mca/osc/rdma/core/tally.h"
#include "opal/mca/common/oriel/region_table/region_table.h"

typedef struct {
    uint64_t base;
    uint64_t mapped_length; /* `length` if the region is mapped here, else 0 */
    uint64_t shift;         /* from the owner's addresses to those of that mapping */
    uint64_t length;
    uint32_t handle; /* the number in its descriptor */
    bool on_gpu;     /* and then not mapped, even for its owner */
} oriel_view_t;

enum { ORIEL_OLDER_VIEWS = 4 };

/** For a rank whose table is not mapped here. `table` then only has what this has fetched. */
typedef struct oriel_region_source {
    oriel_table_status_t (*fetch)(struct oriel_region_source *source, uint64_t address,
                                  oriel_region_t *found);
    oriel_table_status_t (*nearest)(struct oriel_region_source *source, uint64_t address,
                                    oriel_region_t *found);
} oriel_region_source_t;

typedef struct {
    oriel_view_t last; /* for a window that is not dynamic, all of it */
    uint64_t detaches;
    const oriel_table_head_t *table;
    oriel_proc_t *owner;
    oriel_segment_set_t usage;
    oriel_region_source_t *source; /* or NULL */
    oriel_tally_t *tally;
    bool dynamic;
    bool own;
    bool unmappable;           /* for good, once a mapping has failed: see view_of */
    oriel_table_hint_t finger; /* unused with a source, which may start its table anew */
    unsigned oldest;
    oriel_view_t older[ORIEL_OLDER_VIEWS];
} oriel_memory_t;

typedef enum {
    ORIEL_REACH_MAPPED,  /* all of it, with one shift */
    ORIEL_REACH_PRIVATE, /* none of it is mapped here */
    ORIEL_REACH_MIXED,
    ORIEL_REACH_OUTSIDE,   /* some of it is not in the window */
    ORIEL_REACH_NO_MEMORY, /* the table could not be mapped */
} oriel_reach_kind_t;

typedef struct {
    oriel_reach_kind_t kind;
    bool on_gpu;            /* some of it; never if it is mapped or refused */
    uint64_t shift;         /* if mapped */
    uint64_t start, length; /* if outside: the range at fault */
} oriel_reach_t;

/** `fixed` is the whole of a window that is not dynamic, and NULL for one that is. */
void oriel_memory_init(oriel_memory_t *memory, oriel_proc_t *owner, bool own,
                       const oriel_table_head_t *table, const oriel_region_t *fixed,
                       oriel_tally_t *tally);

ORIEL_INLINE bool oriel_range_holds(uint64_t base, uint64_t length, uint64_t address,
                                    uint64_t bytes)
{
    return ORIEL_LIKELY(address - base < length)
           && ORIEL_LIKELY(bytes <= length - (address - base));
}

ORIEL_INLINE bool oriel_memory_is_current(const oriel_memory_t *memory)
{
    return atomic_load_explicit(&memory->table->detaches, memory_order_acquire) == memory->detaches;
}

/** Whether the region hit last is mapped here, still attached, and holds these bytes. */
ORIEL_INLINE bool oriel_memory_hits_mapped(const oriel_memory_t *memory, uint64_t address,
                                           uint64_t bytes)
{
    return ORIEL_LIKELY(
               oriel_range_holds(memory->last.base, memory->last.mapped_length, address, bytes))
           && ORIEL_LIKELY(oriel_memory_is_current(memory));
}

/** Likewise for host memory, mapped or not. */
ORIEL_INLINE bool oriel_memory_hits(const oriel_memory_t *memory, uint64_t address, uint64_t bytes)
{
    return oriel_range_holds(memory->last.base, memory->last.length, address, bytes)
           && !memory->last.on_gpu && oriel_memory_is_current(memory);
}

/** Check every byte of a non-empty buffer, whose addresses are the owner's and may be any. */
oriel_reach_t oriel_memory_reach(oriel_memory_t *memory, const oriel_buffer_t *buffer);

/** The region that holds `address`, or NULL. Valid until the next call. */
const oriel_view_t *oriel_memory_view(oriel_memory_t *memory, uint64_t address);

/** What a range error should point to: the nearest region, or the whole window. Length 0: none. */
oriel_region_t oriel_memory_nearest(const oriel_memory_t *memory, uint64_t address);

#endif /* ORIEL_MEMORY_H */
