/* PMIx through Open MPI: OPAL_MODEX_SEND and OPAL_MODEX_RECV with their global scope, and clean-up.
 */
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

/** Have the launcher remove a file when this process ends, even if it is killed. */
static inline void oriel_host_remove_after_job(const char *path)
{
#if ORIEL_HOST_IS_5
    (void) opal_pmix_register_cleanup((char *) path, false, false, false);
#else
    if (opal_pmix.register_cleanup != NULL) {
        (void) opal_pmix.register_cleanup((char *) path, false, false, false);
    }
#endif
}

#endif /* ORIEL_HOST_MODEX_H */
