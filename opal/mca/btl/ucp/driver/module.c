/* The BTL module: Open MPI's calls in the driver's terms, and the order of start and stop. */
#include "opal/mca/btl/ucp/driver/btl_ucp.h"

#include "opal/mca/common/oriel/btl_extensions.h"
#include "opal/mca/common/oriel/compat/btl.h"
#include "opal/runtime/opal_progress.h"

static atomic_bool is_polled;

static int post(oriel_ucp_operation_t operation, oriel_ucp_endpoint_t *endpoint, void *local,
                uint64_t remote, oriel_ucp_handle_t *local_handle,
                oriel_ucp_handle_t *remote_handle, int flags)
{
    operation.is_fenced = flags & ORIEL_BTL_FENCE;
    operation.endpoint = endpoint;
    operation.local = local;
    operation.local_handle = local_handle;
    operation.remote = remote;
    return oriel_ucp_post(&operation, remote_handle);
}

static int put(mca_btl_base_module_t *btl, oriel_ucp_endpoint_t *endpoint, void *local,
               uint64_t remote, oriel_ucp_handle_t *local_handle, oriel_ucp_handle_t *remote_handle,
               size_t size, int flags, int order, mca_btl_base_rdma_completion_fn_t callback,
               void *context, void *data)
{
    (void) btl, (void) order;
    oriel_ucp_operation_t operation = {
        .kind = ORIEL_UCP_PUT, .size = size, .callback = {callback, context, data}};
    return post(operation, endpoint, local, remote, local_handle, remote_handle, flags);
}

static int get(mca_btl_base_module_t *btl, oriel_ucp_endpoint_t *endpoint, void *local,
               uint64_t remote, oriel_ucp_handle_t *local_handle, oriel_ucp_handle_t *remote_handle,
               size_t size, int flags, int order, mca_btl_base_rdma_completion_fn_t callback,
               void *context, void *data)
{
    (void) btl, (void) order;
    oriel_ucp_operation_t operation = {
        .kind = ORIEL_UCP_GET, .size = size, .callback = {callback, context, data}};
    return post(operation, endpoint, local, remote, local_handle, remote_handle, flags);
}

static size_t width_of(int flags)
{
    return flags & MCA_BTL_ATOMIC_FLAG_32BIT ? sizeof(uint32_t) : sizeof(uint64_t);
}

static oriel_ucp_word_t word_of(uint64_t value, int flags)
{
    return flags & MCA_BTL_ATOMIC_FLAG_32BIT ? (oriel_ucp_word_t){.narrow = (uint32_t) value}
                                             : (oriel_ucp_word_t){.wide = value};
}

/* UCP_ATOMIC_OP_LAST if UCX has none. */
static ucp_atomic_op_t atomic_for(mca_btl_base_atomic_op_t op)
{
    switch (op) {
    case MCA_BTL_ATOMIC_ADD:
        return UCP_ATOMIC_OP_ADD;
    case MCA_BTL_ATOMIC_AND:
        return UCP_ATOMIC_OP_AND;
    case MCA_BTL_ATOMIC_OR:
        return UCP_ATOMIC_OP_OR;
    case MCA_BTL_ATOMIC_XOR:
        return UCP_ATOMIC_OP_XOR;
    case MCA_BTL_ATOMIC_SWAP:
        return UCP_ATOMIC_OP_SWAP;
    default:
        return UCP_ATOMIC_OP_LAST;
    }
}

static int fetch_and_op(mca_btl_base_module_t *btl, oriel_ucp_endpoint_t *endpoint, void *local,
                        uint64_t remote, oriel_ucp_handle_t *local_handle,
                        oriel_ucp_handle_t *remote_handle, mca_btl_base_atomic_op_t op,
                        uint64_t operand, int flags, int order,
                        mca_btl_base_rdma_completion_fn_t callback, void *context, void *data)
{
    (void) btl, (void) order;
    oriel_ucp_operation_t operation = {.kind = ORIEL_UCP_ATOMIC,
                                       .atomic = atomic_for(op),
                                       .operand = word_of(operand, flags),
                                       .size = width_of(flags),
                                       .callback = {callback, context, data}};
    if (operation.atomic == UCP_ATOMIC_OP_LAST || (flags & MCA_BTL_ATOMIC_FLAG_FLOAT)) {
        return OPAL_ERR_NOT_SUPPORTED;
    }
    return post(operation, endpoint, local, remote, local_handle, remote_handle, flags);
}

