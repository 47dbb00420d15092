/* Peer mappings: the segments of other processes of this node, mapped here on first use.
 *
 * A peer and its mappings last until they are given up, so pointers into them need no guard.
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

enum { ORIEL_MAPPING_GROUP = 32 };

/* A mapping never changes while its bit is set. Groups and bits are stored with release, after what
 * they announce, and loaded with acquire. */
typedef struct {
    _Atomic uint32_t mapped;
    oriel_mapping_t mappings[ORIEL_MAPPING_GROUP];
} oriel_mapping_group_t;

/** The fields are visible only so that the lookups below can be inlined. */
typedef struct oriel_peer {
    _Atomic(oriel_mapping_group_t *) groups[ORIEL_SEGMENTS_MAX / ORIEL_MAPPING_GROUP];
    oriel_mapping_t root;
    oriel_card_t card;
    bool is_self;
    _Atomic uint64_t last_opened;
    struct oriel_peer *next_in_bucket;
} oriel_peer_t;

/** Find the process on `card`, mapping its root if it is new. Returns 0 or an errno value. */
int oriel_peer_open(const oriel_card_t *card, oriel_peer_t **peer);

/** Unmap another process's segments of users' data, which nothing may be using. Their next use maps
 *  them again. */
void oriel_peer_unmap_data(oriel_peer_t *peer);

/** Whether the process has certainly exited. */
bool oriel_peer_has_gone(const oriel_peer_t *peer);

/** Give up another process, which nothing may be using. Not while oriel_peer_with_pid runs. */
void oriel_peer_close(oriel_peer_t *peer);

/** The peer most recently opened with this process id, or NULL. */
oriel_peer_t *oriel_peer_with_pid(int32_t pid);

const oriel_card_t *oriel_peer_card(const oriel_peer_t *peer);

/** Where the peer itself has its card's cookie: reading it there proves that CMA reaches it. */
uint64_t oriel_peer_cookie_address(const oriel_peer_t *peer);

/** A word of the peer's root, alone on its cache line and 0 at first, for others to call it by. */
_Atomic uint64_t *oriel_peer_doorbell(const oriel_peer_t *peer);

/** The slow path of oriel_peer_mapping. */
const oriel_mapping_t *oriel_peer_map(oriel_peer_t *peer, uint32_t segment);

/** One of the peer's segments, or NULL if it has no such segment or it cannot be mapped now.
 *  Takes no lock once the segment is mapped. */
static inline const oriel_mapping_t *oriel_peer_mapping(oriel_peer_t *peer, uint32_t segment)
{
    if (segment >= ORIEL_SEGMENTS_MAX) {
        return NULL;
    }
    uint32_t slot = segment % ORIEL_MAPPING_GROUP;
    oriel_mapping_group_t *group =
        atomic_load_explicit(&peer->groups[segment / ORIEL_MAPPING_GROUP], memory_order_acquire);
    if (group != NULL && (atomic_load_explicit(&group->mapped, memory_order_acquire) >> slot & 1)) {
        return &group->mappings[slot];
    }
    return oriel_peer_map(peer, segment);
}

/** `length` bytes at the peer's `ref`, or NULL unless they lie inside a segment that can be mapped.
 *  `ref` may be any value. */
static inline void *oriel_peer_at(oriel_peer_t *peer, oriel_ref_t ref, size_t length)
{
    const oriel_mapping_t *mapping = oriel_peer_mapping(peer, oriel_ref_segment(ref));
    uint64_t offset = oriel_ref_offset(ref);
    if (ref == 0 || mapping == NULL || offset >= mapping->length
        || length > mapping->length - offset) {
        return NULL;
    }
    return mapping->start + offset;
}

#endif /* ORIEL_PEER_H */
