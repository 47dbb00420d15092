#include "ompi/mca/osc/rdma/tools/finding.h"

#include "ompi_config.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "ompi/win/win.h"

#include "ompi/mca/osc/rdma/base/error.h"
#include "ompi/mca/osc/rdma/tools/quote.h"

enum { MOST_OF_A_KIND = 32, DETAIL_BYTES = 256 };

void oriel_finding(oriel_finding_t kind, const ompi_win_t *win, const char *format, ...)
{
    static const char *const titles[ORIEL_FINDING_KINDS] = {
        [ORIEL_FREED_WHILE_ATTACHED] = "memory freed while still attached",
        [ORIEL_NEVER_DETACHED] = "region never detached",
        [ORIEL_BUFFER_CHANGED] = "origin buffer changed before its operation completed",
    };
    static atomic_ulong counts[ORIEL_FINDING_KINDS];
    unsigned long earlier = counts[kind]++;
    if (earlier > MOST_OF_A_KIND) {
        return;
    }
    int saved_errno = errno;
    char detail[DETAIL_BYTES] = "further findings of this kind are not shown";
    if (earlier < MOST_OF_A_KIND) {
        va_list arguments;
        va_start(arguments, format);
        (void) vsnprintf(detail, sizeof detail, format, arguments);
        va_end(arguments);
    }
    int rank = win->w_group->grp_my_rank;
    char world[DETAIL_BYTES / 4] = "";
    if ((unsigned) rank != OPAL_PROC_MY_NAME.vpid) {
        (void) snprintf(world, sizeof world, " (%u in MPI_COMM_WORLD)", OPAL_PROC_MY_NAME.vpid);
    }
    oriel_quoted_t name = oriel_quote(win->w_name);
    char line[sizeof name + 2 * sizeof detail];
    int length =
        snprintf(line, sizeof line, "Oriel audit: %s: window %s, rank %d%s: %s\n", titles[kind],
                 win->w_name[0] != '\0' ? name.text : "(unnamed)", rank, world, detail);
    while (write(STDERR_FILENO, line, (size_t) length) < 0 && errno == EINTR) {
    }
    errno = saved_errno;
}

void *oriel_audit_allocate(uint64_t bytes)
{
    void *memory = calloc(1, bytes);
    if (memory == NULL) {
        oriel_abort("there is no memory for osc_rdma_audit");
    }
    return memory;
}
