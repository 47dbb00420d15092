/* Remotes: all that this rank keeps about one rank that it exchanges messages with in one window,
 * as origin and as target. Callers hold the process lock.
 */
#ifndef ORIEL_REMOTE_H
#define ORIEL_REMOTE_H

#include "ompi/mca/osc/rdma/link/message/protocol.h"
#include "ompi/mca/osc/rdma/link/message/wire.h"
#include "ompi/mca/osc/rdma/link/window.h"

/** A message kept past its callback. */
typedef struct oriel_kept {
    struct oriel_kept *next;
    oriel_message_t message;
    unsigned char body[];
} oriel_kept_t;

typedef struct oriel_remote {
    oriel_target_t super;
    oriel_wire_t wire;
    uint32_t next_out, next_in;
    oriel_kept_t *early; /* those that overtook `next_in`, in order */
    bool has_spoken;     /* so the connection is up, and a send leaves at once */
    bool is_listed;      /* for the poller */
    struct oriel_remote *next_listed;

    /* As origin: see flight.h. */
    struct oriel_flight *oldest, *newest, *unsent;
    struct oriel_flight *reserve; /* so that synchronization needs no memory; NULL while in use */
    unsigned flight_count;
    bool newest_is_open;
    bool is_streaming; /* a thread is part-way through an operation that spans records */
    struct oriel_sent_layouts *sent_layouts;

    /* As target: see service.h. */
    oriel_signals_t heard;
    oriel_kept_t *first_waiting, *last_waiting;
    oriel_lock_claim_t claim;
    bool holds_lock;
    bool holds_lock_for_waiting; /* the first waiting batch has had its grant */
    oriel_session_t *session;
} oriel_remote_t;

/** A copy that outlives the callback. */
oriel_kept_t *oriel_keep(const oriel_message_t *message);

void oriel_kept_free_all(oriel_kept_t *first);

/** Number the message and send it; `header` has all but the window, source and sequence. */
void oriel_remote_send(oriel_remote_t *remote, oriel_header_t header, const oriel_draft_t *draft);

/** Have the poller come back to it. */
void oriel_remote_list(oriel_remote_t *remote);
void oriel_remote_unlist(oriel_remote_t *remote);

/** Call `visit` for each listed one, oldest first. It is unlisted unless `visit` lists it again. */
int oriel_remote_visit_listed(int (*visit)(oriel_remote_t *remote));

#endif /* ORIEL_REMOTE_H */
