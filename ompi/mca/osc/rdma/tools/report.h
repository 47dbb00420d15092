/* The report: one summary of all windows of the job, made as MPI_Finalize begins.
 *
 * The ranks of MPI_COMM_WORLD whose parameters ask for it add theirs up along a binomial tree, and
 * the lowest of them prints the sum. The other ranks send and receive nothing.
 */
#ifndef ORIEL_OSC_TOOLS_REPORT_H
#define ORIEL_OSC_TOOLS_REPORT_H

/** Tell the job whether this rank takes part. Call it before the host exchanges addresses. */
void oriel_report_announce(void);

/** If the parameters ask for a report, arrange for it. Call it during MPI_Init. */
void oriel_report_init(void);

#endif /* ORIEL_OSC_TOOLS_REPORT_H */
