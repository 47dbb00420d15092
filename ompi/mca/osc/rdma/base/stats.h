/* Stats: what this process has done in one window, for MPI_T and the job's report.
 *
 * An operation counts once, at its origin, on the route that takes it; one that is refused there or
 * has no bytes does not count. One that spans mapped and private memory counts for the mailbox, and
 * its bytes are divided. One that is staged from a GPU counts for each piece.
 */
#ifndef ORIEL_OSC_BASE_STATS_H
#define ORIEL_OSC_BASE_STATS_H

#include "ompi/mca/osc/rdma/base/context.h"

typedef enum {
    ORIEL_ROUTE_DIRECT,
    ORIEL_ROUTE_MAILBOX,
    ORIEL_ROUTE_MESSAGE,
    ORIEL_ROUTE_RDMA,
    ORIEL_ROUTES,
} oriel_route_t;

typedef enum {
    ORIEL_CLAIM_BACKS,
    ORIEL_TABLE_LOOKUPS,      /* the regions hit lately did not hold the address */
    ORIEL_TABLE_MISSES,       /* nor did the table at hand */
    ORIEL_GENERATION_CHANGES, /* a detach made this process forget the regions that it had hit */
    ORIEL_LOCKED_ELEMENTS,    /* accumulates of one element that took a stripe over RDMA */
    ORIEL_PUT_RETRIES,
    ORIEL_GET_RETRIES,
    ORIEL_REPORTED_EVENTS, /* the report does not list the rest */
    ORIEL_MAILBOX_FRAGS = ORIEL_REPORTED_EVENTS,
    ORIEL_MESSAGES_SENT,
    ORIEL_DATATYPES_SENT,
    ORIEL_NIC_OPERATIONS,
    ORIEL_BOUNCED_BYTES,
    ORIEL_RING_FRAGS,
    ORIEL_RING_CLAIM_BACKS,
    ORIEL_EMULATED_OPERATIONS, /* by RDMA that needs the target to call MPI */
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
} oriel_stats_t;

/** What belongs to the process and to no window. */
typedef struct {
    unsigned long gpu_copies, gpu_mappings, gpu_staged_bytes;
    oriel_level_t regions;
} oriel_counters_t;

extern oriel_counters_t oriel_counters;

/** Add to a count that one thread writes and any may read. */
ORIEL_INLINE void oriel_own_add(unsigned long *count, unsigned long amount)
{
    __atomic_store_n(count, __atomic_load_n(count, __ATOMIC_RELAXED) + amount, __ATOMIC_RELAXED);
}

/* The next two are for stats that threads share. */

ORIEL_INLINE void oriel_count(oriel_stats_t *stats, oriel_event_t event, uint64_t amount)
{
    oriel_shared_add(&stats->events[event], (long) amount);
}

ORIEL_INLINE void oriel_count_traffic(oriel_stats_t *stats, oriel_route_t route, long operations,
                                      long bytes)
{
    oriel_shared_add(&stats->routes[route].operations, operations);
    oriel_shared_add(&stats->routes[route].bytes, bytes);
}

/** `part` may be changing. Of the regions, only the higher peak is kept. */
static inline void oriel_stats_add(oriel_stats_t *sum, const oriel_stats_t *part)
{
    for (int route = 0; route < ORIEL_ROUTES; route++) {
        sum->routes[route].operations += oriel_shared_load(&part->routes[route].operations);
        sum->routes[route].bytes += oriel_shared_load(&part->routes[route].bytes);
    }
    for (int event = 0; event < ORIEL_EVENTS; event++) {
        sum->events[event] += oriel_shared_load(&part->events[event]);
    }
    sum->regions.peak = oriel_max(sum->regions.peak, oriel_shared_load(&part->regions.peak));
}

static inline void oriel_level_raise(oriel_level_t *level)
{
    oriel_shared_add(&level->now, 1);
    unsigned long now = oriel_shared_load(&level->now);
    unsigned long peak = oriel_shared_load(&level->peak);
    if (!oriel_has_threads()) {
        level->peak = oriel_max(now, peak);
        return;
    }
    while (now > peak
           && !__atomic_compare_exchange_n(&level->peak, &peak, now, true, __ATOMIC_RELAXED,
                                           __ATOMIC_RELAXED)) {
    }
}

#endif /* ORIEL_OSC_BASE_STATS_H */
