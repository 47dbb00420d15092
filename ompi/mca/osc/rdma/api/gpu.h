/* GPU memory among the arguments of MPI calls. An MPI error class returned has been reported. */
#ifndef ORIEL_API_GPU_H
#define ORIEL_API_GPU_H

#include "ompi/mca/osc/rdma/api/module.h"
#include "opal/mca/common/oriel/accelerator/gpu.h"

void oriel_gpu_init(void);

/** Mark a non-empty region that is about to be attached, if it is on a GPU. */
int oriel_gpu_describe(const oriel_window_t *window, oriel_region_t *region);

/** For a region so marked, which the network has not taken. */
int oriel_gpu_refuse(const oriel_window_t *window, const oriel_region_t *region);

/** Look at the memory that MPI_Win_create has been given, once there is a control block. */
int oriel_gpu_take_memory(oriel_module_t *module, const void *base, uint64_t size);

/** oriel_gpu_is_possible. Unlike the others, this and the next take the process lock. */
ORIEL_INLINE bool oriel_gpu_may_be_in_use(void)
{
    oriel_enter();
    bool is_possible = oriel_gpu_is_possible();
    oriel_leave();
    return is_possible;
}

/** Copy the two values of a compare-and-swap, from wherever they are, end to end into `values`. */
int oriel_gpu_read_pair(ompi_win_t *win, unsigned char *values, const void *first,
                        const void *second, size_t size);

#endif /* ORIEL_API_GPU_H */
