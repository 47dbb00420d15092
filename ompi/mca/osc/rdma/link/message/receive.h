/* Receiving: find a message's window and remote, and pass it on in sequence.
 *
 * What names no window or rank, or has a sequence number that is past, is dropped. Callers hold the
 * process lock.
 */
#ifndef ORIEL_RECEIVE_H
#define ORIEL_RECEIVE_H

#include "ompi/mca/osc/rdma/link/window.h"

/** False if memory runs out. */
bool oriel_receive_for(oriel_window_t *window);
void oriel_receive_no_more_for(oriel_window_t *window);

/** The bytes may be anything. */
void oriel_receive(const unsigned char *bytes, size_t length);

#endif /* ORIEL_RECEIVE_H */
