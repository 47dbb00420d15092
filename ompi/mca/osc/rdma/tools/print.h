/* The two forms of the report. Both sort the summary, and may fold rows of it. */
#ifndef ORIEL_OSC_TOOLS_PRINT_H
#define ORIEL_OSC_TOOLS_PRINT_H

#include <stdio.h>

#include "ompi/mca/osc/rdma/tools/summary.h"

typedef struct {
    int ranks;
    bool spawned;
} oriel_job_t;

void oriel_print_text(FILE *out, oriel_job_t job, oriel_summary_t *summary);
void oriel_print_json(FILE *out, oriel_job_t job, oriel_summary_t *summary);

#endif /* ORIEL_OSC_TOOLS_PRINT_H */