static int compare_swap(mca_btl_base_module_t *btl, oriel_ucp_endpoint_t *endpoint, void *local,
                        uint64_t remote, oriel_ucp_handle_t *local_handle,
                        oriel_ucp_handle_t *remote_handle, uint64_t compare, uint64_t value,
                        int flags, int order, mca_btl_base_rdma_completion_fn_t callback,
                        void *context, void *data)
{
    (void) btl, (void) order;
    oriel_ucp_operation_t operation = {.kind = ORIEL_UCP_ATOMIC,
                                       .atomic = UCP_ATOMIC_OP_CSWAP,
                                       .operand = word_of(compare, flags),
                                       .result = word_of(value, flags),
                                       .size = width_of(flags),
                                       .callback = {callback, context, data}};
    return post(operation, endpoint, local, remote, local_handle, remote_handle, flags);
}

/* Peers need this worker polled, to connect and wherever UCX emulates RMA. None can reach it
 * without a handle, so until the first one the progress loop is spared. */
static oriel_ucp_handle_t *register_memory(mca_btl_base_module_t *btl,
                                           oriel_ucp_endpoint_t *endpoint, void *base, size_t size,
                                           uint32_t access)
{
    (void) endpoint;
    if (!atomic_load(&is_polled) && !atomic_exchange(&is_polled, true)) {
        btl->btl_component->btl_progress = oriel_ucp_progress;
        opal_progress_register(oriel_ucp_progress);
    }
    return oriel_ucp_register(base, size, access);
}

static int finalize(mca_btl_base_module_t *btl)
{
    if (atomic_exchange(&is_polled, false)) {
        opal_progress_unregister(oriel_ucp_progress);
        btl->btl_component->btl_progress = NULL;
    }
    oriel_ucp_rdma_stop();
    oriel_ucp_registration_stop();
    oriel_ucp_worker_stop();
    return OPAL_SUCCESS;
}

/* With no send, pml ob1 leaves it alone; with no bandwidth, the other BTLs keep their weights.
 * Under pml_ob1_use_all_rdma, ob1 would take a put's callback for the data's arrival. */
static mca_btl_base_module_t module = {
    .btl_exclusivity = MCA_BTL_EXCLUSIVITY_LOW,
    .btl_flags = MCA_BTL_FLAGS_RDMA | MCA_BTL_FLAGS_ATOMIC_FOPS | MCA_BTL_FLAGS_RDMA_FLUSH,
    .btl_atomic_flags = MCA_BTL_ATOMIC_SUPPORTS_ADD | MCA_BTL_ATOMIC_SUPPORTS_AND
                        | MCA_BTL_ATOMIC_SUPPORTS_OR | MCA_BTL_ATOMIC_SUPPORTS_XOR
                        | MCA_BTL_ATOMIC_SUPPORTS_SWAP | MCA_BTL_ATOMIC_SUPPORTS_CSWAP
                        | MCA_BTL_ATOMIC_SUPPORTS_32BIT,
    .btl_put_limit = SIZE_MAX,
    .btl_get_limit = SIZE_MAX,
    .btl_add_procs = oriel_ucp_add_procs,
    .btl_del_procs = oriel_ucp_del_procs,
    .btl_finalize = finalize,
    .btl_put = put,
    .btl_get = get,
    .btl_atomic_fop = fetch_and_op,
    .btl_atomic_cswap = compare_swap,
    .btl_flush = oriel_ucp_flush,
    .btl_register_mem = register_memory,
    .btl_deregister_mem = oriel_ucp_deregister,
};

static mca_btl_base_module_t *start(mca_btl_base_component_t *component,
                                    const oriel_ucp_settings_t *settings)
{
    module.btl_component = component;
    if (!oriel_ucp_worker_start(settings)) {
        return NULL;
    }
    if (!oriel_ucp.has_device_atomics) {
        module.btl_flags |= ORIEL_BTL_EMULATES_RDMA;
    }
    /* UCX's fence does not wait where all operations are messages on one TCP connection. Under
     * the new protocols it is a flush, and on an adapter it does not order emulated atomics. */
    if (!oriel_ucp.uses_new_protocols && oriel_ucp.transports.pinning_mds == 0) {
        module.btl_flags |= ORIEL_BTL_FENCES_WRITES;
    }
    if (oriel_ucp.copies_local_buffers) {
        module.btl_put_local_registration_threshold = SIZE_MAX;
        module.btl_get_local_registration_threshold = SIZE_MAX;
    }
    module.btl_registration_handle_size = oriel_ucp_registration_start(settings->key_size);
    if (module.btl_registration_handle_size == 0) {
        goto stop_worker;
    }
    if (!oriel_ucp_rdma_start(&module, settings->max_keys)) {
        goto stop_registration;
    }
    if (!oriel_ucp_publish(component)) {
        goto stop_rdma;
    }
    return &module;

stop_rdma:
    oriel_ucp_rdma_stop();
stop_registration:
    oriel_ucp_registration_stop();
stop_worker:
    oriel_ucp_worker_stop();
    return NULL;
}

const oriel_ucp_driver_t oriel_ucp_driver = {start};
