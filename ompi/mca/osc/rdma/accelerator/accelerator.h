/* All that the rest of the component knows of GPU memory.
 *
 * Any thread may call these. An int that they return is an MPI error class, which has been
 * reported. Those that take a peer may wait, so their callers hold no mutex.
 */
#ifndef ORIEL_OSC_ACCELERATOR_ACCELERATOR_H
#define ORIEL_OSC_ACCELERATOR_ACCELERATOR_H

#include "ompi/mca/osc/rdma/base/context.h"
#include "ompi/mca/osc/rdma/frag/iovec.h"
#include "ompi/mca/osc/rdma/sync/control.h"

struct ompi_win_t;
struct oriel_peer;
struct oriel_transfer;
struct oriel_window;

void oriel_accelerator_init(void);

/** Whether a contiguous buffer of the program's is all host memory. */
ORIEL_INLINE bool oriel_accelerator_is_host(const void *address, size_t bytes)
{
    oriel_gpu_cache_t *cache = &oriel_context()->host_memory;
    return oriel_gpu_is_known_host(cache, address, bytes)
           || oriel_gpu_learn_host(cache, address, bytes);
}

/** Copy the two values of a compare-and-swap, from wherever they are, end to end into `values`. */
int oriel_accelerator_read_pair(struct ompi_win_t *win, unsigned char *values, const void *first,
                                const void *second, size_t size);

/** Issue any transfer, in a process that has a GPU's driver. */
int oriel_accelerator_issue(struct oriel_peer *peer, const struct oriel_transfer *transfer);

/** Issue one from host memory to a local peer, for a checked range of which some is on a GPU. What
 *  only the target can reach goes back to the peer's transport, marked ORIEL_ON_GPU. */
int oriel_accelerator_issue_local(struct oriel_peer *peer, const struct oriel_transfer *transfer);

/** Complete the copies that a GPU has under way, which are all of one window's. */
void oriel_accelerator_finish_copies(void);

/** A job on this process's own memory, wherever that lies. The caller holds no stripe, and ends the
 *  job before anything else. False if some of it has failed. */
oriel_sink_t *oriel_accelerator_begin(oriel_stripes_t *stripes);
bool oriel_accelerator_end(void);

/** Whether a NIC may be given this GPU memory, as an origin's buffer or as a window's. */
bool oriel_accelerator_lets_nic_in(uint64_t address, uint64_t length, bool is_window);

/** Mark a non-empty region that is about to be exposed, if it is on a GPU. */
int oriel_accelerator_describe(const struct oriel_window *window, oriel_region_t *region);

/** Let local peers map it if it is so marked, once it has been exposed; and undo that before a
 *  detach at any `base`. */
void oriel_accelerator_export(struct oriel_window *window, oriel_control_t *control,
                              oriel_region_t region);
void oriel_accelerator_unexport(struct oriel_window *window, uint64_t base);

/** Before the barrier that frees a window, after which its ranks may free their memory. */
void oriel_accelerator_quiesce(const struct oriel_window *window);

void oriel_accelerator_close(struct oriel_window *window);

#endif /* ORIEL_OSC_ACCELERATOR_ACCELERATOR_H */
