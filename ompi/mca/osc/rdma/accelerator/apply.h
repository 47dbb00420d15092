/* Applying actions to window memory that may lie on a GPU, as oriel_apply does to the host's.
 *
 * An accumulate copies the elements here, reduces them and copies them back, all under the same
 * stripe as any other. One job runs at a time, under oriel_gpu_mutex: begin, add runs, end. The
 * caller holds no stripe.
 */
#ifndef ORIEL_OSC_ACCELERATOR_APPLY_H
#define ORIEL_OSC_ACCELERATOR_APPLY_H

#include "ompi/mca/osc/rdma/frag/iovec.h"

/** The memory lies `shift` further on here than for its owner. */
oriel_sink_t *oriel_gpu_job_begin(oriel_stripes_t *stripes, uint64_t shift);

/** Complete all that has been added. Returns NULL, or why some of it has failed. */
const char *oriel_gpu_job_end(void);

#endif /* ORIEL_OSC_ACCELERATOR_APPLY_H */
