/* The rdma transport: ranks reached by a BTL's own put, get and atomics, with no need of the
 * target.
 *
 * The origin checks ranges against the regions that it has cached or fetches, so a put or get that
 * hits is one request. Accumulates and small strided blocks gather in fragments. A target that is
 * in MPI applies those from a ring (ring.c); otherwise the origin reads, reduces and writes back
 * (round.c). Every protocol here is a series of steps, each of which adds requests to the peer's
 * queue and notes a *mark*; the next runs once the queue has retired that many.
 *
 * Functions that take a peer are called under its mutex and never wait, unless it is said
 * otherwise. One that returns false must be called again, or has set the operation's error.
 */
#ifndef ORIEL_OSC_TRANSPORT_RDMA_RDMA_H
#define ORIEL_OSC_TRANSPORT_RDMA_RDMA_H

#include "opal/class/opal_hash_table.h"

#include "ompi/mca/osc/rdma/frag/execute.h"
#include "ompi/mca/osc/rdma/transport/rdma/queue.h"
#include "ompi/mca/osc/rdma/transport/rdma/state.h"
#include "ompi/mca/osc/rdma/transport/window.h"

/** A region whose detach some subscriber may not have heard of yet. */
typedef struct {
    oriel_region_t region;
    uint64_t mark; /* in the queue of invalidations */
} oriel_detached_t;

typedef struct oriel_rdma_window {
    oriel_window_t *window;
    oriel_rdma_state_t *state;
    int radix;
    oriel_mutex_t signals_mutex; /* for emptying the state's epoch signals */

    /* The window's regions_mutex guards the rest. */
    oriel_registration_t *kept; /* until the window goes */
    size_t kept_count;
    bool lacked_registration; /* in the attach under way */
    unsigned char *blocks[ORIEL_DIRECTORIES][ORIEL_DIRECTORY_BLOCKS];
    struct oriel_handle_slot *slots; /* one for each registration that some region has */
    uint32_t slot_count, first_free_slot;
    opal_hash_table_t slot_of_registration;
    oriel_rdma_queue_t invalidations;
    oriel_detached_t *detached; /* oldest first */
    size_t detached_count;
    unsigned awaiting_prefetches; /* threads in a detach */
} oriel_rdma_window_t;

/* A fragment's flags. */
enum {
    ORIEL_FRAG_IN_RING = 1,
    ORIEL_FRAG_APPLIED = 2,
    ORIEL_FRAG_NOT_FOR_RING = 4,  /* it has records for GPU memory, or has been claimed back */
    ORIEL_FRAG_NEEDS_SEVERAL = 8, /* a round would take several requests, so a ring is worth it */
};

typedef struct {
    uint64_t mark, old;
    uint32_t sent, sending; /* the counts that have been delivered, and that is under way */
    uint8_t attempts;
    bool is_under_way;
} oriel_signal_sender_t;

typedef struct {
    uint8_t state, index, failures;
    bool believes_away;
    unsigned frags_until_retry, rounds_until_probe, probe_interval;
    uint64_t mark, expected_owners;
    uint64_t owners, head[2], away; /* as last fetched */
    uint64_t oldest, next;          /* the numbers of the fragments that are in it */
    uint64_t deadline_ns, last_use_ns, asked_ns, round_trip_ns;
    struct {
        oriel_frag_t *frag;
        unsigned char *buffer;
    } slots[ORIEL_RDMA_RING_SLOTS];
} oriel_ring_user_t;

