/* The tally: what this process has done in one window, for MPI_T and the job's report.
 *
 * Counts are plain words, guarded by the process lock. An operation counts once, at its origin, on
 * the route that takes it; one that is refused there or has no bytes does not count.
 */
#ifndef ORIEL_TALLY_H
#define ORIEL_TALLY_H

#include "ompi/mca/osc/rdma/core/transfer.h"

typedef enum {
    ORIEL_ROUTE_DIRECT,
    ORIEL_ROUTE_MAILBOX,
    ORIEL_ROUTE_MESSAGE,
    ORIEL_ROUTE_RDMA,
    ORIEL_ROUTES,
} oriel_route_t;

typedef enum {
    ORIEL_CLAIM_BACKS,
    ORIEL_TABLE_LOOKUPS,   /* the regions hit lately did not hold the address */
    ORIEL_TABLE_MISSES,    /* nor did the table at hand */
    ORIEL_EPOCH_CHANGES,   /* a detach made this process forget the regions that it had hit */
    ORIEL_LOCKED_ELEMENTS, /* accumulates of one element that took a stripe over RDMA */
    ORIEL_PUT_RETRIES,
    ORIEL_GET_RETRIES,
    ORIEL_EVENTS,
} oriel_event_t;

typedef struct {
    unsigned long operations, bytes;
} oriel_traffic_t;

typedef struct {
    unsigned long now, peak;
} oriel_level_t;

typedef struct {
    oriel_traffic_t routes[ORIEL_ROUTES];
    unsigned long events[ORIEL_EVENTS];
    oriel_level_t regions; /* attaches that have not been undone */
} oriel_tally_t;

ORIEL_INLINE void oriel_tally_operation(oriel_tally_t *tally, oriel_route_t route, uint64_t bytes)
{
    tally->routes[route].operations++;
    tally->routes[route].bytes += bytes;
}

/** A fetch with a short operand is two transfers, of which the first stands for the operation. */
ORIEL_INLINE bool oriel_tally_takes(const oriel_transfer_t *transfer)
{
    return !(transfer->action.traits & ORIEL_FETCHES) || transfer->bytes == transfer->target.bytes;
}

ORIEL_INLINE void oriel_tally_transfer(oriel_tally_t *tally, oriel_route_t route,
                                       const oriel_transfer_t *transfer)
{
    if (ORIEL_LIKELY(oriel_tally_takes(transfer))) {
        oriel_tally_operation(tally, route, transfer->bytes);
    }
}

/** A transfer on the node of which `mailed` bytes were private memory, and the rest mapped. */
static inline void oriel_tally_mixture(oriel_tally_t *tally, const oriel_transfer_t *transfer,
                                       uint64_t mailed)
{
    if (oriel_tally_takes(transfer)) {
        oriel_tally_operation(tally, mailed != 0 ? ORIEL_ROUTE_MAILBOX : ORIEL_ROUTE_DIRECT,
                              mailed);
        tally->routes[ORIEL_ROUTE_DIRECT].bytes += transfer->bytes - mailed;
    }
}

/** Of the regions, only the higher peak is kept. */
static inline void oriel_tally_add(oriel_tally_t *sum, const oriel_tally_t *part)
{
    for (int route = 0; route < ORIEL_ROUTES; route++) {
        sum->routes[route].operations += part->routes[route].operations;
        sum->routes[route].bytes += part->routes[route].bytes;
    }
    for (int event = 0; event < ORIEL_EVENTS; event++) {
        sum->events[event] += part->events[event];
    }
    if (part->regions.peak > sum->regions.peak) {
        sum->regions.peak = part->regions.peak;
    }
}

ORIEL_INLINE void oriel_level_raise(oriel_level_t *level)
{
    if (++level->now > level->peak) {
        level->peak = level->now;
    }
}

#endif /* ORIEL_TALLY_H */
