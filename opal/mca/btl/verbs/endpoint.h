/* Endpoints: one for each process that the host has added, or that has connected to this one. They
 * last until the module's finalize, since the peer may be using the connection. */
#ifndef ORIEL_VERBS_ENDPOINT_H
#define ORIEL_VERBS_ENDPOINT_H

#include "opal/mca/btl/verbs/verbs.h"
#include "opal/mca/common/oriel/spin.h"

typedef struct mca_btl_base_endpoint_t oriel_verbs_endpoint_t;

/** What is kept of an operation in flight. */
typedef struct {
    mca_btl_base_rdma_completion_fn_t callback; /* may be NULL */
    void *local;
    oriel_verbs_handle_t *local_handle;
    void *context, *data;
    bool is_signaled;
} oriel_verbs_work_t;

typedef enum {
    ORIEL_VERBS_UNUSED, /* by this side; the peer may have connected */
    ORIEL_VERBS_CONNECTING,
    ORIEL_VERBS_READY,
} oriel_verbs_state_t;

struct mca_btl_base_endpoint_t {
    _Atomic oriel_verbs_state_t state;

    /* The service thread's, until its release store of READY; constant from then on. */
    unsigned depth;
    struct ibv_qp *qp;
    oriel_verbs_work_t *ring; /* of `depth` entries */
    uint64_t sink_address;    /* the peer's */
    uint32_t sink_key;

    oriel_spin_lock_t lock; /* guards these, the ring's entries and the order of posting */
    unsigned oldest, in_flight, signals_due;
    unsigned unsignaled; /* how many of the newest are */
    bool owes_signal;    /* one of those has a callback */
    bool is_owing_listed;
    oriel_verbs_endpoint_t *next_owing;

    /* While CONNECTING, the service thread's. */
    struct {
        uint32_t listener;
        int own_error, peer_error; /* errno of the last attempt */
        uint64_t begun_ms, due_ms;
        oriel_verbs_endpoint_t *next;
    } attempt;

    oriel_verbs_address_t address;
};

/** The endpoint of that process, made if need be; NULL without memory. Any thread. */
oriel_verbs_endpoint_t *oriel_verbs_endpoint_of(const oriel_verbs_address_t *address);

int oriel_verbs_add_procs(mca_btl_base_module_t *btl, size_t count, struct opal_proc_t **procs,
                          oriel_verbs_endpoint_t **endpoints, opal_bitmap_t *reachable);
int oriel_verbs_del_procs(mca_btl_base_module_t *btl, size_t count, struct opal_proc_t **procs,
                          oriel_verbs_endpoint_t **endpoints);

/** With their queue pairs. The service thread must have stopped. */
void oriel_verbs_endpoints_destroy(void);

#endif /* ORIEL_VERBS_ENDPOINT_H */
