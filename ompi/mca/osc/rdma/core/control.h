/* The control block: what one rank of one window shares with the other ranks of its node. */
#ifndef ORIEL_CONTROL_H
#define ORIEL_CONTROL_H

#include "ompi/mca/osc/rdma/core/stripe.h"
#include "ompi/mca/osc/rdma/core/window_lock.h"
#include "opal/mca/common/oriel/region_table/region_table.h"

typedef enum {
    ORIEL_SIGNAL_BARRIER,
    ORIEL_SIGNAL_POST,
    ORIEL_SIGNAL_COMPLETE,
    ORIEL_SIGNALS
} oriel_signal_t;

/** How many signals of each kind one source has sent, modulo 2^32. A count is stored with release
 *  after all of that source's earlier operations on this rank, and loaded with acquire. */
typedef struct {
    _Alignas(16) _Atomic uint32_t count[ORIEL_SIGNALS];
} oriel_signals_t;

typedef struct {
    oriel_table_head_t table;
    _Alignas(ORIEL_CACHE_LINE) oriel_window_lock_t lock;
    _Atomic oriel_ref_t gpu_exports; /* a table head, or 0: see core/gpu/exports.h */
    oriel_stripe_t stripes[ORIEL_STRIPES];
    _Alignas(ORIEL_CACHE_LINE) oriel_signals_t signals[]; /* by the source's place on the node */
} oriel_control_t;

ORIEL_INLINE size_t oriel_control_bytes(int neighbors)
{
    return sizeof(oriel_control_t) + (size_t) neighbors * sizeof(oriel_signals_t);
}

/** `offset` is the count's distance from the start of the block. */
ORIEL_INLINE void oriel_control_signal(oriel_control_t *control, size_t offset, uint32_t count)
{
    atomic_store_explicit((_Atomic uint32_t *) ((char *) control + offset), count,
                          memory_order_release);
}

ORIEL_INLINE oriel_stripe_t *oriel_stripe_of(oriel_control_t *control, uint64_t address)
{
    return &control->stripes[oriel_stripe_index(address)];
}

#endif /* ORIEL_CONTROL_H */
