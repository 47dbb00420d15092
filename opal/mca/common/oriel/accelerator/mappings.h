/* IPC mappings: GPU allocations of the node's other processes, mapped here on first use.
 *
 * A mapping is found by its allocation's identity, so one that has gone stale is never used. It
 * keeps the owner's memory from being freed, and so only a few are kept. The caller serializes all
 * calls. A `shift` is what must be added to the owner's address to get the address here.
 */
#ifndef ORIEL_GPU_MAPPINGS_H
#define ORIEL_GPU_MAPPINGS_H

#include "opal/mca/common/oriel/accelerator/gpu.h"
#include "opal/mca/common/oriel/shmem/proc.h"

enum { ORIEL_GPU_MAPPINGS = 64 };

/** An allocation as its owner publishes it. */
typedef struct {
    uint64_t base, length, identity;
    oriel_gpu_handle_t handle;
} oriel_gpu_export_t;

/** Where an export came from. The caller uses the last two to decide whether it is still wanted. */
typedef struct {
    oriel_proc_t *owner;
    const void *publisher; /* what it was last found in, such as a region table */
    uint64_t version;      /* of the publisher, at that time */
} oriel_gpu_source_t;

/** Whether the allocation is mapped already. */
bool oriel_gpu_is_mapped(oriel_gpu_source_t source, const oriel_gpu_export_t *export,
                         uint64_t *shift);

/** Map an allocation; `near` is as for the driver's `open`. It may close other mappings, so no copy
 *  may be under way. */
bool oriel_gpu_map(oriel_gpu_source_t source, const oriel_gpu_export_t *export,
                   const oriel_gpu_allocation_t *near, uint64_t *shift);

/** Whether an allocation from the driver's `find` is one of these mappings. If so, its context is
 *  set to the one that opened it. */
bool oriel_gpu_recognize_mapping(oriel_gpu_allocation_t *found);

/** Close the mappings of `owner`. No copy may be under way on them. */
void oriel_gpu_unmap_all(const oriel_proc_t *owner);

/** Close the mappings for which `stays` is false, under the same rule. Returns how many. */
typedef bool oriel_gpu_stays_t(oriel_gpu_source_t *source, const oriel_gpu_export_t *export);
int oriel_gpu_unmap_unless(oriel_gpu_stays_t *stays);

#endif /* ORIEL_GPU_MAPPINGS_H */
