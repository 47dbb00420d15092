/* Puts, gets, atomics and flushes, each a request that UCX completes later.
 *
 * Requests are numbered as they start, and stay in two lists in that order, their endpoint's and
 * that of all, until they complete. A flush of UCX's is a request like the others. So to flush is
 * to start one where there have been puts, and then to wait until the list has nothing that old.
 */
#include "opal/mca/btl/ucp/driver/btl_ucp.h"

#include "opal/runtime/opal_progress.h"

#include <stdlib.h>
#include <string.h>

typedef struct request {
    oriel_ucp_operation_t operation; /* of a flush, only the endpoint and perhaps a callback */
    oriel_ucp_key_t *key;            /* held; NULL for a flush */
    uint64_t number;
    int error;
    oriel_list_item_t in_endpoint, in_all;
    struct request *next; /* while free or completed */
} request_t;

static struct {
    mca_btl_base_module_t *btl;
    oriel_ucp_key_cache_t keys;
    uint64_t last_number;
    oriel_list_t requests;  /* newest first */
    oriel_list_t unflushed; /* endpoints */
    request_t *free;
    request_t *completed; /* their callbacks are due */
    int flush_error;      /* stays, since the puts are lost for good */
} rdma;

static void destroy_key(void *unpacked)
{
    ucp_rkey_destroy(unpacked);
}

bool oriel_ucp_rdma_start(mca_btl_base_module_t *btl, size_t max_keys)
{
    rdma.btl = btl;
    if (!oriel_ucp_key_cache_init(&rdma.keys, max_keys, destroy_key)) {
        oriel_ucp_fail("keep btl_ucp_max_keys keys", UCS_ERR_NO_MEMORY);
        return false;
    }
    return true;
}

static void push(request_t **stack, request_t *request)
{
    request->next = *stack;
    *stack = request;
}

static void free_requests(request_t **stack)
{
    while (*stack != NULL) {
        request_t *request = *stack;
        *stack = request->next;
        free(request);
    }
}

/* UCX wants keys destroyed before their endpoints. But if a user has left operations under way,
 * only closing the endpoints ends those, and their keys are left to the end of the process. */
void oriel_ucp_rdma_stop(void)
{
    if (rdma.requests.first == NULL) {
        oriel_ucp_key_cache_destroy(&rdma.keys);
    }
    oriel_ucp_endpoints_stop();
    rdma.unflushed = (oriel_list_t){0};
    free_requests(&rdma.completed);
    free_requests(&rdma.free);
}

/* NULL if memory runs out. */
static request_t *begin_request(const oriel_ucp_operation_t *operation, oriel_ucp_key_t *key)
{
    if (rdma.free == NULL && (rdma.free = calloc(1, sizeof *rdma.free)) == NULL) {
        return NULL;
    }
    request_t *request = rdma.free;
    rdma.free = request->next;
    *request = (request_t){.operation = *operation, .key = key, .number = ++rdma.last_number};
    oriel_list_prepend(&operation->endpoint->requests, &request->in_endpoint);
    oriel_list_prepend(&rdma.requests, &request->in_all);
    return request;
}

/* `stack` is where the request goes next. */
static void end_request(request_t *request, request_t **stack)
{
    oriel_list_remove(&request->operation.endpoint->requests, &request->in_endpoint);
    oriel_list_remove(&rdma.requests, &request->in_all);
    if (request->key != NULL) {
        oriel_ucp_key_release(&rdma.keys, request->key);
    }
    push(stack, request);
}

static void complete_operation(request_t *request, ucs_status_t status)
{
    const oriel_ucp_operation_t *operation = &request->operation;
    if (status != UCS_OK) {
        request->error = oriel_ucp_fail("complete an operation", status);
    } else if (operation->kind == ORIEL_UCP_ATOMIC) {
        memcpy(operation->local, &operation->result, operation->size);
    }
    end_request(request, &rdma.completed);
}

static void complete_flush(request_t *request, ucs_status_t status)
{
    if (status != UCS_OK) {
        request->error = rdma.flush_error = oriel_ucp_fail("complete its puts", status);
    }
    oriel_ucp_key_release_flushed(&rdma.keys, &request->operation.endpoint->put_keys,
                                  request->number);
    end_request(request,
                request->operation.callback.function != NULL ? &rdma.completed : &rdma.free);
}

