/* The messages of the message transport. Both ends run the same build on the same kind of
 * processor.
 *
 * A fragment is a header and records. Its reply is a header, the results, an oriel_refusal_t and a
 * bit for each record. The last two count only if records were refused, but a reply's length is
 * fixed before that is known; only one that is sent straight from the window lacks them. Each
 * direction between two ranks of a window numbers all of its messages, and the receiver takes them
 * in that order.
 */
#ifndef ORIEL_OSC_TRANSPORT_MESSAGE_PROTOCOL_H
#define ORIEL_OSC_TRANSPORT_MESSAGE_PROTOCOL_H

#include "ompi/mca/osc/rdma/frag/execute.h"

enum {
    ORIEL_MESSAGE_REPLY = 1 << 0,
    /* Before the records: */
    ORIEL_MESSAGE_LOCK_SHARED = 1 << 1,
    ORIEL_MESSAGE_LOCK_EXCLUSIVE = 1 << 2,
    /* After them: */
    ORIEL_MESSAGE_UNLOCK = 1 << 3,
    ORIEL_MESSAGE_SIGNAL = 1 << 4,
    /* No reply: a signal with nothing before it that its sender waits for. */
    ORIEL_MESSAGE_QUIET = 1 << 5,
    /* The results may be sent straight from the window. The origin then holds back its next unlock
     * or signal until they have come, since either lets others write there. */
    ORIEL_MESSAGE_BY_REFERENCE = 1 << 6,

    /* Serve it only once `posts` posts have named its origin, which thus never hears of them. */
    ORIEL_MESSAGE_AFTER_POST = 1 << 7,

    ORIEL_MESSAGE_LOCKS = ORIEL_MESSAGE_LOCK_SHARED | ORIEL_MESSAGE_LOCK_EXCLUSIVE,
    ORIEL_MESSAGE_CLOSES = ORIEL_MESSAGE_UNLOCK | ORIEL_MESSAGE_SIGNAL,
};

typedef struct {
    uint64_t window;
    int32_t source;
    uint32_t sequence;
    uint32_t result_bytes;
    uint32_t answers; /* in a reply: the fragment's sequence number */
    uint16_t record_count;
    uint8_t flags;
    uint8_t detail; /* a fragment's oriel_signal_t, or a reply's oriel_status_t */
    uint32_t posts;
} oriel_header_t;

enum {
    ORIEL_MESSAGE_MAX_BYTES = 128 << 10,
    ORIEL_MESSAGE_MAX_RECORDS = ORIEL_MESSAGE_MAX_BYTES / sizeof(oriel_record_t),
    /* Bytes of fragments from one origin to one target that may be unanswered at a time. */
    ORIEL_MESSAGE_CREDIT = 1 << 20,
};

/** What a reply has beyond its header and results. */
ORIEL_INLINE uint64_t oriel_refusal_bytes(uint64_t record_count)
{
    return sizeof(oriel_refusal_t) + (record_count + 7) / 8;
}

typedef struct {
    oriel_header_t header;
    const unsigned char *body;
    size_t body_bytes;
} oriel_message_t;

#endif /* ORIEL_OSC_TRANSPORT_MESSAGE_PROTOCOL_H */
