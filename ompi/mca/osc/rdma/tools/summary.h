/* A summary: tallies added up by window name, in bounded memory.
 *
 * Past ORIEL_SUMMARY_NAMES names, the least busy are folded into one row.
 */
#ifndef ORIEL_OSC_TOOLS_SUMMARY_H
#define ORIEL_OSC_TOOLS_SUMMARY_H

#include "mpi.h"

#include "ompi/mca/osc/rdma/base/stats.h"
#include "opal/mca/common/oriel/shmem/shared_heap.h"

enum { ORIEL_SUMMARY_NAMES = 1024 };

typedef struct {
    char name[MPI_MAX_OBJECT_NAME];
    unsigned long windows; /* each is counted by the first of its ranks that is in this job */
    int ranks;             /* of the largest; 0 for a row that stands for no window */
    bool has_users_memory; /* some were not allocated by MPI */
    oriel_shared_heap_state_t heap; /* the highest of its ranks' */
    oriel_stats_t stats;
} oriel_row_t;

/** All zeros is empty. A sorted one travels as its first oriel_summary_bytes. */
typedef struct {
    size_t count;
    int reporters; /* the ranks whose windows are in it */
    oriel_row_t others;
    oriel_row_t rows[2 * ORIEL_SUMMARY_NAMES];
} oriel_summary_t;

void oriel_summary_add(oriel_summary_t *summary, const oriel_row_t *row);
void oriel_summary_merge(oriel_summary_t *summary, const oriel_summary_t *part);

/** Leave one row for each name, the busiest first, and `most` rows at most. */
void oriel_summary_sort(oriel_summary_t *summary, size_t most);

static inline size_t oriel_summary_bytes(const oriel_summary_t *summary)
{
    return offsetof(oriel_summary_t, rows) + summary->count * sizeof *summary->rows;
}

/** Of all routes. */
oriel_traffic_t oriel_row_traffic(const oriel_row_t *row);

/** Rounded down, so that 100 means all. */
static inline unsigned oriel_percent(unsigned long part, unsigned long whole)
{
    return whole != 0 ? (unsigned) ((unsigned __int128) part * 100 / whole) : 0;
}

#endif /* ORIEL_OSC_TOOLS_SUMMARY_H */
