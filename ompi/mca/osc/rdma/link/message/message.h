/* The message link: ranks reached by sending batches through any BTL, for the target to serve.
 *
 * The lock request rides on the first batch, and the unlock or signal on the last. The target
 * checks ranges, so their errors come back with its replies. Callers hold the process lock.
 */
#ifndef ORIEL_MESSAGE_H
#define ORIEL_MESSAGE_H

#include "ompi/mca/osc/rdma/link/window.h"

extern const oriel_link_t oriel_message_link;

/** Make a target. Returns MPI_SUCCESS, MPI_ERR_NO_MEM, or MPI_ERR_OTHER if no BTL reaches it. */
int oriel_message_open(oriel_window_t *window, int rank, oriel_target_t **target);

/** As oriel_window_listen. */
int oriel_message_listen(oriel_window_t *window);

/** Also for a window that never listened. */
void oriel_message_stop_listening(oriel_window_t *window);

/** Serve nothing any more. May be called again. */
void oriel_message_finalize(void);

#endif /* ORIEL_MESSAGE_H */
