/* Peers. An endpoint is only an address until an operation first uses it. */
#ifndef ORIEL_UCP_ENDPOINT_H
#define ORIEL_UCP_ENDPOINT_H

#include "opal/mca/btl/ucp/driver/worker.h"

#include "opal/mca/btl/btl.h"
#include "opal/mca/common/oriel/list.h"

typedef struct mca_btl_base_endpoint_t {
    ucp_ep_h connection; /* NULL until first use */
    ucs_status_t failure;
    bool has_unflushed_puts;
    struct mca_btl_base_endpoint_t *next_unflushed;
    void *address;
    oriel_list_item_t item;
} oriel_ucp_endpoint_t;

/** Publish the worker's address, for the exchange that follows the start of the BTLs. */
bool oriel_ucp_publish(const mca_btl_base_component_t *component);

int oriel_ucp_add_procs(mca_btl_base_module_t *btl, size_t count, struct opal_proc_t **procs,
                        oriel_ucp_endpoint_t **endpoints, opal_bitmap_t *reachable);
int oriel_ucp_del_procs(mca_btl_base_module_t *btl, size_t count, struct opal_proc_t **procs,
                        oriel_ucp_endpoint_t **endpoints);

/** Make the connection if there is none, without waiting. The caller holds the lock. */
int oriel_ucp_connect(oriel_ucp_endpoint_t *endpoint);

/** Close and free them all, asking nothing of the peers. Their keys must be gone. */
void oriel_ucp_endpoints_stop(void);

#endif /* ORIEL_UCP_ENDPOINT_H */
