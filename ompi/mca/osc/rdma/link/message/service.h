/* The message link at the target: take the lock, serve the records, release or signal, and reply.
 *
 * A batch that needs a lock which is taken, a post that has not been made, or a reply for which the
 * BTL has no room, waits with those behind it until a later poll. Nothing here ever blocks, as it
 * runs in the BTL's callback.
 */
#ifndef ORIEL_SERVICE_H
#define ORIEL_SERVICE_H

#include "ompi/mca/osc/rdma/link/message/remote.h"

/** The next batch from this remote. Its contents may be anything. */
void oriel_service_receive(oriel_remote_t *remote, const oriel_message_t *batch);

/** Try the waiting batches again. Returns how many were served. */
int oriel_service_resume(oriel_remote_t *remote);

/** How many batches the calling thread has served. */
extern _Thread_local unsigned oriel_batches_served;

#endif /* ORIEL_SERVICE_H */
