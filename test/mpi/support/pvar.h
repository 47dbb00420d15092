/* Counters that only a few tests read, by name. The route must be known, so that MPI_T is up. */
#ifndef ORIEL_TEST_PVAR_H
#define ORIEL_TEST_PVAR_H

#include "check.h"

struct pvar {
    MPI_T_pvar_session session;
    MPI_T_pvar_handle handle;
};

/* It counts from the opening. */
struct pvar pvar_open(const char *name);
long pvar_read(const struct pvar *pvar);
void pvar_close(struct pvar *pvar);

#endif
