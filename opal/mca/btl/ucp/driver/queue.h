/* Operations under way: their keys, their completion and the flush. Callers do not hold the lock.
 *
 * Every operation that is accepted gets its callback, from a later progress or flush. For a put
 * that means only that the source is free again. Operations keep no order.
 */
#ifndef ORIEL_UCP_QUEUE_H
#define ORIEL_UCP_QUEUE_H

#include "opal/mca/btl/ucp/driver/endpoint.h"
#include "opal/mca/btl/ucp/driver/registration.h"

typedef enum { ORIEL_UCP_PUT, ORIEL_UCP_GET, ORIEL_UCP_ATOMIC } oriel_ucp_kind_t;

typedef union {
    uint32_t narrow;
    uint64_t wide;
} oriel_ucp_word_t;

typedef struct {
    oriel_ucp_kind_t kind;
    ucp_atomic_op_t atomic;
    oriel_ucp_word_t operand;
    oriel_ucp_endpoint_t *endpoint;
    void *local;
    oriel_ucp_handle_t *local_handle; /* may be NULL */
    uint64_t remote;
    size_t size;
    struct {
        mca_btl_base_rdma_completion_fn_t function;
        void *context, *data;
    } callback;
} oriel_ucp_work_t;

bool oriel_ucp_queue_start(mca_btl_base_module_t *btl, size_t max_keys);

/** Destroy the keys, close the endpoints and forget what is still under way. */
void oriel_ucp_queue_stop(void);

/** May flush, to make room for the key.
 *  @retval OPAL_ERR_OUT_OF_RESOURCE  try again after progress; any other error has been reported */
int oriel_ucp_post(const oriel_ucp_work_t *work, const oriel_ucp_handle_t *remote_handle);

int oriel_ucp_progress(void);

/** Complete all operations so far at both ends, whatever `endpoint` is. Polls only the worker. */
int oriel_ucp_flush(mca_btl_base_module_t *btl, oriel_ucp_endpoint_t *endpoint);

#endif /* ORIEL_UCP_QUEUE_H */
