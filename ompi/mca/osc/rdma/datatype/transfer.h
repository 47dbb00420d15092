/* Transfers: one checked MPI operation, and a walk through its three buffers in step. */
#ifndef ORIEL_OSC_DATATYPE_TRANSFER_H
#define ORIEL_OSC_DATATYPE_TRANSFER_H

#include "ompi/mca/osc/rdma/datatype/apply.h"
#include "ompi/mca/osc/rdma/datatype/cursor.h"

typedef struct oriel_transfer {
    oriel_action_t action;
    bool is_uncounted; /* another transfer stands for it in the stats */
    uint64_t bytes;    /* of the target's that take part; not 0 */
    oriel_buffer_t target;
    oriel_buffer_t operand;              /* if the action has one */
    oriel_buffer_t result;               /* likewise */
    struct oriel_completion *completion; /* or NULL */
} oriel_transfer_t;

/** Field by field: an initializer would clear it first. */
ORIEL_INLINE void oriel_transfer_make(oriel_transfer_t *transfer, oriel_action_t action,
                                      uint64_t bytes, oriel_buffer_t target, oriel_buffer_t operand,
                                      oriel_buffer_t result)
{
    transfer->action = action;
    transfer->is_uncounted = false;
    transfer->bytes = bytes;
    oriel_buffer_assign(&transfer->target, target);
    oriel_buffer_assign(&transfer->operand, operand);
    oriel_buffer_assign(&transfer->result, result);
    transfer->completion = NULL;
}

/** A transfer of contiguous bytes on all sides. */
ORIEL_INLINE void oriel_transfer_make_plain(oriel_transfer_t *transfer, oriel_action_t action,
                                            uint64_t address, uint64_t bytes, const void *operand,
                                            void *result)
{
    oriel_transfer_make(transfer, action, bytes, oriel_buffer_of(address, bytes),
                        oriel_buffer_of(oriel_address(operand), oriel_operand_bytes(action, bytes)),
                        oriel_buffer_of(oriel_address(result), oriel_result_bytes(action, bytes)));
}

/** Whether no buffer has a layout. */
ORIEL_INLINE bool oriel_transfer_is_plain(const oriel_transfer_t *transfer)
{
    return transfer->target.layout == NULL && transfer->operand.layout == NULL
           && transfer->result.layout == NULL;
}

typedef struct {
    const oriel_transfer_t *transfer;
    uint64_t left;
    oriel_cursor_t target, operand, result;
} oriel_walk_t;

ORIEL_INLINE void oriel_walk_start(oriel_walk_t *walk, const oriel_transfer_t *transfer)
{
    walk->transfer = transfer;
    walk->left = transfer->bytes;
    oriel_cursor_start(&walk->target, &transfer->target);
    oriel_cursor_start(&walk->operand, &transfer->operand);
    oriel_cursor_start(&walk->result, &transfer->result);
}

/** The target's next run, of whole elements that fit in `room`, which is enough for one. */
ORIEL_INLINE oriel_run_t oriel_walk_next(oriel_walk_t *walk, uint64_t room)
{
    oriel_action_t action = walk->transfer->action;
    uint64_t limit = oriel_min(walk->left, oriel_whole_elements(action, room));
    oriel_run_t run = action.traits & ORIEL_ATOMIC
                          ? oriel_cursor_next_elements(&walk->target, action.element, limit)
                          : oriel_cursor_next(&walk->target, limit);
    walk->left -= oriel_run_bytes(&run);
    return run;
}

enum { ORIEL_WALK_STAGE_BYTES = 4096 };

/** Apply the run just taken, of at most ORIEL_WALK_STAGE_BYTES unless the origin is contiguous. */
void oriel_walk_apply(oriel_walk_t *walk, oriel_applier_t *applier, const oriel_run_t *run,
                      uint64_t shift);

/** Carry out a whole transfer on memory that lies `shift` further on here than for its owner. */
void oriel_transfer_apply(const oriel_transfer_t *transfer, oriel_stripes_t *stripes,
                          uint64_t shift);

#endif /* ORIEL_OSC_DATATYPE_TRANSFER_H */
