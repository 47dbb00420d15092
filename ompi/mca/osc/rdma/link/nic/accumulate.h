/* Accumulates over RDMA: under the target's stripe, get, reduce here and put back. Each is complete
 * when its call returns, which keeps them in order. Callers hold the process lock.
 */
#ifndef ORIEL_NIC_ACCUMULATE_H
#define ORIEL_NIC_ACCUMULATE_H

#include "ompi/mca/osc/rdma/link/nic/peer.h"

/** The range has been checked. Returns an MPI error class, having reported it. */
int oriel_nic_accumulate(oriel_nic_peer_t *peer, const oriel_transfer_t *transfer);

#endif /* ORIEL_NIC_ACCUMULATE_H */
