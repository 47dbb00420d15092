/* The BTL module: the host's calls as work requests, and the order of start and stop. */
#include "opal/mca/btl/verbs/verbs.h"

#include "opal/mca/btl/verbs/device.h"
#include "opal/mca/btl/verbs/queue.h"
#include "opal/mca/btl/verbs/service.h"
#include "opal/mca/common/oriel/compat/btl_gpu.h"
#include "opal/runtime/opal_progress.h"
#include "opal/util/output.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>

enum { MAX_TRANSFER_BYTES = 1 << 30 };

typedef oriel_verbs_endpoint_t endpoint_t;
typedef oriel_verbs_handle_t handle_t;

static oriel_btl_module_t module;

/* Serializes starting. */
static pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic enum { NOT_STARTED, STARTED, UNABLE } phase;

static bool start(void)
{
    const char *step = NULL;
    int error = oriel_verbs_device_open(&step);
    if (error == 0) {
        step = "start its thread";
        error = oriel_verbs_service_start();
    }
    if (error != 0) {
        oriel_verbs_device_close();
        /* The caller sees a failed registration, and warns once for the job of `ulimit -l`. */
        if (error == ENOMEM) {
            oriel_verbs_trace("cannot %s: too little memory can be locked", step);
        } else {
            opal_output(0, "Oriel: btl verbs cannot %s on %s: %s", step, oriel_verbs_port.device,
                        strerror(error));
        }
        return false;
    }
    oriel_verbs_queue_start(&module.super);
    module.super.btl_put_local_registration_threshold = oriel_verbs_device.max_inline;
    module.super.btl_component->btl_progress = oriel_verbs_progress;
    opal_progress_register(oriel_verbs_progress);
    return true;
}

static bool is_started(void)
{
    if (phase == NOT_STARTED) {
        pthread_mutex_lock(&start_lock);
        if (phase == NOT_STARTED) {
            phase = start() ? STARTED : UNABLE;
        }
        pthread_mutex_unlock(&start_lock);
    }
    return phase == STARTED;
}

static int finalize(mca_btl_base_module_t *btl)
{
    if (atomic_exchange(&phase, NOT_STARTED) == STARTED) {
        opal_progress_unregister(oriel_verbs_progress);
        btl->btl_component->btl_progress = NULL;
        oriel_verbs_service_stop();
    }
    oriel_verbs_endpoints_destroy();
    oriel_verbs_device_close();
    return OPAL_SUCCESS;
}

static handle_t *register_memory(mca_btl_base_module_t *btl, endpoint_t *endpoint, void *base,
                                 size_t size, uint32_t access)
{
    (void) btl, (void) endpoint;
    return is_started() ? oriel_verbs_register(base, size, access) : NULL;
}

static bool is_ready(const endpoint_t *endpoint)
{
    return atomic_load_explicit(&endpoint->state, memory_order_acquire) == ORIEL_VERBS_READY;
}

__attribute__((noinline)) static int connect_first(endpoint_t *endpoint, const handle_t *remote)
{
    if (!is_started()) {
        return OPAL_ERR_UNREACH;
    }
    oriel_verbs_connect(endpoint, remote->listener);
    return OPAL_ERR_OUT_OF_RESOURCE;
}

static unsigned fence_of(int flags)
{
    return flags & ORIEL_BTL_FENCE ? IBV_SEND_FENCE : 0;
}

