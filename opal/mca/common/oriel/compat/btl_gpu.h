/* How a BTL says that its puts and gets take GPU memory, and how it is told of some. Neither series
 * has a way to hand it a dma-buf. */
#ifndef ORIEL_COMPAT_BTL_GPU_H
#define ORIEL_COMPAT_BTL_GPU_H

#include "opal/mca/common/oriel/compat/btl.h"

#if ORIEL_OMPI_IS_5
#include "opal/mca/accelerator/base/base.h"
#endif

/* With the first alone, which is all that openib sets, it registers GPU memory and its NIC reads
 * and writes that. But the processor copies the local buffer of a small put into the request. */
#if ORIEL_OMPI_IS_5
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

/** Whether it has all of `flags`, which is one of the two above, and lives up to them. btl ofi
 *  sets them whenever its provider could take GPU memory. But it asks Open MPI's accelerator
 *  framework what an address is, and without CUDA or ROCm there registers it as CPU memory. */
static inline bool oriel_btl_handles_gpu(const mca_btl_base_module_t *btl, uint32_t flags)
{
    bool ofi_knows_gpu = false;
#if ORIEL_OMPI_IS_5 && OPAL_OFI_HAVE_FI_MR_IFACE
    const char *name = opal_accelerator_base_selected_component.base_version.mca_component_name;
    ofi_knows_gpu = strcmp(name, "cuda") == 0 || strcmp(name, "rocm") == 0;
#endif
    return (btl->btl_flags & flags) == flags && (ofi_knows_gpu || !oriel_btl_is(btl, "ofi"));
}

#endif /* ORIEL_COMPAT_BTL_GPU_H */
