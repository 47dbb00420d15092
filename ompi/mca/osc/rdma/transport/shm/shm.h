/* The shm transport: ranks whose control block is mapped here.
 *
 * The origin checks ranges in the target's own table, and picks a route for each region. Memory
 * that can be mapped takes the direct route: loads and stores, with no operation and no mutex.
 * Private memory takes the mailbox: the origin posts fragments in a ring, which the target serves
 * while it is in MPI. Otherwise the origin claims them back, and carries them out by cross-memory
 * attach (CMA). A region keeps its route, so accumulates on it stay in order.
 */
#ifndef ORIEL_OSC_TRANSPORT_SHM_SHM_H
#define ORIEL_OSC_TRANSPORT_SHM_SHM_H

#include "ompi/mca/osc/rdma/frag/execute.h"
#include "ompi/mca/osc/rdma/transport/shm/channel.h"
#include "ompi/mca/osc/rdma/transport/window.h"

/** How a large contiguous put or get is copied: through the ring, by the origin's CMA, or half by
 *  each side's CMA. */
typedef enum {
    ORIEL_COPY_SHARED,
    ORIEL_COPY_BY_RING,
    ORIEL_COPY_BY_CMA,
    ORIEL_COPY_METHODS
} oriel_copy_method_t;

enum { ORIEL_COPY_SIZES = 8 };

/** For one direction and power of two. These are only hints, so threads may lose updates. */
typedef struct {
    _Atomic uint32_t count;
    _Atomic uint32_t ns_per_mib[ORIEL_COPY_METHODS]; /* 0 until it has been timed */
} oriel_copy_costs_t;

/** The origin's end of a channel. Fragments `collected` to `posted` - 1 are in the ring. */
typedef struct oriel_outbox {
    oriel_channel_t *channel;
    oriel_proc_t *proc;
    uint64_t announcement; /* that announces the channel */
    atomic_bool has_cma;
    atomic_bool carries_gpu_work; /* or has done so; that cannot be claimed back */
    oriel_copy_costs_t costs[2][ORIEL_COPY_SIZES];
    struct oriel_outbox *next;

    oriel_mutex_t mutex; /* guards the rest */
    uint64_t posted, collected;
    uint64_t gpu_end; /* one past the last fragment that CMA cannot apply */
    oriel_frag_t *in_ring[ORIEL_RING_SLOTS];
    unsigned polls;        /* since the last reply */
    uint64_t deadline_ns;  /* 0 until those polls have first read the clock */
    uint64_t slice_blocks; /* of the last claim-back since that reply */
} oriel_outbox_t;

typedef struct {
    oriel_peer_t super;
    oriel_local_peer_t *local;
    _Atomic(oriel_outbox_t *)
        outbox;                     /* found on first use; shared with the process's other peers */
    atomic_bool has_lost_share;     /* neither side could follow a reference */
    uint64_t ignores_gate_until_ns; /* from one claim of the lock to the next */
} oriel_shm_peer_t;

/** A fragment's flag: it has records for GPU memory. */
enum { ORIEL_FRAG_FOR_GPU = 1 };

/* mailbox.c */

/** Issue a transfer whose range has been checked. A mixed one has mapped regions too. */
int oriel_mailbox_issue(oriel_shm_peer_t *shm, const oriel_transfer_t *transfer, bool is_mixed);
bool oriel_mailbox_start(oriel_peer_t *peer, oriel_operation_t *operation);

/** Where a signal from this rank is counted, as an offset in any local peer's control block. */
ORIEL_INLINE uint32_t oriel_signal_offset(const oriel_window_t *window, oriel_signal_t signal)
{
    return offsetof(oriel_control_t, signals)
           + (size_t) (window->self - window->local_peers) * sizeof(oriel_signals_t)
           + signal * sizeof(uint32_t);
}

ORIEL_INLINE _Atomic uint32_t *oriel_signal_at(oriel_control_t *control, uint32_t offset)
{
    return (_Atomic uint32_t *) ((char *) control + offset);
}

/* outbox.c */

ORIEL_INLINE bool oriel_outbox_target_is_away(const oriel_outbox_t *outbox)
{
    return ORIEL_LOAD(outbox->has_cma) && ORIEL_LOAD(outbox->channel->away);
}

/** The outbox to that process, made on first use. NULL if memory runs out. */
oriel_outbox_t *oriel_outbox_find(oriel_proc_t *proc);

/** The transport's `advance`: post, collect replies, and claim back what is late. */
void oriel_outbox_advance(oriel_peer_t *peer);

/** Drop the outbox to a process with which no window is left; or with NULL, all of them. */
void oriel_outbox_forget(const oriel_proc_t *proc);

void oriel_outbox_await_reply(oriel_peer_t *peer);

/* inbox.c */

/** Serve the local peers of a new window, and count it for those of other jobs. */
bool oriel_inbox_add_window(oriel_window_t *window);

/** Undo that, and give up the processes of other jobs that have gone. */
void oriel_inbox_remove_window(oriel_window_t *window);

/** The poller that serves all local peers. */
int oriel_inbox_poll(void);

void oriel_inbox_finalize(void);

/* cma.c */

/** Whether the kernel lets this process into that very one. */
bool oriel_cma_reaches(const oriel_proc_t *proc);

/** A job, as the sink for its runs; or NULL if memory runs out. */
oriel_sink_t *oriel_cma_begin(const oriel_proc_t *proc, oriel_stripes_t *stripes);

/** Carry out all that has been added. False if CMA has been denied. */
bool oriel_cma_finish(oriel_sink_t *job);

/** How far a job got. Beyond `bytes`, no accumulate has been applied; some puts may have been. */
typedef struct {
    uint64_t bytes; /* of the target's, in the order of adding; they end on an element */
    bool met_bad_address, was_denied;
} oriel_cma_result_t;

/** Finish the job, and free it. */
oriel_cma_result_t oriel_cma_end(oriel_sink_t *job);

#endif /* ORIEL_OSC_TRANSPORT_SHM_SHM_H */
