/* Errors: an MPI error class for the handler, and before it the cause, for the user.
 *
 * An error is reported once, where it is diagnosed. Callers hold the process lock, which also
 * guards the host's help-file parser.
 */
#ifndef ORIEL_ERROR_H
#define ORIEL_ERROR_H

#include "ompi/mca/osc/rdma/core/compiler.h"
#include "opal/mca/common/oriel/region_table/region_table.h"

struct ompi_win_t;

/** Tell the host where the help file is. */
void oriel_error_init(void);

/** Return `error_class`. Print the cause if the window's handler aborts or osc_base_verbose is set;
 *  for a handler of the user's, which may abort, print the first cause of each class. */
int oriel_fail(struct ompi_win_t *win, int error_class, const char *format, ...) ORIEL_PRINTF(3, 4);

/** For a mistake that Open MPI's own components let through if `stock_runs_it`. Where the error
 *  would end such a job, warn and return MPI_SUCCESS: the caller then does what the program meant.
 *  Otherwise, and under osc_rdma_strict or the audit, this is oriel_fail. */
int oriel_fail_or_warn(struct ompi_win_t *win, bool stock_runs_it, int error_class,
                       const char *format, ...) ORIEL_PRINTF(4, 5) __attribute__((cold));

/** MPI_ERR_RMA_RANGE for `length` bytes at `start` on `rank`. In a window that is not dynamic,
 *  `nearest` is that rank's whole part of it. */
int oriel_fail_range(struct ompi_win_t *win, int rank, uint64_t start, uint64_t length,
                     const oriel_region_t *nearest) __attribute__((cold));

/** End the job, for a fault that no call could return and that would leave other ranks waiting. */
_Noreturn void oriel_abort(const char *cause);

enum { ORIEL_CAUSE_BYTES = 512 };

/** The cause of the calling thread's last error, in a buffer of ORIEL_CAUSE_BYTES. */
const char *oriel_last_cause(void);

#endif /* ORIEL_ERROR_H */
