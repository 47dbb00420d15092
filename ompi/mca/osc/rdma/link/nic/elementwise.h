/* A small mpi_accumulate_granularity over RDMA: every element of 4 or 8 bytes takes one of the
 * device's atomics and no lock, however many an accumulate has. Callers hold the process lock. */
#ifndef ORIEL_ELEMENTWISE_H
#define ORIEL_ELEMENTWISE_H

#include "ompi/mca/osc/rdma/link/target.h"

/** Whether this is an accumulate of elements that the device takes. */
bool oriel_elementwise_applies(const oriel_transfer_t *transfer);

/** Complete it at the origin. Returns an MPI error class, having reported it. */
int oriel_elementwise_transfer(oriel_target_t *target, const oriel_transfer_t *transfer);

#endif /* ORIEL_ELEMENTWISE_H */
