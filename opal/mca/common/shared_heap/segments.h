/* The shared heap's segments, and the map that tells whose an address is.
 *
 * A segment's file has a header, as in shmem/segment.h, and its contents at HEAP_GRANULE, where
 * huge pages can back them. Only the contents are mapped here. In a forked child the segments stay,
 * as private memory without a file.
 *
 * The map has a code for each granule of address space. A code is stored before the memory is
 * handed out and cleared before it is unmapped, and whoever asks about a block has been handed it;
 * so relaxed accesses are enough.
 */
#ifndef ORIEL_SHARED_HEAP_SEGMENTS_H
#define ORIEL_SHARED_HEAP_SEGMENTS_H

#include "opal/mca/common/oriel/shmem/huge_pages.h"
#include "opal/mca/common/oriel/shmem/shared_heap.h"

#include <sys/types.h>

#define HEAP_EXPORT __attribute__((visibility("default")))

enum { HEAP_GRANULE_BITS = 21, HEAP_LEAF_BITS = 14, HEAP_LEAVES = 1 << 13 };
#define HEAP_GRANULE ((size_t) 1 << HEAP_GRANULE_BITS)

/* A code is 0 for memory that is not the heap's, or one of these plus a segment's index. */
enum { HEAP_ARENA = 1 << 15, HEAP_LARGE = 1 << 14, HEAP_NO_SEGMENT = ORIEL_SHARED_HEAP_SEGMENTS };

typedef struct {
    char *start; /* of the contents; NULL while the entry is free */
    size_t size;
    int fd; /* -1 in a forked child */
    ino_t inode;
    bool is_large; /* it holds one block */
    _Atomic unsigned holds;
    _Atomic bool was_in_window;
    oriel_segment_header_t header;
} heap_segment_t;

extern heap_segment_t heap_segments[ORIEL_SHARED_HEAP_SEGMENTS];
extern _Atomic uint16_t *_Atomic heap_map[HEAP_LEAVES];

extern _Atomic oriel_shared_heap_state_t heap_state;

static inline size_t heap_round_up(size_t size, size_t unit)
{
    return (size + unit - 1) & -unit;
}

static inline unsigned heap_code_of(const void *address)
{
    uintptr_t granule = (uintptr_t) address >> HEAP_GRANULE_BITS;
    _Atomic uint16_t *leaf = atomic_load_explicit(
        &heap_map[(granule >> HEAP_LEAF_BITS) % HEAP_LEAVES], memory_order_relaxed);
    return leaf != NULL
               ? atomic_load_explicit(&leaf[granule % (1 << HEAP_LEAF_BITS)], memory_order_relaxed)
               : 0;
}

/** The segment that holds `address`, or NULL. */
heap_segment_t *heap_segment_of(const void *address);

/** Whether that range lies in one segment that has a file. */
bool heap_is_shared(const void *address, size_t length);

/** Private, zeroed memory by a bare system call, at `address` unless that is NULL; or NULL. */
char *heap_map_private(char *address, size_t size);

/** The lock guards `heap_segments` but for the holds, changes to the map, and the spare room of
 *  arenas.c and large.c. It is taken after jemalloc's and segment.c's. Under it nothing calls
 *  malloc, nor a function that Open MPI or UCX hook. */
void heap_lock(void);
void heap_unlock(void);

/** Add `size` bytes, whole granules, of the kind HEAP_ARENA or HEAP_LARGE. If there can be no
 *  segment, an arena's are private. NULL on failure. The caller has the lock, and gets a hold. */
char *heap_grow(unsigned kind, size_t size);

/** Put a segment in the place of these pages of the executable. `fill` writes them to its file. */
void heap_share_in_place(char *start, size_t size, bool (*fill)(int fd, char *start, size_t size));

/** The last hold's end removes the segment. Call it without the lock. */
void heap_segment_drop(heap_segment_t *segment);

/** Whether the segment has its file. The program may have closed the descriptor. */
bool heap_segment_has_file(const heap_segment_t *segment);

/** The first pages at or after `*offset` in the contents that were ever touched: sets `*offset` to
 *  their start and returns their length, or 0 if there are none. The segment has its file. */
size_t heap_segment_next_data(const heap_segment_t *segment, size_t *offset);

/** In a forked child, once its memory is private: close the files, and make no more. */
void heap_segments_disown(void);

#endif /* ORIEL_SHARED_HEAP_SEGMENTS_H */
