/* The host's OPAL_MODEX_SEND and OPAL_MODEX_RECV, and the scope in which all ranks see a value. */
#ifndef ORIEL_HOST_MODEX_H
#define ORIEL_HOST_MODEX_H

#include "opal/mca/common/oriel/host/series.h"

#if ORIEL_HOST_IS_5
#include "opal/mca/pmix/pmix-internal.h"
#define ORIEL_MODEX_GLOBAL PMIX_GLOBAL
#else
#include "opal/mca/pmix/pmix.h"
#define ORIEL_MODEX_GLOBAL OPAL_PMIX_GLOBAL
#endif

#endif /* ORIEL_HOST_MODEX_H */
