#include "opal/mca/btl/ucp/driver/queue.h"

#include "opal/mca/btl/ucp/key_cache.h"
#include "opal/runtime/opal_progress.h"

#include <stdlib.h>

typedef struct operation {
    oriel_ucp_work_t work; /* UCX may read the operand until completion */
    oriel_ucp_key_t *key;
    int error;
    struct operation *next;
} operation_t;

static struct {
    mca_btl_base_module_t *btl;
    oriel_ucp_key_cache_t keys;
    operation_t *spare;
    operation_t *finished; /* their callbacks are due */
    oriel_ucp_endpoint_t *unflushed;
    size_t requests; /* operations and flushes that UCX has not completed */
    int flush_error; /* stays, since the puts are lost for good */
} queue;

static void destroy_key(void *unpacked)
{
    ucp_rkey_destroy(unpacked);
}

bool oriel_ucp_queue_start(mca_btl_base_module_t *btl, size_t max_keys)
{
    queue.btl = btl;
    if (!oriel_ucp_key_cache_init(&queue.keys, max_keys, destroy_key)) {
        oriel_ucp_fail("keep btl_ucp_max_keys keys", UCS_ERR_NO_MEMORY);
        return false;
    }
    return true;
}

static void free_operations(operation_t **list)
{
    while (*list != NULL) {
        operation_t *operation = *list;
        *list = operation->next;
        free(operation);
    }
}

/* UCX wants keys destroyed before their endpoints. But if a user has left operations under way,
 * only closing the endpoints ends those, and their keys are left to the end of the process. */
void oriel_ucp_queue_stop(void)
{
    if (queue.requests == 0) {
        oriel_ucp_key_cache_destroy(&queue.keys);
    }
    oriel_ucp_endpoints_stop();
    queue.unflushed = NULL;
    free_operations(&queue.finished);
    free_operations(&queue.spare);
}

static void push(operation_t **list, operation_t *operation)
{
    operation->next = *list;
    *list = operation;
}

static void finish(operation_t *operation, ucs_status_t status)
{
    operation->error =
        status == UCS_OK ? OPAL_SUCCESS : oriel_ucp_fail("complete an operation", status);
    oriel_ucp_key_release(&queue.keys, operation->key);
    push(&queue.finished, operation);
}

static void on_operation_done(void *request, ucs_status_t status, void *operation)
{
    queue.requests--;
    finish(operation, status);
    ucp_request_free(request);
}

/* Drops the lock around each callback, which may post again. Returns how many it called. */
static int call_back(void)
{
    int count = 0;
    for (; queue.finished != NULL; count++) {
        operation_t done = *queue.finished;
        push(&queue.spare, queue.finished);
        queue.finished = done.next;
        oriel_ucp_leave();
        if (done.work.callback.function != NULL) {
            done.work.callback.function(queue.btl, done.work.endpoint, done.work.local,
                                        done.work.local_handle, done.work.callback.context,
                                        done.work.callback.data, done.error);
        }
        oriel_ucp_enter();
    }
    return count;
}

int oriel_ucp_progress(void)
{
    if (!oriel_ucp_try_enter()) {
        return 0;
    }
    int events = (int) ucp_worker_progress(oriel_ucp.worker);
    events += call_back();
    oriel_ucp_leave();
    return events;
}

static void end_flush(ucs_status_t status)
{
    if (status != UCS_OK) {
        queue.flush_error = oriel_ucp_fail("complete its puts", status);
    }
}

static void on_flush_done(void *request, ucs_status_t status, void *unused)
{
    (void) unused;
    queue.requests--;
    end_flush(status);
    ucp_request_free(request);
}

/* Flushing the worker would visit every peer and, over TCP, wait for ones that were only read. */
static void begin_flushes(void)
{
    const ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK,
                                       .cb.send = on_flush_done};
    for (; queue.unflushed != NULL; queue.unflushed = queue.unflushed->next_unflushed) {
        oriel_ucp_endpoint_t *endpoint = queue.unflushed;
        endpoint->has_unflushed_puts = false;
        ucs_status_ptr_t request = endpoint->failure == UCS_OK
                                       ? ucp_ep_flush_nbx(endpoint->connection, &param)
                                       : UCS_STATUS_PTR(endpoint->failure);
        if (UCS_PTR_IS_PTR(request)) {
            queue.requests++;
        } else {
            end_flush(UCS_PTR_STATUS(request));
        }
    }
}

/* Drops the lock while it waits. */
static int flush(void)
{
    uint64_t puts = queue.keys.puts;
    begin_flushes();
    for (unsigned attempts = 0; queue.requests > 0;) {
        if (ucp_worker_progress(oriel_ucp.worker) == 0) {
            oriel_ucp_leave();
            /* The peer may need this core to answer. */
            oriel_spin_back_off(opal_progress_yield_when_idle ? ORIEL_SPINS_BEFORE_YIELD
                                                              : attempts++);
            oriel_ucp_enter();
        }
    }
    oriel_ucp_key_note_flush(&queue.keys, puts);
    return queue.flush_error;
}

