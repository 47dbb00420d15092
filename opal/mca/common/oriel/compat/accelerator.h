/* The GPU interface on the host's accelerator framework, which 4.1 does not have. */
#ifndef ORIEL_COMPAT_ACCELERATOR_H
#define ORIEL_COMPAT_ACCELERATOR_H

#include "opal/mca/common/oriel/accelerator/gpu.h"

/** NULL if the host has selected no accelerator, or CUDA, whose own driver has IPC and 2-D copies.
 */
const oriel_gpu_driver_t *oriel_compat_accelerator(void);

#endif /* ORIEL_COMPAT_ACCELERATOR_H */
