/* GPU allocations of the node's other processes, mapped here on first use.
 *
 * A mapping is found by its allocation's identity, so one that has gone stale is never used. It
 * keeps the owner's memory from being freed, hence the bound. The caller serializes all calls.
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

/** Where an export was seen last. All but the owner is the caller's own. */
typedef struct {
    oriel_proc_t *owner;
    const void *publisher;
    uint64_t version;
} oriel_gpu_source_t;

/** Whether the allocation is mapped, and if so how far from the owner's addresses it lies here. */
bool oriel_gpu_is_mapped(oriel_gpu_source_t source, const oriel_gpu_export_t *export,
                         uint64_t *shift);

/** Map one that is not; `near` is as for the driver's `open`. It may close other mappings, so no
 *  copy may be under way. */
bool oriel_gpu_map(oriel_gpu_source_t source, const oriel_gpu_export_t *export,
                   const oriel_gpu_allocation_t *near, uint64_t *shift);

/** Whether what `find` has found is a mapping. If so, it gets the context that has opened it. */
bool oriel_gpu_recognize_mapping(oriel_gpu_allocation_t *found);

/** Close the mappings of `owner`, on which no copy is under way. */
void oriel_gpu_unmap_all(const oriel_proc_t *owner);

/** Likewise those that are not to stay. Returns how many. */
typedef bool oriel_gpu_stays_t(oriel_gpu_source_t *source, const oriel_gpu_export_t *export);
int oriel_gpu_unmap_unless(oriel_gpu_stays_t *stays);

#endif /* ORIEL_GPU_MAPPINGS_H */
