/* Memory registration, all of it through rcache oriel. Any thread may call these. */
#ifndef ORIEL_VERBS_REGISTRATION_H
#define ORIEL_VERBS_REGISTRATION_H

#include "opal/mca/btl/verbs/verbs.h"

/** Pages of the BTL's own. */
typedef struct {
    char *bytes;
    size_t size;
    oriel_verbs_handle_t *handle;
} oriel_verbs_buffer_t;

bool oriel_verbs_has_rcache(void);

/** Handles will name `listener`. Returns 0 or an errno. */
int oriel_verbs_registration_start(struct ibv_pd *pd, uint32_t listener);
void oriel_verbs_registration_stop(void);

/** `access` is of MCA_BTL_REG_FLAG_*. NULL if the device refuses, even after evictions. Part of
 *  `ulimit -l` is always left for the queues of later connections. */
oriel_verbs_handle_t *oriel_verbs_register(void *base, size_t size, uint32_t access);
int oriel_verbs_deregister(mca_btl_base_module_t *btl, oriel_verbs_handle_t *handle);

/** Give up the registration that has been unused longest. False if there is none. */
bool oriel_verbs_evict(void);

/** Returns 0 or an errno. Destroying a buffer that is all zeros does nothing. */
int oriel_verbs_buffer_create(oriel_verbs_buffer_t *buffer, size_t size, uint32_t access);
void oriel_verbs_buffer_destroy(oriel_verbs_buffer_t *buffer);

#endif /* ORIEL_VERBS_REGISTRATION_H */
