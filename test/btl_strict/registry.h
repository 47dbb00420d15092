/* Registration: the host's cache on top, as in the real BTLs, and the device's slots below it. */
#ifndef STRICT_REGISTRY_H
#define STRICT_REGISTRY_H

#include "test/btl_strict/device.h"
#include "test/btl_strict/settings.h"

/** Ends the job if there is no cache. */
void strict_registry_start(void);
void strict_registry_stop(void);

/** btl_register_mem and btl_deregister_mem. A handle stops working when its last user deregisters
 *  it, even while the cache keeps it; it works again if the cache hands it out again. */
strict_handle_t *strict_register(mca_btl_base_module_t *module, strict_endpoint_t *endpoint,
                                 void *base, size_t size, uint32_t flags);
int strict_deregister(mca_btl_base_module_t *module, strict_handle_t *handle);

#endif /* STRICT_REGISTRY_H */
