#include "ompi/mca/osc/rdma/link/nic/elementwise.h"

#include "ompi/mca/osc/rdma/link/nic/nic.h"
#include "ompi/mca/osc/rdma/link/nic/peer.h"

static oriel_transfer_t one_element(oriel_action_t action, uint64_t address, const void *operand,
                                    void *result)
{
    oriel_transfer_t element;
    oriel_transfer_make_plain(&element, action, address, oriel_element_size(action), operand,
                              result);
    return element;
}

/* A compare-and-swap has one element anyway. */
bool oriel_elementwise_applies(const oriel_transfer_t *transfer)
{
    oriel_transfer_t aligned = one_element(transfer->action, 0, NULL, NULL);
    return transfer->target.bytes != 0 && transfer->action.operation != ORIEL_COMPARE_SWAP
           && oriel_nic_is_native(&aligned);
}

/* An unaligned element takes its stripe, as it does from every origin. Either way it may only have
 * been queued. */
static int transfer_element(oriel_target_t *target, const oriel_transfer_t *element)
{
    int error = oriel_nic_is_native(element)
                    ? oriel_nic_atomic(target->window, target->rank, element)
                    : target->link->transfer(target, element);
    oriel_target_drain(target, ORIEL_LOCALLY);
    return error;
}

int oriel_elementwise_transfer(oriel_target_t *target, const oriel_transfer_t *transfer)
{
    oriel_action_t action = transfer->action;
    bool fetches = action.traits & ORIEL_FETCHES;
    uint64_t size = oriel_element_size(action);
    oriel_walk_t walk;
    oriel_walk_start(&walk, transfer);
    oriel_nic_peer_t *peer = NULL;
    oriel_fitness_t fitness = ORIEL_FOR_ANY_RDMA;
    int error = oriel_nic_check_atomic(target->window, target->rank, transfer, &peer, &fitness);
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
