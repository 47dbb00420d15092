/* Open MPI's BTLs, whichever PML runs. */
#ifndef ORIEL_OSC_TRANSPORT_BML_H
#define ORIEL_OSC_TRANSPORT_BML_H

#include "ompi_config.h"

#include "ompi/group/group.h"
#include "ompi/mca/bml/base/base.h"

/** Once, in MPI_Init, on every rank of the job. */
void oriel_bml_init(bool progress_threads, bool mpi_threads);

/** Call it before any other use. False if the BTLs cannot be started. */
bool oriel_bml_start(void);

/** The BTLs that reach a member of the group, or NULL. */
mca_bml_base_endpoint_t *oriel_bml_endpoint(ompi_group_t *group, int rank);

/** Whether windows may use the module. With `warns`, the job is told once why not. */
bool oriel_bml_is_safe(const mca_btl_base_module_t *btl, bool warns) __attribute__((nonnull));

#endif /* ORIEL_OSC_TRANSPORT_BML_H */
