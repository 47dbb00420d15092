#include "ompi/mca/osc/rdma/api/shortcut.h"

int oriel_shortcut_apply(oriel_target_t *target, uint32_t packed_action, uint64_t address,
                         uint64_t bytes, const void *operand, void *result)
{
    oriel_action_t action = oriel_action_unpack(packed_action);
    oriel_run_t run = oriel_run_of(address, bytes);
    oriel_applier_t applier = {.control = target->control};
    uint64_t shift = target->memory.last.shift;
    oriel_leave();
    oriel_apply(&applier, action, &run, shift, operand, result);
    oriel_applier_rest(&applier);
    return MPI_SUCCESS;
}

int oriel_shortcut_pass_on(oriel_target_t *target, uint32_t packed_action, uint64_t address,
                           uint64_t bytes, const void *operand, void *result)
{
    oriel_action_t action = oriel_action_unpack(packed_action);
    oriel_transfer_t transfer;
    oriel_transfer_make_plain(&transfer, action, address, bytes, operand, result);
    int error = target->link->transfer(target, &transfer);
    oriel_leave();
    return error;
}
