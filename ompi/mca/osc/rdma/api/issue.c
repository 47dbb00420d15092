#include "ompi/mca/osc/rdma/api/issue.h"

#include <errno.h>
#include <inttypes.h>

#include "ompi/mca/osc/rdma/api/fast_path.h"

typedef struct {
    oriel_buffer_t buffer;
    const ompi_datatype_t *base; /* NULL for a mixture, or if there are no bytes */
    oriel_predefined_t element;
} described_t;

/* The datatypes that were compiled for this call alone. Another thread may free any other while the
 * call waits. */
typedef struct {
    const oriel_datatype_t *target, *operand, *result;
} call_types_t;

ORIEL_INLINE int describe(ompi_win_t *win, const char *role, oriel_data_t data,
                          described_t *described, const oriel_datatype_t **to_release)
{
    uint64_t address = oriel_address(data.address);
    int64_t bytes = 0;
    *described = (described_t){0};
    if (data.type == NULL || data.type == MPI_DATATYPE_NULL
        || !ompi_datatype_is_committed(data.type)) {
        return oriel_fail(win, MPI_ERR_TYPE, "The %s datatype is null or not committed.", role);
    }
    if (data.count < 0 || __builtin_mul_overflow(data.type->super.size, data.count, &bytes)) {
        return oriel_fail(win, MPI_ERR_COUNT, "The %s count, %d, is negative or overflows.", role,
                          data.count);
    }
    described->element = oriel_predefined_of(data.type);
    if (described->element.plain_size != 0) {
        described->base = data.type;
        described->buffer = oriel_buffer_of(address, (uint64_t) bytes);
    } else if (data.type->super.size != 0) {
        errno = 0;
        const oriel_datatype_t *compiled = oriel_datatype_compiled(data.type);
        if (compiled == NULL) {
            return errno == ENOMEM
                       ? oriel_fail(win, MPI_ERR_NO_MEM,
                                    "There is no memory to describe the %s datatype.", role)
                       : oriel_fail(win, MPI_ERR_TYPE, "The %s datatype overflows.", role);
        }
        *to_release = compiled->is_transient ? compiled : NULL;
        described->base = compiled->base;
        described->element = compiled->element;
        described->buffer = oriel_datatype_buffer(compiled, address, (uint64_t) data.count);
    }
    return MPI_SUCCESS;
}

static int check_fits(ompi_win_t *win, const char *from, uint64_t bytes, const char *to,
                      uint64_t room)
{
    if (bytes <= room) {
        return MPI_SUCCESS;
    }
    return oriel_fail(win, MPI_ERR_TRUNCATE,
                      "The %s has %" PRIu64 " bytes, but the %s has room for only %" PRIu64 ".",
                      from, bytes, to, room);
}

MPI_Datatype oriel_integer_of_size(size_t bytes)
{
    switch (bytes) {
    case sizeof(uint8_t):
        return MPI_UINT8_T;
    case sizeof(uint16_t):
        return MPI_UINT16_T;
    case sizeof(uint32_t):
        return MPI_UINT32_T;
    case sizeof(uint64_t):
        return MPI_UINT64_T;
    default:
        return NULL;
    }
}

static const char *name_of(const described_t *described)
{
    return described->base != NULL ? described->base->name : "a mixture of types";
}

/* The stock components compare the bits of any type. */
static ORIEL_NOINLINE int compare_as_integer(ompi_win_t *win, described_t *target)
{
    MPI_Datatype integer = oriel_integer_of_size(target->element.plain_size);
    int error = oriel_fail_or_warn(win, integer != NULL, MPI_ERR_TYPE,
                                   "MPI_Compare_and_swap is not defined on %s.", name_of(target));
    if (error == MPI_SUCCESS) {
        target->element = oriel_predefined_of(integer);
    }
    return error;
}

