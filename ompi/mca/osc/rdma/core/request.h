/* Requests, for the operations that are not locally complete when their call returns.
 *
 * Callers hold the process lock.
 */
#ifndef ORIEL_REQUEST_H
#define ORIEL_REQUEST_H

#include "ompi_config.h"

#include "ompi/request/request.h"

typedef struct oriel_request {
    ompi_request_t super;
    struct oriel_request *next; /* in its target's queue */
    uint64_t batch;             /* the one that completes it */
    bool abandoned;             /* freed by the user before that */
} oriel_request_t;

/** A pending request, or NULL. */
oriel_request_t *oriel_request_create(struct ompi_win_t *win);

/** Release a request that the user never got. */
void oriel_request_destroy(oriel_request_t *request);

/** The user may free it from then on. */
void oriel_request_complete(oriel_request_t *request);

#endif /* ORIEL_REQUEST_H */
