/* Channels: what one origin process shares with one target process, for all their windows.
 *
 * A channel lives in the origin's control arena. Its ring carries fragments. A small fragment and
 * its results ride in the slots themselves; a larger one stays in its own buffer, which is shared.
 *
 * The origin announces a channel by pushing it on a stack whose top is the target's doorbell, with
 * a release; the target takes the whole stack with an acquire. The stack's links lie in the
 * channels, so one that the target cannot map hides those under it. An origin that waits on a
 * channel not yet adopted therefore announces it again whenever the doorbell is empty. That entry
 * has nothing under it, so a link never changes once it is pushed, and the target may meet a
 * channel any number of times. Channels last until either process ends.
 */
#ifndef ORIEL_OSC_TRANSPORT_SHM_CHANNEL_H
#define ORIEL_OSC_TRANSPORT_SHM_CHANNEL_H

#include "ompi/mca/osc/rdma/frag/record.h"
#include "opal/mca/common/oriel/shmem/proc.h"
#include "opal/mca/common/oriel/shmem/ring.h"

typedef struct {
    oriel_ring_t ring;
    /* A hint, and the target's heartbeat: set by a claim-back, cleared whenever the target polls.
     */
    _Alignas(2 * ORIEL_CACHE_LINE) _Atomic uint32_t away;
    _Atomic uint32_t target_has_cma; /* a hint too: the target can reach the origin */
    _Atomic uint64_t prefetch;       /* and another: an address that the next fragment may use */
    _Atomic bool is_adopted;         /* set by the target; it orders nothing */
    uint64_t announced_before;       /* the rest of the stack */
    /* Bytes of the next fragment that its origin has done by CMA. Its claimant's to use. */
    uint64_t applied;
} oriel_channel_t;

enum {
    ORIEL_MAILBOX_RESULTS = 16 << 10,
    ORIEL_MAILBOX_RECORDS = ORIEL_MAILBOX_RESULTS + ORIEL_CACHE_LINE,
    ORIEL_MAILBOX_FRAG_BYTES = ORIEL_MAILBOX_RECORDS + ORIEL_MAILBOX_RESULTS,
    ORIEL_SLOT_RECORDS = ORIEL_RING_PAYLOAD - sizeof(oriel_ref_t),
};

/** A request's payload. Its note has the bytes of records in the low half, of results in the high.
 *  A reply's note is an oriel_status_t. */
typedef struct {
    oriel_ref_t control; /* the target's, for this window */
    union {
        unsigned char records[ORIEL_SLOT_RECORDS];
        oriel_ref_t buffer;
    };
} oriel_posting_t;

ORIEL_INLINE bool oriel_frag_rides_in_slot(uint64_t record_bytes, uint64_t result_bytes)
{
    return record_bytes <= ORIEL_SLOT_RECORDS && result_bytes <= ORIEL_RING_PAYLOAD;
}

/* A stack entry is the origin's number at the target, a segment, an offset in cache lines, and a
 * flag. A channel starts on an even line, which leaves the lowest bit for the flag. */
enum {
    ORIEL_ANNOUNCEMENT_LINE_BITS = 30,
    ORIEL_ANNOUNCEMENT_ORIGIN_SHIFT = 40,
    ORIEL_ANNOUNCEMENT_ALONE = 1
};
_Static_assert(_Alignof(oriel_channel_t) % (2 * (size_t) ORIEL_CACHE_LINE) == 0, "flag");
_Static_assert(ORIEL_SEGMENTS_MAX
                   <= 1 << (ORIEL_ANNOUNCEMENT_ORIGIN_SHIFT - ORIEL_ANNOUNCEMENT_LINE_BITS),
               "segment");

ORIEL_INLINE uint64_t oriel_announcement_make(uint32_t origin, oriel_ref_t channel)
{
    return (uint64_t) origin << ORIEL_ANNOUNCEMENT_ORIGIN_SHIFT
           | (uint64_t) oriel_ref_segment(channel) << ORIEL_ANNOUNCEMENT_LINE_BITS
           | oriel_ref_offset(channel) / ORIEL_CACHE_LINE;
}

ORIEL_INLINE uint32_t oriel_announcement_origin(uint64_t announcement)
{
    return (uint32_t) (announcement >> ORIEL_ANNOUNCEMENT_ORIGIN_SHIFT);
}

ORIEL_INLINE oriel_ref_t oriel_announcement_channel(uint64_t announcement)
{
    announcement &= ~(uint64_t) ORIEL_ANNOUNCEMENT_ALONE;
    return oriel_ref_make((announcement >> ORIEL_ANNOUNCEMENT_LINE_BITS) % ORIEL_SEGMENTS_MAX,
                          announcement % (UINT64_C(1) << ORIEL_ANNOUNCEMENT_LINE_BITS)
                              * ORIEL_CACHE_LINE);
}

#endif /* ORIEL_OSC_TRANSPORT_SHM_CHANNEL_H */
