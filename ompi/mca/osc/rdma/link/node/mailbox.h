/* The mailbox route at the origin: put operations on a neighbor's private memory in
 * batches for the outbox.
 *
 * Large data goes in pieces, so the origin fills one parcel while the target empties another.
 * Callers hold the process lock; adding waits while the ring is full.
 */
#ifndef ORIEL_MAILBOX_H
#define ORIEL_MAILBOX_H

#include "ompi/mca/osc/rdma/link/window.h"

typedef struct oriel_node_target {
    oriel_target_t super;
    const oriel_neighbor_t *neighbor;
    struct oriel_outbox *outbox; /* found on first use; shared with the peer's other windows */
    bool is_copying;             /* see gpu.h */
    struct oriel_node_target *next_copying;
} oriel_node_target_t;

/** Queue a transfer whose range has been checked. Returns an MPI error class, having reported it.
 */
int oriel_mailbox_transfer(oriel_node_target_t *node, const oriel_transfer_t *transfer);

/** Likewise for one run just taken from `walk`, of at most ORIEL_PARCEL_RESULTS bytes. */
int oriel_mailbox_add_run(oriel_node_target_t *node, oriel_walk_t *walk, const oriel_run_t *run);

/** Let the target fetch the cache line at `address`, which may be any, while it is looked up. */
void oriel_mailbox_foretell(const oriel_node_target_t *node, uint64_t address);

/** Post a signal behind the target's unfinished batches. False if memory runs out. */
bool oriel_mailbox_signal(oriel_node_target_t *node, size_t offset, uint32_t count);

/** Post the target's open batch, if it has one. */
void oriel_mailbox_push(oriel_node_target_t *node);

#endif /* ORIEL_MAILBOX_H */
