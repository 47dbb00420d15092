/* Queues of RDMA requests. A request is one put, get or atomic for the device.
 *
 * Adding one never fails and never waits. Requests are posted in order, as the device has room; it
 * completes them in any order, and the queue retires them in theirs. They are counted, so a
 * protocol notes the count after its step, and goes on once that many have retired. Whoever owns a
 * queue serializes all calls on it.
 */
#ifndef ORIEL_OSC_TRANSPORT_RDMA_QUEUE_H
#define ORIEL_OSC_TRANSPORT_RDMA_QUEUE_H

#include "ompi/mca/osc/rdma/base/stats.h"
#include "ompi/mca/osc/rdma/transport/rdma/device.h"

typedef enum {
    ORIEL_RDMA_PUT,
    ORIEL_RDMA_GET,
    ORIEL_RDMA_FETCH_OP,
    ORIEL_RDMA_COMPARE_SWAP,
} oriel_rdma_kind_t;

/** What a request must follow at its target, of the earlier ones in its queue. An ordered device
 *  does that by itself, and some do it for all but gets. Otherwise the request is posted once all
 *  those have retired. */
typedef enum {
    ORIEL_UNORDERED,
    ORIEL_IN_ORDER, /* a get follows all; any other request follows the puts */
    ORIEL_FENCED,   /* it follows all */
} oriel_order_t;

enum { ORIEL_INLINE_PUT_BYTES = 64 };

typedef struct oriel_rdma_request {
    struct oriel_rdma_request *next;
    atomic_bool is_done; /* released by the BTL's callback, on any thread */
    uint8_t kind, order;
    uint8_t op;      /* an mca_btl_base_atomic_op_t */
    uint8_t lead;    /* bytes by which a get has been widened at its start */
    bool is_flushed; /* a put has landed once it is done and flushed */
    struct mca_btl_base_endpoint_t *endpoint;
    uint64_t address, bytes;
    uint64_t operand, expected;
    unsigned char *local; /* NULL until it gets a bounce buffer, for those that need one */
    oriel_registration_t local_handle;
    void *private_copy; /* where such a one's data comes from, or goes to */
    uint64_t private_bytes;
    uint32_t bounce_bytes;           /* to free at `local` when it retires */
    oriel_registration_t registered; /* to give back then */
    _Alignas(8) unsigned char inline_data[ORIEL_INLINE_PUT_BYTES];
    oriel_handle_t handle; /* a BTL may look at it until the callback */
} oriel_rdma_request_t;

/** All zeros but for `stats` is empty. */
typedef struct {
    oriel_rdma_request_t *first, *last, *unposted;
    uint64_t added, posted, retired;
    uint64_t last_to_read;       /* the count up to the last one posted that only FENCED follows */
    oriel_rdma_request_t *flush; /* under way, for the requests up to `flushing`; or NULL */
    uint64_t flushing;
    oriel_stats_t *stats; /* or NULL */
} oriel_rdma_queue_t;

ORIEL_INLINE bool oriel_queue_is_empty(const oriel_rdma_queue_t *queue)
{
    return queue->first == NULL;
}

/** Whether nothing can retire until it gets one. */
ORIEL_INLINE bool oriel_queue_lacks_bounce_buffer(const oriel_rdma_queue_t *queue)
{
    return queue->first != NULL && queue->first == queue->unposted && queue->first->local == NULL;
}

/** Put or get between registered memory and the remote's. A get is aligned as the device asks.
 *  Returns the last request, which may be given something to release. */
oriel_rdma_request_t *oriel_queue_move(oriel_rdma_queue_t *queue, oriel_rdma_kind_t kind,
                                       oriel_remote_address_t remote, unsigned char *local,
                                       oriel_registration_t local_handle, uint64_t bytes,
                                       oriel_order_t order);

/** Put from any memory, which must stay until it is posted unless it fits ORIEL_INLINE_PUT_BYTES.
 */
void oriel_queue_write(oriel_rdma_queue_t *queue, oriel_remote_address_t to, const void *from,
                       uint64_t bytes, oriel_order_t order);

/** Get into any memory, which is filled as it retires. */
void oriel_queue_read(oriel_rdma_queue_t *queue, oriel_remote_address_t from, void *to,
                      uint64_t bytes, oriel_order_t order);

/** An atomic on 8 bytes; a 4-byte one sets the request's `bytes`. The old value goes to `old`,
 * which may be NULL, as it retires. */
oriel_rdma_request_t *oriel_queue_fetch_op(oriel_rdma_queue_t *queue, oriel_remote_address_t word,
                                           mca_btl_base_atomic_op_t op, uint64_t operand,
                                           uint64_t *old, oriel_order_t order);
oriel_rdma_request_t *oriel_queue_compare_swap(oriel_rdma_queue_t *queue,
                                               oriel_remote_address_t word, uint64_t expected,
                                               uint64_t value, uint64_t *old, oriel_order_t order);

/** Add to a word, and want nothing back. That needs no bounce buffer. */
ORIEL_INLINE void oriel_queue_add(oriel_rdma_queue_t *queue, oriel_remote_address_t word,
                                  uint64_t amount, oriel_order_t order)
{
    (void) oriel_queue_fetch_op(queue, word, MCA_BTL_ATOMIC_ADD, amount, NULL, order);
}

/** Post what can be posted. */
void oriel_queue_post(oriel_rdma_queue_t *queue);

/** Retire what is complete, and post. Neither polls the device. */
void oriel_queue_progress(oriel_rdma_queue_t *queue);

/** Poll the device, and now and then all of Open MPI, without running any handler of Oriel's. For a
 *  short wait that cannot be left half done; `attempts` counts its steps. */
void oriel_queue_spin(unsigned attempts);

#endif /* ORIEL_OSC_TRANSPORT_RDMA_QUEUE_H */
