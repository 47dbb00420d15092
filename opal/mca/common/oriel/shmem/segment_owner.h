/* Making segments and backing them with memory: the side of segment.h that only the heaps and the
 * rest of this folder use. */
#ifndef ORIEL_SEGMENT_OWNER_H
#define ORIEL_SEGMENT_OWNER_H

#include "opal/mca/common/oriel/shmem/segment.h"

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

/** Whether users' data has taken half of the segments that it may have. */
bool oriel_segments_are_scarce(void);

/** Ask for transparent huge pages, which the system may or may not give. */
void oriel_segment_advise_huge(const oriel_segment_t *segment);

/** Call before first touching these pages, and again after they were discarded. Returns ENOMEM
 *  where touching them would raise SIGBUS, else 0. */
int oriel_segment_reserve(void *pages, size_t size);

/** Fill a new block with transparent huge pages, unless its memory comes or is placed otherwise. */
void oriel_segment_fill(void *pages, size_t size);

/** Give these pages' memory back to the system. Returns whether it did, which makes them zeros. */
bool oriel_segment_discard(void *pages, size_t size);

/** Zero pages that stay in use by discarding them, unless touching them again could fail. Returns
 *  whether it did. */
bool oriel_segment_zero(void *pages, size_t size);

/** The segments' lock. While it is held none is made or removed. It is taken after a heap's. */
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

/* The index of segments by address (segment_index.c), which oriel_segment_ref searches without a
 * lock. The caller of these two holds the segments' lock. `ref` is that of the first byte. */
void oriel_segment_index_add(const char *contents, size_t size, oriel_ref_t ref);
void oriel_segment_index_remove(const char *contents);

/* The file behind a segment (segment_file.c) is a memfd or, where that is refused, a file without a
 * name in /dev/shm. */

/** A sealed file of `length` bytes, in huge pages unless `huge_page_size` is 0; or -1 and errno. */
int oriel_file_create(size_t length, size_t huge_page_size);

/** Likewise in /dev/shm, where it cannot be sealed and touching a page that has not been committed
 *  may raise SIGBUS. */
int oriel_file_create_unnamed(size_t length);

/** Whether a link in /proc/PID/fd with this target may lead to a file that one of those two made.
 */
bool oriel_file_link_is_ours(const char *target);

/** Whether such a file is safe from shrinking by accident. */
bool oriel_file_keeps_its_length(int fd);

/** Commit memory to part of a file of ordinary pages. Returns 0 or ENOMEM. */
int oriel_file_commit(int fd, uint64_t offset, uint64_t size);

/** Fault in mapped huge pages, which a control group can refuse though the system has reserved
 *  them. Returns 0, or ENOMEM where a touch would raise SIGBUS. */
int oriel_file_populate(void *pages, size_t size);

/** Punch out `pages`, which map the file at `offset`. Returns whether it did. */
bool oriel_file_punch(int fd, uint64_t offset, void *pages, size_t size);

#endif /* ORIEL_SEGMENT_OWNER_H */
