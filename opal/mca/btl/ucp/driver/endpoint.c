/* Peers: their addresses, and the connections that the first operation makes. */
#include "opal/mca/btl/ucp/driver/btl_ucp.h"

#include "opal/mca/common/oriel/compat/series.h"
#include "opal/util/output.h"
#include "opal/util/proc.h"

#include <stdlib.h>
#include <string.h>

static oriel_list_t all_endpoints;

bool oriel_ucp_publish(const mca_btl_base_component_t *component)
{
    int status = OPAL_SUCCESS;
    OPAL_MODEX_SEND(status, ORIEL_MODEX_GLOBAL, &component->btl_version, oriel_ucp.address,
                    oriel_ucp.address_size);
    if (status != OPAL_SUCCESS) {
        opal_output(0, "Oriel: btl ucp cannot publish its address (error %d)", status);
    }
    return status == OPAL_SUCCESS;
}

/* NULL if the BTL is not up in that process. The caller frees it. */
static void *address_of(const mca_btl_base_component_t *component, opal_proc_t *proc)
{
    void *address = NULL;
    if (proc == opal_proc_local_get()) {
        address = malloc(oriel_ucp.address_size);
        return address != NULL ? memcpy(address, oriel_ucp.address, oriel_ucp.address_size) : NULL;
    }
    int status = OPAL_SUCCESS;
    size_t size = 0;
    OPAL_MODEX_RECV(status, &component->btl_version, &proc->proc_name, &address, &size);
    return status == OPAL_SUCCESS ? address : NULL;
}

static oriel_ucp_endpoint_t *create(const mca_btl_base_component_t *component, opal_proc_t *proc)
{
    void *address = address_of(component, proc);
    oriel_ucp_endpoint_t *endpoint = address != NULL ? malloc(sizeof *endpoint) : NULL;
    if (endpoint == NULL) {
        free(address);
        return NULL;
    }
    *endpoint = (oriel_ucp_endpoint_t){.failure = UCS_OK, .address = address};
    oriel_ucp_lock();
    oriel_list_prepend(&all_endpoints, &endpoint->item);
    oriel_ucp_unlock();
    return endpoint;
}

static void destroy(oriel_ucp_endpoint_t *endpoint)
{
    oriel_list_remove(&all_endpoints, &endpoint->item);
    free(endpoint->address);
    free(endpoint);
}

int oriel_ucp_add_procs(mca_btl_base_module_t *btl, size_t count, opal_proc_t **procs,
                        oriel_ucp_endpoint_t **endpoints, opal_bitmap_t *reachable)
{
    for (size_t i = 0; i < count; i++) {
        endpoints[i] = create(btl->btl_component, procs[i]);
        if (endpoints[i] != NULL && reachable != NULL) {
            opal_bitmap_set_bit(reachable, (int) i);
        }
    }
    return OPAL_SUCCESS;
}

/* One that is connected stays until finalize, since cached keys depend on it. */
int oriel_ucp_del_procs(mca_btl_base_module_t *btl, size_t count, opal_proc_t **procs,
                        oriel_ucp_endpoint_t **endpoints)
{
    (void) btl, (void) procs;
    oriel_ucp_lock();
    for (size_t i = 0; i < count; i++) {
        if (endpoints[i] != NULL && endpoints[i]->connection == NULL) {
            destroy(endpoints[i]);
        }
    }
    oriel_ucp_unlock();
    return OPAL_SUCCESS;
}

/* Silent, because a peer that finalizes first looks the same. An operation reports it. */
static void on_failure(void *endpoint, ucp_ep_h connection, ucs_status_t status)
{
    (void) connection;
    ((oriel_ucp_endpoint_t *) endpoint)->failure = status;
}

int oriel_ucp_connect(oriel_ucp_endpoint_t *endpoint)
{
    if (endpoint->connection == NULL && endpoint->failure == UCS_OK) {
        ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                  .address = endpoint->address,
                                  .err_mode = UCP_ERR_HANDLING_MODE_PEER,
                                  .err_handler = {on_failure, endpoint}};
        /* Only in this mode do requests to a lost peer end, and may a close ignore the peer. But
         * UCX's new protocols have no atomics in it. */
        if (!oriel_ucp.uses_new_protocols) {
            params.field_mask |=
                UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER;
        }
        ucp_ep_h connection = NULL;
        ucs_status_t status = ucp_ep_create(oriel_ucp.worker, &params, &connection);
        if (status == UCS_OK) {
            endpoint->connection = connection;
        } else {
            endpoint->failure = status;
        }
    }
    return endpoint->failure == UCS_OK ? OPAL_SUCCESS
                                       : oriel_ucp_fail("reach a peer", endpoint->failure);
}

/* MPI_Finalize has synchronized the ranks, so nothing is left to deliver. A close that flushes
 * would wait for peers that no longer poll; where a forced one is not allowed, destroying the
 * worker closes the connection. */
static void disconnect(ucp_ep_h connection)
{
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                 .flags = UCP_EP_CLOSE_FLAG_FORCE};
    ucs_status_ptr_t request = ucp_ep_close_nbx(connection, &param);
    if (UCS_PTR_IS_PTR(request)) {
        while (ucp_request_check_status(request) == UCS_INPROGRESS) {
            ucp_worker_progress(oriel_ucp.worker);
        }
        ucp_request_free(request);
    }
}

void oriel_ucp_endpoints_stop(void)
{
    for (oriel_list_item_t *item = all_endpoints.first, *next = NULL; item != NULL; item = next) {
        oriel_ucp_endpoint_t *endpoint = ORIEL_LIST_OWNER(item, oriel_ucp_endpoint_t, item);
        next = item->next;
        if (endpoint->connection != NULL && !oriel_ucp.uses_new_protocols) {
            disconnect(endpoint->connection);
        }
        destroy(endpoint);
    }
}
