/* The host's BTLs, whichever PML runs. Callers hold the process lock. */
#ifndef ORIEL_BML_H
#define ORIEL_BML_H

#include "ompi_config.h"

#include "ompi/group/group.h"
#include "ompi/mca/bml/base/base.h"

/** Once, in MPI_Init, on every rank of the job; without the lock. */
void oriel_bml_init(bool progress_threads, bool mpi_threads);

/** Call it before any other use. False if the BTLs cannot be started. */
bool oriel_bml_start(void);

/** The BTLs that reach a member of the group, or NULL. */
mca_bml_base_endpoint_t *oriel_bml_endpoint(ompi_group_t *group, int rank);

#endif /* ORIEL_BML_H */
