/* acc_single_intrinsic: one element by the device's own atomics, with no lock.
 *
 * What the device lacks is a loop of compare-and-swap, so that all operations on an element of a
 * size that it takes are atomic against each other.
 */
#include "ompi/mca/osc/rdma/core/error.h"
#include "ompi/mca/osc/rdma/core/settings.h"
#include "ompi/mca/osc/rdma/link/nic/nic.h"
#include "ompi/mca/osc/rdma/link/nic/peer.h"
#include "ompi/mca/osc/rdma/link/nic/payload.h"
#include "ompi/mca/osc/rdma/link/nic/read_only.h"

typedef union {
    uint32_t narrow;
    uint64_t wide;
} word_t;

bool oriel_nic_is_native(const oriel_transfer_t *transfer)
{
    uint64_t size = transfer->bytes;
    bool narrow = size == sizeof(uint32_t)
                  && (oriel_device.btl->btl_atomic_flags & MCA_BTL_ATOMIC_SUPPORTS_32BIT);
    return (transfer->action.traits & ORIEL_ATOMIC) && oriel_transfer_is_plain(transfer)
           && size == transfer->target.bytes && size == oriel_element_size(transfer->action)
           && (narrow || size == sizeof(uint64_t)) && transfer->target.address % size == 0;
}

static uint64_t number_at(const void *element, size_t size)
{
    word_t word = {0};
    memcpy(&word, element, size);
    return size == sizeof word.narrow ? word.narrow : word.wide;
}

static word_t element_of(uint64_t number, size_t size)
{
    return size == sizeof(uint32_t) ? (word_t){.narrow = (uint32_t) number}
                                    : (word_t){.wide = number};
}

/* MCA_BTL_ATOMIC_LAST if the device has none for it. */
static mca_btl_base_atomic_op_t device_operation(oriel_action_t action)
{
    static const struct {
        mca_btl_base_atomic_op_t op;
        uint32_t support;
    } table[ORIEL_OPERATIONS] = {

        [ORIEL_REPLACE] = {MCA_BTL_ATOMIC_SWAP, MCA_BTL_ATOMIC_SUPPORTS_SWAP},
        [ORIEL_SUM] = {MCA_BTL_ATOMIC_ADD, MCA_BTL_ATOMIC_SUPPORTS_ADD},
        [ORIEL_BAND] = {MCA_BTL_ATOMIC_AND, MCA_BTL_ATOMIC_SUPPORTS_AND},
        [ORIEL_BOR] = {MCA_BTL_ATOMIC_OR, MCA_BTL_ATOMIC_SUPPORTS_OR},
        [ORIEL_BXOR] = {MCA_BTL_ATOMIC_XOR, MCA_BTL_ATOMIC_SUPPORTS_XOR},
    };
    bool fits = action.element <= ORIEL_INT64 || action.operation == ORIEL_REPLACE;
    return fits && (oriel_device.btl->btl_atomic_flags & table[action.operation].support)
               ? table[action.operation].op
               : MCA_BTL_ATOMIC_LAST;
}

/* Returns the old value. */
static uint64_t apply(oriel_place_t place, oriel_action_t action, const unsigned char *operand,
                      size_t size)
{
    if (action.operation == ORIEL_NO_OP) {
        /* Adding 0 would write, and the memory may be constant. */
        word_t word = {0};
        oriel_payload_read(place, &word, size);
        oriel_queue_settle();
        return number_at(&word, size);
    }
    if (action.operation == ORIEL_COMPARE_SWAP) {
        return oriel_queue_compare_swap(place, number_at(operand + size, size),
                                        number_at(operand, size), size);
    }
    mca_btl_base_atomic_op_t op = device_operation(action);
    if (op != MCA_BTL_ATOMIC_LAST && oriel_settings.acc_use_amo) {
        return oriel_queue_atomic(place, op, number_at(operand, size), size);
    }
    for (uint64_t expected = 0, old = 0;; expected = old) {
        word_t updated = element_of(expected, size);
        oriel_kernel_of(action)(&updated, operand, size);
        if ((old = oriel_queue_compare_swap(place, expected, number_at(&updated, size), size))
            == expected) {
            return old;
        }
    }
}

int oriel_nic_check_atomic(oriel_window_t *window, int rank, const oriel_transfer_t *transfer,
                           oriel_nic_peer_t **peer, oriel_fitness_t *fitness)
{
    if ((*peer = oriel_nic_peer(window, rank)) == NULL) {
        return oriel_fail(window->win, MPI_ERR_NO_MEM, "There is no memory to reach rank %d.",
                          rank);
    }
    int error = oriel_nic_peer_check(*peer, &transfer->target, fitness);
    return error == MPI_SUCCESS ? oriel_nic_check_writable(*peer, transfer) : error;
}

int oriel_nic_atomic(oriel_window_t *window, int rank, const oriel_transfer_t *transfer)
{
    size_t size = transfer->bytes;
    oriel_place_t place;
    oriel_nic_peer_t *peer = NULL;
    oriel_fitness_t fitness = ORIEL_FOR_ANY_RDMA;
    int error = oriel_nic_check_atomic(window, rank, transfer, &peer, &fitness);
    if (error != MPI_SUCCESS) {
        return error;
    }
    if (fitness != ORIEL_FOR_ANY_RDMA) {
        oriel_target_t *target = oriel_window_known(window, rank);
        return target->link->transfer(target, transfer);
    }
    /* An aligned element lies in one page, so any region that has a part of it has its handle. */
    if (oriel_nic_peer_place(peer, transfer->target.address, size, &place) == 0) {
        return oriel_nic_peer_fail_vanished(peer);
    }
    oriel_tally_transfer(&window->tally, ORIEL_ROUTE_RDMA, transfer);
    word_t old = element_of(
        apply(place, transfer->action, oriel_pointer(transfer->operand.address), size), size);
    if (transfer->action.traits & ORIEL_FETCHES) {
        memcpy(oriel_pointer(transfer->result.address), &old, size);
    }
    return MPI_SUCCESS;
}
