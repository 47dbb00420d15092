/* The GPU interface on the CUDA driver API. */
#ifndef ORIEL_CUDA_H
#define ORIEL_CUDA_H

#include "opal/mca/common/oriel/accelerator/gpu.h"

/** NULL unless the process has loaded a driver other than the stub, which then stays loaded. */
const oriel_gpu_driver_t *oriel_cuda_if_loaded(void);

#endif /* ORIEL_CUDA_H */
