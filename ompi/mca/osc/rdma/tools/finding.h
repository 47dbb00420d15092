/* Findings of the audit: one line each on standard error, and below it the calls that led to it.
 *
 * One that repeats the kind, window and call sites of an earlier one is only counted. Any thread
 * may report, also inside free.
 */
#ifndef ORIEL_OSC_TOOLS_FINDING_H
#define ORIEL_OSC_TOOLS_FINDING_H

#include "ompi/mca/osc/rdma/base/compiler.h"
#include "ompi/mca/osc/rdma/tools/quote.h"

struct ompi_win_t;

typedef enum {
    ORIEL_FREED_WHILE_ATTACHED,
    ORIEL_FREED_UNDER_WINDOW,
    ORIEL_NEVER_DETACHED,
    ORIEL_BUFFER_CHANGED,
    ORIEL_LOCK_NOT_GRANTED,
    ORIEL_FINDING_KINDS,
} oriel_finding_kind_t;

/** It refers to no window, so it can be reported after the lock that kept its own is released. */
typedef struct {
    oriel_finding_kind_t kind;
    oriel_quoted_t window;
    int rank;
    const void *sites[2]; /* of the earlier call and of the later; NULL for none */
} oriel_finding_t;

enum { ORIEL_DETAIL_BYTES = 1024 };

oriel_finding_t oriel_finding(oriel_finding_kind_t kind, const struct ompi_win_t *win,
                              const void *earlier_site, const void *later_site);

/** It takes the dynamic linker's lock to name the sites, so hold none that free takes. */
void oriel_finding_report(const oriel_finding_t *finding, const char *format, ...)
    ORIEL_PRINTF(2, 3);

/** Print how often each was repeated, and forget them. */
void oriel_findings_finalize(void);

/** From now on, a process that would exit with 0 after it broke a rule of MPI exits with 1. The
 *  library must stay loaded. */
void oriel_findings_fail_at_exit(void);

/** Zeroed memory for the audit's records. Ends the job if there is none. */
void *oriel_audit_allocate(uint64_t bytes);

#endif /* ORIEL_OSC_TOOLS_FINDING_H */
