/* The service thread. It makes connections and watches the device's asynchronous events, also while
 * the program computes, and otherwise sleeps. It moves no data. Of the host it calls only rcache
 * oriel and the abort, which need no thread support. */
#ifndef ORIEL_VERBS_SERVICE_H
#define ORIEL_VERBS_SERVICE_H

#include "opal/mca/btl/verbs/endpoint.h"

/** The device must be open. Returns 0 or an errno. */
int oriel_verbs_service_start(void);
void oriel_verbs_service_stop(void);

/** Have the endpoint connected, unless that is under way. Any thread; does not wait. */
void oriel_verbs_connect(oriel_verbs_endpoint_t *endpoint, uint32_t listener);

#endif /* ORIEL_VERBS_SERVICE_H */
