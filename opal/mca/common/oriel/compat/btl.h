/* Open MPI's BTL interface, and what a BTL really does where its flags are silent or wrong. */
#ifndef ORIEL_COMPAT_BTL_H
#define ORIEL_COMPAT_BTL_H

#include "opal/mca/common/oriel/compat/series.h"

#include "opal/mca/btl/btl.h"

#include <string.h>

/* A put's callback means that the data has landed. 4.1 lacks the flag, and leaves its bit free. */
#if ORIEL_OMPI_IS_5
#define ORIEL_BTL_REMOTE_COMPLETION MCA_BTL_FLAGS_RDMA_REMOTE_COMPLETION
#else
#define ORIEL_BTL_REMOTE_COMPLETION 0x800000
#endif

/* For Oriel's own BTLs: some of its operations are messages that the target's process answers. */
#define ORIEL_BTL_EMULATES_RDMA 0x20000000u

/* For btl ucp: an operation with ORIEL_BTL_FENCE, and all after it, follow the endpoint's earlier
 * puts and atomics at the target; a get also follows its gets. */
#define ORIEL_BTL_FENCES_WRITES 0x10000000u

static inline bool oriel_btl_is(const mca_btl_base_module_t *btl, const char *name)
{
    return strcmp(btl->btl_component->btl_version.mca_component_name, name) == 0;
}

/** Why no window may use it in this process, for RDMA or for messages, as a clause that ends with
 *  the remedy; NULL if it is safe. It makes system calls, so ask once. */
const char *oriel_btl_hazard(const mca_btl_base_module_t *btl);

/** Whether the status that it passes to a callback, for RDMA or a send, means anything. In 5.0, btl
 *  uct passes on a field that it never sets. Nothing is lost by ignoring that: it gives UCX no
 *  error handler, so UCX ends the process on a real failure. */
static inline bool oriel_btl_status_is_valid(const mca_btl_base_module_t *btl)
{
    return !ORIEL_OMPI_IS_5 || !oriel_btl_is(btl, "uct");
}

/** Whether a put's callback means that the data has landed, so that btl_flush is never needed. btl
 *  ofi always waits for delivery. btl uct has the flag in 5.0, but calls back at once for a small
 *  put. */
static inline bool oriel_btl_put_completes_remotely(const mca_btl_base_module_t *btl)
{
    return btl->btl_flush == NULL || oriel_btl_is(btl, "ofi")
           || ((btl->btl_flags & ORIEL_BTL_REMOTE_COMPLETION) && !oriel_btl_is(btl, "uct"));
}

/** Whether a put of no bytes is a flush of its endpoint that does not wait: its callback comes once
 *  the earlier puts have landed. */
static inline bool oriel_btl_flushes_by_empty_put(const mca_btl_base_module_t *btl)
{
    return oriel_btl_is(btl, "ucp");
}

/** Whether btl_flush may return before the puts have landed. btl uct's does when a send queue is
 *  full, since it takes UCX's "no resource" for success. A get that the same thread then makes from
 *  that peer completes after them. */
static inline bool oriel_btl_flush_may_return_early(const mca_btl_base_module_t *btl)
{
    return oriel_btl_is(btl, "uct");
}

/** Whether asking for less access lets it register read-only pages. btl ofi and UCX's InfiniBand
 *  layer always pin for writing, and the failure makes the registration cache evict all it can. */
static inline bool oriel_btl_registers_read_only(const mca_btl_base_module_t *btl)
{
    return !oriel_btl_is(btl, "ofi") && !oriel_btl_is(btl, "uct") && !oriel_btl_is(btl, "ucp");
}

/* When an operation completes although its target is outside MPI. */
typedef enum {
    ORIEL_BTL_PASSIVE_ALWAYS,
    ORIEL_BTL_PASSIVE_ONCE_CONNECTED, /* the target must call MPI to accept a connection */
    ORIEL_BTL_PASSIVE_NEVER,
    ORIEL_BTL_PASSIVE_UNKNOWN, /* up to libfabric's provider, which btl ofi does not show */
} oriel_btl_passive_t;

static inline oriel_btl_passive_t oriel_btl_passive_progress(const mca_btl_base_module_t *btl)
{
    if (btl->btl_flags & ORIEL_BTL_EMULATES_RDMA) {
        return ORIEL_BTL_PASSIVE_NEVER;
    }
    if (oriel_btl_is(btl, "uct") || oriel_btl_is(btl, "ucp")) {
        return ORIEL_BTL_PASSIVE_ONCE_CONNECTED;
    }
    return oriel_btl_is(btl, "ofi") ? ORIEL_BTL_PASSIVE_UNKNOWN : ORIEL_BTL_PASSIVE_ALWAYS;
}

#endif /* ORIEL_COMPAT_BTL_H */
