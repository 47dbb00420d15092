/* The NICs' side of the two-word locks in core/stripe.h and core/window_lock.h.
 *
 * `control` is the target's control block. Callers hold the process lock; taking may drop it, but
 * only while nothing is held.
 */
#ifndef ORIEL_NIC_LOCKS_H
#define ORIEL_NIC_LOCKS_H

#include "ompi/mca/osc/rdma/link/nic/device.h"

void oriel_nic_lock(oriel_place_t control, bool exclusive);

/** Completes all earlier operations first. */
void oriel_nic_unlock(oriel_place_t control, bool exclusive);

/** These two keep the process lock. */
void oriel_nic_take_stripe(oriel_place_t control, uint64_t address);
void oriel_nic_release_stripe(oriel_place_t control, uint64_t address);

#endif /* ORIEL_NIC_LOCKS_H */