static int check_reduction(ompi_win_t *win, const oriel_call_t *call, described_t *target,
                           const described_t *operand)
{
    if (call->operation == ORIEL_OPS) {
        return oriel_fail(win, MPI_ERR_OP,
                          "One-sided calls take only the predefined operations, and "
                          "MPI_NO_OP only if they fetch.");
    }
    if (call->target_type->super.size == 0) {
        return MPI_SUCCESS;
    }
    if (!oriel_predefined_has(target->element, call->operation)) {
        return call->operation == ORIEL_COMPARE_SWAP
                   ? compare_as_integer(win, target)
                   : oriel_fail(win, MPI_ERR_OP, "%s is not defined on %s.", call->op->o_name,
                                name_of(target));
    }
    bool computes = call->operation != ORIEL_REPLACE && operand->buffer.bytes != 0;
    if ((computes && operand->base != target->base)
        || operand->buffer.bytes % oriel_elements[target->element.element].size != 0) {
        return oriel_fail(win, MPI_ERR_TYPE, "The origin is made of %s, but the target of %s.",
                          name_of(operand), name_of(target));
    }
    return MPI_SUCCESS;
}

/* As with a send and a receive, the side that receives may have more room than is used. */
static int check_data(ompi_win_t *win, const oriel_call_t *call, oriel_transfer_t *transfer,
                      call_types_t *types)
{
    described_t target;
    described_t operand = {0};
    described_t result = {0};
    int error = describe(win, "target", (oriel_data_t){NULL, call->target_count, call->target_type},
                         &target, &types->target);
    if (error == MPI_SUCCESS && call->operation != ORIEL_NO_OP) {
        error = describe(win, "origin", call->operand, &operand, &types->operand);
    }
    if (error == MPI_SUCCESS && (call->traits & ORIEL_FETCHES)) {
        const char *role = call->traits & ORIEL_ATOMIC ? "result" : "origin";
        error = describe(win, role, call->result, &result, &types->result);
        if (error == MPI_SUCCESS) {
            error = check_fits(win, "target", target.buffer.bytes, role, result.buffer.bytes);
        }
    }
    if (error == MPI_SUCCESS && (call->traits & ORIEL_ATOMIC)) {
        error = check_reduction(win, call, &target, &operand);
    }
    if (error == MPI_SUCCESS && call->operation != ORIEL_COMPARE_SWAP) {
        error = check_fits(win, "origin", operand.buffer.bytes, "target", target.buffer.bytes);
    }
    oriel_action_t action = {call->traits,
                             call->traits & ORIEL_ATOMIC ? target.element.element : ORIEL_UINT8,
                             (uint8_t) call->operation};
    oriel_transfer_make(transfer, action,
                        call->operation == ORIEL_NO_OP
                            ? target.buffer.bytes
                            : oriel_min(operand.buffer.bytes, target.buffer.bytes),
                        target.buffer, operand.buffer, result.buffer);
    return error;
}

static int route(oriel_peer_t *peer, const oriel_transfer_t *transfer)
{
    return oriel_gpu_is_present() ? oriel_accelerator_issue(peer, transfer)
                                  : oriel_window_issue(peer, transfer);
}

/* For a fetch whose operand is short: read all elements now, and then update the first ones, which
 * are fetched again. */
static ORIEL_NOINLINE int read_first(oriel_peer_t *peer, oriel_transfer_t *transfer)
{
    oriel_transfer_t read = *transfer;
    read.action.operation = ORIEL_NO_OP;
    read.bytes = read.target.bytes;
    read.operand = (oriel_buffer_t){0};
    transfer->is_uncounted = true;
    int error = route(peer, &read);
    oriel_peer_flush(peer, ORIEL_LOCALLY);
    return error;
}

static int route_with_request(oriel_peer_t *peer, oriel_transfer_t *transfer, MPI_Request *handle)
{
    oriel_window_t *window = peer->window;
    oriel_request_t *request = oriel_request_create(window->win, &window->errors);
    if (request == NULL) {
        return oriel_fail(window->win, MPI_ERR_NO_MEM, "There is no memory for a request.");
    }
    transfer->completion = &request->completion;
    if (transfer->action.traits & ORIEL_FETCHES) {
        transfer->action.traits |= ORIEL_REQUESTED;
    }
    int error = transfer->bytes != 0 ? route(peer, transfer) : MPI_SUCCESS;
    if (error != MPI_SUCCESS) {
        oriel_peer_flush(peer, ORIEL_LOCALLY);
        oriel_request_destroy(request);
        return error;
    }
    if (!request->completion.is_taken) {
        request->completion.callback(&request->completion);
    }
    *handle = &request->super;
    oriel_progress_if_due();
    return MPI_SUCCESS;
}

