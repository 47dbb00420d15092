/* The range check: whether an operation's bytes are in a rank's window, and where they lie here.
 *
 * A lookup cache keeps the regions of one rank that it has hit lately. Only a detach can make them
 * wrong, so all are dropped when the generation of that rank's table, its count of detaches, moves.
 * One thread at a time uses a cache.
 */
#ifndef ORIEL_OSC_REGION_LOOKUP_H
#define ORIEL_OSC_REGION_LOOKUP_H

#include "ompi/mca/osc/rdma/base/settings.h"
#include "ompi/mca/osc/rdma/base/stats.h"
#include "ompi/mca/osc/rdma/datatype/layout.h"
#include "ompi/mca/osc/rdma/datatype/reduce.h"
#include "opal/mca/common/oriel/shmem/xpmem.h"

typedef struct {
    uint64_t base;
    uint64_t mapped_length; /* `length` if the region is mapped here, else 0 */
    uint64_t shift;         /* from the owner's addresses to those of that mapping */
    uint64_t length;
    uint32_t handle; /* the number in its descriptor */
    bool on_gpu;     /* and then not mapped, even for its owner */
} oriel_cached_region_t;

/** What all caches of one rank's regions share: how its memory is mapped here. */
typedef struct {
    oriel_proc_t *owner;
    oriel_segment_set_t used;
    _Atomic uint64_t unmappable; /* by number, modulo 64; a bit stays once it is set */
    oriel_xpmem_cache_t attachments;
} oriel_segment_map_t;

struct ompi_win_t;

enum { ORIEL_OLDER_REGIONS = 4 };

typedef struct oriel_lookup_cache {
    oriel_cached_region_t last; /* for a window that is not dynamic, all of it */
    uint64_t generation;
    const oriel_table_head_t *table;
    oriel_stats_t *stats; /* which only the cache's thread writes */
    uint64_t peer_serial; /* in a thread's cache: whose regions it has */
    oriel_segment_map_t *segments;
    bool dynamic;
    bool own; /* the rank is this process */
    oriel_table_hint_t hint;
    unsigned oldest;
    oriel_cached_region_t older[ORIEL_OLDER_REGIONS];
} oriel_lookup_cache_t;

/** A cache that never hits. */
extern ORIEL_HIDDEN const oriel_lookup_cache_t oriel_no_regions;

typedef enum {
    ORIEL_LOOKUP_MAPPED,  /* all of it, with one shift */
    ORIEL_LOOKUP_PRIVATE, /* none of it is mapped here */
    ORIEL_LOOKUP_MIXED,
    ORIEL_LOOKUP_OUTSIDE,   /* some of it is not in the window */
    ORIEL_LOOKUP_NO_MEMORY, /* the table could not be mapped */
} oriel_lookup_kind_t;

typedef struct {
    oriel_lookup_kind_t kind;
    bool on_gpu;            /* some of it; never if it is mapped or refused */
    uint64_t shift;         /* if mapped */
    uint64_t start, length; /* if outside: the range at fault */
} oriel_lookup_t;

/** The segment number for a descriptor of this process's host memory. Only if the window has other
 *  ranks on the node is private memory offered to them by XPMEM. */
uint32_t oriel_region_segment(const struct ompi_win_t *win, uint64_t base, uint64_t length,
                              bool has_local_peers);

/** `whole` is all of a window that is not dynamic, and NULL for one that is. */
void oriel_lookup_init(oriel_lookup_cache_t *cache, oriel_segment_map_t *segments, bool own,
                       const oriel_table_head_t *table, const oriel_region_t *whole,
                       oriel_stats_t *stats);

ORIEL_INLINE bool oriel_lookup_is_current(const oriel_lookup_cache_t *cache)
{
    return ORIEL_LOAD(cache->table->detaches) == cache->generation;
}

/** Whether the region hit last is mapped here, still attached, and holds these bytes. */
ORIEL_INLINE bool oriel_lookup_hits_mapped(const oriel_lookup_cache_t *cache, uint64_t address,
                                           uint64_t bytes)
{
    return ORIEL_LIKELY(
               oriel_range_holds(cache->last.base, cache->last.mapped_length, address, bytes))
           && ORIEL_LIKELY(oriel_lookup_is_current(cache));
}

/** Likewise for any region but a GPU's, mapped or not. */
ORIEL_INLINE bool oriel_lookup_hits(const oriel_lookup_cache_t *cache, uint64_t address,
                                    uint64_t bytes)
{
    return oriel_range_holds(cache->last.base, cache->last.length, address, bytes)
           && !cache->last.on_gpu && oriel_lookup_is_current(cache);
}

/** Check every byte of a non-empty buffer, whose addresses are the owner's and may be any. */
oriel_lookup_t oriel_lookup(oriel_lookup_cache_t *cache, const oriel_buffer_t *buffer);

/** The region that holds `address`, or NULL. Valid until the next call. */
const oriel_cached_region_t *oriel_lookup_region(oriel_lookup_cache_t *cache, uint64_t address);

/** Make a region of the table the last one hit. */
void oriel_lookup_remember(oriel_lookup_cache_t *cache, const oriel_region_t *region);

/** What a range error should point to: the nearest region, or the whole window. Length 0: none. */
oriel_region_t oriel_lookup_nearest(const oriel_lookup_cache_t *cache, uint64_t address);

/** For this process's own memory where no table vouches for it: ask the kernel whether every byte
 *  is mapped and allows the action. Before Linux 5.14, only whether it is mapped. */
bool oriel_run_is_usable(oriel_run_t run, oriel_action_t action);
bool oriel_buffer_is_usable(const oriel_buffer_t *buffer, oriel_action_t action);

#endif /* ORIEL_OSC_REGION_LOOKUP_H */
