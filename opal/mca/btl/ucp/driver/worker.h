/* The process's one UCP context and worker, and the lock around them. */
#ifndef ORIEL_UCP_WORKER_H
#define ORIEL_UCP_WORKER_H

#include "opal_config.h"

#include "opal/mca/common/oriel/compat/threads.h"
#include "opal/mca/common/oriel/spin.h"

#include <ucp/api/ucp.h>

typedef struct {
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_address_t *address;
    size_t address_size;
    /* Guards every call of UCX and all of the driver's state; UCX's callbacks run under it. It is
     * never held around the rcache or a user's callback, and skipped unless the host uses threads.
     */
    oriel_spin_lock_t lock;
} oriel_ucp_t;

extern oriel_ucp_t oriel_ucp;

static inline void oriel_ucp_enter(void)
{
    if (opal_using_threads()) {
        oriel_spin_lock(&oriel_ucp.lock);
    }
}

static inline bool oriel_ucp_try_enter(void)
{
    return !opal_using_threads() || oriel_spin_trylock(&oriel_ucp.lock);
}

static inline void oriel_ucp_leave(void)
{
    if (opal_using_threads()) {
        oriel_spin_unlock(&oriel_ucp.lock);
    }
}

/** False if UCX does not start, or if it has no RDMA device and the BTL is not forced. */
bool oriel_ucp_worker_start(bool is_forced);
void oriel_ucp_worker_stop(void);

/** Tell the user that `action` failed and why. Returns the host's code for `status`. */
int oriel_ucp_fail(const char *action, ucs_status_t status);

#endif /* ORIEL_UCP_WORKER_H */
