#include "ompi/mca/osc/rdma/api/elementwise.h"

#include "ompi/mca/osc/rdma/core/error.h"
#include "ompi/mca/osc/rdma/link/nic/nic.h"
#include "ompi/mca/osc/rdma/link/nic/peer.h"

static oriel_transfer_t one_element(oriel_action_t action, uint64_t address, const void *operand,
                                    void *result)
{
    uint64_t size = oriel_element_size(action);
    return (oriel_transfer_t){
        .action = action,
        .bytes = size,
        .target = oriel_buffer_of(address, size),
        .operand = oriel_buffer_of(oriel_address(operand), oriel_operand_bytes(action, size)),
        .result = oriel_buffer_of(oriel_address(result), oriel_result_bytes(action, size))};
}

/* A compare-and-swap has one element anyway. */
bool oriel_elementwise_applies(const oriel_transfer_t *transfer)
{
    oriel_transfer_t aligned = one_element(transfer->action, 0, NULL, NULL);
    return transfer->target.bytes != 0 && transfer->action.operation != ORIEL_COMPARE_SWAP
           && oriel_nic_is_native(&aligned);
}

/* An unaligned element takes its stripe, as it does from every origin. */
static int transfer_element(oriel_target_t *target, const oriel_transfer_t *element)
{
    if (oriel_nic_is_native(element)) {
        return oriel_nic_atomic(target->window, target->rank, element);
    }
    int error = target->link->transfer(target, element);
    oriel_target_drain(target, ORIEL_LOCALLY);
    return error;
}

static int check_whole(oriel_target_t *target, const oriel_transfer_t *transfer)
{
    oriel_nic_peer_t *peer = oriel_nic_peer(target->window, target->rank);
    oriel_fitness_t fitness = ORIEL_FOR_ANY_RDMA;
    return peer != NULL ? oriel_nic_peer_check(peer, &transfer->target, &fitness)
                        : oriel_fail(target->window->win, MPI_ERR_NO_MEM,
                                     "There is no memory to reach rank %d.", target->rank);
}

int oriel_elementwise_transfer(oriel_target_t *target, const oriel_transfer_t *transfer)
{
    oriel_action_t action = transfer->action;
    bool fetches = action.traits & ORIEL_FETCHES;
    uint64_t size = oriel_element_size(action);
    oriel_walk_t walk;
    oriel_walk_start(&walk, transfer);
    int error = check_whole(target, transfer);
    for (uint64_t done = 0; done < transfer->bytes && error == MPI_SUCCESS; done += size) {
        uint64_t operand = 0;
        uint64_t result = 0;
        if (action.operation != ORIEL_NO_OP) {
            oriel_cursor_pack(&walk.operand, &operand, size);
        }
        uint64_t address = oriel_cursor_next_elements(&walk.target, action.element, size).address;
        oriel_transfer_t element = one_element(action, address, &operand, &result);
        error = transfer_element(target, &element);
        if (fetches && error == MPI_SUCCESS) {
            oriel_cursor_unpack(&walk.result, &result, size);
        }
    }
    return error;
}
