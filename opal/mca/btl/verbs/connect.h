/* Making connections, by datagrams between the two sides' service threads.
 *
 * Two processes share one pair of queue pairs. A side that wants to use it sends a request that
 * names its own, and repeats that until a reply comes. Whoever gets either kind of datagram binds
 * its queue pair to the one that is named, if it has not yet. So a reply means that both are bound;
 * and it does not matter who starts, whether both do, or what is lost or duplicated.
 */
#ifndef ORIEL_VERBS_CONNECT_H
#define ORIEL_VERBS_CONNECT_H

#include "opal/mca/btl/verbs/endpoint.h"

/** Post the receives. Returns 0 or an errno. */
int oriel_verbs_listen(void);

/* The rest is for the service thread alone. */

/** Take on an endpoint that has become CONNECTING. It ends up READY, or the job ends. */
void oriel_verbs_begin_attempt(oriel_verbs_endpoint_t *endpoint);

/** Send the requests that are due. Returns the milliseconds until the next, or -1. */
int oriel_verbs_send_requests(void);

/** Act on the datagrams that have come, once the completion channel has an event. */
void oriel_verbs_receive(void);

#endif /* ORIEL_VERBS_CONNECT_H */
