/* The host's mpool interface, and its version. */
#ifndef ORIEL_HOST_MPOOL_H
#define ORIEL_HOST_MPOOL_H

#include "opal/mca/common/oriel/host/series.h"

#include "opal/mca/mpool/mpool.h"

#if ORIEL_HOST_IS_5
#define ORIEL_MPOOL_VERSION MCA_MPOOL_BASE_VERSION_3_1_0
#else
#define ORIEL_MPOOL_VERSION MCA_MPOOL_BASE_VERSION_3_0_0
#endif

#endif /* ORIEL_HOST_MPOOL_H */
