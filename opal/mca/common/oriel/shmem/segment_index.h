/* The index of this process's segments by address, behind oriel_segment_ref and
 * oriel_segment_bounds. Those take no lock; the caller of these holds the segments' lock. */
#ifndef ORIEL_SEGMENT_INDEX_H
#define ORIEL_SEGMENT_INDEX_H

#include "opal/mca/common/oriel/shmem/segment.h"

/** `ref` is that of the first byte. */
void oriel_segment_index_add(const char *contents, size_t size, oriel_ref_t ref);

void oriel_segment_index_remove(const char *contents);

#endif /* ORIEL_SEGMENT_INDEX_H */
