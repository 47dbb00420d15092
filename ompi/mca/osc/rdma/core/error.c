#include "ompi/mca/osc/rdma/core/error.h"

#include "ompi_config.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "ompi/errhandler/errcode.h"
#include "ompi/mca/osc/base/base.h"
#include "ompi/runtime/mpiruntime.h"
#include "ompi/win/win.h"
#include "opal/util/show_help.h"

#include "ompi/mca/osc/rdma/core/memory.h"
#include "ompi/mca/osc/rdma/core/settings.h"
#include "ompi/mca/osc/rdma/compat/errhandler.h"

static const char help_file[] = "help-osc-rdma.txt";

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

static bool should_print(const ompi_win_t *win, int error_class)
{
    static uint64_t classes_printed;
    if (oriel_compat_errhandler_aborts(win->error_handler)
        || ompi_osc_base_framework.framework_verbose > 0) {
        return true;
    }
    uint64_t bit = UINT64_C(1) << (unsigned) error_class % 64;
    if (win->error_handler == MPI_ERRORS_RETURN || (classes_printed & bit)) {
        return false;
    }
    classes_printed |= bit;
    return true;
}

/* The host's parser of help files ends the process if it runs out of memory. */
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
    char *text =
        opal_show_help_string(help_file, topic, true, cause, name_of(win),
                              win->w_group->grp_my_rank, ompi_mpi_errnum_get_string(error_class));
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
    static bool has_warned;
    bool tolerated = stock_runs_it && !oriel_settings.strict && !oriel_settings.audit
                     && oriel_compat_errhandler_aborts(win->error_handler);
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
    opal_show_help(help_file, "tolerated", true, cause, name_of(win), win->w_group->grp_my_rank,
                   ompi_mpi_errnum_get_string(error_class));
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
