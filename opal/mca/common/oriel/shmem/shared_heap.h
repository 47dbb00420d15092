/* What the shared heap's library, opal/mca/common/shared_heap, offers to segment.c.
 *
 * That library is preloaded, and makes segments before Open MPI is there, and later under the
 * allocator's locks. So it keeps them itself, under the highest numbers, and only their entries in
 * the root are common. Every function may be called from any thread.
 */
#ifndef ORIEL_SHARED_HEAP_H
#define ORIEL_SHARED_HEAP_H

#include "opal/mca/common/oriel/shmem/segment.h"

enum {
    ORIEL_SHARED_HEAP_SEGMENTS = 256,
    ORIEL_SHARED_HEAP_FIRST = ORIEL_SEGMENT_XPMEM - ORIEL_SHARED_HEAP_SEGMENTS,
};

/** What a process's heap is. From ORIEL_HEAP_NOT_LINKED on, each says why memory is private. */
typedef enum {
    ORIEL_HEAP_SHARED,
    ORIEL_HEAP_NOT_PRELOADED,
    ORIEL_HEAP_NOT_LINKED,
    ORIEL_HEAP_OWN_MALLOC,
    ORIEL_HEAP_CHECKER,
    ORIEL_HEAP_CANNOT_START,
    ORIEL_HEAP_STRICT_OVERCOMMIT,
    ORIEL_HEAP_FORKED,
    ORIEL_HEAP_OUT_OF_SEGMENTS,
} oriel_shared_heap_state_t;

typedef struct {
    uint64_t layout_version;
    /** List its segments in `root` from now on. `announce` is called, under none of its locks,
     *  after it has removed one that other procs may have mapped. */
    void (*publish)(oriel_root_t *root, void (*announce)(void));
    /* As the functions of these names in segment.h and segment_owner.h. */
    oriel_ref_t (*ref)(const void *address, size_t length);
    oriel_segment_header_t *(*header)(uint32_t number);
    bool (*hold)(uint32_t number);
    void (*drop)(uint32_t number);
    const _Atomic oriel_shared_heap_state_t *state;
} oriel_shared_heap_t;

/** Its address is NULL in a process without that library. */
extern const oriel_shared_heap_t oriel_shared_heap __attribute__((weak));

/** The shared heap, or NULL if this process has none, or that of another release. */
static inline const oriel_shared_heap_t *oriel_shared_heap_find(void)
{
    return &oriel_shared_heap != NULL && oriel_shared_heap.layout_version == ORIEL_LAYOUT_VERSION
               ? &oriel_shared_heap
               : NULL;
}

static inline oriel_shared_heap_state_t oriel_shared_heap_state(void)
{
    return oriel_shared_heap_find() != NULL ? *oriel_shared_heap.state : ORIEL_HEAP_NOT_PRELOADED;
}

#endif /* ORIEL_SHARED_HEAP_H */
