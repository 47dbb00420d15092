/* The queue: this process's RDMA operations, which a device completes in any order and the queue
 * retires in the order of their issue.
 *
 * A put's callback may only mean that its buffer is free, so a put retires after a BTL flush as
 * well. The queue has a bounce area, which was registered once. Callers hold the process lock.
 * Waits here keep the lock, so nothing else of the component runs between the steps of an
 * operation.
 */
#ifndef ORIEL_QUEUE_H
#define ORIEL_QUEUE_H

#include "ompi/mca/osc/rdma/link/nic/device.h"
#include "ompi/mca/osc/rdma/link/target.h"

enum { ORIEL_BOUNCE_BYTES = 256 << 10 };

typedef enum {
    ORIEL_ENTRY_PUT,
    ORIEL_ENTRY_GET,
    ORIEL_ENTRY_FETCHING_OP,
    ORIEL_ENTRY_COMPARE_SWAP,
    ORIEL_ENTRY_DELIVERY
} oriel_entry_kind_t;

typedef struct {
    atomic_bool done; /* released by the BTL's callback, on any thread */
    oriel_entry_kind_t kind;
    uint64_t bounce_end;             /* the area up to here is free once this has retired */
    oriel_registration_t registered; /* a use that this holds */
    oriel_target_t *ends_batch_of;
    oriel_run_t delivery; /* where the bytes at `staged` go; count 0 for nowhere */
    const unsigned char *staged;
    oriel_handle_t handle; /* a BTL may look at it until the callback */
} oriel_entry_t;

typedef struct {
    oriel_place_t place;
    void *local;
    oriel_registration_t local_handle;
    uint64_t bytes;
    mca_btl_base_atomic_op_t op;
    uint64_t operand, expected;
} oriel_work_t;

typedef struct {
    unsigned char *start;
    oriel_registration_t handle;
    uint64_t taken_before; /* the `bounce_end` of an entry that leaves it taken */
} oriel_bounce_t;

/** False if the bounce area cannot be had. */
bool oriel_queue_start(void);
void oriel_queue_stop(void);

/** A part of the bounce area. It stays taken until an entry that is begun after this has retired.
 */
oriel_bounce_t oriel_queue_take_bounce(uint64_t bytes);

/** The next entry, which the queue does not count until it is committed. */
oriel_entry_t *oriel_queue_begin(oriel_entry_kind_t kind);

/** A delivery alone gives the device no work. */
void oriel_queue_commit(oriel_entry_t *entry, const oriel_work_t *work);

/** Registrations of operations under way may be all that stands in the way, so this may settle. */
bool oriel_queue_register(uint64_t address, uint64_t bytes, uint32_t access,
                          oriel_registration_t *registration);

/** Complete everything issued so far, at its target too. */
void oriel_queue_settle(void);

/** Make what has just been issued a batch of the target's, which ends when that has retired. */
void oriel_queue_close_batch(oriel_target_t *target, bool has_request);

/** Atomics on 4 or 8 bytes. They settle, and return the old value. */
uint64_t oriel_queue_atomic(oriel_place_t place, mca_btl_base_atomic_op_t op, uint64_t operand,
                            size_t size);
uint64_t oriel_queue_compare_swap(oriel_place_t place, uint64_t expected, uint64_t value,
                                  size_t size);

/** Add 1 to a 64-bit word, beside the queue, so that nothing else waits for it. Unlike a put, this
 *  needs no flush to be known to have landed. */
void oriel_queue_nudge(oriel_place_t place);

/** Whether all nudges have landed, after waiting that long at most. */
bool oriel_queue_nudges_land(uint64_t nanoseconds);

/** Retire what is complete; returns how many. */
int oriel_queue_poll(void);

#endif /* ORIEL_QUEUE_H */
