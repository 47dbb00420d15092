/* The queue: this process's RDMA operations, which a device completes in any order and the queue
 * retires in the order of their issue.
 *
 * A put's callback may only mean that its buffer is free, so a put retires after a BTL flush as
 * well. Small or scattered data, and any whose buffer cannot be registered, passes through a bounce
 * area that was registered once. Callers hold the process lock. Waits here keep the lock,
 * so nothing else of the component runs between the steps of an operation.
 */
#ifndef ORIEL_QUEUE_H
#define ORIEL_QUEUE_H

#include "ompi/mca/osc/rdma/link/nic/device.h"
#include "ompi/mca/osc/rdma/link/target.h"

/** False if the bounce area cannot be had. */
bool oriel_queue_start(void);
void oriel_queue_stop(void);

/** Issue the next `bytes` of a buffer. A put returns whether it still needs that buffer. */
bool oriel_queue_put(oriel_place_t to, oriel_cursor_t *from, uint64_t bytes);
void oriel_queue_get(oriel_place_t from, oriel_cursor_t *to, uint64_t bytes);

/** The same through the bounce area: `from` is free at once, and `to` is filled on retiring. */
void oriel_queue_write(oriel_place_t to, const void *from, uint64_t bytes);
void oriel_queue_read(oriel_place_t from, void *to, uint64_t bytes);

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
