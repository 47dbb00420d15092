/* The nic link: ranks reached by a BTL's own put, get and atomics, with no help from the target.
 *
 * The origin checks ranges against the regions that it has cached or fetches, so a put or get that
 * hits is one network operation. Callers hold the process lock.
 */
#ifndef ORIEL_NIC_H
#define ORIEL_NIC_H

#include "ompi/mca/osc/rdma/link/nic/section.h"
#include "ompi/mca/osc/rdma/link/window.h"

/** Every rank keeps every card, so a dynamic window's leave out the handle that it has no use for.
 */
static inline size_t oriel_nic_card_bytes(const oriel_window_t *window, size_t handle_bytes)
{
    size_t handles = window->dynamic ? ORIEL_PART_MEMORY : ORIEL_PARTS;
    return sizeof(oriel_nic_card_t) + handles * handle_bytes;
}

/** Give the window an exposure, and fill in this rank's card. Failing to is an error, reported,
 * only where no other link may be used. */
int oriel_nic_expose(oriel_window_t *window);

/** Once the cards have been exchanged. */
bool oriel_nic_reaches(const oriel_window_t *window, int rank);

/** Whether native atomics can reach every rank, this one and its neighbors too, and whether
 *  this one's memory is fit for them. */
bool oriel_nic_reaches_all(const oriel_window_t *window);

/** Make a target for a rank that it reaches. Returns MPI_SUCCESS or MPI_ERR_NO_MEM. */
int oriel_nic_open(oriel_window_t *window, int rank, oriel_target_t **target);

/** Before the barrier that frees a window: let what its detaches sent to other ranks land. */
void oriel_nic_quiesce(const oriel_window_t *window);

/** Release the exposure, if there is one, and the peers. */
void oriel_nic_close(oriel_window_t *window);

void oriel_nic_finalize(void);

/** In a window with native atomics: whether the transfer is one. */
bool oriel_nic_is_native(const oriel_transfer_t *transfer);

/** Complete it, or queue it where GPU memory needs another route. Returns an MPI error class,
 * having reported it. */
int oriel_nic_atomic(oriel_window_t *window, int rank, const oriel_transfer_t *transfer);

#endif /* ORIEL_NIC_H */
