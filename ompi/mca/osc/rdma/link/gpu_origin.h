/* Origin and result buffers on a GPU, for all links.
 *
 * A link that can move such a buffer where it lies is given the chance. Otherwise the operation
 * goes through pinned host memory, piece by piece, so that the link sees only that; it has then
 * completed locally on return. Callers hold the process lock, which waits drop.
 */
#ifndef ORIEL_GPU_ORIGIN_H
#define ORIEL_GPU_ORIGIN_H

#include "ompi/mca/osc/rdma/link/target.h"

/** Carries out a transfer whose buffers are host memory, as a link's `transfer` does. */
typedef int oriel_staged_route_t(oriel_target_t *target, const oriel_transfer_t *transfer);

/** The same for any transfer, in a process that has a GPU driver. */
int oriel_gpu_transfer(oriel_target_t *target, const oriel_transfer_t *transfer,
                       oriel_staged_route_t *route);

#endif /* ORIEL_GPU_ORIGIN_H */
