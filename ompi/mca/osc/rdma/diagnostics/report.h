/* The report: one summary of all windows of the job, made as MPI_Finalize begins.
 *
 * The ranks of MPI_COMM_WORLD add theirs up along a binomial tree, and rank 0 prints the sum.
 */
#ifndef ORIEL_REPORT_H
#define ORIEL_REPORT_H

/** If the parameters ask for a report, arrange for it. Call it during MPI_Init. */
void oriel_report_init(void);

#endif /* ORIEL_REPORT_H */
