/* Memory that its owner could register only for reading. A write to it would fail in the device and
 * end the job, so its handle carries a mark by which the origin refuses that write.
 */
#ifndef ORIEL_NIC_READ_ONLY_H
#define ORIEL_NIC_READ_ONLY_H

#include "ompi/mca/osc/rdma/link/nic/peer.h"

/** For a transfer whose range has been checked. Returns an MPI error class, having reported it. */
int oriel_nic_check_writable(oriel_nic_peer_t *peer, const oriel_transfer_t *transfer);

#endif /* ORIEL_NIC_READ_ONLY_H */
