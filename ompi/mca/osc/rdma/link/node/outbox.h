/* The outbox: the origin's end of a channel. It posts batches, collects their replies, and claims
 * them back for CMA when the neighbor is not in MPI to serve them. Callers hold the process lock.
 */
#ifndef ORIEL_OUTBOX_H
#define ORIEL_OUTBOX_H

#include "ompi/mca/osc/rdma/link/node/channel.h"
#include "ompi/mca/osc/rdma/link/node/parcel.h"

/* Batches `collected` to `posted` - 1 are in the ring; an open one has the next slot reserved. */
typedef struct oriel_outbox {
    oriel_channel_t *channel;
    oriel_parcel_t *open;
    uint64_t posted, collected;
    uint64_t gpu_end; /* one past the last batch that CMA cannot apply */
    oriel_parcel_t *in_ring[ORIEL_RING_SLOTS];
    unsigned polls;       /* since the last reply */
    uint64_t deadline;    /* 0 until those polls have first read the clock */
    unsigned lost_shares; /* references that neither side could follow */
    bool has_cma;
    bool is_active;
    oriel_proc_t *peer;
    uint64_t call; /* that announces the channel */
    struct oriel_outbox *next, *next_active;
} oriel_outbox_t;

ORIEL_INLINE bool oriel_outbox_target_is_away(const oriel_outbox_t *outbox)
{
    return outbox->has_cma && atomic_load_explicit(&outbox->channel->away, memory_order_relaxed);
}

/** The outbox to this target's process, made on first use. NULL if memory runs out. */
oriel_outbox_t *oriel_outbox_find(const oriel_node_target_t *node);

/** Open a batch, when none is open and a slot is free. NULL if memory runs out. */
oriel_batch_t *oriel_outbox_start_batch(oriel_outbox_t *outbox, oriel_node_target_t *node);

/** Post the open batch. */
void oriel_outbox_post(oriel_outbox_t *outbox);

/** Deliver the replies that have come. Returns their number. */
int oriel_outbox_collect(oriel_outbox_t *outbox);

/** Report why a batch was not served whole, and return the error class. */
int oriel_outbox_fail(const oriel_target_t *target, oriel_service_t service);

/** Post open batches, claim back late ones and collect replies. Returns how many completed. */
int oriel_outbox_poll(void);

/** Drop the channel to a process that has gone, and with which no window is left. */
void oriel_outbox_forget(const oriel_proc_t *target);

void oriel_outbox_finalize(void);

#endif /* ORIEL_OUTBOX_H */
