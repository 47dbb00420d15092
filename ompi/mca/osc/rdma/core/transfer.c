#include "ompi/mca/osc/rdma/core/transfer.h"

void oriel_walk_apply(oriel_walk_t *walk, oriel_applier_t *applier, const oriel_run_t *run,
                      uint64_t shift)
{
    unsigned char staged_operand[ORIEL_WALK_STAGE_BYTES];
    unsigned char staged_result[ORIEL_WALK_STAGE_BYTES];
    oriel_action_t action = walk->transfer->action;
    uint64_t bytes = oriel_run_bytes(run);
    const unsigned char *operand = staged_operand;
    unsigned char *result = staged_result;
    if (walk->operand.layout == NULL) {
        operand = oriel_cursor_take(&walk->operand, bytes);
    } else {
        oriel_cursor_pack(&walk->operand, staged_operand, bytes);
    }
    if (walk->result.layout == NULL) {
        result = oriel_cursor_take(&walk->result, bytes);
    }
    oriel_apply(applier, action, run, shift, operand, result);
    if (walk->result.layout != NULL) {
        oriel_cursor_unpack(&walk->result, staged_result, bytes);
    }
}

static void move_contiguous_origin(const oriel_transfer_t *transfer, uint64_t shift)
{
    oriel_buffer_t here = transfer->target;
    oriel_cursor_t cursor;
    here.address += shift;
    oriel_cursor_start(&cursor, &here);
    if (transfer->action.traits & ORIEL_FETCHES) {
        oriel_cursor_pack(&cursor, oriel_pointer(transfer->result.address), transfer->bytes);
    } else {
        oriel_cursor_unpack(&cursor, oriel_pointer(transfer->operand.address), transfer->bytes);
    }
}

void oriel_transfer_apply(const oriel_transfer_t *transfer, oriel_control_t *control,
                          uint64_t shift)
{
    oriel_applier_t applier = {.control = control};
    if (oriel_transfer_is_plain(transfer)) {
        oriel_run_t run = oriel_run_of(transfer->target.address, transfer->bytes);
        oriel_apply(&applier, transfer->action, &run, shift,
                    oriel_pointer(transfer->operand.address),
                    oriel_pointer(transfer->result.address));
        oriel_applier_rest(&applier);
        return;
    }
    if (!(transfer->action.traits & ORIEL_ATOMIC) && transfer->operand.layout == NULL
        && transfer->result.layout == NULL) {
        move_contiguous_origin(transfer, shift);
        return;
    }
    oriel_walk_t walk;
    oriel_walk_start(&walk, transfer);
    if (transfer->target.layout == NULL && !(transfer->action.traits & ORIEL_ATOMIC)) {
        unsigned char *target = oriel_pointer(transfer->target.address + shift);
        if (transfer->action.traits & ORIEL_FETCHES) {
            oriel_cursor_unpack(&walk.result, target, transfer->bytes);
        } else {
            oriel_cursor_pack(&walk.operand, target, transfer->bytes);
        }
        return;
    }
    bool staged = transfer->operand.layout != NULL || transfer->result.layout != NULL;
    while (walk.left > 0) {
        oriel_run_t run = oriel_walk_next(&walk, staged ? ORIEL_WALK_STAGE_BYTES : walk.left);
        oriel_walk_apply(&walk, &applier, &run, shift);
    }
    oriel_applier_rest(&applier);
}
