/* Transports and peers.
 *
 * A peer is one rank of one window as this process sees it, and its transport is the way in which
 * it is reached: shm, rdma or message. A transport knows no epochs and no other transport.
 *
 * Whatever a transport does not do at once becomes an operation, which gets the peer's next ticket.
 * Operations start in that order; one that cannot start yet waits in the peer's queue. Starting
 * puts it in fragments, which complete in order. An operation is *locally complete* once it is on
 * its way and needs the program's buffers no more, and *complete* once it has taken effect.
 */
#ifndef ORIEL_OSC_TRANSPORT_TRANSPORT_H
#define ORIEL_OSC_TRANSPORT_TRANSPORT_H

#include "ompi/mca/osc/rdma/base/progress.h"
#include "ompi/mca/osc/rdma/frag/frag.h"
#include "ompi/mca/osc/rdma/region/lookup.h"
#include "ompi/mca/osc/rdma/sync/control.h"

typedef struct oriel_peer oriel_peer_t;
typedef struct oriel_window oriel_window_t;
struct oriel_wireup;

typedef enum {
    ORIEL_TRANSFER,
    ORIEL_LOCK,        /* later operations take effect under the window lock */
    ORIEL_UNLOCK,      /* after all earlier ones */
    ORIEL_SIGNAL,      /* raise a count at the peer; unless it is a post, after them too */
    ORIEL_FOLLOW_POST, /* later ones take effect once the peer has posted `count` times */
} oriel_operation_kind_t;

/** It is made on the caller's stack, and moves to a pooled one if it has to wait. */
typedef struct oriel_operation {
    struct oriel_operation *next;
    const oriel_transfer_t
        *transfer;      /* in the peer's addresses, less its base if that is not known */
    oriel_walk_t *walk; /* how far it has got, if it takes several steps */
    uint64_t ticket;
    uint32_t count; /* of signals; for a transfer, the transport's own */
    int error;      /* an MPI error class, once reported */
    uint8_t kind, signal;
    bool exclusive;
    uint8_t stage;           /* the transport's own; 0 at first */
    bool holds_buffer;       /* it uses the program's until it is complete */
    bool stays_in_place;     /* its submitter keeps it until it has started, and takes its error */
    bool has_copied_operand; /* which goes once it has started */
    bool is_part;            /* of another operation, which tells the transfer's completion */
    atomic_bool has_started;
} oriel_operation_t;

/** In place of an error class: the transport has done nothing, and another way must be taken. */
enum { ORIEL_DECLINED = -1 };

typedef struct oriel_transport {
    const char *name;
    oriel_arrival_t arrival; /* of its answers; with messages, its targets check ranges */
    bool takes_gpu_buffers;  /* `issue` may be offered a plain put or get with ORIEL_GPU_ORIGIN */

    /* These are called with no mutex held, and may wait. An int is an MPI error class that has been
     * reported. Only `quiesce`, `destroy`, `attach`, `detach`, `issue_atomic` and `await_reply` may
     * be NULL. */

    /** Get ready for a new window. All of its ranks call this together, each with its error so far.
     *  Returns that error, or a new one. */
    int (*create)(oriel_window_t *window, struct oriel_wireup *wireup, int error);
    /** Before and after the barrier that frees a window: finish what no flush waits for. */
    void (*quiesce)(oriel_window_t *window);
    /** Also for a window whose `create` failed or never ran. */
    void (*destroy)(oriel_window_t *window);
    /** Change the window's table, for the transport that is the window's `registrar`. */
    oriel_table_status_t (*attach)(oriel_window_t *window, oriel_region_t region,
                                   oriel_region_t *clash, bool *unregistered);
    oriel_table_status_t (*detach)(oriel_window_t *window, uint64_t base);
    /** Issue a transfer on any transport's peer by the network's own atomics. False if it is not
     *  one for them. */
    bool (*issue_atomic)(oriel_peer_t *peer, const oriel_transfer_t *transfer, int *error);
    void (*finalize)(void);

    /** Returns MPI_ERR_NO_MEM, or MPI_ERR_OTHER if it does not reach the rank, and reports neither.
     *  It never waits. */
    int (*add_peer)(oriel_window_t *window, int rank, oriel_peer_t **peer);
    void (*remove_peer)(oriel_peer_t *peer);
    /** Put, get or accumulate. */
    int (*issue)(oriel_peer_t *peer, const oriel_transfer_t *transfer);
    /** Any other kind of operation. */
    void (*synchronize)(oriel_peer_t *peer, oriel_operation_t *operation);
    /** How many such signals the peer has sent here, modulo 2^32. */
    uint32_t (*signals_heard)(oriel_peer_t *peer, oriel_signal_t signal);
    /** Only without threads: spin a moment for the answer to what has been sent, and leave it to
     *  `advance`. A flush that polls instead mispredicts a branch at every level when it comes. */
    void (*await_reply)(oriel_peer_t *peer);

    /* These are called under the peer's mutex, and never wait. */

    /** Go on with the oldest operation. False if it must be called again, or has set `error`. */
    bool (*start)(oriel_peer_t *peer, oriel_operation_t *operation);
    /** Send closed fragments, moving `unsent` on, and mark those that are done. */
    void (*advance)(oriel_peer_t *peer);
    /** Whether the peer must be advanced again, apart from operations and fragments to send. */
    bool (*needs_polling)(const oriel_peer_t *peer);
} oriel_transport_t;

