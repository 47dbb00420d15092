#include "ompi/mca/osc/rdma/datatype/transfer.h"

#include <stdlib.h>

void oriel_reduce_gapped(oriel_action_t action, unsigned char *target, const void *operand,
                         void *result)
{
    unsigned char packed[ORIEL_GAP_HEAD + ORIEL_GAP_TAIL];
    memcpy(packed, target, ORIEL_GAP_HEAD);
    memcpy(packed + ORIEL_GAP_HEAD, target + ORIEL_GAP_TAIL_OFFSET, ORIEL_GAP_TAIL);
    if (action.traits & ORIEL_FETCHES) {
        memcpy(result, packed, sizeof packed);
    }
    if (action.operation != ORIEL_NO_OP) {
        oriel_kernel_of(action)(packed, operand, sizeof packed, 1, 0);
        memcpy(target, packed, ORIEL_GAP_HEAD);
        memcpy(target + ORIEL_GAP_TAIL_OFFSET, packed + ORIEL_GAP_HEAD, ORIEL_GAP_TAIL);
    }
}

/* How many of the run's blocks, from the first, lie wholly in that one's part of its stripe. */
static uint64_t blocks_in_stripe(const oriel_run_t *run)
{
    uint64_t offset = run->address % ORIEL_STRIPE_BYTES;
    if (offset + run->length > ORIEL_STRIPE_BYTES || run->stride == 0) {
        return 0;
    }
    uint64_t room = run->stride > 0 ? ORIEL_STRIPE_BYTES - offset - run->length : offset;
    uint64_t step = (uint64_t) llabs(run->stride);
    return (run->count - 1) * step <= room ? run->count : 1 + room / step;
}

unsigned oriel_apply_across_stripes(oriel_applier_t applier, oriel_action_t action, oriel_run_t run,
                                    uint64_t shift, const unsigned char *operand,
                                    unsigned char *result)
{
    uint64_t from = oriel_address(operand);
    uint64_t to = oriel_address(result);
    /* oriel_reduce sees to a result that is its own operand. */
    bool takes_rows = action.element != ORIEL_SHORT_INT && from != to;
    for (oriel_run_t row = run; run.count > 0;
         run.address = oriel_run_block(&run, row.count), run.count -= row.count) {
        row.address = run.address;
        row.count = run.count > 1 && takes_rows ? blocks_in_stripe(&run) : 0;
        if (row.count != 0) {
            oriel_applier_hold(&applier, row.address);
            if (action.traits & ORIEL_FETCHES) {
                oriel_run_gather(&row, shift, oriel_pointer(to));
            }
            oriel_kernel_of(action)(oriel_pointer(row.address + shift), oriel_pointer(from),
                                    row.length, row.count, row.stride);
            from += oriel_run_bytes(&row);
            to += oriel_run_bytes(&row);
            continue;
        }
        row.count = 1;
        for (uint64_t address = run.address, left = run.length; left > 0;) {
            uint64_t bytes = oriel_stripe_share(address, left, oriel_element_size(action));
            unsigned char *target = oriel_pointer(address + shift);
            oriel_applier_hold(&applier, address);
            if (ORIEL_UNLIKELY(action.element == ORIEL_SHORT_INT)) {
                oriel_reduce_gapped(action, target, oriel_pointer(from), oriel_pointer(to));
            } else {
                oriel_reduce(action, target, oriel_pointer(from), oriel_pointer(to), bytes);
            }
            address += bytes;
            from += bytes;
            to += bytes;
            left -= bytes;
        }
    }
    return applier.held;
}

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

/* Whether all that takes part of the target is one run, as with a vector or a 2-D subarray. */
ORIEL_INLINE bool is_one_run(const oriel_transfer_t *transfer, oriel_run_t *run)
{
    const oriel_buffer_t *target = &transfer->target;
    *run = oriel_run_of(target->address, transfer->bytes);
    if (target->layout == NULL) {
        return true;
    }
    const oriel_layout_node_t *node = target->layout->nodes;
    *run = (oriel_run_t){target->address + (uint64_t) node->offset, node->length, node->count,
                         node->stride};
    return node->items == 0 && oriel_run_bytes(run) == transfer->bytes
           && transfer->action.element != ORIEL_SHORT_INT;
}

void oriel_transfer_apply(const oriel_transfer_t *transfer, oriel_stripes_t *stripes,
                          uint64_t shift)
{
    oriel_applier_t applier = {.stripes = stripes};
    bool staged = transfer->operand.layout != NULL || transfer->result.layout != NULL;
    oriel_run_t run;
    if (!staged && is_one_run(transfer, &run)) {
        oriel_apply(&applier, transfer->action, &run, shift,
                    oriel_pointer(transfer->operand.address),
                    oriel_pointer(transfer->result.address));
        oriel_applier_release(&applier);
        return;
    }
    if (!staged && !(transfer->action.traits & ORIEL_ATOMIC)) {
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
    while (walk.left > 0) {
        run = oriel_walk_next(&walk, staged ? ORIEL_WALK_STAGE_BYTES : walk.left);
        oriel_walk_apply(&walk, &applier, &run, shift);
    }
    oriel_applier_release(&applier);
}
