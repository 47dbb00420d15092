#include "ompi/mca/osc/rdma/link/nic/read_only.h"

#include "ompi/mca/osc/rdma/core/error.h"

static bool meets_read_only(oriel_nic_peer_t *peer, uint64_t address, uint64_t length)
{
    oriel_place_t place;
    for (uint64_t done = 0, bytes = 0;
         done < length
         && (bytes = oriel_nic_peer_place(peer, address + done, length - done, &place)) != 0;
         done += bytes) {
        if (oriel_device_is_read_only(place.handle)) {
            return true;
        }
    }
    return false;
}

static bool any_block_meets_read_only(oriel_nic_peer_t *peer, const oriel_transfer_t *transfer)
{
    oriel_cursor_t cursor;
    oriel_cursor_start(&cursor, &transfer->target);
    for (uint64_t left = transfer->bytes; left > 0;) {
        oriel_run_t block = oriel_cursor_next_block(&cursor, left);
        if (meets_read_only(peer, block.address, block.length)) {
            return true;
        }
        left -= block.length;
    }
    return false;
}

int oriel_nic_check_writable(oriel_nic_peer_t *peer, const oriel_transfer_t *transfer)
{
    if (transfer->action.operation == ORIEL_NO_OP
        || !(peer->super.memory.dynamic ? any_block_meets_read_only(peer, transfer)
                                        : oriel_device_is_read_only(peer->memory.handle))) {
        return MPI_SUCCESS;
    }
    return oriel_fail(peer->super.window->win, MPI_ERR_RMA_RANGE,
                      "The operation would write to memory that is read-only on rank %d.",
                      peer->super.rank);
}
