/* The message link at the origin: turning a transfer into records.
 *
 * A small plain one is one record. Any other opens its target buffer and streams its data, so that
 * the target can refuse it whole. Callers hold the process lock.
 */
#ifndef ORIEL_ENCODE_H
#define ORIEL_ENCODE_H

#include "ompi/mca/osc/rdma/link/message/remote.h"

/** Waits for credits. Returns an MPI error class, having reported it. */
int oriel_encode(oriel_remote_t *remote, const oriel_transfer_t *transfer);

#endif /* ORIEL_ENCODE_H */
