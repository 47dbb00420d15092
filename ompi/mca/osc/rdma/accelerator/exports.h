/* A window's regions of GPU memory, and what the ranks of the node need to map them.
 *
 * In the region table such a region has the segment ORIEL_SEGMENT_GPU. If IPC can share it, it is
 * in a second table too, whose entries lead to their allocations' exports. Origins look there for
 * every operation and keep nothing of it, which costs little beside a call to the driver. Callers
 * hold oriel_gpu_mutex.
 */
#ifndef ORIEL_OSC_ACCELERATOR_EXPORTS_H
#define ORIEL_OSC_ACCELERATOR_EXPORTS_H

#include "ompi/mca/osc/rdma/sync/control.h"
#include "opal/mca/common/oriel/accelerator/mappings.h"

typedef enum {
    ORIEL_ON_HOST,
    ORIEL_ALL_ON_GPU,
    ORIEL_PARTLY_ON_GPU,
    ORIEL_OUT_OF_REACH
} oriel_whereabouts_t;

/** Of a non-empty range of this process's, which does not wrap. What is on a GPU is made to sync
 * memops. If some is out of reach, `defect` says why. */
oriel_whereabouts_t oriel_gpu_whereabouts(uint64_t base, uint64_t length, const char **defect);

/** Whether the range lies in one allocation that others may be given, which is then `found`. */
bool oriel_gpu_is_shareable(uint64_t base, uint64_t length, oriel_gpu_allocation_t *found);

typedef struct oriel_gpu_exports oriel_gpu_exports_t;

/** Export a region that has just been attached, if that is possible. `*exports` starts as NULL. */
void oriel_gpu_exports_add(oriel_gpu_exports_t **exports, oriel_control_t *control,
                           oriel_proc_t *self, oriel_region_t region);

/** Undo that for the region at `base`, which may be any. Both take NULL. */
void oriel_gpu_exports_remove(oriel_gpu_exports_t *exports, uint64_t base);
void oriel_gpu_exports_destroy(oriel_gpu_exports_t *exports);

/** The export of `owner`'s region that holds `address`, or NULL. */
const oriel_gpu_export_t *oriel_gpu_export_at(const oriel_control_t *control, oriel_proc_t *owner,
                                              uint64_t address);

/** For the mapping of an export that is looked up after this. */
oriel_gpu_source_t oriel_gpu_source_of(const oriel_control_t *control, oriel_proc_t *owner);

/** Whether any region of that allocation is still in that window. One load if nothing was detached.
 */
bool oriel_gpu_is_still_exported(oriel_gpu_source_t *source, const oriel_gpu_export_t *export);

#endif /* ORIEL_OSC_ACCELERATOR_EXPORTS_H */
