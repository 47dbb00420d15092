/* The host's mpool interface, and its version. */
#ifndef ORIEL_COMPAT_MPOOL_H
#define ORIEL_COMPAT_MPOOL_H

#include "opal/mca/common/oriel/compat/series.h"

#include "opal/mca/mpool/mpool.h"

#if ORIEL_OMPI_IS_5
#define ORIEL_MPOOL_VERSION MCA_MPOOL_BASE_VERSION_3_1_0
#else
#define ORIEL_MPOOL_VERSION MCA_MPOOL_BASE_VERSION_3_0_0
#endif

#endif /* ORIEL_COMPAT_MPOOL_H */
