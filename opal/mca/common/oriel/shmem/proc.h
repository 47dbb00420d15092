/* Procs: the other processes of this node, whose segments (segment.h) are mapped here on first use.
 *
 * A mapping lasts until its owner removes the segment. The owner holds a segment for as long as a
 * window has memory in it, so whoever found it through a window needs no guard of its own. This
 * process can be opened as a proc too; its mappings are then its own segments. Every function may
 * be called from any thread.
 */
#ifndef ORIEL_PROC_H
#define ORIEL_PROC_H

#include "opal/mca/common/oriel/shmem/segment.h"

/** One segment of a proc, as it is mapped here. */
typedef struct {
    char *start;          /* in this process */
    uint64_t owner_start; /* in the owner's address space */
    uint64_t length;
    uint64_t cookie;
    oriel_segment_kind_t kind;
} oriel_mapping_t;

enum { ORIEL_MAPPINGS_PER_BLOCK = 32, ORIEL_SEGMENT_SET_BITS = 64 };

/** The set of a proc's segments that one window has used: a bit for each segment number modulo 64.
 *  0 is empty. */
typedef _Atomic uint64_t oriel_segment_set_t;

/* The mappings of consecutive segment numbers, with a bit for each that is valid. A mapping never
 * changes while its bit is set. Blocks and bits are stored with release, after what they announce,
 * and loaded with acquire. */
typedef struct {
    _Atomic uint32_t mapped;
    oriel_mapping_t mappings[ORIEL_MAPPINGS_PER_BLOCK];
} oriel_mapping_block_t;

/** A proc. The fields are visible only so that the lookups below can be inlined. */
typedef struct oriel_proc {
    _Atomic(oriel_mapping_block_t *) blocks[ORIEL_SEGMENTS_MAX / ORIEL_MAPPINGS_PER_BLOCK];
    oriel_mapping_t root;
    oriel_proc_address_t address;
    bool is_self;
    bool by_socket;            /* its segments are opened through its socket, not /proc */
    _Atomic uint64_t removals; /* how many of its removed segments have been unmapped here */
    uint32_t users[ORIEL_SEGMENT_SET_BITS]; /* how many windows' sets have each bit */
    uint32_t own_number;                    /* this process's index in the `procs` of its root */
    struct oriel_proc *next_in_bucket;
} oriel_proc_t;

/** Find the proc with that address, mapping its root if it is new. Returns 0 or an errno value. */
int oriel_proc_open(const oriel_proc_address_t *address, oriel_proc_t **proc);

/** Unmap another process's segments of users' data, which nothing may be using. Their next use maps
 *  them again. */
void oriel_proc_unmap_data(oriel_proc_t *proc);

/** Whether the process has certainly exited. */
bool oriel_proc_has_gone(const oriel_proc_t *proc);

/** Unmap and free another process, which nothing may be using. No thread may be in
 *  oriel_proc_with_number. */
void oriel_proc_close(oriel_proc_t *proc);

/** The proc that has this index in this process's root, if it is open here; or NULL. */
oriel_proc_t *oriel_proc_with_number(uint32_t number);

const oriel_proc_address_t *oriel_proc_address(const oriel_proc_t *proc);

/** The address of the root's cookie in the proc's own address space. Reading the right value there
 *  with process_vm_readv proves that such calls reach the proc. */
uint64_t oriel_proc_cookie_address(const oriel_proc_t *proc);

static inline oriel_root_t *oriel_proc_root(const oriel_proc_t *proc)
{
    return (oriel_root_t *) proc->root.start;
}

/** A word in the proc's root that others write to get its attention. It is 0 at first. */
static inline _Atomic uint64_t *oriel_proc_doorbell(const oriel_proc_t *proc)
{
    return &oriel_proc_root(proc)->doorbell;
}

/** The slow path of oriel_proc_mapping. */
const oriel_mapping_t *oriel_proc_map(oriel_proc_t *proc, uint32_t segment);

/** One of the proc's segments, or NULL if it has no such segment or it cannot be mapped now.
 *  Takes no lock once the segment is mapped. */
static inline const oriel_mapping_t *oriel_proc_mapping(oriel_proc_t *proc, uint32_t segment)
{
    if (segment >= ORIEL_SEGMENTS_MAX) {
        return NULL;
    }
    uint32_t slot = segment % ORIEL_MAPPINGS_PER_BLOCK;
    oriel_mapping_block_t *block = atomic_load_explicit(
        &proc->blocks[segment / ORIEL_MAPPINGS_PER_BLOCK], memory_order_acquire);
    if (block != NULL && (atomic_load_explicit(&block->mapped, memory_order_acquire) >> slot & 1)) {
        return &block->mappings[slot];
    }
    return oriel_proc_map(proc, segment);
}

/** The slow path of oriel_proc_use. */
const oriel_mapping_t *oriel_proc_start_using(oriel_proc_t *proc, uint32_t segment,
                                              oriel_segment_set_t *used);

/** As oriel_proc_mapping, for a segment of users' data, which it adds to a window's set. Such a
 *  segment may have the number of one that was removed, so this looks for removals first. */
static inline const oriel_mapping_t *oriel_proc_use(oriel_proc_t *proc, uint32_t segment,
                                                    oriel_segment_set_t *used)
{
    const oriel_root_t *root = (const oriel_root_t *) proc->root.start;
    return root->removals == proc->removals && (*used >> segment % ORIEL_SEGMENT_SET_BITS & 1)
               ? oriel_proc_mapping(proc, segment)
               : oriel_proc_start_using(proc, segment, used);
}

/** Empty a window's set, when the window is freed. It may unmap large segments that no other
 *  window uses, since this process may not enter MPI again before it needs the address space. */
void oriel_proc_stop_using(oriel_proc_t *proc, oriel_segment_set_t *used);

/** Tell all procs that this process has removed a segment. */
void oriel_procs_announce_removal(void);

/** The slow path of oriel_procs_poll. */
void oriel_procs_unmap_removed(void);

/** Unmap the segments that procs have removed. `self` is this process. */
static inline void oriel_procs_poll(const oriel_proc_t *self)
{
    if (atomic_load_explicit(&oriel_proc_root(self)->has_stale_mappings, memory_order_relaxed)) {
        oriel_procs_unmap_removed();
    }
}

/** `length` bytes at the proc's `ref`, or NULL unless they lie inside a segment that can be mapped.
 *  `ref` may be any value. */
static inline void *oriel_proc_at(oriel_proc_t *proc, oriel_ref_t ref, size_t length)
{
    const oriel_mapping_t *mapping = oriel_proc_mapping(proc, oriel_ref_segment(ref));
    uint64_t offset = oriel_ref_offset(ref);
    if (ref == 0 || mapping == NULL || offset >= mapping->length
        || length > mapping->length - offset) {
        return NULL;
    }
    return mapping->start + offset;
}

#endif /* ORIEL_PROC_H */
