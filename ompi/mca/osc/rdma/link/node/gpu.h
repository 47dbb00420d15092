/* The node link where either side is on a GPU.
 *
 * The origin's GPU copies wherever the region can be mapped here, and the target applies the rest
 * from the mailbox. The puts and gets that a GPU has under way for a target are one batch of that
 * target's. Callers hold the process lock.
 */
#ifndef ORIEL_NODE_GPU_H
#define ORIEL_NODE_GPU_H

#include "ompi/mca/osc/rdma/link/node/mailbox.h"

/** As a link's `transfer`, for a checked range of which some is on a GPU. */
int oriel_node_gpu_transfer(oriel_node_target_t *node, const oriel_transfer_t *transfer);

/** The link's `move_gpu`. */
bool oriel_node_gpu_move(oriel_target_t *target, const oriel_transfer_t *transfer,
                         const oriel_gpu_allocation_t *near, int *error);

/** End the batches of all targets that are copying. Returns how many. */
int oriel_node_gpu_complete(void);

/** Before the barrier that frees a window, after which its ranks may free their memory. */
void oriel_node_gpu_quiesce(const oriel_window_t *window);

#endif /* ORIEL_NODE_GPU_H */
