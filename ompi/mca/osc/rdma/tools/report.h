/* The report: one summary of all windows of the job, made as MPI_Finalize begins.
 *
 * The ranks of MPI_COMM_WORLD whose parameters ask for it add theirs up along a binomial tree, and
 * the lowest of them prints the sum. The other ranks send and receive nothing.
 */
#ifndef ORIEL_OSC_TOOLS_REPORT_H
#define ORIEL_OSC_TOOLS_REPORT_H

#include "ompi/mca/osc/rdma/api/module.h"

/** Tell the job whether this rank takes part. Call it before the host exchanges addresses. */
void oriel_report_announce(void);

/** If the parameters ask for a report, arrange for it. Call it during MPI_Init. */
void oriel_report_init(void);

/** The time in nanoseconds, or 0 without a report. */
uint64_t oriel_report_clock(void);

/** If there is to be a report, profile a window that has just been made, with `size` bytes here.
 *  `start_ns` is what oriel_report_clock said before that. */
void oriel_report_open(oriel_module_t *module, size_t size, uint64_t start_ns);

#endif /* ORIEL_OSC_TOOLS_REPORT_H */
