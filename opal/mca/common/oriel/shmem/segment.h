/* Segments: the memory that this process lets other processes of its node ("procs") map.
 *
 * A segment is a file in memory, mapped whole. Memory goes back to the system by punching holes,
 * and address space by removing a segment that nothing holds any more. Its first page is a header
 * and its last page is never used, so its contents, the pages between, are next to no other usable
 * memory. Segment 0, the root, lists the others. A cookie is a random number that identifies one
 * segment. The shared heap adds segments of its own (shared_heap.h). Every function may be called
 * from any thread.
 */
#ifndef ORIEL_SEGMENT_H
#define ORIEL_SEGMENT_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { ORIEL_CACHE_LINE = 64, ORIEL_SEGMENTS_MAX = 1024, ORIEL_REF_OFFSET_BITS = 48 };

/* No segment has these numbers. In a region they stand for private memory that XPMEM can map, and
 * for GPU memory. */
enum { ORIEL_SEGMENT_XPMEM = ORIEL_SEGMENTS_MAX - 2, ORIEL_SEGMENT_GPU };

/** A reference into a process's segments: a segment's number and an offset. Unlike an address, it
 *  means the same to every process. 0 refers to nothing. */
typedef uint64_t oriel_ref_t;

static inline oriel_ref_t oriel_ref_make(uint32_t segment, uint64_t offset)
{
    return (uint64_t) segment << ORIEL_REF_OFFSET_BITS | offset;
}

static inline uint32_t oriel_ref_segment(oriel_ref_t ref)
{
    return (uint32_t) (ref >> ORIEL_REF_OFFSET_BITS);
}

static inline uint64_t oriel_ref_offset(oriel_ref_t ref)
{
    return ref & ((UINT64_C(1) << ORIEL_REF_OFFSET_BITS) - 1);
}

/** A process address: what another process needs to open this one's root. */
typedef struct {
    int32_t pid;
    int32_t fd;         /* of the root */
    uint64_t cookie;    /* of the root; secret, and tells this process from any other */
    uint64_t name;      /* of its socket; random too, but other users can see it */
    uint64_t proc_view; /* equal, and not 0, for those that can open each other's files in /proc */
    uint64_t network;   /* its network namespace */
} oriel_proc_address_t;

/** Get this process's address, creating the root if need be. Returns 0 or an errno value. */
int oriel_segment_own_address(oriel_proc_address_t *address);

/** The reference of `address`, or 0 unless one segment's contents hold all `length` bytes. Takes no
 *  lock. */
oriel_ref_t oriel_segment_ref(const void *address, size_t length);

/** The bounds of the contents of the segment that holds that range, if one does that reports its
 *  holes and its removal, as the shared heap's do not. Takes no lock. */
bool oriel_segment_bounds(const void *address, size_t length, uintptr_t *start, uintptr_t *end);

/** Keep a segment from being removed until the hold is dropped, as a window does while other procs
 *  may use memory in it. False if there is no such segment. */
bool oriel_segment_hold(uint32_t number);
void oriel_segment_drop(uint32_t number);

/** From now on, call `report` before and after each hole is punched: a registration of those pages
 *  no longer reaches what their addresses hold. It may be called under a heap's lock. */
void oriel_segment_report_holes(void (*report)(const void *pages, size_t size));

/** From now on, call `report` when a segment can no longer be found, before it is unmapped. */
void oriel_segment_report_removals(void (*report)(void));

/** Call `place` with each new segment of users' data before its first touch; NULL stops that. It is
 *  called under the heaps' locks. */
void oriel_segment_place_with(void (*place)(void *start, size_t length));

/* The rest is what one process finds in another's segments.
 *
 * An entry of the root describes a segment while its cookie is not 0. The owner stores the cookie
 * last, with release, and other procs load it first, with acquire. Entries are used again, so a
 * proc believes only the header of a file that has the cookie it read. The owner raises `removals`,
 * with release, after it has cleared a cookie and before it uses that entry again. */

#define ORIEL_MEMFD_NAME "oriel"
#define ORIEL_SEGMENT_MAGIC UINT64_C(0x4745536c6569724f) /* "OrielSEG" */

/** Raise this when anything that processes share changes shape. */
enum { ORIEL_LAYOUT_VERSION = 4 };

enum { ORIEL_PROCS_MAX = 4096 };

typedef enum {
    ORIEL_SEGMENT_DATA,    /* MPI_Alloc_mem: a forked child must get its own copy */
    ORIEL_SEGMENT_WINDOW,  /* allocated windows: a forked child shares them, and other procs' too */
    ORIEL_SEGMENT_CONTROL, /* tables, locks and rings: absent from a child, and never removed */
} oriel_segment_kind_t;

/** The start of every segment. */
typedef struct {
    uint64_t magic;
    uint64_t layout_version;
    uint64_t cookie;
    uint64_t length;
    uint64_t owner_start; /* its address in the owner's process */
    uint64_t kind;
} oriel_segment_header_t;

typedef struct {
    _Atomic uint64_t cookie;
    _Atomic int32_t fd;
} oriel_segment_entry_t;

/** Segment 0. */
typedef struct {
    oriel_segment_header_t header;
    /* Words that other procs write lie two cache lines apart, since CPUs fetch lines in pairs. */
    _Alignas(2 * ORIEL_CACHE_LINE) _Atomic uint64_t doorbell;
    _Atomic uint32_t has_stale_mappings; /* a hint, set by a proc that has removed a segment */
    _Alignas(2 * ORIEL_CACHE_LINE) _Atomic uint64_t removals; /* segments removed so far */
    _Atomic int64_t xpmem_segment; /* stored before any region is offered: see xpmem.h */
    oriel_segment_entry_t entries[ORIEL_SEGMENTS_MAX];
    /* The cookies of the procs that have opened this root. Each claims an element that holds 0, and
     * is known here by its index: process ids are not unique across PID namespaces. */
    _Atomic uint64_t procs[ORIEL_PROCS_MAX];
} oriel_root_t;

#endif /* ORIEL_SEGMENT_H */
