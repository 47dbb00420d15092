/* The operations in flight: when each takes effect, and when its callback runs.
 *
 * Nothing takes effect inside the call that posts it. Any thread may call these, also from a
 * callback. Callbacks run with no lock held, and never on the device's own thread.
 */
#ifndef STRICT_QUEUE_H
#define STRICT_QUEUE_H

#include "test/btl_strict/operation.h"

void strict_queue_start(mca_btl_base_module_t *module);

/** Drops what is still in flight. */
void strict_queue_stop(void);

/** Copies *operation, and on success owns its `blocks`.
 *  @retval OPAL_ERR_OUT_OF_RESOURCE  the queue is full, or chance refused it */
int strict_queue_post(const strict_operation_t *operation);

/** Do what is due. Returns the number of operations reported complete. */
int strict_queue_progress(void);

/** Let what is due take effect, but run no callback. Returns whether more is yet to take effect. */
bool strict_queue_work(void);

/** Wait for the operations posted so far to `target`, or to all if that is NULL. */
void strict_queue_flush(const strict_endpoint_t *target);

#endif /* STRICT_QUEUE_H */
