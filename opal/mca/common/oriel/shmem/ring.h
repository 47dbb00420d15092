/* Ring: a queue of requests from one process, the producer, to another, the consumer.
 *
 * Either may claim the next request and carry it out, so the producer need not wait for a consumer
 * that is outside MPI. Each request is carried out once, and in order.
 *
 * The producer numbers its requests from 0 and reuses a slot only after it has seen the reply.
 * `turn` is 2n while request n is next, and 2n + 1 while it is claimed; only a compare-and-swap
 * makes it odd, so one side wins each request, and nothing later is claimed before it is done.
 *
 * Ordering: a slot's tag is stored with release after its payload and loaded with acquire before
 * it. Finishing releases `turn`, and claiming acquires it, so each request's effects follow those
 * of the one before, whoever carried that out.
 *
 * `turn` has a cache line to itself, which the producer touches only to claim back. A request that
 * the consumer serves thus moves one line each way, as few as any exchange can.
 */
#ifndef ORIEL_RING_H
#define ORIEL_RING_H

#include "opal/mca/common/oriel/shmem/segment.h"

enum { ORIEL_RING_SLOTS = 16, ORIEL_RING_PAYLOAD = 56 };

typedef struct {
    _Alignas(ORIEL_CACHE_LINE) _Atomic uint32_t tag; /* the request's number + 1, truncated */
    uint32_t note;                                   /* the writer's to use, like the payload */
    unsigned char payload[ORIEL_RING_PAYLOAD];
} oriel_ring_slot_t;

/** All zeros is an empty ring. */
typedef struct {
    oriel_ring_slot_t requests[ORIEL_RING_SLOTS];
    oriel_ring_slot_t replies[ORIEL_RING_SLOTS];
    _Alignas(2 * ORIEL_CACHE_LINE) _Atomic uint64_t turn;
} oriel_ring_t;

static inline oriel_ring_slot_t *oriel_ring_request(oriel_ring_t *ring, uint64_t number)
{
    return &ring->requests[number % ORIEL_RING_SLOTS];
}

static inline oriel_ring_slot_t *oriel_ring_reply(oriel_ring_t *ring, uint64_t number)
{
    return &ring->replies[number % ORIEL_RING_SLOTS];
}

static inline bool oriel_ring_slot_holds(const oriel_ring_slot_t *slot, uint64_t number)
{
    return atomic_load_explicit(&slot->tag, memory_order_acquire) == (uint32_t) (number + 1);
}

static inline void oriel_ring_slot_publish(oriel_ring_slot_t *slot, uint64_t number)
{
    atomic_store_explicit(&slot->tag, (uint32_t) (number + 1), memory_order_release);
}

/** Producer: publish the request that it has written to its slot. */
static inline void oriel_ring_post(oriel_ring_t *ring, uint64_t number)
{
    oriel_ring_slot_publish(oriel_ring_request(ring, number), number);
}

/** Producer: whether the reply to this request can be read. */
static inline bool oriel_ring_is_done(oriel_ring_t *ring, uint64_t number)
{
    return oriel_ring_slot_holds(oriel_ring_reply(ring, number), number);
}

/** Either side: take the next request, if it is posted and the one before is done. */
static inline bool oriel_ring_claim(oriel_ring_t *ring, uint64_t *number)
{
    uint64_t turn = atomic_load_explicit(&ring->turn, memory_order_relaxed);
    *number = turn / 2;
    return turn % 2 == 0 && oriel_ring_slot_holds(oriel_ring_request(ring, *number), *number)
           && atomic_compare_exchange_strong_explicit(&ring->turn, &turn, turn + 1,
                                                      memory_order_acquire, memory_order_relaxed);
}

/** The claimant: publish the reply that it has written, and let the next request be claimed. */
static inline void oriel_ring_finish(oriel_ring_t *ring, uint64_t number)
{
    oriel_ring_slot_publish(oriel_ring_reply(ring, number), number);
    atomic_store_explicit(&ring->turn, 2 * number + 2, memory_order_release);
}

/** The claimant: give a request back unfinished. The ring does not record how far it got. */
static inline void oriel_ring_unclaim(oriel_ring_t *ring, uint64_t number)
{
    atomic_store_explicit(&ring->turn, 2 * number, memory_order_release);
}

#endif /* ORIEL_RING_H */
