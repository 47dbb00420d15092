/* Memory registration: UCX's mappings, kept by the host's rcache. Callers do not hold the lock. */
#ifndef ORIEL_UCP_REGISTRATION_H
#define ORIEL_UCP_REGISTRATION_H

#include "opal/mca/btl/ucp/driver/worker.h"

#include "opal/mca/btl/btl.h"

/** What peers copy, followed by the packed key. A copy need not be aligned. */
typedef struct __attribute__((packed)) mca_btl_base_registration_handle_t {
    uint64_t serial; /* never reused by this process */
} oriel_ucp_handle_t;

static inline const void *oriel_ucp_packed_key(const oriel_ucp_handle_t *handle)
{
    return handle + 1;
}

/** Handles have room for `key_size` bytes of packed key. */
bool oriel_ucp_registration_start(size_t key_size);
void oriel_ucp_registration_stop(void);

/** NULL on failure. */
oriel_ucp_handle_t *oriel_ucp_register(void *base, size_t size, uint32_t access);
int oriel_ucp_deregister(mca_btl_base_module_t *btl, oriel_ucp_handle_t *handle);

/** For a handle from oriel_ucp_register, and not a copy. */
ucp_mem_h oriel_ucp_mapping_of(oriel_ucp_handle_t *handle);

#endif /* ORIEL_UCP_REGISTRATION_H */