/* Only data without a handle goes inline: the processor copies it, and could not from a GPU. */
static int transfer(enum ibv_wr_opcode opcode, endpoint_t *endpoint, const oriel_btl_iovec_t *local,
                    size_t count, uint64_t remote, const handle_t *remote_handle, int flags,
                    oriel_verbs_work_t work)
{
    if (!is_ready(endpoint)) {
        return connect_first(endpoint, remote_handle);
    }
    if (count == 0 || count > module.max_iovecs) {
        return OPAL_ERR_BAD_PARAM;
    }
    struct ibv_sge blocks[ORIEL_VERBS_MAX_IOVECS];
    size_t size = 0;
    bool is_inline = false;
    for (size_t i = 0; i < count; i++) {
        blocks[i] = (struct ibv_sge){(uintptr_t) local[i].address, (uint32_t) local[i].length,
                                     local[i].handle != NULL ? local[i].handle->lkey : 0};
        size += local[i].length;
        is_inline |= local[i].handle == NULL && local[i].length != 0;
    }
    if (size > module.super.btl_put_limit
        || (is_inline && (opcode != IBV_WR_RDMA_WRITE || size > oriel_verbs_device.max_inline))) {
        return OPAL_ERR_BAD_PARAM;
    }
    /* To some devices, a block of length 0 is one of 2 GiB. */
    struct ibv_send_wr request = {.sg_list = blocks,
                                  .num_sge = size != 0 ? (int) count : 0,
                                  .opcode = opcode,
                                  .send_flags = fence_of(flags) | (is_inline ? IBV_SEND_INLINE : 0),
                                  .wr.rdma = {remote, remote_handle->rkey}};
    work.local = local->address;
    work.local_handle = local->handle;
    return oriel_verbs_post(endpoint, &request, size, &work);
}

static int put_iovec(mca_btl_base_module_t *btl, endpoint_t *endpoint,
                     const oriel_btl_iovec_t *local, size_t count, uint64_t remote,
                     handle_t *remote_handle, int flags, mca_btl_base_rdma_completion_fn_t callback,
                     void *context, void *data)
{
    (void) btl;
    return transfer(IBV_WR_RDMA_WRITE, endpoint, local, count, remote, remote_handle, flags,
                    (oriel_verbs_work_t){.callback = callback, .context = context, .data = data});
}

static int get_iovec(mca_btl_base_module_t *btl, endpoint_t *endpoint,
                     const oriel_btl_iovec_t *local, size_t count, uint64_t remote,
                     handle_t *remote_handle, int flags, mca_btl_base_rdma_completion_fn_t callback,
                     void *context, void *data)
{
    (void) btl;
    return transfer(IBV_WR_RDMA_READ, endpoint, local, count, remote, remote_handle, flags,
                    (oriel_verbs_work_t){.callback = callback, .context = context, .data = data});
}

static int put(mca_btl_base_module_t *btl, endpoint_t *endpoint, void *local, uint64_t remote,
               handle_t *local_handle, handle_t *remote_handle, size_t size, int flags, int order,
               mca_btl_base_rdma_completion_fn_t callback, void *context, void *data)
{
    (void) order;
    return put_iovec(btl, endpoint, &(oriel_btl_iovec_t){local, size, local_handle}, 1, remote,
                     remote_handle, flags, callback, context, data);
}

static int get(mca_btl_base_module_t *btl, endpoint_t *endpoint, void *local, uint64_t remote,
               handle_t *local_handle, handle_t *remote_handle, size_t size, int flags, int order,
               mca_btl_base_rdma_completion_fn_t callback, void *context, void *data)
{
    (void) order;
    return get_iovec(btl, endpoint, &(oriel_btl_iovec_t){local, size, local_handle}, 1, remote,
                     remote_handle, flags, callback, context, data);
}

/* `request` has the opcode, the operands and the remote address. Without a local address in `work`,
 * the result is dropped. Operands and results are in the processor's byte order. */
static int post_atomic(endpoint_t *endpoint, struct ibv_send_wr request,
                       const handle_t *remote_handle, int flags, oriel_verbs_work_t work)
{
    if (flags & (MCA_BTL_ATOMIC_FLAG_32BIT | MCA_BTL_ATOMIC_FLAG_FLOAT)) {
        return OPAL_ERR_NOT_SUPPORTED;
    }
    if (request.wr.atomic.remote_addr % sizeof(uint64_t) != 0
        || (work.local != NULL && work.local_handle == NULL)) {
        return OPAL_ERR_BAD_PARAM;
    }
    if (!is_ready(endpoint)) {
        return connect_first(endpoint, remote_handle);
    }
    const oriel_verbs_buffer_t *sink = &oriel_verbs_device.sink;
    struct ibv_sge result = {(uintptr_t) (work.local != NULL ? work.local : sink->bytes),
                             sizeof(uint64_t),
                             (work.local != NULL ? work.local_handle : sink->handle)->lkey};
    request.sg_list = &result;
    request.num_sge = 1;
    request.send_flags = fence_of(flags);
    request.wr.atomic.rkey = remote_handle->rkey;
    return oriel_verbs_post(endpoint, &request, sizeof(uint64_t), &work);
}

