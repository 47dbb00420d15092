/* Completions, MPI requests, and the errors that wait for a later call. */
#ifndef ORIEL_OSC_BASE_REQUEST_H
#define ORIEL_OSC_BASE_REQUEST_H

#include "ompi_config.h"

#include "ompi/request/request.h"

#include "ompi/mca/osc/rdma/base/context.h"

/** The means by which a caller learns that one operation is locally complete, and how it went. */
typedef struct oriel_completion {
    void (*callback)(struct oriel_completion *completion); /* under the peer's mutex; or NULL */
    _Atomic int error;                                     /* an MPI error class */
    bool is_taken;                 /* set during the issuing call if the callback is to follow */
    uint64_t ticket;               /* of the operation */
    struct oriel_completion *next; /* among its peer's */
} oriel_completion_t;

/** A window's errors that no call has returned yet. The next synchronization call returns them, but
 *  a request's is withdrawn if the wait for that request comes first. Any thread may use these. */
typedef struct {
    _Atomic int first; /* an MPI error class */
    _Atomic(struct oriel_request *) failed;
} oriel_pending_errors_t;

typedef struct oriel_request {
    ompi_request_t super;
    oriel_completion_t completion;
    oriel_pending_errors_t *errors; /* of its window */
    struct oriel_request *next_failed;
    atomic_uint references;
    bool is_listed;    /* among the failed */
    bool is_abandoned; /* freed by the program before it completed */
} oriel_request_t;

ORIEL_INLINE bool oriel_errors_are_pending(const oriel_pending_errors_t *errors)
{
    return (ORIEL_LOAD(errors->first) != MPI_SUCCESS) | (ORIEL_LOAD(errors->failed) != NULL);
}

static inline void oriel_errors_add(oriel_pending_errors_t *errors, int error_class)
{
    atomic_compare_exchange_strong(&errors->first, &(int){MPI_SUCCESS}, error_class);
}

/** One of them, or MPI_SUCCESS. None is left. */
int oriel_errors_take(oriel_pending_errors_t *errors);

/** A request that completes when the callback of its `completion` is called; or NULL. */
oriel_request_t *oriel_request_create(struct ompi_win_t *win, oriel_pending_errors_t *errors);

/** Release a request that has not completed and that the program never got. */
void oriel_request_destroy(oriel_request_t *request);

#endif /* ORIEL_OSC_BASE_REQUEST_H */
