/* Windows and trials whose memory may be a GPU's. The window's `memory` is then not to be touched.
 */
#ifndef ORIEL_TEST_GPU_WINDOW_H
#define ORIEL_TEST_GPU_WINDOW_H

#include "gpu.h"
#include "trial.h"

/* Collective. CREATED or DYNAMIC, between guard bytes in the same allocation. */
struct window gpu_window_open(enum flavor flavor, enum place place, size_t bytes, MPI_Info info);
void gpu_window_close(struct window *window);

/* As trial_run, with the origin and result buffers in those places. */
void gpu_trial_run(struct trial trial, const struct window *window, enum epoch epoch,
                   bool by_request, enum place origin, enum place result);

#endif
