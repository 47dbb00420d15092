/* What Oriel's own BTLs offer beyond Open MPI's interface: order, and scatter lists.
 *
 * A module with ORIEL_BTL_FLAGS_EXTENDED is an oriel_btl_module_t, and also promises this:
 * - A call never waits, neither for a connection nor for room. It returns OPAL_SUCCESS and the
 *   callback follows, by btl_progress alone; or an error, and nothing was started.
 * - A call reads the remote handle and the scatter list before it returns, and keeps neither.
 * - A put's callback means that the data is at the target.
 * - Callbacks run with no lock of the BTL held, on any thread that calls btl_progress.
 */
#ifndef ORIEL_BTL_EXTENSIONS_H
#define ORIEL_BTL_EXTENSIONS_H

#include "opal_config.h"

#include "opal/mca/btl/btl.h"

/** In btl_flags. Open MPI's own flags end at bit 23. */
#define ORIEL_BTL_FLAGS_EXTENDED 0x40000000u

/** A capability. Of two operations on one endpoint, where the first call returned before the second
 *  began, the target executes the second after all of the first:
 *
 *      first \ second   put          get      atomic
 *      put              always       always   always
 *      get              with fence   always   with fence
 *      atomic           with fence   always   with fence
 *
 *  The bytes of one operation have no order. What a get or an atomic fetches is in local memory
 * only at its callback, so it cannot feed a later put, fenced or not. Callbacks keep no order. */
#define ORIEL_BTL_ORDERED 0x1u

/** In the `flags` of any operation, given ORIEL_BTL_ORDERED: start it only when the endpoint's
 *  earlier gets and atomics are complete. The device waits, for up to a round trip; the caller does
 *  not. Later operations queue behind it. */
#define ORIEL_BTL_FENCE 0x40000000

/** A block of local memory. */
typedef struct {
    void *address;
    size_t length;                              /* not 0 */
    mca_btl_base_registration_handle_t *handle; /* see btl_put_local_registration_threshold */
} oriel_btl_iovec_t;

/** As btl_put or btl_get, between 1 to `max_iovecs` local blocks and one contiguous remote range,
 *  within btl_put_limit or btl_get_limit in all. The callback gets the first block's address and
 *  handle. */
typedef int (*oriel_btl_iovec_fn_t)(mca_btl_base_module_t *btl,
                                    struct mca_btl_base_endpoint_t *endpoint,
                                    const oriel_btl_iovec_t *local, size_t count,
                                    uint64_t remote_address,
                                    mca_btl_base_registration_handle_t *remote_handle, int flags,
                                    mca_btl_base_rdma_completion_fn_t callback, void *context,
                                    void *data);

/** A put of at most btl_put_local_registration_threshold bytes in all, from CPU memory, may have
 * NULL for its local handles. It is then copied before the call returns. The threshold may rise at
 * the first btl_register_mem, and is constant from then on. */
typedef struct {
    mca_btl_base_module_t super;
    uint32_t capabilities;
    size_t max_iovecs; /* at least 1 */
    oriel_btl_iovec_fn_t put_iovec, get_iovec;
} oriel_btl_module_t;

/** NULL if the module has only Open MPI's interface. */
static inline oriel_btl_module_t *oriel_btl_extended(mca_btl_base_module_t *module)
{
    return module->btl_flags & ORIEL_BTL_FLAGS_EXTENDED ? (oriel_btl_module_t *) module : NULL;
}

#endif /* ORIEL_BTL_EXTENSIONS_H */
