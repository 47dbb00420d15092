/* A summary: tallies added up by window name, in bounded memory.
 *
 * For a window without a name, its call site, flavor and size on the rank stand in; sizes that
 * round up to the same power of two count as one. Past ORIEL_SUMMARY_NAMES names, the least busy
 * are folded into one row.
 */
#ifndef ORIEL_OSC_TOOLS_SUMMARY_H
#define ORIEL_OSC_TOOLS_SUMMARY_H

#include "mpi.h"

#include "ompi/mca/osc/rdma/base/stats.h"
#include "opal/mca/common/oriel/shmem/shared_heap.h"

enum { ORIEL_SUMMARY_NAMES = 1024, ORIEL_SITE_BYTES = 128 };

/** How windows were made. The sizes are those on one rank. */
typedef struct {
    char site[ORIEL_SITE_BYTES];
    int flavor;
    unsigned long least_bytes, most_bytes;
} oriel_creation_t;

typedef enum {
    ORIEL_OPERATING,
    ORIEL_SYNCHRONIZING,
    ORIEL_MANAGING, /* making and freeing a window, attaching and detaching */
    ORIEL_ACTIVITIES,
} oriel_activity_t;

/** What the profile measures. */
typedef struct {
    unsigned long ns[ORIEL_ACTIVITIES];
    unsigned long stalled_ns; /* in operations, locks, unlocks and flushes that took very long */
    unsigned long tiny_flushes, tiny_flush_ns; /* flushes and unlocks of one tiny operation */
    oriel_traffic_t self[ORIEL_ROUTES]; /* the part of each route whose target was its origin */
} oriel_usage_t;

typedef struct {
    char name[MPI_MAX_OBJECT_NAME];
    unsigned long windows;   /* each is counted by the first of its ranks that is in this job */
    int ranks;               /* of the largest; 0 for a row that stands for no window */
    bool has_users_memory;   /* some were not allocated by MPI */
    bool was_at_xpmem_limit; /* on some rank, in any window */
    oriel_shared_heap_state_t heap; /* the highest of its ranks' */
    oriel_creation_t creation;      /* of use only if there is no name */
    oriel_stats_t stats;
    oriel_usage_t usage;
} oriel_row_t;

/** The time of one activity: the sum over the ranks, and its extreme shares of their runs. */
typedef struct {
    unsigned long ns;
    double least, most;
    int rank_with_most;
} oriel_spread_t;

/** All zeros is empty. A sorted one travels as its first oriel_summary_bytes. */
typedef struct {
    size_t count;
    int reporters;        /* the ranks whose windows are in it */
    unsigned long run_ns; /* the sum of theirs */
    oriel_spread_t spreads[ORIEL_ACTIVITIES];
    oriel_row_t others;
    oriel_row_t rows[2 * ORIEL_SUMMARY_NAMES];
} oriel_summary_t;

void oriel_summary_add(oriel_summary_t *summary, const oriel_row_t *row);

/** End the summary of one rank, whose run took `run_ns`. Only then can it be merged. */
void oriel_summary_close(oriel_summary_t *summary, int rank, unsigned long run_ns);
void oriel_summary_merge(oriel_summary_t *summary, const oriel_summary_t *part);

/** Leave one row for each name, the busiest first, and `most` rows at most. */
void oriel_summary_sort(oriel_summary_t *summary, size_t most);

static inline size_t oriel_summary_bytes(const oriel_summary_t *summary)
{
    return offsetof(oriel_summary_t, rows) + summary->count * sizeof *summary->rows;
}

/** Of all routes. */
oriel_traffic_t oriel_row_traffic(const oriel_row_t *row);

/** The two parts of that: what went to other ranks by one route, and to oneself by any. */
oriel_traffic_t oriel_row_to_others(const oriel_row_t *row, oriel_route_t route);
oriel_traffic_t oriel_row_to_self(const oriel_row_t *row);

/** Rounded down, so that 100 means all. */
static inline unsigned oriel_percent(unsigned long part, unsigned long whole)
{
    return whole != 0 ? (unsigned) ((unsigned __int128) part * 100 / whole) : 0;
}

#endif /* ORIEL_OSC_TOOLS_SUMMARY_H */