/** What the epochs know of a peer. No transport reads it. */
typedef struct {
    _Atomic uint64_t admitted; /* the access epoch in which operations need no further check */
    uint64_t started;          /* the last one that MPI_Win_start opened to this peer */
    uint32_t posts, completes; /* how many it owes in all */
    _Atomic uint8_t lock;      /* it and the next change under the module's lock mutex */
    oriel_peer_t *next_locked;
} oriel_sync_state_t;

typedef struct {
    oriel_completion_t *first, *last;
} oriel_completion_list_t;

struct oriel_peer {
    uint64_t base; /* the address of displacement 0; or 0 if the transport adds it */
    int64_t disp_unit;
    oriel_control_t *control; /* NULL if it is not mapped here */
    uint64_t serial;          /* never that of another peer of this process */
    /* Tickets. They change under `mutex`, by release stores, and may be read without it. */
    _Atomic uint64_t issued, completed;
    oriel_sync_state_t sync;
    oriel_lookup_cache_t lookup; /* see oriel_peer_lookup */

    /* Guards the fields from here to `is_busy`, and the transport's own that follow this struct. */
    oriel_mutex_t mutex;
    /* The fast path may append to the open fragment while fewer of its bytes are used. */
    uint32_t open_until;
    oriel_frag_t *open;
    /* The queue of fragments, and the first that has not left, or whose payload may not have. */
    oriel_frag_t *first_frag, *last_frag, *unsent, *leaving;
    uint64_t frag_cost, credit; /* no fragment is added while the first reaches the second */
    oriel_frag_shape_t frag_shape;
    uint64_t started, last_to_hold_buffer; /* tickets */
    uint64_t awaited; /* a thread stays in a flush until the gets up to this one are complete */
    oriel_operation_t *first_operation, *last_operation;
    uint64_t queued_bytes;
    oriel_completion_list_t awaiting_send, awaiting_completion;
    bool is_active; /* it is being polled */
    bool is_busy;   /* it is in its window's list of those that a flush must visit */

    oriel_stack_item_t in_active;
    oriel_peer_t *next_busy;
    int rank;
    const oriel_transport_t *transport;
    oriel_window_t *window;
    _Atomic uint32_t signals_sent[ORIEL_SIGNALS];
    /* The same rank by another transport: messages for what RDMA cannot reach, or RDMA for native
     * atomics on a local peer. Made on first use. */
    _Atomic(oriel_peer_t *) fallback;
};

typedef enum { ORIEL_LOCALLY, ORIEL_AT_TARGET } oriel_flush_t;

/* From here to oriel_peer_refuse, the caller holds no mutex. */