static int fetch_and_op(mca_btl_base_module_t *btl, endpoint_t *endpoint, void *local,
                        uint64_t remote, handle_t *local_handle, handle_t *remote_handle,
                        mca_btl_base_atomic_op_t op, uint64_t operand, int flags, int order,
                        mca_btl_base_rdma_completion_fn_t callback, void *context, void *data)
{
    (void) btl, (void) order;
    if (op != MCA_BTL_ATOMIC_ADD) {
        return OPAL_ERR_NOT_SUPPORTED;
    }
    struct ibv_send_wr request = {.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
                                  .wr.atomic = {.remote_addr = remote, .compare_add = operand}};
    return post_atomic(endpoint, request, remote_handle, flags,
                       (oriel_verbs_work_t){callback, local, local_handle, context, data, false});
}

static int atomic_op(mca_btl_base_module_t *btl, endpoint_t *endpoint, uint64_t remote,
                     handle_t *remote_handle, mca_btl_base_atomic_op_t op, uint64_t operand,
                     int flags, int order, mca_btl_base_rdma_completion_fn_t callback,
                     void *context, void *data)
{
    return fetch_and_op(btl, endpoint, NULL, remote, NULL, remote_handle, op, operand, flags, order,
                        callback, context, data);
}

static int compare_swap(mca_btl_base_module_t *btl, endpoint_t *endpoint, void *local,
                        uint64_t remote, handle_t *local_handle, handle_t *remote_handle,
                        uint64_t compare, uint64_t value, int flags, int order,
                        mca_btl_base_rdma_completion_fn_t callback, void *context, void *data)
{
    (void) btl, (void) order;
    struct ibv_send_wr request = {
        .opcode = IBV_WR_ATOMIC_CMP_AND_SWP,
        .wr.atomic = {.remote_addr = remote, .compare_add = compare, .swap = value}};
    return post_atomic(endpoint, request, remote_handle, flags,
                       (oriel_verbs_work_t){callback, local, local_handle, context, data, false});
}

/* With no send, pml ob1 leaves it alone; with no bandwidth, the other BTLs keep their weights. */
mca_btl_base_module_t *oriel_verbs_module_init(mca_btl_base_component_t *component)
{
    size_t limit = oriel_verbs_min(oriel_verbs_port.state.max_msg_sz, MAX_TRANSFER_BYTES);
    module = (oriel_btl_module_t){
        .super = {.btl_component = component,
                  .btl_exclusivity = MCA_BTL_EXCLUSIVITY_LOW,
                  .btl_flags = MCA_BTL_FLAGS_RDMA | MCA_BTL_FLAGS_ATOMIC_OPS
                               | MCA_BTL_FLAGS_ATOMIC_FOPS | ORIEL_BTL_REMOTE_COMPLETION
                               | ORIEL_BTL_TAKES_GPU | ORIEL_BTL_FLAGS_EXTENDED,
                  .btl_atomic_flags = MCA_BTL_ATOMIC_SUPPORTS_ADD | MCA_BTL_ATOMIC_SUPPORTS_CSWAP,
                  .btl_registration_handle_size = sizeof(handle_t),
                  .btl_put_limit = limit,
                  .btl_get_limit = limit,
                  .btl_add_procs = oriel_verbs_add_procs,
                  .btl_del_procs = oriel_verbs_del_procs,
                  .btl_finalize = finalize,
                  .btl_put = put,
                  .btl_get = get,
                  .btl_atomic_op = atomic_op,
                  .btl_atomic_fop = fetch_and_op,
                  .btl_atomic_cswap = compare_swap,
                  .btl_register_mem = register_memory,
                  .btl_deregister_mem = oriel_verbs_deregister},
        .capabilities = ORIEL_BTL_ORDERED,
        .max_iovecs = oriel_verbs_max_iovecs(),
        .put_iovec = put_iovec,
        .get_iovec = get_iovec};
    return &module.super;
}
