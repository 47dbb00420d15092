/* The node link: ranks whose control block is mapped here.
 *
 * The origin checks ranges in the target's own table, and picks a route per region: direct where
 * the memory can be mapped, the mailbox where it cannot. A region keeps its route, so accumulates
 * on it stay in order.
 */
#ifndef ORIEL_NODE_H
#define ORIEL_NODE_H

#include "ompi/mca/osc/rdma/link/window.h"

/** Make a target. Returns MPI_SUCCESS or MPI_ERR_NO_MEM. */
int oriel_node_open(oriel_window_t *window, const oriel_neighbor_t *neighbor,
                    oriel_target_t **target);

/** Serve neighbors' batches from now on. Before they learn of a window of this process's. */
void oriel_node_listen(const oriel_window_t *window);

void oriel_node_finalize(void);

#endif /* ORIEL_NODE_H */
