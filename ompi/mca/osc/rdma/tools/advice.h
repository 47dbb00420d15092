/* Advice: what a row of the report shows that a program could do better. */
#ifndef ORIEL_OSC_TOOLS_ADVICE_H
#define ORIEL_OSC_TOOLS_ADVICE_H

#include "ompi/mca/osc/rdma/tools/summary.h"

enum { ORIEL_ADVICE_MAX = 7, ORIEL_ADVICE_BYTES = 200 };

/** The lines need no escapes in JSON. */
typedef struct {
    int count;
    char lines[ORIEL_ADVICE_MAX][ORIEL_ADVICE_BYTES];
} oriel_advice_t;

/** `run_ns` is the sum of the ranks' runs. */
oriel_advice_t oriel_advise(const oriel_row_t *row, unsigned long run_ns);

#endif /* ORIEL_OSC_TOOLS_ADVICE_H */
