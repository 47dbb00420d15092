/* Peer mappings: the segments of other processes of this node, mapped here on first use.
 *
 * A mapping lasts until its owner removes the segment. The owner holds a segment for as long as a
 * window has memory in it, so whoever was led there by a window needs no guard of its own. This
 * process is a peer too, whose mappings are its own segments. Every function may be called from any
 * thread.
 */
#ifndef ORIEL_PROC_H
#define ORIEL_PROC_H

#include "opal/mca/common/oriel/shmem/segment_layout.h"

typedef struct {
    char *start;          /* here */
    uint64_t owner_start; /* in the owner's address space */
    uint64_t length;
    uint64_t cookie;
    oriel_segment_kind_t kind;
} oriel_mapping_t;

enum { ORIEL_MAPPING_GROUP = 32, ORIEL_USAGE_BITS = 64 };

/** Which of a peer's segments one window has used, by their numbers modulo 64. 0 at first. */
typedef _Atomic uint64_t oriel_usage_t;

/* A mapping never changes while its bit is set. Groups and bits are stored with release, after what
 * they announce, and loaded with acquire. */
typedef struct {
    _Atomic uint32_t mapped;
    oriel_mapping_t mappings[ORIEL_MAPPING_GROUP];
} oriel_mapping_group_t;

/** The fields are visible only so that the lookups below can be inlined. */
typedef struct oriel_proc {
    _Atomic(oriel_mapping_group_t *) groups[ORIEL_SEGMENTS_MAX / ORIEL_MAPPING_GROUP];
    oriel_mapping_t root;
    oriel_proc_address_t card;
    bool is_self;
    bool by_socket;
    _Atomic uint64_t removals; /* the owner's count, as far as the mappings here have followed it */
    uint32_t users[ORIEL_USAGE_BITS]; /* how many usages have each bit set */
    uint32_t own_number;              /* by which the peer knows this process */
    struct oriel_proc *next_in_bucket;
} oriel_proc_t;

/** Find the process on `card`, mapping its root if it is new. Returns 0 or an errno value. */
int oriel_proc_open(const oriel_proc_address_t *card, oriel_proc_t **peer);

/** Unmap another process's segments of users' data, which nothing may be using. Their next use maps
 *  them again. */
void oriel_proc_unmap_data(oriel_proc_t *peer);

/** Whether the process has certainly exited. */
bool oriel_proc_has_gone(const oriel_proc_t *peer);

/** Give up another process, which nothing may be using. Not while oriel_proc_with_number runs. */
void oriel_proc_close(oriel_proc_t *peer);

/** The peer whose `own_number` for this process is `number`, if it is open here; or NULL. */
oriel_proc_t *oriel_proc_with_number(uint32_t number);

const oriel_proc_address_t *oriel_proc_address(const oriel_proc_t *peer);

/** Where the peer itself has its card's cookie: reading it there proves that CMA reaches it. */
uint64_t oriel_proc_cookie_address(const oriel_proc_t *peer);

/** A word of the peer's root, alone on its cache line and 0 at first, for others to call it by. */
_Atomic uint64_t *oriel_proc_doorbell(const oriel_proc_t *peer);

/** The slow path of oriel_proc_mapping. */
const oriel_mapping_t *oriel_proc_map(oriel_proc_t *peer, uint32_t segment);

/** One of the peer's segments, or NULL if it has no such segment or it cannot be mapped now.
 *  Takes no lock once the segment is mapped. */
static inline const oriel_mapping_t *oriel_proc_mapping(oriel_proc_t *peer, uint32_t segment)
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
    return oriel_proc_map(peer, segment);
}

/** The slow path of oriel_proc_use. */
const oriel_mapping_t *oriel_proc_start_using(oriel_proc_t *peer, uint32_t segment,
                                              oriel_usage_t *usage);

/** As oriel_proc_mapping, for a segment of users' data, whose number may have been another's. */
static inline const oriel_mapping_t *oriel_proc_use(oriel_proc_t *peer, uint32_t segment,
                                                    oriel_usage_t *usage)
{
    const oriel_root_t *root = (const oriel_root_t *) peer->root.start;
    return root->removals == peer->removals && (*usage >> segment % ORIEL_USAGE_BITS & 1)
               ? oriel_proc_mapping(peer, segment)
               : oriel_proc_start_using(peer, segment, usage);
}

/** End a window's usage. The owner may free a block next, and this process may not enter MPI again
 *  before it needs the room, so large segments that no other window uses may be unmapped now. */
void oriel_proc_stop_using(oriel_proc_t *peer, oriel_usage_t *usage);

/** Tell all peers that this process has removed a segment. */
void oriel_procs_announce_removal(void);

void oriel_procs_unmap_removed(void);

/** Unmap the segments that peers have removed. `self` is this process. */
static inline void oriel_procs_poll(const oriel_proc_t *self)
{
    const oriel_root_t *root = (const oriel_root_t *) self->root.start;
    if (atomic_load_explicit(&root->has_stale_mappings, memory_order_relaxed)) {
        oriel_procs_unmap_removed();
    }
}

/** `length` bytes at the peer's `ref`, or NULL unless they lie inside a segment that can be mapped.
 *  `ref` may be any value. */
static inline void *oriel_proc_at(oriel_proc_t *peer, oriel_ref_t ref, size_t length)
{
    const oriel_mapping_t *mapping = oriel_proc_mapping(peer, oriel_ref_segment(ref));
    uint64_t offset = oriel_ref_offset(ref);
    if (ref == 0 || mapping == NULL || offset >= mapping->length
        || length > mapping->length - offset) {
        return NULL;
    }
    return mapping->start + offset;
}

#endif /* ORIEL_PROC_H */
