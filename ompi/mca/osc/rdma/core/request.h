/* Requests, for the operations that are not locally complete when their call returns.
 *
 * Callers hold the process lock.
 */
#ifndef ORIEL_REQUEST_H
#define ORIEL_REQUEST_H

#include "ompi_config.h"

#include "ompi/request/request.h"

#include "ompi/mca/osc/rdma/core/compiler.h"

/** A window's errors that no call has returned yet. The next synchronization call returns them, but
 *  a request's is withdrawn if the wait for that request comes first. */
typedef struct {
    int first; /* an MPI error class */
    struct oriel_request *failed;
} oriel_pending_errors_t;

typedef struct oriel_request {
    ompi_request_t super;
    struct oriel_request *next;     /* in its target's queue, and then among the failed */
    uint64_t batch;                 /* the one that completes it */
    bool abandoned;                 /* freed by the user before that */
    oriel_pending_errors_t *listed; /* where it is among the failed, if it is */
} oriel_request_t;

ORIEL_INLINE bool oriel_errors_are_pending(const oriel_pending_errors_t *errors)
{
    return (errors->first != MPI_SUCCESS) | (errors->failed != NULL);
}

static inline void oriel_errors_add(oriel_pending_errors_t *errors, int error_class)
{
    errors->first = errors->first != MPI_SUCCESS ? errors->first : error_class;
}

/** One of them, or MPI_SUCCESS. None is left. */
int oriel_errors_take(oriel_pending_errors_t *errors);

/** A pending request, or NULL. */
oriel_request_t *oriel_request_create(struct ompi_win_t *win);

/** Release a request that the user never got. */
void oriel_request_destroy(oriel_request_t *request);

/** The user may free it from then on. */
void oriel_request_complete(oriel_request_t *request, oriel_pending_errors_t *errors);

#endif /* ORIEL_REQUEST_H */
