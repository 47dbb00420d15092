/* The control block: the locks, the head of the region table and the signals of one rank of one
 * window. It lies in that rank's shared memory. */
#ifndef ORIEL_OSC_SYNC_CONTROL_H
#define ORIEL_OSC_SYNC_CONTROL_H

#include "ompi/mca/osc/rdma/sync/stripe.h"
#include "ompi/mca/osc/rdma/sync/window_lock.h"
#include "opal/mca/common/oriel/region_table/region_table.h"

/** A signal is a count that one rank raises at another, to build barriers and epochs from. */
typedef enum {
    ORIEL_SIGNAL_BARRIER,
    ORIEL_SIGNAL_POST,
    ORIEL_SIGNAL_COMPLETE,
    ORIEL_SIGNALS
} oriel_signal_t;

/** How many signals of each kind one source has sent, modulo 2^32. A count is stored with release,
 *  and loaded with acquire. */
typedef struct {
    _Alignas(16) _Atomic uint32_t count[ORIEL_SIGNALS];
} oriel_signals_t;

/** Whether a count that wraps round has reached `goal`. */
ORIEL_INLINE bool oriel_count_reaches(uint32_t count, uint32_t goal)
{
    return count - goal <= INT32_MAX;
}

typedef struct {
    oriel_table_head_t table;
    _Alignas(ORIEL_CACHE_LINE) oriel_window_lock_t lock;
    _Atomic oriel_ref_t gpu_exports; /* a table head, or 0: see accelerator/exports.c */
    oriel_stripes_t stripes;
    _Alignas(ORIEL_CACHE_LINE) oriel_signals_t signals[]; /* by the source's place on the node */
} oriel_control_t;

ORIEL_INLINE size_t oriel_control_bytes(int local_peers)
{
    return sizeof(oriel_control_t) + (size_t) local_peers * sizeof(oriel_signals_t);
}

#endif /* ORIEL_OSC_SYNC_CONTROL_H */
