#include "ompi/mca/osc/rdma/base/error.h"

#include "ompi_config.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "ompi/errhandler/errcode.h"
#include "ompi/mca/osc/base/base.h"
#include "ompi/runtime/mpiruntime.h"
#include "ompi/win/win.h"
#include "opal/util/show_help.h"

#include "ompi/mca/osc/rdma/base/context.h"
#include "ompi/mca/osc/rdma/base/settings.h"
#include "ompi/mca/osc/rdma/compat/errhandler.h"

static const char help_file[] = "help-osc-rdma.txt";

/* Open MPI's parser of help files is not thread-safe. */
static pthread_mutex_t help_lock = PTHREAD_MUTEX_INITIALIZER;

static _Thread_local char last_cause[ORIEL_CAUSE_BYTES];

const char *oriel_last_cause(void)
{
    return last_cause;
}

void oriel_abort(const char *cause)
{
    (void) fprintf(stderr, "Oriel (osc rdma): %s. The job cannot go on.\n", cause);
    ompi_mpi_abort(MPI_COMM_WORLD, MPI_ERR_OTHER);
    abort();
}

void oriel_error_init(void)
{
    Dl_info library;
    char path[PATH_MAX];
    if (dladdr(help_file, &library) != 0 && realpath(library.dli_fname, path) != NULL) {
        opal_show_help_add_dir(dirname(path));
    }
}

bool oriel_errors_are_fatal(const ompi_win_t *win)
{
    return oriel_compat_errhandler_aborts(win->error_handler);
}

static bool should_print(const ompi_win_t *win, int error_class)
{
    static _Atomic uint64_t classes_printed;
    if (oriel_errors_are_fatal(win) || ompi_osc_base_framework.framework_verbose > 0) {
        return true;
    }
    uint64_t bit = UINT64_C(1) << (unsigned) error_class % 64;
    if (win->error_handler == MPI_ERRORS_RETURN || (classes_printed & bit)) {
        return false;
    }
    classes_printed |= bit;
    return true;
}

/* Open MPI's parser of help files ends the process if it runs out of memory. */
static bool can_read_help(void)
{
    enum { PARSER_BYTES = 96 << 10 };
    void *volatile room = malloc(PARSER_BYTES);
    int spare = room != NULL ? fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0) : -1;
    free(room);
    return spare >= 0 && close(spare) == 0;
}

static const char *name_of(const ompi_win_t *win)
{
    return win->w_name[0] != '\0' ? win->w_name : "(unnamed)";
}

static void report(const ompi_win_t *win, const char *topic, int error_class, const char *cause)
{
    (void) snprintf(last_cause, sizeof last_cause, "%s", cause);
    if (!should_print(win, error_class)) {
        return;
    }
    if (!can_read_help()) {
        (void) fprintf(stderr, "Oriel (osc rdma), rank %d: %s\n", win->w_group->grp_my_rank, cause);
        return;
    }
    /* Written here and now: opal_show_help goes by way of mpirun, and an abort can overtake it. */
    pthread_mutex_lock(&help_lock);
    char *text =
        opal_show_help_string(help_file, topic, true, cause, name_of(win),
                              win->w_group->grp_my_rank, ompi_mpi_errnum_get_string(error_class));
    pthread_mutex_unlock(&help_lock);
    (void) fprintf(stderr, "%s\n", text != NULL ? text : cause);
    free(text);
}

int oriel_fail(ompi_win_t *win, int error_class, const char *format, ...)
{
    char cause[ORIEL_CAUSE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void) vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    report(win, "error", error_class, cause);
    return error_class;
}

int oriel_fail_or_warn(ompi_win_t *win, bool stock_runs_it, int error_class, const char *format,
                       ...)
{
    static atomic_bool has_warned;
    bool tolerated = stock_runs_it && !oriel_settings.strict && !oriel_settings.audit
                     && oriel_errors_are_fatal(win);
    if (tolerated && (has_warned || !can_read_help())) {
        return MPI_SUCCESS;
    }
    char cause[ORIEL_CAUSE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void) vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    if (!tolerated) {
        report(win, "error", error_class, cause);
        return error_class;
    }
    /* mpirun shows a topic once, however many ranks send it. */
    has_warned = true;
    pthread_mutex_lock(&help_lock);
    opal_show_help(help_file, "tolerated", true, cause, name_of(win), win->w_group->grp_my_rank,
                   ompi_mpi_errnum_get_string(error_class));
    pthread_mutex_unlock(&help_lock);
    return MPI_SUCCESS;
}

