/* The section: what a rank of a window registers, beside its control block and its memory, for
 * ranks that reach it by RDMA. The card says where all three are.
 *
 * The pushed epoch. An origin caches regions only while it is armed at their owner.
 *   Origin: write its `armed` flag; when that has landed, read the table.
 *   Owner:  remove the region; fence; for each flag that is set, clear it and add 1 to that
 * origin's `stale` word. Until all such pushes have landed, attach nothing at its addresses.
 * So an origin that read a region before it was removed is told before those addresses get another
 * handle. When the word moves, it drops what it has of all owners that share the word. One push
 * disarms an origin, and further detaches cost the owner nothing until it is back.
 */
#ifndef ORIEL_SECTION_H
#define ORIEL_SECTION_H

#include "ompi/mca/osc/rdma/core/control.h"
#include "ompi/mca/osc/rdma/link/nic/device.h"

enum {
    ORIEL_SUBSCRIBERS_MAX = 64,
    ORIEL_STALE_WORDS = 256,
    ORIEL_SHELF_BLOCKS = 20,
    ORIEL_SHELF_FIRST_BLOCK = 16,
    /* For a handle's number: GPU memory that is not registered, and is reached by messages. */
    ORIEL_NO_HANDLE = ORIEL_HANDLES_MAX - 1,
};

/* A shelf is an array that grows by blocks, each twice the last, which stay until the window goes.
 */
typedef enum { ORIEL_SHELF_CHUNKS, ORIEL_SHELF_HANDLES, ORIEL_SHELVES } oriel_shelf_t;

/** Registered memory; its handle follows. The section has one for each block of each shelf, and the
 *  shelf of chunks one for each chunk of the region table. */
typedef struct {
    uint64_t address;
    uint64_t length;
    oriel_ref_t ref;
} oriel_locator_t;

typedef struct {
    uint64_t subscriptions; /* slots handed out; only NICs' atomics touch it */
    uint64_t slot_count;
    /* How many chunks, and blocks of handles, are complete; released after their locators. */
    _Atomic uint64_t chunk_count, handle_blocks;
    /* A hint from a reader that keeps losing to the owner: how long to leave the table alone. */
    _Atomic uint64_t pause_ns;
    int32_t subscribers[ORIEL_SUBSCRIBERS_MAX]; /* each written once, before it is first armed */
    _Atomic uint8_t armed[ORIEL_SUBSCRIBERS_MAX];
    _Atomic uint64_t stale[ORIEL_STALE_WORDS]; /* by the owner's rank, modulo their number */
    oriel_signals_t signals[];                 /* by source; then the blocks' locators */
} oriel_section_t;

ORIEL_INLINE size_t oriel_locator_bytes(void)
{
    return sizeof(oriel_locator_t) + oriel_device.handle_bytes;
}

/** Where in the section that block's locator is. Shelf ORIEL_SHELVES is where the section ends. */
ORIEL_INLINE size_t oriel_block_locator_offset(int ranks, oriel_shelf_t shelf, unsigned block)
{
    return sizeof(oriel_section_t) + (size_t) ranks * sizeof(oriel_signals_t)
           + (shelf * ORIEL_SHELF_BLOCKS + block) * oriel_locator_bytes();
}

ORIEL_INLINE size_t oriel_shelf_entry_bytes(oriel_shelf_t shelf)
{
    return shelf == ORIEL_SHELF_CHUNKS ? oriel_locator_bytes() : oriel_device.handle_bytes;
}

ORIEL_INLINE uint64_t oriel_block_first(unsigned block)
{
    return ((UINT64_C(1) << block) - 1) * ORIEL_SHELF_FIRST_BLOCK;
}

ORIEL_INLINE unsigned oriel_block_of(uint64_t index)
{
    return 63 - (unsigned) __builtin_clzll(index / ORIEL_SHELF_FIRST_BLOCK + 1);
}

typedef enum {
    ORIEL_PART_CONTROL,
    ORIEL_PART_SECTION,
    ORIEL_PART_MEMORY,
    ORIEL_PARTS
} oriel_part_t;

/** The handles of the window's parts follow. All zeros: RDMA does not reach this rank. */
typedef struct {
    uint64_t addresses[ORIEL_PARTS];
    uint64_t memory_length;
} oriel_nic_card_t;

#endif /* ORIEL_SECTION_H */