typedef struct {
    oriel_peer_t super;
    struct mca_btl_base_endpoint_t *endpoint;
    oriel_rdma_queue_t queue;
    const oriel_rkey_record_t *record; /* NULL until it is known */
    struct {
        oriel_rkey_record_t *record; /* of a rank on the way */
        int64_t distance;            /* from there; 0 before the first step */
        uint64_t mark;
    } way;
    struct oriel_region_cache *regions; /* of a dynamic window; NULL until needed */

    /* Of the operation that is starting. */
    uint64_t mark;
    oriel_run_t unchecked;    /* the rest of a block */
    uint64_t unchecked_bytes; /* and of the buffer */
    uint64_t bounced_bytes;   /* that are still to be copied, since they could not be registered */
    uint64_t last_end;        /* of the contiguous put or get before it */
    bool is_near_last;        /* so near that a round would give the two one request */
    uint8_t findings;
    struct {
        uint64_t address, old, expected;
        uint64_t operand[2];
        bool is_under_way;
    } element;
    struct oriel_forwarded *forwarded;

    oriel_lock_claim_t claim;
    oriel_window_lock_t lock_words; /* as last fetched */
    uint64_t lock_expected, lock_retry_ns;
    uint64_t prefetch_mark; /* 0 unless this peer has made its `prefetches` word odd */
    oriel_signal_sender_t post_sender, complete_sender;
    _Atomic uint32_t heard[ORIEL_SIGNALS]; /* where signals have no word of their own */

    unsigned record_frags; /* fragments whose records have not been applied */
    bool is_in_round;      /* round.c has the peer, and its oldest such fragments */
    bool is_quiescing;
    oriel_stack_item_t in_ready;
    uint64_t no_round_before_ns;
    oriel_ring_user_t ring;
} oriel_rdma_peer_t;

/** The start of one of the peer's parts, plus `offset`. Its record is known. */
ORIEL_INLINE oriel_remote_address_t oriel_rdma_part(const oriel_rdma_peer_t *rdma,
                                                    oriel_part_t part, uint64_t offset)
{
    return (oriel_remote_address_t){rdma->endpoint, rdma->record->addresses[part] + offset,
                                    oriel_rkey_handle(rdma->record, part)};
}

/** End a step: post its requests, and return its mark. */
ORIEL_INLINE uint64_t oriel_rdma_end_step(oriel_rdma_peer_t *rdma)
{
    oriel_queue_post(&rdma->queue);
    return rdma->queue.added;
}

ORIEL_INLINE bool oriel_rdma_has_retired(const oriel_rdma_peer_t *rdma, uint64_t mark)
{
    return rdma->queue.retired >= mark;
}

ORIEL_INLINE bool oriel_frag_awaits_executor(const oriel_frag_t *frag)
{
    return frag->used != 0 && !(frag->flags & ORIEL_FRAG_APPLIED);
}

/* rdma.c */

/** The rkey record of the rank that lies `digit` R^`level` ahead of this one. */
oriel_rkey_record_t *oriel_rdma_record(const oriel_rdma_window_t *rdma, int level, int64_t digit);

/** Let the operation complete only when all requests that have been added have retired. */
bool oriel_rdma_await_requests(oriel_rdma_peer_t *rdma, oriel_operation_t *operation);

/** Deliver the results of a fragment whose records have all been carried out. */
void oriel_rdma_finish_frag(oriel_rdma_peer_t *rdma, oriel_frag_t *frag,
                            const unsigned char *results);

ORIEL_INLINE _Atomic uint64_t *oriel_prefetch_word(const oriel_rdma_peer_t *rdma)
{
    return &rdma->super.window->rdma->state->prefetches[rdma->super.rank % ORIEL_PREFETCH_WORDS];
}

/* transfer.c. The first two are the transport's, and are called with no mutex held. */
int oriel_rdma_issue(oriel_peer_t *peer, const oriel_transfer_t *transfer);
bool oriel_rdma_issue_atomic(oriel_peer_t *peer, const oriel_transfer_t *transfer, int *error);
bool oriel_rdma_start_transfer(oriel_rdma_peer_t *rdma, oriel_operation_t *operation);

/** While an attempt on the lock is under way: read ahead for the gets that follow it. Or take that
 *  back, since the attempt has failed. */
void oriel_rdma_prefetch(oriel_rdma_peer_t *rdma, const oriel_operation_t *lock);
void oriel_rdma_discard_prefetches(const oriel_operation_t *lock);

/* region_cache.c */

typedef struct {
    uint64_t base, length;
    const void *handle; /* valid until the next call; NULL if the region is not registered */
    bool on_gpu;
} oriel_remote_region_t;

/** Before an operation's first look: drop what a detach may have made wrong. */
bool oriel_regions_revalidate(oriel_rdma_peer_t *rdma, oriel_operation_t *operation);

