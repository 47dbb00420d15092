/* Applying actions to a neighbor's private memory by cross-memory attach, many to a system call.
 *
 * One job runs at a time, under the process lock: begin, add runs, end.
 */
#ifndef ORIEL_CMA_H
#define ORIEL_CMA_H

#include "ompi/mca/osc/rdma/core/apply.h"

typedef enum {
    ORIEL_CMA_DONE,
    ORIEL_CMA_BAD_ADDRESS, /* some pieces could not be read or written; the rest are done */
    ORIEL_CMA_DENIED,      /* from some point on */
} oriel_cma_status_t;

/** How far a job got. Beyond `bytes`, no accumulate has been applied; some puts may have been. */
typedef struct {
    uint64_t bytes; /* of the target's, in the order of adding; they end on an element */
    bool met_bad_address;
} oriel_cma_progress_t;

/** Whether the kernel lets this process into that very peer. */
bool oriel_cma_reaches(const oriel_proc_t *peer);

void oriel_cma_begin(const oriel_proc_t *peer, oriel_control_t *control);

/** As oriel_apply; operand and result must stay until the end. */
void oriel_cma_add(oriel_action_t action, const oriel_run_t *run, const unsigned char *operand,
                   unsigned char *result);

/** Carry out all that has been added, and tell how the job has gone so far. */
oriel_cma_status_t oriel_cma_end(void);

/** Of the job that has ended last. */
oriel_cma_progress_t oriel_cma_progress(void);

#endif /* ORIEL_CMA_H */
