/* What the files of the driver share. The process has one UCP context and one worker.
 *
 * Functions take the lock themselves, unless they say that the caller holds it. Those that start
 * and stop the BTL run on one thread.
 *
 * The driver assumes this of UCX:
 * - A completed put has only freed its source. A flush of its endpoint completes it at the target.
 * - Operations have no order, except that on TCP alone, before 1.22, a fence orders an endpoint's
 *   without waiting. Only there is a fence offered, after up to 8 KiB of puts and atomics.
 * - An unpacked key serves one endpoint, and must outlive the flush of its operations.
 * - An atomic's operands are read until it completes. It is atomic only against others of UCX's.
 * - A serialized worker may be called by any thread, one at a time.
 * - With peer error handling, requests to a lost peer end with an error. The new protocols have no
 *   atomics under it, and 1.22 has no others, so there a lost peer is left to UCX and the launcher.
 * - A forced close, or the end of the worker, needs nothing from the peer. The driver closes so,
 *   after MPI_Finalize has synchronized the ranks.
 * - UCX patches the same functions of libc as Open MPI's memory hooks; see compat/patches.h.
 *
 * On plain TCP the BTL stays down unless it is named, since messages take locks in fewer round
 * trips.
 */
#ifndef ORIEL_BTL_UCP_H
#define ORIEL_BTL_UCP_H

#include "opal/mca/btl/ucp/driver.h"

#include "opal/mca/btl/ucp/key_cache.h"
#include "opal/mca/btl/ucp/selection.h"
#include "opal/mca/common/oriel/compat/series.h"
#include "opal/mca/common/oriel/list.h"
#include "opal/mca/common/oriel/spin.h"

#include <ucp/api/ucp.h>

/* worker.c: UCX's settings, context and worker. */

typedef struct {
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_address_t *address;
    size_t address_size;
    oriel_ucp_transports_t transports;
    bool has_device_atomics;
    bool uses_new_protocols;   /* UCX_PROTO_ENABLE */
    bool copies_local_buffers; /* UCX makes no use of their registration */
    uint64_t pin_limit;        /* UINT64_MAX if none binds, or if no transport pins */
    uint64_t pin_reserve;      /* of that limit, the bytes that are left for UCX's own buffers */
    /* Guards every call of UCX, the endpoints, the requests and the key cache; UCX's callbacks run
     * under it. It is never held around the rcache or a user's callback, and is skipped unless
     * Open MPI uses threads. */
    oriel_spin_lock_t lock;
} oriel_ucp_t;

extern oriel_ucp_t oriel_ucp;

static inline void oriel_ucp_lock(void)
{
    if (opal_using_threads()) {
        oriel_spin_lock(&oriel_ucp.lock);
    }
}

static inline bool oriel_ucp_trylock(void)
{
    return !opal_using_threads() || oriel_spin_trylock(&oriel_ucp.lock);
}

static inline void oriel_ucp_unlock(void)
{
    if (opal_using_threads()) {
        oriel_spin_unlock(&oriel_ucp.lock);
    }
}

/** False if the BTL stays down; the cause has then been told. */
bool oriel_ucp_worker_start(const oriel_ucp_settings_t *settings);
void oriel_ucp_worker_stop(void);

/** Tell the user that `action` failed and why. Returns Open MPI's code for `status`. */
int oriel_ucp_fail(const char *action, ucs_status_t status);

/* endpoint.c: peers. An endpoint is only an address until an operation first uses it. */

typedef struct mca_btl_base_endpoint_t {
    oriel_list_item_t item; /* among all endpoints */
    void *address;
    ucp_ep_h connection; /* NULL until first use */
    ucs_status_t failure;
    oriel_list_t requests;            /* those that UCX has not completed, newest first */
    oriel_ucp_key_t *put_keys;        /* each is held until a flush has completed its last put */
    bool needs_flush;                 /* a put has started since the last flush did */
    oriel_list_item_t unflushed_item; /* among all that need a flush */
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

/* registration.c: UCX's mappings, which Open MPI's rcache keeps. */

/** What peers copy, followed by the packed key. A copy need not be aligned. */
typedef struct __attribute__((packed)) mca_btl_base_registration_handle_t {
    uint64_t serial; /* never reused by this process */
} oriel_ucp_handle_t;

static inline const void *oriel_ucp_packed_key(const oriel_ucp_handle_t *handle)
{
    return handle + 1;
}

/** Handles get room for `key_size` bytes of packed key, or for 0 as many as UCX needs. Returns the
 *  size of a handle; 0 if the BTL stays down, and the cause has then been told. */
size_t oriel_ucp_registration_start(size_t key_size);
void oriel_ucp_registration_stop(void);

/** NULL on failure, with ENOMEM in errno if no more can be pinned, and otherwise EFAULT. */
oriel_ucp_handle_t *oriel_ucp_register(void *base, size_t size, uint32_t access);
int oriel_ucp_deregister(mca_btl_base_module_t *btl, oriel_ucp_handle_t *handle);

/** For a handle from oriel_ucp_register, and not a copy. */
ucp_mem_h oriel_ucp_mapping_of(oriel_ucp_handle_t *handle);

/* rdma.c: operations under way, and the flush.
 *
 * Every operation that is accepted gets its callback, from a later progress or flush on any thread.
 * For a put that means only that the source is free again; but one of no bytes is a flush, and
 * its callback means that the endpoint's earlier puts have landed. Only a fence orders them. */

typedef enum { ORIEL_UCP_PUT, ORIEL_UCP_GET, ORIEL_UCP_ATOMIC } oriel_ucp_kind_t;

typedef union {
    uint32_t narrow;
    uint64_t wide;
} oriel_ucp_word_t;

typedef struct {
    oriel_ucp_kind_t kind;
    bool is_fenced;
    ucp_atomic_op_t atomic;
    oriel_ucp_word_t operand; /* of a compare-and-swap, the value to compare with */
    oriel_ucp_word_t result;  /* where a compare-and-swap first holds the new value */
    oriel_ucp_endpoint_t *endpoint;
    void *local;
    oriel_ucp_handle_t *local_handle; /* may be NULL */
    uint64_t remote;
    size_t size;
    struct {
        mca_btl_base_rdma_completion_fn_t function;
        void *context, *data;
    } callback;
} oriel_ucp_operation_t;

bool oriel_ucp_rdma_start(mca_btl_base_module_t *btl, size_t max_keys);

/** Destroy the keys, close the endpoints and forget what is still under way. */
void oriel_ucp_rdma_stop(void);

/** Never waits.
 *  @retval OPAL_ERR_OUT_OF_RESOURCE  try again after progress; any other error has been reported */
int oriel_ucp_post(const oriel_ucp_operation_t *operation, const oriel_ucp_handle_t *remote_handle);

int oriel_ucp_progress(void);

/** Complete at both ends what any thread has started so far on `endpoint`, or for NULL on all.
 *  Later operations do not hold it up. Polls only the worker. */
int oriel_ucp_flush(mca_btl_base_module_t *btl, oriel_ucp_endpoint_t *endpoint);

#endif /* ORIEL_BTL_UCP_H */
