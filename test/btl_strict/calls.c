#include "test/btl_strict/calls.h"

#include "opal/mca/common/oriel/compat/btl.h"
#include "test/btl_strict/engine.h"
#include "test/btl_strict/fatal.h"
#include "test/btl_strict/queue.h"
#include "test/btl_strict/settings.h"

#include <stdlib.h>

static strict_operation_t describe(strict_kind_t kind, strict_endpoint_t *target, void *local,
                                   uint64_t remote, const strict_handle_t *remote_handle, int flags,
                                   strict_callback_t callback)
{
    const strict_handle_t missing = {0};
    return (strict_operation_t){
        .kind = kind,
        .fenced = strict_settings.ordered && (flags & ORIEL_BTL_FENCE),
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
    strict_device_acquire_endpoints();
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

static int post_list(mca_btl_base_module_t *btl, strict_operation_t *operation,
                     const oriel_btl_iovec_t *local, size_t count)
{
    bool is_put = operation->kind == STRICT_PUT;
    size_t alignment = is_put ? btl->btl_put_alignment : btl->btl_get_alignment;
    uint64_t bits = operation->remote;
    for (size_t i = 0; i < count; i++) {
        if (local[i].length == 0) {
            strict_fatal("a scatter list has an empty block");
        }
        bits |= (uintptr_t) local[i].address | local[i].length;
        operation->size += local[i].length;
    }
    if (operation->size > (is_put ? btl->btl_put_limit : btl->btl_get_limit)
        || (alignment && bits % alignment)) {
        return OPAL_ERR_NOT_AVAILABLE;
    }
    operation->blocks = calloc(count, sizeof *operation->blocks);
    if (!operation->blocks) {
        strict_fatal("out of memory");
    }
    operation->block_count = count;
    operation->checks_local = true;
    bool needs_handles = !is_put || operation->size > btl->btl_put_local_registration_threshold;
    for (size_t i = 0; i < count; i++) {
        operation->blocks[i] = (strict_block_t){
            .address = local[i].address,
            .length = local[i].length,
            .checked = needs_handles || local[i].handle,
            .handle = local[i].handle ? *local[i].handle : (strict_handle_t){0},
        };
        operation->checks_local &= operation->blocks[i].checked;
    }
    int status = post(operation);
    if (status != OPAL_SUCCESS) {
        free(operation->blocks);
    }
    return status;
}

static const oriel_btl_iovec_t *first_block(mca_btl_base_module_t *btl,
                                            const oriel_btl_iovec_t *local, size_t count)
{
    if (count == 0 || count > ((oriel_btl_module_t *) btl)->max_iovecs) {
        strict_fatal("a scatter list has %zu blocks; see btl_strict_max_iovecs", count);
    }
    return local;
}

static int put_iovec(mca_btl_base_module_t *btl, strict_endpoint_t *target,
                     const oriel_btl_iovec_t *local, size_t count, uint64_t remote,
                     strict_handle_t *remote_handle, int flags,
                     mca_btl_base_rdma_completion_fn_t done, void *context, void *data)
{
    const oriel_btl_iovec_t *first = first_block(btl, local, count);
    strict_operation_t operation =
        describe(STRICT_PUT, target, first->address, remote, remote_handle, flags,
                 (strict_callback_t){done, first->handle, context, data});
    return post_list(btl, &operation, local, count);
}

static int get_iovec(mca_btl_base_module_t *btl, strict_endpoint_t *target,
                     const oriel_btl_iovec_t *local, size_t count, uint64_t remote,
                     strict_handle_t *remote_handle, int flags,
                     mca_btl_base_rdma_completion_fn_t done, void *context, void *data)
{
    const oriel_btl_iovec_t *first = first_block(btl, local, count);
    strict_operation_t operation =
        describe(STRICT_GET, target, first->address, remote, remote_handle, flags,
                 (strict_callback_t){done, first->handle, context, data});
    return post_list(btl, &operation, local, count);
}

/* Open MPI's `order` argument is ignored, as by btl ofi and btl uct. */

static int put(mca_btl_base_module_t *btl, strict_endpoint_t *target, void *local, uint64_t remote,
               strict_handle_t *local_handle, strict_handle_t *remote_handle, size_t size,
               int flags, int order, mca_btl_base_rdma_completion_fn_t done, void *context,
               void *data)
{
    (void) order;
    strict_operation_t operation = describe(STRICT_PUT, target, local, remote, remote_handle, flags,
                                            (strict_callback_t){done, local_handle, context, data});
    return post_transfer(&operation, size, btl->btl_put_limit, btl->btl_put_alignment,
                         btl->btl_put_local_registration_threshold);
}

static int get(mca_btl_base_module_t *btl, strict_endpoint_t *target, void *local, uint64_t remote,
               strict_handle_t *local_handle, strict_handle_t *remote_handle, size_t size,
               int flags, int order, mca_btl_base_rdma_completion_fn_t done, void *context,
               void *data)
{
    (void) order;
    strict_operation_t operation = describe(STRICT_GET, target, local, remote, remote_handle, flags,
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
                                            flags, (strict_callback_t){done, NULL, context, data});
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
    strict_operation_t operation =
        describe(STRICT_ATOMIC, target, local, remote, remote_handle, flags,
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
        describe(STRICT_COMPARE_SWAP, target, local, remote, remote_handle, flags,
                 (strict_callback_t){done, local_handle, context, data});
    operation.checks_local = true;
    operation.compare = flags & MCA_BTL_ATOMIC_FLAG_32BIT ? (uint32_t) compare : compare;
    return post_atomic(&operation, value, flags);
}

static int flush(mca_btl_base_module_t *btl, strict_endpoint_t *target)
{
    (void) btl;
    strict_device_acquire_endpoints();
    strict_queue_flush(target);
    return OPAL_SUCCESS;
}

void strict_calls_install(oriel_btl_module_t *extended)
{
    mca_btl_base_module_t *module = &extended->super;
    module->btl_flags = MCA_BTL_FLAGS_RDMA | MCA_BTL_FLAGS_ATOMIC_OPS | MCA_BTL_FLAGS_ATOMIC_FOPS
                        | MCA_BTL_FLAGS_RDMA_FLUSH;
    if (strict_settings.early_completion == STRICT_EARLY_NEVER) {
        module->btl_flags |= ORIEL_BTL_REMOTE_COMPLETION | ORIEL_BTL_FLAGS_EXTENDED;
        extended->capabilities = strict_settings.ordered ? ORIEL_BTL_ORDERED : 0;
        extended->put_iovec = put_iovec;
        extended->get_iovec = get_iovec;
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