ORIEL_INLINE int issue_to(oriel_peer_t *peer, const oriel_call_t *call, oriel_transfer_t *transfer,
                          MPI_Request *request)
{
    uint64_t address = 0;
    int error = MPI_SUCCESS;
    if (!oriel_peer_address(peer, call->disp, &address) && transfer->target.bytes != 0) {
        return oriel_fail(peer->window->win, MPI_ERR_RMA_RANGE,
                          "The displacement %td, in units of %" PRId64
                          " bytes, overflows on rank %d.",
                          call->disp, peer->disp_unit, call->rank);
    }
    transfer->target.address += address;
    if ((call->traits & ORIEL_FETCHES) && transfer->bytes < transfer->target.bytes
        && (error = read_first(peer, transfer)) != MPI_SUCCESS) {
        return error;
    }
    if (request != NULL) {
        return route_with_request(peer, transfer, request);
    }
    return transfer->bytes != 0 ? route(peer, transfer) : MPI_SUCCESS;
}

/* No synchronization call may follow, so it completes here, as it would under osc/sm. */
static ORIEL_NOINLINE int issue_outside_epoch(oriel_peer_t *peer, const oriel_call_t *call,
                                              oriel_transfer_t *transfer, MPI_Request *request)
{
    int error = issue_to(peer, call, transfer, request);
    oriel_epoch_flush(peer, ORIEL_AT_TARGET);
    return error == MPI_SUCCESS ? oriel_errors_take(&peer->window->errors) : error;
}

ORIEL_INLINE int check_and_issue(ompi_win_t *win, const oriel_call_t *call, MPI_Request *request,
                                 call_types_t *types)
{
    oriel_module_t *module = oriel_module_of(win);
    oriel_peer_t *peer = oriel_admitted(module, call->rank);
    oriel_transfer_t transfer;
    int error = MPI_SUCCESS;
    if (request != NULL && !oriel_is_passive(module)) {
        /* The stock components treat it as any other operation. */
        error =
            oriel_wrong_epoch(module, "A request-based operation, which needs a lock,",
                              module->access != ORIEL_ACCESS_NONE || oriel_suits_osc_sm(module));
    }
    if (error == MPI_SUCCESS) {
        error = check_data(win, call, &transfer, types);
    }
    if (error == MPI_SUCCESS && peer == NULL) {
        error = oriel_admit(module, call->rank, &peer);
        if (error == MPI_SUCCESS && ORIEL_UNLIKELY(peer->sync.admitted != module->epoch)) {
            return issue_outside_epoch(peer, call, &transfer, request);
        }
    }
    return error == MPI_SUCCESS ? issue_to(peer, call, &transfer, request) : error;
}

int oriel_issue(ompi_win_t *win, const oriel_call_t *call, MPI_Request *request)
{
    call_types_t types = {0};
    int error = check_and_issue(win, call, request, &types);
    oriel_datatype_release(types.target);
    oriel_datatype_release(types.operand);
    oriel_datatype_release(types.result);
    return error;
}

int oriel_fast_path_apply(oriel_peer_t *peer, uint32_t packed_action, uint64_t address,
                          uint64_t bytes, const void *operand, void *result)
{
    oriel_run_t run = oriel_run_of(address, bytes);
    oriel_applier_t applier = {.stripes = &peer->control->stripes};
    oriel_apply(&applier, oriel_action_unpack(packed_action), &run,
                oriel_peer_lookup(peer)->last.shift, operand, result);
    oriel_applier_release(&applier);
    return MPI_SUCCESS;
}

int oriel_fast_path_issue(oriel_peer_t *peer, uint32_t packed_action, uint64_t address,
                          uint64_t bytes, const void *operand, void *result)
{
    oriel_transfer_t transfer;
    oriel_transfer_make_plain(&transfer, oriel_action_unpack(packed_action), address, bytes,
                              operand, result);
    return peer->transport->issue(peer, &transfer);
}
