/* What the host has started by the time of osc_init, and when it is shutting down. */
#ifndef ORIEL_OSC_COMPAT_STARTUP_H
#define ORIEL_OSC_COMPAT_STARTUP_H

#include "ompi_config.h"

#include "ompi/mca/bml/base/base.h"
#include "ompi/runtime/mpiruntime.h"

#include "opal/mca/common/oriel/compat/series.h"

/* oriel_compat_start_btls: start the BTLs unless the host has. Collective over the job.
 *
 * oriel_compat_is_closing: whether the host is freeing what the program left behind.
 *
 * oriel_compat_before_teardown: have `stop` called after the host's last barrier, if osc_finalize
 * comes only after the BTLs' endpoints are gone. */
#if ORIEL_OMPI_IS_5

#include "ompi/instance/instance.h"

/* Only pml ob1 starts them, and they stay usable if it then loses to another PML. The job's
 * exchange of addresses is over by now, so theirs take a second one. */
static inline bool oriel_compat_start_btls(bool progress_threads, bool mpi_threads)
{
    if (mca_bml_base_inited()) {
        return true;
    }
    /* A rank whose BTLs fail must still meet the others in the fence. */
    bool started = mca_bml_base_init(progress_threads, mpi_threads) == OMPI_SUCCESS;
    if (opal_process_info.is_singleton) {
        return started;
    }
    bool yes = true;
    pmix_info_t collect;
    PMIX_INFO_LOAD(&collect, PMIX_COLLECT_DATA, &yes, PMIX_BOOL);
    bool committed = PMIx_Commit() == PMIX_SUCCESS;
    bool exchanged = PMIx_Fence(NULL, 0, &collect, 1) == PMIX_SUCCESS;
    PMIX_INFO_DESTRUCT(&collect);
    return started && committed && exchanged;
}

/* A session may outlive MPI_Finalize, or do without MPI_Init. */
static inline bool oriel_compat_is_closing(void)
{
    return ompi_instance_count == 0;
}

/* The host runs these from the newest to the oldest. */
static inline void oriel_compat_before_teardown(void (*stop)(void *))
{
    ompi_mpi_instance_append_finalize(stop);
}

#else

static inline bool oriel_compat_start_btls(bool progress_threads, bool mpi_threads)
{
    (void) progress_threads, (void) mpi_threads;
    return mca_bml_base_inited();
}

static inline bool oriel_compat_is_closing(void)
{
    return ompi_mpi_state >= OMPI_MPI_STATE_FINALIZE_PAST_COMM_SELF_DESTRUCT;
}

static inline void oriel_compat_before_teardown(void (*stop)(void *))
{
    (void) stop;
}

#endif

#endif /* ORIEL_OSC_COMPAT_STARTUP_H */
