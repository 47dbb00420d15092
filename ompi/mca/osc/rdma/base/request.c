#include "ompi/mca/osc/rdma/base/request.h"

/* Guards all lists of failed requests, and both flags of a request that has failed or is freed
 * early. A request has two references: the program's, and its operation's. */
static oriel_mutex_t failures_mutex;

static void destruct(oriel_request_t *request)
{
    OMPI_REQUEST_FINI(&request->super);
}

static OBJ_CLASS_INSTANCE(oriel_request_t, ompi_request_t, NULL, destruct);

/* Open MPI's own count of references orders no memory. */
static void release(oriel_request_t *request)
{
    if (atomic_fetch_sub_explicit(&request->references, 1, memory_order_acq_rel) == 1) {
        OBJ_RELEASE(request);
    }
}

int oriel_errors_take(oriel_pending_errors_t *errors)
{
    oriel_mutex_lock(&failures_mutex);
    for (oriel_request_t *request = atomic_exchange(&errors->failed, NULL); request != NULL;
         request = request->next_failed) {
        oriel_errors_add(errors, request->completion.error);
        request->is_listed = false;
    }
    oriel_mutex_unlock(&failures_mutex);
    return atomic_exchange(&errors->first, MPI_SUCCESS);
}

static void unlist(oriel_request_t *request)
{
    oriel_request_t *before = request->errors->failed;
    if (before == request) {
        request->errors->failed = request->next_failed;
        return;
    }
    while (before->next_failed != request) {
        before = before->next_failed;
    }
    before->next_failed = request->next_failed;
}

static int free_for_program(ompi_request_t **handle)
{
    oriel_request_t *request = (oriel_request_t *) *handle;
    bool was_complete =
        __atomic_load_n(&request->super.req_complete, __ATOMIC_ACQUIRE) == REQUEST_COMPLETED;
    if (!was_complete || request->completion.error != MPI_SUCCESS) {
        oriel_mutex_lock(&failures_mutex);
        request->is_abandoned = true;
        if (request->is_listed) {
            unlist(request);
            oriel_errors_add(request->errors, was_complete ? 0 : request->completion.error);
        }
        oriel_mutex_unlock(&failures_mutex);
    }
    release(request);
    *handle = MPI_REQUEST_NULL;
    return OMPI_SUCCESS;
}

static void complete(oriel_completion_t *completion)
{
    oriel_request_t *request = ORIEL_LIST_OWNER(completion, oriel_request_t, completion);
    int error = request->super.req_status.MPI_ERROR = completion->error;
    /* Orders the results before the request is freed, in a way that a race detector can see. */
    ORIEL_STORE(completion->error, error);
    if (error != MPI_SUCCESS) {
        oriel_mutex_lock(&failures_mutex);
        if (request->is_abandoned) {
            oriel_errors_add(request->errors, error);
        } else {
            request->is_listed = true;
            request->next_failed = request->errors->failed;
            request->errors->failed = request;
        }
        oriel_mutex_unlock(&failures_mutex);
    }
    ompi_request_complete(&request->super, true);
    release(request);
}

oriel_request_t *oriel_request_create(struct ompi_win_t *win, oriel_pending_errors_t *errors)
{
    oriel_request_t *request = OBJ_NEW(oriel_request_t);
    if (request == NULL) {
        return NULL;
    }
    ORIEL_STORE(request->references, 2);
    OMPI_REQUEST_INIT(&request->super, false);
    request->super.req_type = OMPI_REQUEST_WIN;
    request->super.req_state = OMPI_REQUEST_ACTIVE;
    request->super.req_status = ompi_status_empty;
    request->super.req_mpi_object.win = win;
    request->super.req_free = free_for_program;
    request->completion = (oriel_completion_t){.callback = complete};
    request->errors = errors;
    request->is_listed = request->is_abandoned = false;
    return request;
}

void oriel_request_destroy(oriel_request_t *request)
{
    OBJ_DESTRUCT(request);
    free(request);
}
