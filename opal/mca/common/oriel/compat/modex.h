/* PMIx through Open MPI: OPAL_MODEX_SEND and OPAL_MODEX_RECV with their global scope, and clean-up.
 */
#ifndef ORIEL_COMPAT_MODEX_H
#define ORIEL_COMPAT_MODEX_H

#include "opal/mca/common/oriel/compat/series.h"

#if ORIEL_OMPI_IS_5
#include "opal/mca/pmix/pmix-internal.h"
#define ORIEL_MODEX_GLOBAL PMIX_GLOBAL
#else
#include "opal/mca/pmix/pmix.h"
#define ORIEL_MODEX_GLOBAL OPAL_PMIX_GLOBAL
#endif

/** Have the launcher remove a file when this process ends, even if it is killed. */
static inline void oriel_compat_remove_after_job(const char *path)
{
#if ORIEL_OMPI_IS_5
    (void) opal_pmix_register_cleanup((char *) path, false, false, false);
#else
    if (opal_pmix.register_cleanup != NULL) {
        (void) opal_pmix.register_cleanup((char *) path, false, false, false);
    }
#endif
}

/** Have the launcher end all processes of the job. Any thread. */
static inline void oriel_compat_abort_job(const char *cause)
{
#if ORIEL_OMPI_IS_5
    (void) PMIx_Abort(1, cause, NULL, 0);
#else
    if (opal_pmix.abort != NULL) {
        (void) opal_pmix.abort(1, cause, NULL);
    }
#endif
}

#endif /* ORIEL_COMPAT_MODEX_H */
