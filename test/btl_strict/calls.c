#include "test/btl_strict/calls.h"

#include "opal/mca/common/oriel/compat/btl.h"
#include "test/btl_strict/engine.h"
#include "test/btl_strict/queue.h"
#include "test/btl_strict/settings.h"

static strict_operation_t describe(strict_kind_t kind, strict_endpoint_t *target, void *local,
                                   uint64_t remote, const strict_handle_t *remote_handle,
                                   strict_callback_t callback)
{
    const strict_handle_t missing = {0};
    return (strict_operation_t){
        .kind = kind,
        .target = target,
        .local = local,
        .remote = remote,
        .local_handle = callback.local_handle ? *callback.local_handle : missing,
        .remote_handle = remote_handle ? *remote_handle : missing,
        .callback = callback,
    };
}

static int post(const strict_operation_t *operation)
{
    int status = strict_queue_post(operation);
    strict_engine_notify();
    return status;
}

static int post_transfer(strict_operation_t *operation, size_t size, size_t limit, size_t alignment,
                         size_t threshold)
{
    uint64_t bits = (uintptr_t) operation->local | operation->remote | size;
    if (size > limit || (alignment && bits % alignment)) {
        return OPAL_ERR_NOT_AVAILABLE;
    }
    operation->size = size;
    operation->checks_local = size > threshold || operation->callback.local_handle;
    return post(operation);
}

static int post_atomic(strict_operation_t *operation, uint64_t operand, int flags)
{
    operation->size = flags & MCA_BTL_ATOMIC_FLAG_32BIT ? sizeof(uint32_t) : sizeof(uint64_t);
    if ((flags & MCA_BTL_ATOMIC_FLAG_FLOAT) || operation->remote % operation->size) {
        return OPAL_ERR_NOT_AVAILABLE;
    }
    operation->operand = operand;
    return post(operation);
}

static int post_reduction(strict_operation_t *operation, mca_btl_base_atomic_op_t op,
                          uint64_t operand, int flags)
{
    if (op != MCA_BTL_ATOMIC_ADD && op != MCA_BTL_ATOMIC_AND && op != MCA_BTL_ATOMIC_OR
        && op != MCA_BTL_ATOMIC_XOR && op != MCA_BTL_ATOMIC_SWAP) {
        return OPAL_ERR_NOT_AVAILABLE;
    }
    operation->reduction = op;
    return post_atomic(operation, operand, flags);
}

/* No order can be asked for, as with btl ofi and btl uct. */

static int put(mca_btl_base_module_t *btl, strict_endpoint_t *target, void *local, uint64_t remote,
               strict_handle_t *local_handle, strict_handle_t *remote_handle, size_t size,
               int flags, int order, mca_btl_base_rdma_completion_fn_t done, void *context,
               void *data)
{
    (void) flags;
    (void) order;
    strict_operation_t operation = describe(STRICT_PUT, target, local, remote, remote_handle,
                                            (strict_callback_t){done, local_handle, context, data});
    return post_transfer(&operation, size, btl->btl_put_limit, btl->btl_put_alignment,
                         btl->btl_put_local_registration_threshold);
}

static int get(mca_btl_base_module_t *btl, strict_endpoint_t *target, void *local, uint64_t remote,
               strict_handle_t *local_handle, strict_handle_t *remote_handle, size_t size,
               int flags, int order, mca_btl_base_rdma_completion_fn_t done, void *context,
               void *data)
{
    (void) flags;
    (void) order;
    strict_operation_t operation = describe(STRICT_GET, target, local, remote, remote_handle,
                                            (strict_callback_t){done, local_handle, context, data});
    return post_transfer(&operation, size, btl->btl_get_limit, btl->btl_get_alignment,
                         btl->btl_get_local_registration_threshold);
}

static int reduce(mca_btl_base_module_t *btl, strict_endpoint_t *target, uint64_t remote,
                  strict_handle_t *remote_handle, mca_btl_base_atomic_op_t op, uint64_t operand,
                  int flags, int order, mca_btl_base_rdma_completion_fn_t done, void *context,
                  void *data)
{
    (void) btl;
    (void) order;
    strict_operation_t operation = describe(STRICT_ATOMIC, target, NULL, remote, remote_handle,
                                            (strict_callback_t){done, NULL, context, data});
    return post_reduction(&operation, op, operand, flags);
}

static int fetch_reduce(mca_btl_base_module_t *btl, strict_endpoint_t *target, void *local,
                        uint64_t remote, strict_handle_t *local_handle,
                        strict_handle_t *remote_handle, mca_btl_base_atomic_op_t op,
                        uint64_t operand, int flags, int order,
                        mca_btl_base_rdma_completion_fn_t done, void *context, void *data)
{
    (void) btl;
    (void) order;
    strict_operation_t operation = describe(STRICT_ATOMIC, target, local, remote, remote_handle,
                                            (strict_callback_t){done, local_handle, context, data});
    operation.checks_local = true;
    return post_reduction(&operation, op, operand, flags);
}

static int compare_swap(mca_btl_base_module_t *btl, strict_endpoint_t *target, void *local,
                        uint64_t remote, strict_handle_t *local_handle,
                        strict_handle_t *remote_handle, uint64_t compare, uint64_t value, int flags,
                        int order, mca_btl_base_rdma_completion_fn_t done, void *context,
                        void *data)
{
    (void) btl;
    (void) order;
    strict_operation_t operation =
        describe(STRICT_COMPARE_SWAP, target, local, remote, remote_handle,
                 (strict_callback_t){done, local_handle, context, data});
    operation.checks_local = true;
    operation.compare = flags & MCA_BTL_ATOMIC_FLAG_32BIT ? (uint32_t) compare : compare;
    return post_atomic(&operation, value, flags);
}

static int flush(mca_btl_base_module_t *btl, strict_endpoint_t *target)
{
    (void) btl;
    strict_queue_flush(target);
    return OPAL_SUCCESS;
}

void strict_calls_install(mca_btl_base_module_t *module)
{
    module->btl_flags = MCA_BTL_FLAGS_RDMA | MCA_BTL_FLAGS_ATOMIC_OPS | MCA_BTL_FLAGS_ATOMIC_FOPS
                        | MCA_BTL_FLAGS_RDMA_FLUSH;
    if (strict_settings.early_completion == STRICT_EARLY_NEVER) {
        module->btl_flags |= ORIEL_BTL_REMOTE_COMPLETION;
    }
    module->btl_atomic_flags = MCA_BTL_ATOMIC_SUPPORTS_ADD | MCA_BTL_ATOMIC_SUPPORTS_AND
                               | MCA_BTL_ATOMIC_SUPPORTS_OR | MCA_BTL_ATOMIC_SUPPORTS_XOR
                               | MCA_BTL_ATOMIC_SUPPORTS_SWAP | MCA_BTL_ATOMIC_SUPPORTS_CSWAP
                               | MCA_BTL_ATOMIC_SUPPORTS_32BIT;
    module->btl_put = put;
    module->btl_get = get;
    module->btl_atomic_op = reduce;
    module->btl_atomic_fop = fetch_reduce;
    module->btl_atomic_cswap = compare_swap;
    module->btl_flush = flush;
}