static void on_completion(void *ucp_request, ucs_status_t status, void *user_data)
{
    request_t *request = user_data;
    (request->key != NULL ? complete_operation : complete_flush)(request, status);
    ucp_request_free(ucp_request);
}

static ucp_request_param_t param_for(request_t *request)
{
    return (ucp_request_param_t){.op_attr_mask =
                                     UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
                                 .cb.send = on_completion,
                                 .user_data = request};
}

/* Drops the lock around each callback, which may post again. Returns how many it called. */
static int run_callbacks(void)
{
    int count = 0;
    for (; rdma.completed != NULL; count++) {
        request_t *request = rdma.completed;
        oriel_ucp_operation_t done = request->operation;
        int error = request->error;
        rdma.completed = request->next;
        push(&rdma.free, request);
        oriel_ucp_unlock();
        if (done.callback.function != NULL) {
            done.callback.function(rdma.btl, done.endpoint, done.local, done.local_handle,
                                   done.callback.context, done.callback.data, error);
        }
        oriel_ucp_lock();
    }
    return count;
}

int oriel_ucp_progress(void)
{
    if (!oriel_ucp_trylock()) {
        return 0;
    }
    int events = (int) ucp_worker_progress(oriel_ucp.worker);
    events += run_callbacks();
    oriel_ucp_unlock();
    return events;
}

/* False if memory runs out. */
static bool post_flush(const oriel_ucp_operation_t *operation)
{
    oriel_ucp_endpoint_t *endpoint = operation->endpoint;
    request_t *request = begin_request(operation, NULL);
    if (request == NULL) {
        return false;
    }
    if (endpoint->needs_flush) {
        endpoint->needs_flush = false;
        oriel_list_remove(&rdma.unflushed, &endpoint->unflushed_item);
    }
    ucp_request_param_t param = param_for(request);
    ucs_status_ptr_t result = endpoint->failure == UCS_OK
                                  ? ucp_ep_flush_nbx(endpoint->connection, &param)
                                  : UCS_STATUS_PTR(endpoint->failure);
    if (!UCS_PTR_IS_PTR(result)) {
        complete_flush(request, UCS_PTR_STATUS(result));
    }
    return true;
}

static bool start_flush(oriel_ucp_endpoint_t *endpoint)
{
    return post_flush(&(oriel_ucp_operation_t){.endpoint = endpoint});
}

/* Flushing the worker would visit every peer and, over TCP, wait for ones that were only read. */
static bool start_all_flushes(void)
{
    bool started = true;
    while (started && rdma.unflushed.first != NULL) {
        started = start_flush(
            ORIEL_LIST_OWNER(rdma.unflushed.first, oriel_ucp_endpoint_t, unflushed_item));
    }
    return started;
}

/* The number of the oldest request on `endpoint`, or for NULL on any; UINT64_MAX if there is none.
 */
static uint64_t oldest_request(const oriel_ucp_endpoint_t *endpoint)
{
    const oriel_list_item_t *item = endpoint != NULL ? endpoint->requests.last : rdma.requests.last;
    if (item == NULL) {
        return UINT64_MAX;
    }
    return endpoint != NULL ? ORIEL_LIST_OWNER(item, request_t, in_endpoint)->number
                            : ORIEL_LIST_OWNER(item, request_t, in_all)->number;
}

int oriel_ucp_flush(mca_btl_base_module_t *btl, oriel_ucp_endpoint_t *endpoint)
{
    (void) btl;
    oriel_ucp_lock();
    bool started =
        endpoint != NULL ? !endpoint->needs_flush || start_flush(endpoint) : start_all_flushes();
    uint64_t last = rdma.last_number;
    for (unsigned attempts = 0; oldest_request(endpoint) <= last;) {
        if (ucp_worker_progress(oriel_ucp.worker) == 0) {
            oriel_ucp_unlock();
            /* The peer may need this core to answer. */
            oriel_spin_back_off(opal_progress_yield_when_idle ? ORIEL_SPINS_BEFORE_YIELD
                                                              : attempts++);
            oriel_ucp_lock();
        }
    }
    int error = started ? rdma.flush_error : OPAL_ERR_OUT_OF_RESOURCE;
    run_callbacks();
    oriel_ucp_unlock();
    return error;
}

