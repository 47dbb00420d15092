/* The host's rcache interface, and its flag for a registration of device memory. */
#ifndef ORIEL_COMPAT_RCACHE_H
#define ORIEL_COMPAT_RCACHE_H

#include "opal/mca/common/oriel/compat/series.h"

#include "opal/mca/rcache/rcache.h"

#if ORIEL_OMPI_IS_5
#define ORIEL_RCACHE_DEVICE_MEMORY MCA_RCACHE_FLAGS_ACCELERATOR_MEM
#else
#define ORIEL_RCACHE_DEVICE_MEMORY MCA_RCACHE_FLAGS_CUDA_GPU_MEM
#endif

#endif /* ORIEL_COMPAT_RCACHE_H */
