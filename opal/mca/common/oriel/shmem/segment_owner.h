/* Making segments and backing them with memory: the part that only heaps and peers use. */
#ifndef ORIEL_SEGMENT_OWNER_H
#define ORIEL_SEGMENT_OWNER_H

#include "opal/mca/common/oriel/shmem/segment_layout.h"

typedef struct {
    uint32_t number;
    char *contents; /* one page into the segment */
    size_t size;    /* of the contents */
} oriel_segment_t;

/** Add a segment with `wanted` bytes of contents or, where limits forbid that, at least `needed`.
 *  Both are whole pages. The caller holds it: see oriel_segment_drop. Returns 0 or an errno value.
 */
int oriel_segment_create(oriel_segment_kind_t kind, size_t needed, size_t wanted,
                         oriel_segment_t *segment);

/** Add a data segment of reserved huge pages with `size` bytes of contents: two ordinary pages less
 *  than a multiple of `page_size`. It keeps its memory, since a huge page that was given back might
 *  not be there at the next touch. Returns 0 or an errno value. */
int oriel_segment_create_huge(oriel_segment_kind_t kind, size_t page_size, size_t size,
                              oriel_segment_t *segment);

/** From this size on a block gets a segment of its own. */
enum { ORIEL_LARGE_BLOCK = 8 << 20 };

/** Whether `ulimit -v` is set, so that idle mappings take room from the program. */
bool oriel_address_space_is_limited(void);

/** Whether half of the segments that users' data may have are taken. */
bool oriel_segments_are_scarce(void);

/** Ask for transparent huge pages, which the system may or may not give. */
void oriel_segment_advise_huge(const oriel_segment_t *segment);

/** Call before first touching these pages, and again after they were discarded. Returns ENOMEM
 *  where touching them would raise SIGBUS, else 0. */
int oriel_segment_reserve(void *pages, size_t size);

/** Give these pages' memory back to the system. Returns whether it did, which makes them zeros. */
bool oriel_segment_discard(void *pages, size_t size);

/** Discard pages that stay in use, unless touching them again could fail. Returns whether it did.
 */
bool oriel_segment_zero(void *pages, size_t size);

/** Between these two no segment is made or removed. The lock is taken after a heap's. */
void oriel_segments_lock(void);
void oriel_segments_unlock(void);

/** `start` and `length` are those of the mapping of the whole file. */
typedef void oriel_segment_visitor_t(void *context, int fd, char *start, size_t length);

/** Call `visit` for each segment of that kind. The caller holds the lock. */
void oriel_segments_visit(oriel_segment_kind_t kind, oriel_segment_visitor_t *visit, void *context);

/** The header of a segment that exists. */
oriel_segment_header_t *oriel_segment_header(uint32_t number);

/** This process's root. oriel_segment_own_address must have succeeded. */
oriel_root_t *oriel_segment_root(void);

/** True in the forked child of a process with segments, which must leave them alone. */
extern bool oriel_segments_inherited;

#endif /* ORIEL_SEGMENT_OWNER_H */
