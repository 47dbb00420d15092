/* Resuming a batch at the target, after its origin lost CMA part-way through it. */
#ifndef ORIEL_RESUME_H
#define ORIEL_RESUME_H

#include "ompi/mca/osc/rdma/core/control.h"
#include "ompi/mca/osc/rdma/core/record.h"

/** Move `reader` past the records that begin within the first `applied` bytes of the target's, and
 *  carry out the rest of the last of them. False if that met a bad address. */
bool oriel_resume(oriel_reader_t *reader, oriel_control_t *control, uint64_t applied);

#endif /* ORIEL_RESUME_H */
