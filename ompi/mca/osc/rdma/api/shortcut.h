/* The shortcut for plain calls: one predefined type without gaps on all sides, to an admitted
 * target.
 *
 * It is inlined in each entry point. For a word in the region that was hit last it makes no call,
 * and otherwise only one, as its last step, so that the entry point saves no registers.
 */
#ifndef ORIEL_SHORTCUT_H
#define ORIEL_SHORTCUT_H

#include "ompi/mca/osc/rdma/api/epoch.h"
#include "ompi/mca/osc/rdma/api/issue.h"

typedef struct {
    oriel_action_t action;
    uint64_t bytes; /* 0 if the call is not plain */
    const void *operand;
    void *result;
} oriel_plain_t;

/* The last steps. Each leaves the process lock and returns an MPI error class. */

/** The region hit last is mapped here and holds the bytes. */
int oriel_shortcut_apply(oriel_target_t *target, uint32_t packed_action, uint64_t address,
                         uint64_t bytes, const void *operand, void *result);

int oriel_shortcut_pass_on(oriel_target_t *target, uint32_t packed_action, uint64_t address,
                           uint64_t bytes, const void *operand, void *result);

ORIEL_INLINE int oriel_shortcut_mapped(oriel_target_t *target, oriel_plain_t plain,
                                       uint64_t address)
{
    unsigned char *here = oriel_pointer(address + target->memory.last.shift);
    if (!(plain.action.traits & ORIEL_ATOMIC)) {
        bool fetches = plain.action.traits & ORIEL_FETCHES;
        oriel_leave();
        oriel_copy(fetches ? plain.result : here, fetches ? here : plain.operand, plain.bytes);
        return MPI_SUCCESS;
    }
    oriel_stripe_t *stripe = oriel_stripe_of(target->control, address);
    if (ORIEL_LIKELY(oriel_is_word_reduction(plain.action, plain.bytes)
                     && oriel_stripe_try(stripe))) {
        oriel_reduce_word(plain.action, here, plain.operand, plain.result);
        oriel_stripe_release(stripe);
        oriel_leave();
        return MPI_SUCCESS;
    }
    return oriel_shortcut_apply(target, oriel_action_pack(plain.action), address, plain.bytes,
                                plain.operand, plain.result);
}

ORIEL_INLINE bool oriel_shortcut_joins_batch(const oriel_target_t *target, oriel_plain_t plain,
                                             uint64_t address)
{
    return !(plain.action.traits & ORIEL_FETCHES) && plain.bytes == sizeof(uint64_t)
           && target->open_batch != NULL && target->open_batch->used < target->open_until
           && oriel_memory_hits(&target->memory, address, plain.bytes);
}

/** Whether it took the call, and then set `error`. With `request`, only what completes here is
 * taken. */
ORIEL_INLINE bool oriel_shortcut(ompi_win_t *win, oriel_plain_t plain, int rank, ptrdiff_t disp,
                                 MPI_Request *request, int *error)
{
    oriel_module_t *module = oriel_module_of(win);
    oriel_tally_t *tally = &module->window.tally;
    uint64_t address = 0;
    if (ORIEL_UNLIKELY(plain.bytes == 0
                       || ((plain.action.traits & ORIEL_ATOMIC) && module->window.native_atomics)
                       || !oriel_enter_soon())) {
        return false;
    }
    if (request != NULL) {
        oriel_progress_idle();
    }
    oriel_target_t *target = oriel_admitted(module, rank);
    if (ORIEL_UNLIKELY(target == NULL || oriel_gpu_is_possible()
                       || !oriel_target_address(target, disp, &address))) {
        oriel_leave();
        return false;
    }
    if (ORIEL_LIKELY(oriel_memory_hits_mapped(&target->memory, address, plain.bytes))
        && (request == NULL || oriel_is_passive(module))) {
        oriel_tally_operation(tally, ORIEL_ROUTE_DIRECT, plain.bytes);
        if (request != NULL) {
            *request = &ompi_request_empty;
        }
        *error = oriel_shortcut_mapped(target, plain, address);
        return true;
    }
    if (request != NULL) {
        oriel_leave();
        return false;
    }
    if (oriel_shortcut_joins_batch(target, plain, address)) {
        oriel_record_t record = {address, sizeof(uint64_t), plain.action, ORIEL_FORM_BLOCK};
        oriel_tally_operation(tally, ORIEL_ROUTE_MAILBOX, plain.bytes);
        memcpy(oriel_batch_append(target->open_batch, record, sizeof(uint64_t)), plain.operand,
               sizeof(uint64_t));
        oriel_leave();
        *error = MPI_SUCCESS;
        return true;
    }
    *error = oriel_shortcut_pass_on(target, oriel_action_pack(plain.action), address, plain.bytes,
                                    plain.operand, plain.result);
    return true;
}

#endif /* ORIEL_SHORTCUT_H */
