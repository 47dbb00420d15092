/* Peer mappings: the segments of other processes of this node, mapped here on first use.
 *
 * A peer and its mappings last until this process exits, so pointers into them need no guard.
 * This process is a peer too, whose mappings are its own segments. Every function may be called
 * from any thread.
 */
#ifndef ORIEL_PEER_H
#define ORIEL_PEER_H

#include "opal/mca/common/oriel/segment.h"

typedef struct {
    char *start;          /* here */
    uint64_t owner_start; /* in the owner's address space */
    uint64_t length;
} oriel_mapping_t;

typedef struct oriel_peer oriel_peer_t;

/** Find the process on `card`, mapping its root if it is new. Returns 0 or an errno value. */
int oriel_peer_open(const oriel_card_t *card, oriel_peer_t **peer);

/** The peer most recently opened with this process id, or NULL. */
oriel_peer_t *oriel_peer_with_pid(int32_t pid);

const oriel_card_t *oriel_peer_card(const oriel_peer_t *peer);

/** Where the peer itself has its card's cookie: reading it there proves that CMA reaches it. */
uint64_t oriel_peer_cookie_address(const oriel_peer_t *peer);

/** A word of the peer's root, alone on its cache line and 0 at first, for others to call it by. */
_Atomic uint64_t *oriel_peer_doorbell(const oriel_peer_t *peer);

/** One of the peer's segments, or NULL if it has no such segment or it cannot be mapped now.
 *  Takes no lock once the segment is mapped. */
const oriel_mapping_t *oriel_peer_mapping(oriel_peer_t *peer, uint32_t segment);

/** `length` bytes at the peer's `ref`, or NULL unless they lie inside a segment that can be mapped.
 *  `ref` may be any value. */
void *oriel_peer_at(oriel_peer_t *peer, oriel_ref_t ref, size_t length);

#endif /* ORIEL_PEER_H */
