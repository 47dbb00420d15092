/* The route under test, and Oriel's counters that show whether it was taken. */
#ifndef ORIEL_TEST_ROUTE_H
#define ORIEL_TEST_ROUTE_H

#include <stdbool.h>

/* -DWITHOUT_ORIEL drops what only Oriel can answer, to try a test on another MPI library. */
#ifdef WITHOUT_ORIEL
#define WITH_ORIEL false
#else
#define WITH_ORIEL true
#endif

/* Without ORIEL_TEST_ROUTE the route is unknown, and nothing is expected of it. */
enum route {
    ROUTE_UNKNOWN,
    ROUTE_DIRECT,
    ROUTE_MAILBOX,
    ROUTE_NOCMA,
    ROUTE_MESSAGE,
    ROUTE_HOSTS,
    ROUTE_STRICT,
    ROUTE_STRICT_MIXED,
    ROUTE_OFI,
    ROUTE_UCP,
};

enum counter {
    MAILBOX_BATCHES,
    CLAIM_BACKS,
    MESSAGES_SENT,
    DATATYPES_SENT,
    NIC_OPERATIONS,
    BOUNCED_BYTES,
    GPU_COPIES,
    GPU_MAPPINGS,
    GPU_STAGED_BYTES,
    DIRECT_OPERATIONS,
    MAILBOX_OPERATIONS,
    MESSAGE_OPERATIONS,
    RDMA_OPERATIONS,
    /* Only where route_is_nic(). */
    RCACHE_HITS,
    RCACHE_MISSES,
    /* Only on ROUTE_STRICT and ROUTE_STRICT_MIXED. */
    STRICT_OPERATIONS,
    STRICT_ATOMICS,
    STRICT_BYTES_READ,
    STRICT_REGISTRATIONS,
    STRICT_REGISTRATIONS_LIVE,
    COUNTERS
};

enum route route(void);
/* Whether every peer is reached by the node link. */
bool route_is_node(void);
/* Whether malloc and static memory take the direct route too. */
bool route_has_shared_heap(void);
/* Whether every peer that the node link does not reach is reached by the nic link. */
bool route_is_nic(void);

/* Set by a test whose faults may leave some of its windows to messages. */
extern bool route_may_fall_back;
/* Whether that is set, or the route has both RDMA and messages by design. */
bool route_is_mixed(void);

/* The shim opens and closes them, when the route is known. They count from the opening. */
void counters_open(void);
long counter_read(enum counter counter);
void counters_close(void);

#endif
