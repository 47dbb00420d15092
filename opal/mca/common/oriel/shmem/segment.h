/* Segments: the memory that this process lets other processes of its node map.
 *
 * A segment is a file in memory, mapped whole. Memory goes back to the system by punching holes,
 * and address space by removing a segment that nothing holds any more. Its first page identifies it
 * and its last page is never used, so the contents of a segment touch no other usable memory.
 * Segment 0, the root, lists the others. Every function may be called from any thread.
 */
#ifndef ORIEL_SEGMENT_H
#define ORIEL_SEGMENT_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { ORIEL_CACHE_LINE = 64, ORIEL_SEGMENTS_MAX = 1024, ORIEL_REF_OFFSET_BITS = 48 };

/** A place in a process's segments that means the same to every process. 0 is no place. */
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

/** What another process needs to open this one's root. */
typedef struct {
    int32_t pid;
    int32_t fd;
    uint64_t cookie;    /* random and secret: tells this process from any other */
    uint64_t name;      /* random too, but other users can see it: see segment_socket.h */
    uint64_t proc_view; /* equal, and not 0, for those that can open each other's files in /proc */
    uint64_t network;   /* its network namespace */
} oriel_proc_address_t;

/** Create the root if there is none yet, and describe it. Returns 0 or an errno value. */
int oriel_segment_own_address(oriel_proc_address_t *card);

/** The place of [address, address + length), or 0 unless one segment's contents hold all of it.
 *  Takes no lock. */
oriel_ref_t oriel_segment_ref(const void *address, size_t length);

/** The addresses of that segment's contents, if there is one. Takes no lock. */
bool oriel_segment_bounds(const void *address, size_t length, uintptr_t *start, uintptr_t *end);

/** Keep a segment from being removed until the hold is dropped, since peers may still be led to it.
 *  False if there is no such segment. */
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

#endif /* ORIEL_SEGMENT_H */