int oriel_ucp_flush(mca_btl_base_module_t *btl, oriel_ucp_endpoint_t *endpoint)
{
    (void) btl, (void) endpoint;
    oriel_ucp_enter();
    int error = flush();
    call_back();
    oriel_ucp_leave();
    return error;
}

static int unpack_key(oriel_ucp_endpoint_t *endpoint, const oriel_ucp_handle_t *handle,
                      oriel_ucp_key_t **key)
{
    ucp_rkey_h unpacked = NULL;
    ucs_status_t status =
        ucp_ep_rkey_unpack(endpoint->connection, oriel_ucp_packed_key(handle), &unpacked);
    if (status != UCS_OK) {
        return oriel_ucp_fail("unpack a key", status);
    }
    *key = oriel_ucp_key_add(&queue.keys, endpoint, handle->serial, unpacked);
    return OPAL_SUCCESS;
}

/* Leaves *key NULL on failure. A flush lets other threads in, so all is looked at again after it.
 */
static int hold_key(oriel_ucp_endpoint_t *endpoint, const oriel_ucp_handle_t *handle,
                    oriel_ucp_key_t **key)
{
    int error = OPAL_SUCCESS;
    while (error == OPAL_SUCCESS && (error = oriel_ucp_connect(endpoint)) == OPAL_SUCCESS
           && (*key = oriel_ucp_key_find(&queue.keys, endpoint, handle->serial)) == NULL) {
        switch (oriel_ucp_key_room(&queue.keys)) {
        case ORIEL_UCP_HAS_ROOM:
            return unpack_key(endpoint, handle, key);
        case ORIEL_UCP_ALL_HELD:
            return OPAL_ERR_OUT_OF_RESOURCE;
        case ORIEL_UCP_NEEDS_FLUSH:
            error = flush();
        }
    }
    return error;
}

static ucs_status_ptr_t hand_to_ucx(operation_t *operation)
{
    const oriel_ucp_work_t *work = &operation->work;
    ucp_ep_h connection = work->endpoint->connection;
    ucp_rkey_h key = operation->key->unpacked;
    ucp_request_param_t param = {.op_attr_mask =
                                     UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
                                 .cb.send = on_operation_done,
                                 .user_data = operation};
    if (work->kind == ORIEL_UCP_ATOMIC) {
        param.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER;
        param.datatype = ucp_dt_make_contig(work->size);
        param.reply_buffer = work->local;
        return ucp_atomic_op_nbx(connection, work->atomic, &work->operand, 1, work->remote, key,
                                 &param);
    }
    if (work->local_handle != NULL) {
        param.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
        param.memh = oriel_ucp_mapping_of(work->local_handle);
    }
    return work->kind == ORIEL_UCP_PUT
               ? ucp_put_nbx(connection, work->local, work->size, work->remote, key, &param)
               : ucp_get_nbx(connection, work->local, work->size, work->remote, key, &param);
}

static void note_put(oriel_ucp_endpoint_t *endpoint, oriel_ucp_key_t *key)
{
    oriel_ucp_key_note_put(&queue.keys, key);
    if (!endpoint->has_unflushed_puts) {
        endpoint->has_unflushed_puts = true;
        endpoint->next_unflushed = queue.unflushed;
        queue.unflushed = endpoint;
    }
}

/* On success the operation has taken over the hold on the key. */
static int issue(const oriel_ucp_work_t *work, oriel_ucp_key_t *key)
{
    if (queue.spare == NULL && (queue.spare = calloc(1, sizeof *queue.spare)) == NULL) {
        return OPAL_ERR_OUT_OF_RESOURCE;
    }
    operation_t *operation = queue.spare;
    queue.spare = operation->next;
    *operation = (operation_t){.work = *work, .key = key};
    /* Counted first, in case UCX calls back before it returns. */
    queue.requests++;
    ucs_status_ptr_t request = hand_to_ucx(operation);
    queue.requests -= !UCS_PTR_IS_PTR(request);
    if (UCS_PTR_IS_ERR(request)) {
        push(&queue.spare, operation);
        return oriel_ucp_fail("start an operation", UCS_PTR_STATUS(request));
    }
    if (work->kind == ORIEL_UCP_PUT) {
        note_put(work->endpoint, key);
    }
    if (request == NULL) {
        finish(operation, UCS_OK);
    }
    return OPAL_SUCCESS;
}

int oriel_ucp_post(const oriel_ucp_work_t *work, const oriel_ucp_handle_t *remote_handle)
{
    oriel_ucp_key_t *key = NULL;
    oriel_ucp_enter();
    int error = hold_key(work->endpoint, remote_handle, &key);
    if (key != NULL && (error = issue(work, key)) != OPAL_SUCCESS) {
        oriel_ucp_key_release(&queue.keys, key);
    }
    oriel_ucp_leave();
    return error;
}
