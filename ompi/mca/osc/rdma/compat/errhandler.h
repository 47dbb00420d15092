/* The host's predefined error handlers. */
#ifndef ORIEL_OSC_COMPAT_ERRHANDLER_H
#define ORIEL_OSC_COMPAT_ERRHANDLER_H

#include "ompi_config.h"

#include "mpi.h"

#include "opal/mca/common/oriel/compat/series.h"

/** Whether it is one of those that end the job. */
static inline bool oriel_compat_errhandler_aborts(MPI_Errhandler handler)
{
#if ORIEL_OMPI_IS_5
    return handler == MPI_ERRORS_ARE_FATAL || handler == MPI_ERRORS_ABORT;
#else
    return handler == MPI_ERRORS_ARE_FATAL;
#endif
}

#endif /* ORIEL_OSC_COMPAT_ERRHANDLER_H */
