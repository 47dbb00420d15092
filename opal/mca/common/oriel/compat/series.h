/* Which series of Open MPI this is built for. Only the files of this folder may ask. */
#ifndef ORIEL_COMPAT_SERIES_H
#define ORIEL_COMPAT_SERIES_H

#include "opal_config.h"

#define ORIEL_OMPI_IS_5 (OPAL_MAJOR_VERSION >= 5)

#endif /* ORIEL_COMPAT_SERIES_H */