/* Leaves *key NULL on failure. */
static int hold_key(oriel_ucp_endpoint_t *endpoint, const oriel_ucp_handle_t *handle,
                    oriel_ucp_key_t **key)
{
    int error = oriel_ucp_connect(endpoint);
    if (error != OPAL_SUCCESS
        || (*key = oriel_ucp_key_find(&rdma.keys, endpoint, handle->serial)) != NULL) {
        return error;
    }
    if (!oriel_ucp_key_cache_has_room(&rdma.keys)) {
        (void) start_all_flushes();
        return OPAL_ERR_OUT_OF_RESOURCE;
    }
    ucp_rkey_h unpacked = NULL;
    ucs_status_t status =
        ucp_ep_rkey_unpack(endpoint->connection, oriel_ucp_packed_key(handle), &unpacked);
    if (status != UCS_OK) {
        return oriel_ucp_fail("unpack a key", status);
    }
    *key = oriel_ucp_key_add(&rdma.keys, endpoint, handle->serial, unpacked);
    return OPAL_SUCCESS;
}

/* UCX reads an atomic's operands until it completes, so it gets the request's own copies. */
static ucs_status_ptr_t hand_to_ucx(request_t *request)
{
    oriel_ucp_operation_t *operation = &request->operation;
    ucp_ep_h connection = operation->endpoint->connection;
    ucp_rkey_h key = request->key->unpacked;
    ucp_request_param_t param = param_for(request);
    ucs_status_t status = operation->is_fenced ? ucp_worker_fence(oriel_ucp.worker) : UCS_OK;
    if (status != UCS_OK) {
        return UCS_STATUS_PTR(status);
    }
    if (operation->kind == ORIEL_UCP_ATOMIC) {
        param.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER;
        param.datatype = ucp_dt_make_contig(operation->size);
        param.reply_buffer = &operation->result;
        return ucp_atomic_op_nbx(connection, operation->atomic, &operation->operand, 1,
                                 operation->remote, key, &param);
    }
    if (operation->local_handle != NULL) {
        param.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
        param.memh = oriel_ucp_mapping_of(operation->local_handle);
    }
    void *local = operation->local;
    return operation->kind == ORIEL_UCP_PUT
               ? ucp_put_nbx(connection, local, operation->size, operation->remote, key, &param)
               : ucp_get_nbx(connection, local, operation->size, operation->remote, key, &param);
}

/* Takes over the hold on the key. */
static int start_operation(const oriel_ucp_operation_t *operation, oriel_ucp_key_t *key)
{
    oriel_ucp_endpoint_t *endpoint = operation->endpoint;
    request_t *request = begin_request(operation, key);
    if (request == NULL) {
        oriel_ucp_key_release(&rdma.keys, key);
        return OPAL_ERR_OUT_OF_RESOURCE;
    }
    if (operation->kind == ORIEL_UCP_PUT) {
        oriel_ucp_key_hold_for_put(key, &endpoint->put_keys, request->number);
        if (!endpoint->needs_flush) {
            endpoint->needs_flush = true;
            oriel_list_prepend(&rdma.unflushed, &endpoint->unflushed_item);
        }
    }
    ucs_status_ptr_t result = hand_to_ucx(request);
    if (UCS_PTR_IS_ERR(result)) {
        end_request(request, &rdma.free);
        return oriel_ucp_fail("start an operation", UCS_PTR_STATUS(result));
    }
    if (result == NULL) {
        complete_operation(request, UCS_OK);
    }
    return OPAL_SUCCESS;
}

int oriel_ucp_post(const oriel_ucp_operation_t *operation, const oriel_ucp_handle_t *remote_handle)
{
    oriel_ucp_key_t *key = NULL;
    oriel_ucp_lock();
    bool is_flush = operation->kind == ORIEL_UCP_PUT && operation->size == 0;
    int error = is_flush ? oriel_ucp_connect(operation->endpoint)
                         : hold_key(operation->endpoint, remote_handle, &key);
    if (key != NULL) {
        error = start_operation(operation, key);
    } else if (is_flush && error == OPAL_SUCCESS && !post_flush(operation)) {
        error = OPAL_ERR_OUT_OF_RESOURCE;
    }
    oriel_ucp_unlock();
    return error;
}
