/* Errors and tracing. An error is an MPI error class for the handler and, before that, its cause
 * for the user. It is reported once, where it is diagnosed. Any thread may call these. */
#ifndef ORIEL_OSC_BASE_ERROR_H
#define ORIEL_OSC_BASE_ERROR_H

#include "ompi/mca/osc/rdma/base/compiler.h"
#include "opal/mca/common/oriel/region_table/region_table.h"

struct ompi_win_t;

/** How a fragment, or a part of one, has gone. It travels in replies. */
typedef enum {
    ORIEL_STATUS_DONE,
    ORIEL_STATUS_REFUSED,     /* some records were out of range; the others are done */
    ORIEL_STATUS_BAD_ADDRESS, /* some memory was unmapped or protected; the rest is done */
    ORIEL_STATUS_MALFORMED,   /* the rest was dropped */
    ORIEL_STATUS_NO_MEMORY,   /* likewise */
    ORIEL_STATUS_GPU_FAILED,  /* likewise */
    ORIEL_STATUS_UNFINISHED,  /* no fault: someone else is to do the rest */
} oriel_status_t;

/** Report the fault that operations on `rank` have met, and return its error class. */
int oriel_fail_status(struct ompi_win_t *win, int rank, oriel_status_t status)
    __attribute__((cold));

/** Whether an error ends the job, so that it matters little which call returns it. */
bool oriel_errors_are_fatal(const struct ompi_win_t *win);

/** Warn with a topic of the help file, once per job. */
void oriel_warn(const char *topic, const char *detail) __attribute__((cold));

/* The levels of osc_base_verbose from which each is traced. */
enum { ORIEL_TRACE_FALLBACKS = 10, ORIEL_TRACE_PEERS = 20, ORIEL_TRACE_REGIONS = 40 };

void oriel_trace(int level, const struct ompi_win_t *win, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/** Note one more failure to get something that no call can do without, or report the lack of. Other
 *  threads and processes may soon free it, so the job ends only if that goes on for a while.
 *  `since_ns` is 0 before the first. */
void oriel_endure_shortage(uint64_t *since_ns, const char *cause);

/** malloc for such a need; never NULL. */
void *oriel_must_malloc(size_t bytes) __attribute__((returns_nonnull));

/** Tell Open MPI where the help file is. */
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

#endif /* ORIEL_OSC_BASE_ERROR_H */
