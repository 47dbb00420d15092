/* The message transport: fragments go through any BTL that can send, and the target serves them.
 *
 * The lock request rides on the first fragment, and the unlock or signal on the last. The target
 * checks ranges, so their errors come back with its replies. It copies all data out of the BTL's
 * buffer, which costs a large put one copy more than a posted receive would.
 */
#ifndef ORIEL_OSC_TRANSPORT_MESSAGE_MESSAGE_H
#define ORIEL_OSC_TRANSPORT_MESSAGE_MESSAGE_H

#include "ompi/mca/osc/rdma/transport/message/protocol.h"
#include "ompi/mca/osc/rdma/transport/message/wire.h"
#include "ompi/mca/osc/rdma/transport/window.h"

/** A copy of a message that outlives its callback. */
typedef struct oriel_saved_message {
    struct oriel_saved_message *next;
    oriel_message_t message;
    unsigned char body[];
} oriel_saved_message_t;

/** Which layouts a peer has in its slots. The origin alone decides what replaces what. */
typedef struct {
    uint64_t clock;
    struct {
        uint64_t serial, last_use;
    } slots[ORIEL_LAYOUT_SLOTS];
} oriel_sent_layouts_t;

typedef struct {
    oriel_peer_t super;
    oriel_wire_t wire;
    uint32_t next_out, next_in;   /* sequence numbers */
    oriel_saved_message_t *early; /* those that overtook `next_in`, in order */
    bool has_spoken;              /* so the connection is up, and a send leaves at once */

    /* As origin. */
    oriel_frag_t *unanswered;           /* the oldest that has left, or NULL */
    unsigned awaiting_grant;            /* fragments that may be waiting for a lock or a post */
    unsigned by_reference;              /* gets whose results may still be read from the window */
    oriel_sent_layouts_t *sent_layouts; /* NULL until one is sent */
    int layout_slot;                    /* of the operation that is starting */
    uint64_t layout_bytes_sent;

    /* As target. */
    oriel_signals_t heard;
    oriel_saved_message_t *first_waiting, *last_waiting;
    oriel_lock_claim_t claim;
    bool holds_lock;
    bool holds_lock_for_waiting; /* the first waiting fragment has had its grant */
    oriel_stream_t *stream;
} oriel_message_peer_t;

/* All but oriel_message_receive are called under the peer's mutex. */

/* send.c: the origin's side. The first two are the transport's `start` and half of its `advance`.
 */
bool oriel_message_start(oriel_peer_t *peer, oriel_operation_t *operation);
void oriel_message_send_closed(oriel_message_peer_t *remote);

/** The next reply from this peer. Its contents may be anything. */
void oriel_message_take_reply(oriel_message_peer_t *remote, const oriel_message_t *reply);

/** Number a message and pass it to oriel_wire_send; `header` has all but the window, source and
 *  sequence. */
void oriel_message_send(oriel_message_peer_t *remote, oriel_header_t header, oriel_draft_t *draft,
                        atomic_bool *is_being_sent);

/* receive.c: the target's side. */

/** An oriel_receiver_t. */
bool oriel_message_receive(const unsigned char *bytes, size_t length);

/** Try the fragments again that are waiting. */
void oriel_message_serve_waiting(oriel_message_peer_t *remote);

#endif /* ORIEL_OSC_TRANSPORT_MESSAGE_MESSAGE_H */
