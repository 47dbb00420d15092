/* How a BTL says that its puts and gets take GPU memory, and how it is told of some. Neither series
 * has a way to hand it a dma-buf. */
#ifndef ORIEL_HOST_BTL_GPU_H
#define ORIEL_HOST_BTL_GPU_H

#include "opal/mca/common/oriel/host/btl.h"

/* With the first alone, which is all that openib sets, it registers GPU memory and its NIC reads
 * and writes that. But the processor copies the local buffer of a small put into the request. */
#if ORIEL_HOST_IS_5
#define ORIEL_BTL_EXPOSES_GPU MCA_BTL_FLAGS_ACCELERATOR_GET
#define ORIEL_BTL_TAKES_GPU MCA_BTL_FLAGS_ACCELERATOR_RDMA
#else
#define ORIEL_BTL_EXPOSES_GPU MCA_BTL_FLAGS_CUDA_GET
#define ORIEL_BTL_TAKES_GPU MCA_BTL_FLAGS_CUDA_RDMA
#endif

#if OPAL_CUDA_GDR_SUPPORT
#define ORIEL_BTL_REGISTER_GPU MCA_BTL_REG_FLAG_CUDA_GPU_MEM
#else
#define ORIEL_BTL_REGISTER_GPU 0
#endif

#endif /* ORIEL_HOST_BTL_GPU_H */
