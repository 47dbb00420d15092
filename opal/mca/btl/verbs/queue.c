#include "opal/mca/btl/verbs/queue.h"

#include "opal/mca/btl/verbs/device.h"

#include <stdlib.h>
#include <string.h>

enum {
    SIGNAL_INTERVAL = 16, /* requests for one completion, at most */
    TRAIN_SIGNALS = 4,    /* with this many completions due, a connection is carrying a train */
    SMALL_PUT_BYTES = 4096,
    POLL_BATCH = 16,
};

static mca_btl_base_module_t *btl;

/* Of all endpoints. It keeps the shared completion queue from overflowing. */
static atomic_uint signals_due;

/* Endpoints that may owe a signal: a stack that is only pushed to, or taken whole. */
static oriel_verbs_endpoint_t *_Atomic owing;

void oriel_verbs_queue_start(mca_btl_base_module_t *module)
{
    btl = module;
    signals_due = 0;
    owing = NULL;
}

/* The next four need the endpoint's lock. */

static unsigned wrapped(const oriel_verbs_endpoint_t *endpoint, unsigned index)
{
    return index < endpoint->depth ? index : index - endpoint->depth;
}

static void list_as_owing(oriel_verbs_endpoint_t *endpoint)
{
    if (endpoint->owes_signal && !endpoint->is_owing_listed) {
        endpoint->is_owing_listed = true;
        endpoint->next_owing = owing;
        while (!atomic_compare_exchange_weak(&owing, &endpoint->next_owing, endpoint)) {
        }
    }
}

/* The request that fills the ring is signaled, so a signal that is owed always has room there. */
static bool needs_signal(const oriel_verbs_endpoint_t *endpoint, const struct ibv_send_wr *request,
                         size_t size, const oriel_verbs_work_t *work)
{
    bool can_wait = request->opcode == IBV_WR_RDMA_WRITE && size <= SMALL_PUT_BYTES
                    && endpoint->signals_due >= TRAIN_SIGNALS;
    return (work->callback != NULL && !can_wait) || endpoint->unsignaled + 1 == SIGNAL_INTERVAL
           || endpoint->in_flight + 1 == endpoint->depth;
}

static bool enqueue(oriel_verbs_endpoint_t *endpoint, struct ibv_send_wr *request,
                    const oriel_verbs_work_t *work, bool is_signaled)
{
    if (endpoint->in_flight == endpoint->depth) {
        return false;
    }
    if (is_signaled && signals_due++ >= oriel_verbs_device.cq_entries) {
        signals_due--;
        return false;
    }
    request->wr_id = (uintptr_t) endpoint;
    request->send_flags |= is_signaled ? IBV_SEND_SIGNALED : 0;
    struct ibv_send_wr *refused = NULL;
    int error = ibv_post_send(endpoint->qp, request, &refused);
    if (error != 0) {
        oriel_verbs_fatal(&endpoint->address, "the device refused an operation: %s",
                          strerror(abs(error)));
    }
    oriel_verbs_work_t *entry =
        &endpoint->ring[wrapped(endpoint, endpoint->oldest + endpoint->in_flight++)];
    *entry = *work;
    entry->is_signaled = is_signaled;
    endpoint->signals_due += is_signaled;
    endpoint->unsignaled = is_signaled ? 0 : endpoint->unsignaled + 1;
    endpoint->owes_signal = !is_signaled && (endpoint->owes_signal || work->callback != NULL);
    return true;
}

int oriel_verbs_post(oriel_verbs_endpoint_t *endpoint, struct ibv_send_wr *request, size_t size,
                     const oriel_verbs_work_t *work)
{
    oriel_spin_lock(&endpoint->lock);
    bool is_posted = enqueue(endpoint, request, work, needs_signal(endpoint, request, size, work));
    list_as_owing(endpoint);
    oriel_spin_unlock(&endpoint->lock);
    return is_posted ? OPAL_SUCCESS : OPAL_ERR_OUT_OF_RESOURCE;
}

static void post_owed_signals(void)
{
    const oriel_verbs_buffer_t *sink = &oriel_verbs_device.sink;
    struct ibv_sge word = {(uintptr_t) sink->bytes, sizeof(uint64_t), sink->handle->lkey};
    oriel_verbs_endpoint_t *next = atomic_exchange(&owing, NULL);
    while (next != NULL) {
        oriel_verbs_endpoint_t *endpoint = next;
        struct ibv_send_wr request = {.sg_list = &word,
                                      .num_sge = 1,
                                      .opcode = IBV_WR_RDMA_WRITE,
                                      .wr.rdma = {endpoint->sink_address, endpoint->sink_key}};
        oriel_spin_lock(&endpoint->lock);
        next = endpoint->next_owing;
        endpoint->is_owing_listed = false;
        if (endpoint->owes_signal && !enqueue(endpoint, &request, &(oriel_verbs_work_t){0}, true)) {
            list_as_owing(endpoint);
        }
        oriel_spin_unlock(&endpoint->lock);
    }
}

static const char *advice_for(enum ibv_wc_status status)
{
    switch (status) {
    case IBV_WC_RETRY_EXC_ERR:
        return ". The peer has ended, or the network loses its packets (see btl_verbs_timeout)";
    case IBV_WC_REM_ACCESS_ERR:
        return ". The peer's memory was detached or freed, or does not allow that access";
    default:
        return "";
    }
}

static void complete(const struct ibv_wc *completion)
{
    oriel_verbs_endpoint_t *endpoint = (oriel_verbs_endpoint_t *) (uintptr_t) completion->wr_id;
    if (completion->status != IBV_WC_SUCCESS) {
        oriel_verbs_fatal(&endpoint->address, "an operation failed: %s (vendor's code %#x)%s",
                          ibv_wc_status_str(completion->status), completion->vendor_err,
                          advice_for(completion->status));
    }
    oriel_verbs_work_t done[SIGNAL_INTERVAL];
    unsigned count = 0;
    oriel_spin_lock(&endpoint->lock);
    do {
        done[count] = endpoint->ring[endpoint->oldest];
        endpoint->oldest = wrapped(endpoint, endpoint->oldest + 1);
    } while (!done[count++].is_signaled);
    endpoint->in_flight -= count;
    endpoint->signals_due--;
    oriel_spin_unlock(&endpoint->lock);

    atomic_fetch_add_explicit(&oriel_verbs_counters.operations, count, memory_order_relaxed);
    for (const oriel_verbs_work_t *work = done; work < done + count; work++) {
        if (work->callback != NULL) {
            work->callback(btl, endpoint, work->local, work->local_handle, work->context,
                           work->data, OPAL_SUCCESS);
        }
    }
}

int oriel_verbs_progress(void)
{
    if (atomic_load_explicit(&owing, memory_order_relaxed) != NULL) {
        post_owed_signals();
    }
    if (atomic_load_explicit(&signals_due, memory_order_relaxed) == 0) {
        return 0;
    }
    struct ibv_wc completions[POLL_BATCH];
    int count = ibv_poll_cq(oriel_verbs_device.cq, POLL_BATCH, completions);
    if (count < 0) {
        oriel_verbs_fatal(NULL, "the completion queue has failed");
    }
    if (count > 0) {
        signals_due -= (unsigned) count;
        atomic_fetch_add_explicit(&oriel_verbs_counters.completions, count, memory_order_relaxed);
    }
    for (int i = 0; i < count; i++) {
        complete(&completions[i]);
    }
    return count;
}
