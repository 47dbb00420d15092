/* Findings of the audit: one line each on standard error. */
#ifndef ORIEL_OSC_TOOLS_FINDING_H
#define ORIEL_OSC_TOOLS_FINDING_H

#include "ompi/mca/osc/rdma/base/compiler.h"

struct ompi_win_t;

typedef enum {
    ORIEL_FREED_WHILE_ATTACHED,
    ORIEL_NEVER_DETACHED,
    ORIEL_BUFFER_CHANGED,
    ORIEL_FINDING_KINDS,
} oriel_finding_t;

/** Takes no lock, so that it can run inside free. Only the first few of a kind are printed. */
void oriel_finding(oriel_finding_t kind, const struct ompi_win_t *win, const char *format, ...)
    ORIEL_PRINTF(3, 4);

/** Zeroed memory for the audit's records. Ends the job if there is none. */
void *oriel_audit_allocate(uint64_t bytes);

#endif /* ORIEL_OSC_TOOLS_FINDING_H */
