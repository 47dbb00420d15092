/* The driver: the part of btl ucp that calls UCX.
 *
 * It is a library of its own, which the component loads only once it may be wanted. Merely loading
 * UCX takes milliseconds and installs signal handlers, and a node may not have it at all.
 */
#ifndef ORIEL_UCP_DRIVER_H
#define ORIEL_UCP_DRIVER_H

#include "opal_config.h"

#include "opal/mca/btl/btl.h"

#define ORIEL_UCP_DRIVER_LIBRARY "liboriel_ucp.so"
#define ORIEL_UCP_DRIVER_SYMBOL "oriel_ucp_driver"

enum { ORIEL_UCP_MAX_KEY_SIZE = MCA_BTL_REG_HANDLE_MAX_SIZE - sizeof(uint64_t) };

typedef struct {
    bool is_forced;     /* come up on any transport */
    unsigned key_size;  /* room for a packed key in a handle; 0 for what UCX needs */
    unsigned max_keys;  /* unpacked keys that are kept, at least 1 */
    size_t pin_reserve; /* the bytes that UCX may pin for one transport on one port */
} oriel_ucp_settings_t;

typedef struct {
    /** Start UCX and publish this process's address. NULL if the BTL stays down; a failure has
     *  then been reported. The module's finalize undoes it all. */
    mca_btl_base_module_t *(*start)(mca_btl_base_component_t *component,
                                    const oriel_ucp_settings_t *settings);
} oriel_ucp_driver_t;

__attribute__((visibility("default"))) extern const oriel_ucp_driver_t oriel_ucp_driver;

#endif /* ORIEL_UCP_DRIVER_H */