int oriel_fail_range(ompi_win_t *win, int rank, uint64_t start, uint64_t length,
                     const oriel_region_t *nearest)
{
    if (length != 0 && oriel_range_holds(nearest->base, nearest->length, start, length)) {
        return oriel_fail(win, MPI_ERR_RMA_RANGE,
                          "The range [0x%" PRIx64 ", 0x%" PRIx64
                          ") is in the window of rank %d, but unmapped or protected there.",
                          start, start + length, rank);
    }
    if (win->w_flavor != MPI_WIN_FLAVOR_DYNAMIC) {
        uint64_t offset = start - nearest->base;
        return oriel_fail(win, MPI_ERR_RMA_RANGE,
                          "The range [0x%" PRIx64 ", 0x%" PRIx64 "), %" PRIu64
                          " bytes at offset %" PRId64
                          ", is not inside the window of rank %d, which has %" PRIu64 " bytes.",
                          start, start + length, length, (int64_t) offset, rank, nearest->length);
    }
    char near[ORIEL_CAUSE_BYTES / 4] =
        "It has no nearest attached region: nothing is attached there.";
    char cause[ORIEL_CAUSE_BYTES];
    if (nearest->length != 0) {
        (void) snprintf(near, sizeof near,
                        "The nearest attached region is [0x%" PRIx64 ", 0x%" PRIx64 ").",
                        nearest->base, nearest->base + nearest->length);
    }
    (void) snprintf(cause, sizeof cause,
                    "The range [0x%" PRIx64 ", 0x%" PRIx64 ") is not all attached on rank %d.\n%s",
                    start, start + length, rank, near);
    report(win, "unattached", MPI_ERR_RMA_RANGE, cause);
    return MPI_ERR_RMA_RANGE;
}

int oriel_fail_status(ompi_win_t *win, int rank, oriel_status_t status)
{
    switch (status) {
    case ORIEL_STATUS_BAD_ADDRESS:
        return oriel_fail(win, MPI_ERR_RMA_RANGE,
                          "An operation on rank %d met memory that is unmapped or protected.",
                          rank);
    case ORIEL_STATUS_NO_MEMORY:
        return oriel_fail(win, MPI_ERR_NO_MEM,
                          "Operations on rank %d were lost: it has no memory to serve them, or "
                          "could not map them; see its ulimit -v and -n.",
                          rank);
    case ORIEL_STATUS_GPU_FAILED:
        return oriel_fail(win, MPI_ERR_OTHER,
                          "Rank %d could not copy its GPU memory, and operations were lost. Its "
                          "driver has failed, or it has freed memory that is in the window.",
                          rank);
    default:
        return oriel_fail(win, MPI_ERR_INTERN,
                          "A message to or from rank %d was damaged, and operations were lost.",
                          rank);
    }
}

/* mpirun shows a topic once, however many ranks send it, but counts them all in later lines. */
void oriel_warn(const char *topic, const char *detail)
{
    static uint64_t topics_shown; /* a bit for each hash */
    uint64_t bit = UINT64_C(1) << oriel_hash_text(0, topic) % 64;
    pthread_mutex_lock(&help_lock);
    if (!(topics_shown & bit) && can_read_help()) {
        topics_shown |= bit;
        opal_show_help(help_file, topic, true, detail);
    }
    pthread_mutex_unlock(&help_lock);
}

void oriel_trace(int level, const ompi_win_t *win, const char *format, ...)
{
    if (ompi_osc_base_framework.framework_verbose < level) {
        return;
    }
    char text[ORIEL_CAUSE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void) vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    opal_output(ompi_osc_base_framework.framework_output, "osc rdma: window %s, rank %d: %s",
                name_of(win), win->w_group->grp_my_rank, text);
}

void oriel_endure_shortage(uint64_t *since_ns, const char *cause)
{
    enum { PATIENCE_NS = 2000 * 1000 * 1000 };
    uint64_t now = oriel_clock_ns();
    if (*since_ns == 0) {
        *since_ns = now;
    } else if (now - *since_ns > PATIENCE_NS) {
        oriel_abort(cause);
    }
}

void *oriel_must_malloc(size_t bytes)
{
    void *memory = NULL;
    for (uint64_t since = 0; (memory = malloc(bytes)) == NULL; sched_yield()) {
        oriel_endure_shortage(&since, "there is no memory to keep a message or a request");
    }
    return memory;
}
