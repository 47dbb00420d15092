#include "ompi/mca/osc/rdma/transport/bml.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "ompi/mca/osc/rdma/base/error.h"
#include "opal/mca/common/oriel/compat/btl.h"
#include "ompi/mca/osc/rdma/compat/startup.h"

static bool has_btls;

/* Guards the rest. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool started;
static struct {
    const mca_btl_base_module_t *btl;
    const char *hazard;
} checked[16];

/* Open MPI reports success, and leaves the BML empty, when no BTL starts. */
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
    pthread_mutex_lock(&lock);
    bool pml_uses_btls = ompi_proc_local()->proc_endpoints[OMPI_PROC_ENDPOINT_TAG_BML] != NULL;
    bool is_started = started = started || pml_uses_btls || (has_btls && add_known_processes());
    pthread_mutex_unlock(&lock);
    return is_started;
}

mca_bml_base_endpoint_t *oriel_bml_endpoint(ompi_group_t *group, int rank)
{
    return mca_bml_base_get_endpoint(ompi_group_peer_lookup(group, rank));
}

bool oriel_bml_is_safe(const mca_btl_base_module_t *btl, bool warns)
{
    size_t slot = 0;
    pthread_mutex_lock(&lock);
    while (slot + 1 < sizeof checked / sizeof *checked && checked[slot].btl != NULL
           && checked[slot].btl != btl) {
        slot++;
    }
    if (checked[slot].btl != btl) {
        checked[slot].btl = btl;
        checked[slot].hazard = oriel_btl_hazard(btl);
    }
    const char *hazard = checked[slot].hazard;
    pthread_mutex_unlock(&lock);
    if (hazard != NULL && warns) {
        char text[ORIEL_CAUSE_BYTES];
        (void) snprintf(text, sizeof text, "btl %s is passed over: %s",
                        btl->btl_component->btl_version.mca_component_name, hazard);
        oriel_warn("unsafe-btl", text);
    }
    return hazard == NULL;
}
