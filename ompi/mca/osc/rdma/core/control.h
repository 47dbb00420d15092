/* The control block: what one rank of one window shares with the other ranks of its node. */
#ifndef ORIEL_CONTROL_H
#define ORIEL_CONTROL_H

#include "ompi/mca/osc/rdma/core/window_lock.h"
#include "opal/mca/common/oriel/region_table.h"
#include "opal/mca/common/oriel/spin.h"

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

enum { ORIEL_STRIPES = 16, ORIEL_STRIPE_BYTES = 16 << 10 };

/** Accumulates hold the stripe of each element's first byte, as the owner addresses it. */
typedef struct {
    _Alignas(ORIEL_CACHE_LINE) oriel_spin_lock_t lock;
} oriel_stripe_t;

typedef struct {
    oriel_table_head_t table;
    _Alignas(ORIEL_CACHE_LINE) oriel_window_lock_t lock;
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

ORIEL_INLINE oriel_spin_lock_t *oriel_stripe_of(oriel_control_t *control, uint64_t address)
{
    return &control->stripes[address / ORIEL_STRIPE_BYTES % ORIEL_STRIPES].lock;
}

/** How many of `length` bytes at `address` belong to elements that start in the first's stripe. */
ORIEL_INLINE uint64_t oriel_stripe_share(uint64_t address, uint64_t length, uint64_t element_size)
{
    uint64_t room = ORIEL_STRIPE_BYTES - address % ORIEL_STRIPE_BYTES;
    return length <= room ? length : (room + element_size - 1) / element_size * element_size;
}

#endif /* ORIEL_CONTROL_H */
