#include "opal/mca/btl/verbs/endpoint.h"

#include "opal/mca/btl/verbs/port.h"
#include "opal/mca/common/oriel/compat/series.h"
#include "opal/util/proc.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>

/* Guards `by_cookie`, a tree of tsearch(3). Not the host's containers: the service thread is not
 * one of the host's. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *by_cookie;

static int compare(const void *a, const void *b)
{
    uint64_t first = ((const oriel_verbs_endpoint_t *) a)->address.cookie;
    uint64_t second = ((const oriel_verbs_endpoint_t *) b)->address.cookie;
    return (first > second) - (first < second);
}

oriel_verbs_endpoint_t *oriel_verbs_endpoint_of(const oriel_verbs_address_t *address)
{
    oriel_verbs_endpoint_t *fresh = calloc(1, sizeof *fresh);
    if (fresh == NULL) {
        return NULL;
    }
    fresh->address = *address;
    fresh->address.host[sizeof address->host - 1] = '\0';
    pthread_mutex_lock(&lock);
    oriel_verbs_endpoint_t **node = tsearch(fresh, &by_cookie, compare);
    oriel_verbs_endpoint_t *endpoint = node != NULL ? *node : NULL;
    pthread_mutex_unlock(&lock);
    if (endpoint != fresh) {
        free(fresh);
    }
    return endpoint;
}

/* NULL if the BTL is not up in that process, or on another network. */
static oriel_verbs_endpoint_t *endpoint_of_proc(mca_btl_base_module_t *btl, opal_proc_t *proc)
{
    if (proc == opal_proc_local_get()) {
        return oriel_verbs_endpoint_of(&oriel_verbs_port.address);
    }
    int status = OPAL_SUCCESS;
    oriel_verbs_address_t *address = NULL;
    size_t size = 0;
    OPAL_MODEX_RECV(status, &btl->btl_component->btl_version, &proc->proc_name, (void **) &address,
                    &size);
    if (status != OPAL_SUCCESS) {
        return NULL;
    }
    bool is_reached = size == sizeof *address && oriel_verbs_reaches(address);
    oriel_verbs_endpoint_t *endpoint = is_reached ? oriel_verbs_endpoint_of(address) : NULL;
    if (!is_reached) {
        oriel_verbs_trace("the port of rank %u is on another network", proc->proc_name.vpid);
    }
    free(address);
    return endpoint;
}

int oriel_verbs_add_procs(mca_btl_base_module_t *btl, size_t count, opal_proc_t **procs,
                          oriel_verbs_endpoint_t **endpoints, opal_bitmap_t *reachable)
{
    for (size_t i = 0; i < count; i++) {
        endpoints[i] = endpoint_of_proc(btl, procs[i]);
        if (endpoints[i] != NULL && reachable != NULL) {
            opal_bitmap_set_bit(reachable, (int) i);
        }
    }
    return OPAL_SUCCESS;
}

int oriel_verbs_del_procs(mca_btl_base_module_t *btl, size_t count, opal_proc_t **procs,
                          oriel_verbs_endpoint_t **endpoints)
{
    (void) btl, (void) count, (void) procs, (void) endpoints;
    return OPAL_SUCCESS;
}

static void destroy(void *item)
{
    oriel_verbs_endpoint_t *endpoint = item;
    if (endpoint->qp != NULL) {
        ibv_destroy_qp(endpoint->qp);
    }
    free(endpoint->ring);
    free(endpoint);
}

void oriel_verbs_endpoints_destroy(void)
{
    tdestroy(by_cookie, destroy);
    by_cookie = NULL;
}
