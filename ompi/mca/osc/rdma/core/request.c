#include "ompi/mca/osc/rdma/core/request.h"

#include "ompi/mca/osc/rdma/core/progress.h"

static OBJ_CLASS_INSTANCE(oriel_request_t, ompi_request_t, NULL, NULL);

int oriel_errors_take(oriel_pending_errors_t *errors)
{
    for (oriel_request_t *request = errors->failed; request != NULL; request = request->next) {
        oriel_errors_add(errors, request->super.req_status.MPI_ERROR);
        request->listed = NULL;
    }
    int error = errors->first;
    *errors = (oriel_pending_errors_t){0};
    return error;
}

void oriel_request_destroy(oriel_request_t *request)
{
    if (request->listed != NULL) {
        oriel_request_t **link = &request->listed->failed;
        while (*link != request) {
            link = &(*link)->next;
        }
        *link = request->next;
    }
    OMPI_REQUEST_FINI(&request->super);
    OBJ_RELEASE(request);
}

static int free_for_user(ompi_request_t **handle)
{
    oriel_request_t *request = (oriel_request_t *) *handle;
    oriel_enter();
    if (REQUEST_COMPLETE(&request->super)) {
        oriel_request_destroy(request);
    } else {
        request->abandoned = true;
    }
    oriel_leave();
    *handle = MPI_REQUEST_NULL;
    return OMPI_SUCCESS;
}

oriel_request_t *oriel_request_create(struct ompi_win_t *win)
{
    oriel_request_t *request = OBJ_NEW(oriel_request_t);
    if (request == NULL) {
        return NULL;
    }
    OMPI_REQUEST_INIT(&request->super, false);
    request->super.req_type = OMPI_REQUEST_WIN;
    request->super.req_state = OMPI_REQUEST_ACTIVE;
    request->super.req_status = ompi_status_empty;
    request->super.req_mpi_object.win = win;
    request->super.req_free = free_for_user;
    request->next = NULL;
    request->abandoned = false;
    request->listed = NULL;
    return request;
}

void oriel_request_complete(oriel_request_t *request, oriel_pending_errors_t *errors)
{
    int error = request->super.req_status.MPI_ERROR;
    if (request->abandoned) {
        oriel_errors_add(errors, error);
        oriel_request_destroy(request);
        return;
    }
    if (error != MPI_SUCCESS) {
        request->listed = errors;
        request->next = errors->failed;
        errors->failed = request;
    }
    ompi_request_complete(&request->super, true);
}
