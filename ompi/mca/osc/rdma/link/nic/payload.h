/* Payloads: how a buffer's bytes become puts and gets in the queue.
 *
 * The device takes a large contiguous buffer where it lies. Small or scattered data, and any whose
 * buffer cannot be registered, passes through the bounce area. Callers hold the process lock.
 */
#ifndef ORIEL_PAYLOAD_H
#define ORIEL_PAYLOAD_H

#include "ompi/mca/osc/rdma/link/nic/queue.h"

/** Issue the next `bytes` of a buffer. A put returns whether it still needs that buffer. */
bool oriel_payload_put(oriel_place_t to, oriel_cursor_t *from, uint64_t bytes);
void oriel_payload_get(oriel_place_t from, oriel_cursor_t *to, uint64_t bytes);

/** The same through the bounce area: `from` is free at once, and `to` is filled on retiring. */
void oriel_payload_write(oriel_place_t to, const void *from, uint64_t bytes);
void oriel_payload_read(oriel_place_t from, void *to, uint64_t bytes);

/** Issue a plain put or get whose own buffer is on a GPU. False if the device does not take it. */
bool oriel_payload_move_gpu(oriel_place_t place, const oriel_transfer_t *transfer);

#endif /* ORIEL_PAYLOAD_H */
