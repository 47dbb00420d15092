#include "ompi/mca/osc/rdma/link/bml.h"

#include <stdlib.h>

#include "ompi/mca/osc/rdma/compat/startup.h"

static bool has_btls, started;

/* The host reports success, and leaves the BML empty, when no BTL starts. */
void oriel_bml_init(bool progress_threads, bool mpi_threads)
{
    started = false;
    has_btls =
        oriel_compat_start_btls(progress_threads, mpi_threads) && mca_bml.bml_add_procs != NULL;
}

/* Shared-memory BTLs number their peers as they are added, so all of them go in at once. */
static bool add_known_processes(void)
{
    size_t count = 0;
    ompi_proc_t **procs = ompi_proc_get_allocated(&count);
    opal_bitmap_t reachable;
    OBJ_CONSTRUCT(&reachable, opal_bitmap_t);
    int status =
        procs != NULL ? opal_bitmap_init(&reachable, (int) count) : OMPI_ERR_OUT_OF_RESOURCE;
    if (status == OMPI_SUCCESS) {
        status = mca_bml.bml_add_procs(count, procs, &reachable);
    }
    OBJ_DESTRUCT(&reachable);
    free(procs);
    return status == OMPI_SUCCESS || status == OMPI_ERR_UNREACH;
}

bool oriel_bml_start(void)
{

    bool pml_uses_btls = ompi_proc_local()->proc_endpoints[OMPI_PROC_ENDPOINT_TAG_BML] != NULL;
    started = started || pml_uses_btls || (has_btls && add_known_processes());
    return started;
}

mca_bml_base_endpoint_t *oriel_bml_endpoint(ompi_group_t *group, int rank)
{
    return mca_bml_base_get_endpoint(ompi_group_peer_lookup(group, rank));
}
