/* XPMEM: a kernel module by which a process maps another's private memory. libxpmem is loaded on
 * first use, and without it or the module every call here declines. A window's ranks may
 * differ in that.
 *
 * An owner exports its whole address space once, and *offers* each region that can be reached so.
 * An origin makes *attachments*: mappings of aligned ranges of that space, which neighbouring
 * regions share. The kernel fills one as it is touched, empties it where the owner unmaps memory,
 * and leaves it out of a forked child.
 *
 * An attachment is dropped only when none of its regions is in the owner's table any more, or with
 * its window. So whoever found it through a region needs no guard of its own. For as long, a region
 * gets the same answer every time, even if that was a refusal. Any thread may call these functions.
 */
#ifndef ORIEL_XPMEM_H
#define ORIEL_XPMEM_H

#include "opal/mca/common/oriel/region_table/region_table.h"

/** What one window has attached of one proc. NULL at first. */
typedef _Atomic(struct oriel_xpmem_cache *) oriel_xpmem_cache_t;

typedef struct {
    _Atomic unsigned long attachments; /* now */
    _Atomic unsigned long attaches;
    _Atomic unsigned long refusals; /* ranges that the limit kept from being attached */
} oriel_xpmem_stats_t;

extern oriel_xpmem_stats_t oriel_xpmem_stats;

/** NULL if this process can use XPMEM, or else why not. */
const char *oriel_xpmem_obstacle(void);

/** Whether other procs may attach these bytes of this process, which has a root. */
bool oriel_xpmem_offer(uint64_t base, uint64_t length);

/** Map a region that `owner` has offered, with `limit` attachments in this process at most. It is
 *  in `table`; or that is NULL, and it lasts as long as the window. `shift` is what must be added
 *  to the owner's addresses. */
bool oriel_xpmem_map(oriel_xpmem_cache_t *slot, oriel_proc_t *owner,
                     const oriel_table_head_t *table, const oriel_region_t *region,
                     unsigned long limit, uint64_t *shift);

/** Look at the table no more, since its owner is about to free it. */
void oriel_xpmem_forget_table(oriel_xpmem_cache_t *slot);

/** Drop all that is in the cache, which nothing may be using. */
void oriel_xpmem_close(oriel_xpmem_cache_t *slot);

/** The slow path of oriel_xpmem_poll. */
void oriel_xpmem_follow_detaches(void);

/** Drop the attachments whose regions have been detached. It looks once in a tick of the kernel's
 *  clock, so that a region which comes and goes in a loop is not mapped anew each time. */
static inline void oriel_xpmem_poll(void)
{
    if (atomic_load_explicit(&oriel_xpmem_stats.attachments, memory_order_relaxed) != 0
        || atomic_load_explicit(&oriel_xpmem_stats.refusals, memory_order_relaxed) != 0) {
        oriel_xpmem_follow_detaches();
    }
}

#endif /* ORIEL_XPMEM_H */
