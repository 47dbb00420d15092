/* Applying actions to window memory that may lie on a GPU, as oriel_apply does to the host's.
 *
 * An accumulate copies the elements here, reduces them and copies them back, all under the same
 * stripe as any other. One job runs at a time, under the process lock: begin, add runs, end. The
 * caller holds no stripe.
 */
#ifndef ORIEL_GPU_APPLY_H
#define ORIEL_GPU_APPLY_H

#include "ompi/mca/osc/rdma/core/apply.h"
#include "ompi/mca/osc/rdma/core/cursor.h"

/** The memory lies `shift` further on here than for its owner. */
void oriel_gpu_job_begin(oriel_control_t *control, uint64_t shift);

/** Operand and result are packed host memory, and must stay until the end. */
void oriel_gpu_job_add(oriel_action_t action, const oriel_run_t *run, const unsigned char *operand,
                       unsigned char *result);

/** Likewise for a buffer's next `bytes`. Returns fewer if they are not made of whole elements. */
uint64_t oriel_gpu_job_add_next(oriel_action_t action, oriel_cursor_t *target, uint64_t bytes,
                                const unsigned char *operand, unsigned char *result);

/** Complete all that has been added. Returns NULL, or why some of it has failed. */
const char *oriel_gpu_job_end(void);

/** A job of one run on this process's own memory, which rests `applier` first. False on failure. */
bool oriel_gpu_apply(oriel_applier_t *applier, oriel_action_t action, const oriel_run_t *run,
                     const unsigned char *operand, unsigned char *result);

#endif /* ORIEL_GPU_APPLY_H */
