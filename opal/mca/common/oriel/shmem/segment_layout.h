/* What one process finds in another's segments.
 *
 * An entry of the root describes a segment while its cookie is not 0. The owner stores the cookie
 * last, with release, and peers load it first, with acquire. Entries are used again, so a peer
 * believes only the header of a file that has the cookie it read. The owner raises `removals`, with
 * release, after it has cleared a cookie and before it uses that entry again.
 */
#ifndef ORIEL_SEGMENT_LAYOUT_H
#define ORIEL_SEGMENT_LAYOUT_H

#include "opal/mca/common/oriel/shmem/segment.h"

#define ORIEL_MEMFD_NAME "oriel"
#define ORIEL_SEGMENT_MAGIC UINT64_C(0x4745536c6569724f) /* "OrielSEG" */

/** Raise this when anything that processes share changes shape. */
enum { ORIEL_LAYOUT_VERSION = 3 };

enum { ORIEL_PROCS_MAX = 4096 };

typedef enum {
    ORIEL_SEGMENT_DATA,    /* MPI_Alloc_mem: a forked child must get its own copy */
    ORIEL_SEGMENT_WINDOW,  /* allocated windows: a forked child shares them, and its peers' too */
    ORIEL_SEGMENT_CONTROL, /* tables, locks and rings: absent from a child, and never removed */
} oriel_segment_kind_t;

typedef struct {
    uint64_t magic;
    uint64_t layout_version;
    uint64_t cookie;
    uint64_t length;
    uint64_t owner_start;
    uint64_t kind;
} oriel_segment_header_t;

typedef struct {
    _Atomic uint64_t cookie;
    _Atomic int32_t fd;
} oriel_segment_entry_t;

typedef struct {
    oriel_segment_header_t header;
    /* Two lines apart, since processors fetch lines in pairs. */
    _Alignas(2 * ORIEL_CACHE_LINE) _Atomic uint64_t doorbell;
    _Atomic uint32_t has_stale_mappings; /* a hint, set by a peer that has removed a segment */
    _Alignas(2 * ORIEL_CACHE_LINE) _Atomic uint64_t removals;
    oriel_segment_entry_t entries[ORIEL_SEGMENTS_MAX];
    /* The cookies of the peers that have opened this root. Each claims a place that holds 0, and is
     * known here by its number: process ids are not unique across PID namespaces. */
    _Atomic uint64_t peers[ORIEL_PROCS_MAX];
} oriel_root_t;

#endif /* ORIEL_SEGMENT_LAYOUT_H */
