/* Which series of Open MPI this is built for. Only the files of this folder may ask. */
#ifndef ORIEL_HOST_SERIES_H
#define ORIEL_HOST_SERIES_H

#include "opal_config.h"

#define ORIEL_HOST_IS_5 (OPAL_MAJOR_VERSION >= 5)

#endif /* ORIEL_HOST_SERIES_H */
