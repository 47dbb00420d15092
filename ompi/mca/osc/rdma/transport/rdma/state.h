/* The RDMA state: what a rank of a window registers for its origins, beside its control block and
 * its memory. Its size does not grow with the window's, apart from a table of logarithmic length.
 *
 * Addresses. A rank's *rkey record* has the addresses and handles of its parts. With R the window's
 * radix, each rank has the records of those that lie d R^k ranks ahead of it, for every digit d. An
 * origin reads any other record on first use, with one get for each further digit of the distance.
 *
 * Invalidation. An origin keeps regions without asking only while it *subscribes* at their owner.
 * - The origin changes a slot's `claims` word by compare-and-swap. When that has landed, it reads
 *   the table.
 * - The owner removes the region, and fences. For each ready claim that differs from its
 *   `invalidated` word, it adds 1 to a word of the claimant's `invalidations`, and copies the claim
 *   to `invalidated`. Until all those have landed, it keeps the region's handle, and gives its
 *   addresses no other.
 * So an origin that read a region before it was removed is told before its handle dies. When its
 * word moves, it drops what it has of all owners that share the word. Only NICs write a claim, and
 * only the owner writes `invalidated`. A slot whose two words are equal is free for anyone, so
 * further detaches cost nothing until the origin is back.
 *
 * Prefetches. A get that is read along with its lock may meet a detach even in a correct program.
 * - The origin makes its `prefetches` word odd, fences, and checks its invalidations word. It makes
 *   the word even once the gets have landed, and stays in MPI until then.
 * - The owner gets that word after its add. If it is odd, the detach waits until it has changed.
 * So either the origin sees the invalidation, or the region outlasts the gets.
 */
#ifndef ORIEL_OSC_TRANSPORT_RDMA_STATE_H
#define ORIEL_OSC_TRANSPORT_RDMA_STATE_H

#include "ompi/mca/osc/rdma/sync/control.h"
#include "ompi/mca/osc/rdma/transport/rdma/device.h"

enum {
    ORIEL_INVALIDATION_WORDS = 256,
    ORIEL_PREFETCH_WORDS = 8,
    ORIEL_SIGNAL_WORDS = 2 * ORIEL_EAGER_RANKS_MAX,
    ORIEL_BARRIER_ROUNDS = 32,
    ORIEL_DIRECTORY_BLOCKS = 20,
    ORIEL_DIRECTORY_FIRST_BLOCK = 16,
    /* For a handle's number: memory that is not registered, and is reached by messages. */
    ORIEL_NO_HANDLE = ORIEL_HANDLES_MAX - 1,
};

/* A claim has its origin's rank + 1 in the low half, then this bit, and above it a count. A new
 * claimant sets the bit once it has written its address into the slot. */
#define ORIEL_CLAIM_READY (UINT64_C(1) << 32)

/* A directory is an array that grows by blocks, each twice the last, which stay until the window
 * goes. One lists the region table's chunks, and one the regions' handles. */
typedef enum { ORIEL_CHUNKS, ORIEL_HANDLES, ORIEL_DIRECTORIES } oriel_directory_t;

/** Registered memory, such as a block or a chunk. Its handle follows. */
typedef struct {
    uint64_t address;
    uint64_t length;
    oriel_ref_t ref;
} oriel_rdma_extent_t;

typedef struct {
    _Atomic uint64_t claims[ORIEL_SUBSCRIBERS_MAX], invalidated[ORIEL_SUBSCRIBERS_MAX];
} oriel_subscriptions_t;

/** In a dynamic window, an extent for each subscriber's state and for each directory block follows.
 *  Then come the rkey records. */
typedef struct {
    _Atomic uint64_t barrier_signals[ORIEL_BARRIER_ROUNDS];
    _Atomic uint64_t epoch_signals[ORIEL_SIGNAL_WORDS]; /* see sync.c */
    /* How many chunks, and blocks of handles, are complete; released after their extents. */
    _Atomic uint64_t directory_counts[ORIEL_DIRECTORIES];
    /* A hint from a reader that keeps losing to the owner: how long to leave the table alone. */
    _Atomic uint64_t pause_ns;
    oriel_subscriptions_t subscriptions;
    /* By the owner's rank, modulo their number. */
    _Atomic uint64_t invalidations[ORIEL_INVALIDATION_WORDS];
    _Atomic uint64_t prefetches[ORIEL_PREFETCH_WORDS];
} oriel_rdma_state_t;

ORIEL_INLINE size_t oriel_extent_bytes(void)
{
    return sizeof(oriel_rdma_extent_t) + oriel_device.handle_bytes;
}

ORIEL_INLINE size_t oriel_subscriber_offset(unsigned slot)
{
    return sizeof(oriel_rdma_state_t) + slot * oriel_extent_bytes();
}

ORIEL_INLINE size_t oriel_block_offset(oriel_directory_t directory, unsigned block)
{
    return oriel_subscriber_offset(ORIEL_SUBSCRIBERS_MAX + directory * ORIEL_DIRECTORY_BLOCKS
                                   + block);
}

ORIEL_INLINE size_t oriel_records_offset(bool dynamic)
{
    return dynamic ? oriel_block_offset(ORIEL_DIRECTORIES, 0) : sizeof(oriel_rdma_state_t);
}

ORIEL_INLINE size_t oriel_directory_entry_bytes(oriel_directory_t directory)
{
    return directory == ORIEL_CHUNKS ? oriel_extent_bytes() : oriel_device.handle_bytes;
}

ORIEL_INLINE uint64_t oriel_block_first(unsigned block)
{
    return ((UINT64_C(1) << block) - 1) * ORIEL_DIRECTORY_FIRST_BLOCK;
}

ORIEL_INLINE unsigned oriel_block_of(uint64_t index)
{
    return 63 - (unsigned) __builtin_clzll(index / ORIEL_DIRECTORY_FIRST_BLOCK + 1);
}

typedef enum {
    ORIEL_PART_CONTROL,
    ORIEL_PART_STATE,
    ORIEL_PART_AREA,
    ORIEL_PART_MEMORY,
    ORIEL_PARTS
} oriel_part_t;

/** The handles of the parts follow. All zeros: RDMA does not reach this rank. */
typedef struct {
    uint64_t addresses[ORIEL_PARTS];
    uint64_t memory_length;
    uint16_t ring_count, subscriber_count;
    bool is_on_gpu;
} oriel_rkey_record_t;

ORIEL_INLINE size_t oriel_rkey_record_bytes(size_t handle_bytes)
{
    return sizeof(oriel_rkey_record_t) + ORIEL_PARTS * handle_bytes;
}

ORIEL_INLINE unsigned char *oriel_rkey_handle(const oriel_rkey_record_t *record, oriel_part_t part)
{
    return (unsigned char *) (record + 1) + part * oriel_device.handle_bytes;
}

#endif /* ORIEL_OSC_TRANSPORT_RDMA_STATE_H */