/** Whether that is known to drop nothing, without asking the peer. */
bool oriel_regions_are_current(const oriel_rdma_peer_t *rdma);

/** The region that holds `address`, if it is at hand. */
bool oriel_regions_find(oriel_rdma_peer_t *rdma, uint64_t address, oriel_remote_region_t *region);

/** Likewise, fetching it if need be. If there is none, `block`, which has it, is refused. */
bool oriel_regions_fetch(oriel_rdma_peer_t *rdma, oriel_operation_t *operation, uint64_t address,
                         oriel_run_t block, oriel_remote_region_t *region);

void oriel_regions_destroy(struct oriel_region_cache *cache);

/* remote_table.c: reading a peer's region table with gets. */

typedef struct oriel_remote_table oriel_remote_table_t;

/** NULL if memory runs out. */
oriel_remote_table_t *oriel_remote_table_create(oriel_rdma_peer_t *rdma);
void oriel_remote_table_destroy(oriel_remote_table_t *table);

/** Whether the search for `address` has ended. If so, `status` says how, and unless that is an
 * error `region` holds the address, or under ORIEL_TABLE_ABSENT is the nearest, if its length is
 * not 0. */
bool oriel_remote_table_find(oriel_remote_table_t *table, uint64_t address,
                             oriel_table_status_t *status, oriel_region_t *region,
                             oriel_handle_t *handle);

/* sync.c. The last two are called with no mutex held. */
bool oriel_rdma_start_sync(oriel_rdma_peer_t *rdma, oriel_operation_t *operation);

/** Deliver the posts that this rank has made to the peer. */
bool oriel_rdma_send_posts(oriel_rdma_peer_t *rdma);
uint32_t oriel_rdma_signals_heard(oriel_peer_t *peer, oriel_signal_t signal);
void oriel_rdma_take_signals(oriel_rdma_window_t *rdma);

/* ring.c */

/** Collect replies, schedule a round for what is late, and take or leave the ring. */
void oriel_ring_advance(oriel_rdma_peer_t *rdma);

/** Before that round: claim back what is still late. It waits, without the mutex, for a target that
 *  is part-way through a fragment. */
void oriel_ring_claim_back(oriel_rdma_peer_t *rdma);

typedef enum { ORIEL_RING_TOOK_IT, ORIEL_RING_NOT_YET, ORIEL_RING_DECLINES } oriel_ring_answer_t;

/** Offer the ring the oldest fragment that is still to be carried out. */
oriel_ring_answer_t oriel_ring_offer(oriel_rdma_peer_t *rdma, oriel_frag_t *frag);

/** As far as the last claim-back or probe has shown. */
bool oriel_ring_target_is_away(oriel_rdma_peer_t *rdma);

/** Before moving that many blocks without the target: ask whether one that was away is back, if
 *  they cost much more than asking, and otherwise now and then. */
void oriel_ring_probe(oriel_rdma_peer_t *rdma, uint64_t blocks);

bool oriel_ring_is_in_use(const oriel_rdma_peer_t *rdma);

/** The target's side, as a poller; and its end. */
int oriel_rings_serve(void);
void oriel_rings_finalize(void);

/* round.c */

/** Have the peer's oldest fragments carried out by the next poll. */
void oriel_rounds_schedule(oriel_rdma_peer_t *rdma);

/** That poller. */
int oriel_rounds_run(void);

/* registered.c: the owner's side. These are called with no mutex held. */

/** Register this rank's parts, with room for `record_count` rkey records, of which the first is
 * then its own. NULL if it cannot. */
oriel_rdma_window_t *oriel_rdma_window_create(oriel_window_t *window, size_t record_count);
void oriel_rdma_window_destroy(oriel_rdma_window_t *rdma);

/** Wait until all invalidations have landed. */
void oriel_rdma_window_quiesce(oriel_rdma_window_t *rdma);

oriel_table_status_t oriel_rdma_attach(oriel_window_t *window, oriel_region_t region,
                                       oriel_region_t *clash, bool *unregistered);
oriel_table_status_t oriel_rdma_detach(oriel_window_t *window, uint64_t base);

#endif /* ORIEL_OSC_TRANSPORT_RDMA_RDMA_H */
