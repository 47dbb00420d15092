/* What one process finds in another's segments.
 *
 * The root's entries below `count` never change. The owner fills an entry and then raises `count`
 * with release; peers load it with acquire.
 */
#ifndef ORIEL_SEGMENT_LAYOUT_H
#define ORIEL_SEGMENT_LAYOUT_H

#include "opal/mca/common/oriel/segment.h"

#define ORIEL_MEMFD_NAME "oriel"
#define ORIEL_SEGMENT_MAGIC UINT64_C(0x4745536c6569724f) /* "OrielSEG" */

/** Raise this when anything that processes share changes shape. */
enum { ORIEL_LAYOUT_VERSION = 3 };

typedef struct {
    uint64_t magic;
    uint64_t layout_version;
    uint64_t cookie;
    uint64_t length;
} oriel_segment_header_t;

typedef enum {
    ORIEL_SEGMENT_DATA,    /* MPI_Alloc_mem: a forked child must get its own copy */
    ORIEL_SEGMENT_WINDOW,  /* allocated windows: a forked child shares them, and its peers' too */
    ORIEL_SEGMENT_CONTROL, /* tables, locks and rings: absent from a forked child */
} oriel_segment_kind_t;

typedef struct {
    int32_t fd;
    uint8_t kind;
    uint64_t length;
    uint64_t owner_start;
    uint64_t cookie;
} oriel_segment_entry_t;

typedef struct {
    oriel_segment_header_t header;
    /* Two lines apart, since processors fetch lines in pairs. */
    _Alignas(2 * ORIEL_CACHE_LINE) _Atomic uint64_t doorbell;
    _Alignas(2 * ORIEL_CACHE_LINE) _Atomic uint32_t count;
    oriel_segment_entry_t entries[ORIEL_SEGMENTS_MAX];
} oriel_root_t;

#endif /* ORIEL_SEGMENT_LAYOUT_H */
