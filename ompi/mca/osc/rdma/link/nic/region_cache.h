/* The regions of one rank that this origin has used, with their handles: the origin's side of the
 * pushed epoch in section.h. Callers hold the process lock.
 */
#ifndef ORIEL_REGION_CACHE_H
#define ORIEL_REGION_CACHE_H

#include "ompi/mca/osc/rdma/link/nic/exposure.h"
#include "ompi/mca/osc/rdma/link/nic/remote_table.h"

enum { ORIEL_RECENT_HANDLES = 32 };

typedef struct {
    oriel_table_head_t head; /* its count of detaches rises with each drop */
    oriel_region_source_t source;
    oriel_table_t *regions; /* their descriptors number `handles` */
    unsigned char *handles;
    uint32_t handle_count, handle_capacity;
    uint32_t recent[ORIEL_RECENT_HANDLES]; /* by the owner's number: where it may be already */

    oriel_exposure_t *exposure;
    int rank;
    enum { ORIEL_SLOT_UNASKED, ORIEL_SLOT_TAKEN, ORIEL_SLOT_DENIED } subscription;
    uint64_t slot;
    bool is_armed;
    uint64_t epoch; /* with a slot, its stale word; without, the owner's detaches */
    oriel_remote_table_t remote;
} oriel_region_cache_t;

void oriel_region_cache_init(oriel_region_cache_t *cache, oriel_exposure_t *exposure, int rank);
void oriel_region_cache_destroy(oriel_region_cache_t *cache);

/** Before each operation: drop what a detach may have made wrong. With a slot, that is one load. */
void oriel_region_cache_revalidate(oriel_region_cache_t *cache);

static inline const void *oriel_region_cache_handle(const oriel_region_cache_t *cache,
                                                    uint32_t number)
{
    return cache->handles + number * oriel_device.handle_bytes;
}

#endif /* ORIEL_REGION_CACHE_H */