ORIEL_INLINE bool oriel_peer_is_idle(const oriel_peer_t *peer)
{
    return ORIEL_LOAD(peer->completed) == ORIEL_LOAD(peer->issued);
}

/** Start an operation, or queue it. It waits only for one that stays in place, as all do while the
 *  queue is full. Returns the operation's error, if it has one by then. */
int oriel_peer_submit(oriel_peer_t *peer, oriel_operation_t *operation);

/** Send what can be sent. */
void oriel_peer_push(oriel_peer_t *peer);

/** Wait until the operations up to that ticket have got that far. It counts as a poll. */
void oriel_peer_await_ticket(oriel_peer_t *peer, uint64_t ticket, oriel_flush_t flush);

/** Likewise all that any thread has issued so far. */
ORIEL_INLINE void oriel_peer_flush(oriel_peer_t *peer, oriel_flush_t flush)
{
    if (!oriel_peer_is_idle(peer)) {
        oriel_peer_await_ticket(peer, ORIEL_LOAD(peer->issued), flush);
    }
}

ORIEL_INLINE bool oriel_peer_has_signaled(oriel_peer_t *peer, oriel_signal_t signal, uint32_t count)
{
    return oriel_count_reaches(peer->transport->signals_heard(peer, signal), count);
}

void oriel_peer_await_signal(oriel_peer_t *peer, oriel_signal_t signal, uint32_t count);

/** The calling thread's lookup cache for a peer with `control`. Without threads, it is the peer's
 *  own; with them, that one is only the model for theirs. */
oriel_lookup_cache_t *oriel_peer_lookup_of_thread(oriel_peer_t *peer);

ORIEL_INLINE oriel_lookup_cache_t *oriel_peer_lookup(oriel_peer_t *peer)
{
    return oriel_has_threads() ? oriel_peer_lookup_of_thread(peer) : &peer->lookup;
}

/** Report a range that is outside the window, or could not be checked. Returns the error class. */
int oriel_peer_refuse(oriel_peer_t *peer, const oriel_lookup_t *lookup, oriel_region_t nearest);

/* The rest is for transports, under the peer's mutex. */

/** Start or queue an operation that stays in place, without waiting. */
void oriel_peer_enqueue(oriel_peer_t *peer, oriel_operation_t *operation);

/** Close the open fragment, send, retire what is done and start what has been waiting; and see to
 *  it that this goes on for as long as it is needed. Returns how many fragments it retired. */
int oriel_peer_advance(oriel_peer_t *peer);

/** The open fragment, with room for that many more bytes. NULL if there is no credit for another,
 *  or no memory, which is then a transfer's error. */
oriel_frag_t *oriel_peer_frag(oriel_peer_t *peer, oriel_operation_t *operation,
                              uint64_t record_bytes, uint64_t result_bytes);

/** Likewise with room for one record of at least an element of the operation's. */
ORIEL_INLINE oriel_frag_t *oriel_peer_frag_for_run(oriel_peer_t *peer, oriel_operation_t *operation)
{
    return oriel_peer_frag(peer, operation, ORIEL_LARGEST_HEADER + 2 * ORIEL_ELEMENT_MAX_SIZE,
                           oriel_result_bytes(operation->transfer->action, ORIEL_ELEMENT_MAX_SIZE));
}

/** Close the open fragment, if there is one, and send. */
void oriel_peer_send(oriel_peer_t *peer);

/** The transfer's walk, begun on first use. NULL, with its error set, if memory runs out. */
oriel_walk_t *oriel_operation_walk(const oriel_peer_t *peer, oriel_operation_t *operation);

/** Report that the operation has run out of memory, and return false. */
bool oriel_operation_lacks_memory(const oriel_peer_t *peer, oriel_operation_t *operation);

/** The poller that advances all peers that need it. */
int oriel_peers_poll(void);

/** Have it called from now on; or give up what any peer has under way. */
void oriel_peers_start(void);
void oriel_peers_stop(void);

#endif /* ORIEL_OSC_TRANSPORT_TRANSPORT_H */
