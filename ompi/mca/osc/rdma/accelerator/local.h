/* Transfers with a local peer where either side is on a GPU.
 *
 * The origin's GPU copies wherever the region can be mapped here, and the target applies the rest.
 * Puts and gets may stay under way until the window's next flush.
 */
#ifndef ORIEL_OSC_ACCELERATOR_LOCAL_H
#define ORIEL_OSC_ACCELERATOR_LOCAL_H

#include "ompi/mca/osc/rdma/transport/transport.h"

/** A put or get whose origin buffer is on the GPU of `near`, as one copy. Returns ORIEL_DECLINED if
 *  it cannot be that. */
int oriel_gpu_move_local(oriel_peer_t *peer, const oriel_transfer_t *transfer,
                         const oriel_gpu_allocation_t *near);

#endif /* ORIEL_OSC_ACCELERATOR_LOCAL_H */
