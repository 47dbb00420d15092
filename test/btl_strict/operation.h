/* One put, get or atomic, and what the device does when its time comes. */
#ifndef STRICT_OPERATION_H
#define STRICT_OPERATION_H

#include "test/btl_strict/device.h"
#include "test/btl_strict/settings.h"

typedef enum { STRICT_PUT, STRICT_GET, STRICT_ATOMIC, STRICT_COMPARE_SWAP } strict_kind_t;

typedef struct {
    mca_btl_base_rdma_completion_fn_t function; /* may be NULL */
    strict_handle_t *local_handle;
    void *context;
    void *data;
} strict_callback_t;

typedef struct {
    void *address;
    size_t length;
    bool checked;
    strict_handle_t handle;
} strict_block_t;

typedef struct {
    strict_kind_t kind;
    bool fenced;
    strict_endpoint_t *target;
    void *local; /* NULL for an atomic that fetches nothing */
    uint64_t remote;
    size_t size;
    bool checks_local;
    /* Copies, as in a real work request. A missing handle is all zeros. */
    strict_handle_t local_handle;
    strict_handle_t remote_handle;
    strict_block_t *blocks; /* a scatter list, from malloc, which stands in for `local` */
    size_t block_count;
    mca_btl_base_atomic_op_t reduction;
    uint64_t operand;
    uint64_t compare;
    uint64_t fetched; /* by an atomic */
    size_t split;     /* the bytes from here on move before the others */
    void *staged;     /* a put's data, once the device has read it */
    strict_callback_t callback;
} strict_operation_t;

/* The first two check the handles that they use, and end the job on a violation. */

/** Read a put's local buffer into the device, ahead of strict_operation_land. */
void strict_operation_stage(strict_operation_t *operation);

/** Take effect at the target, and deliver what a get fetched. Frees `staged` and `blocks`. */
void strict_operation_land(strict_operation_t *operation);

/** Deliver what an atomic fetched when it landed. Does nothing for other operations. */
void strict_operation_deliver(const strict_operation_t *operation);

#endif /* STRICT_OPERATION_H */
