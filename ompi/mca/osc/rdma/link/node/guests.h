/* Guests: neighbors from other jobs, such as spawned ones, which may leave long before this
 * process.
 *
 * A guest's data is unmapped with the last window that has it. Its control memory and channels
 * stay while it lives, since it may make another window at any moment; they go when a later window
 * is made or freed. Callers hold the process lock.
 */
#ifndef ORIEL_GUESTS_H
#define ORIEL_GUESTS_H

#include "ompi/mca/osc/rdma/link/window.h"

/** Count the window for a neighbor that has just been opened. False if memory runs out. */
bool oriel_guests_admit(const oriel_window_t *window, oriel_neighbor_t *neighbor);

/** Undo that for all of the window's neighbors, and give up the guests that have gone. */
void oriel_guests_dismiss(const oriel_window_t *window);

#endif /* ORIEL_GUESTS_H */
