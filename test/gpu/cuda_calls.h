/* What the tests use of the CUDA driver beyond opal/mca/common/oriel/gpu/cuda_api.h. */
#ifndef ORIEL_TEST_CUDA_CALLS_H
#define ORIEL_TEST_CUDA_CALLS_H

#include "../../opal/mca/common/oriel/gpu/cuda_api.h"

#define TEST_CUDA_CONSTANTS(X)                        \
    X(CUDA_ERROR_OUT_OF_MEMORY, 2)                    \
    X(CUDA_ERROR_NOT_INITIALIZED, 3)                  \
    X(CUDA_ERROR_INVALID_DEVICE, 101)                 \
    X(CUDA_ERROR_INVALID_CONTEXT, 201)                \
    X(CUDA_ERROR_ALREADY_MAPPED, 208)                 \
    X(CUDA_ERROR_PEER_ACCESS_UNSUPPORTED, 217)        \
    X(CUDA_ERROR_INVALID_HANDLE, 400)                 \
    X(CUDA_ERROR_ILLEGAL_ADDRESS, 700)                \
    X(CUDA_ERROR_CONTEXT_IS_DESTROYED, 709)           \
    X(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, 712) \
    X(CU_MEMORYTYPE_HOST, 1)                          \
    X(CU_MEM_ATTACH_GLOBAL, 1)

enum { TEST_CUDA_CONSTANTS(ORIEL_CUDA_CONSTANT) };

#define TEST_CUDA_CALLS(X)                                                \
    X(cuInit, (unsigned) )                                                \
    X(cuCtxSetCurrent, (oriel_cu_context_t))                              \
    X(cuDevicePrimaryCtxReset_v2, (int) )                                 \
    X(cuMemAlloc_v2, (oriel_cu_address_t *, size_t))                      \
    X(cuMemAllocManaged, (oriel_cu_address_t *, size_t, unsigned) )       \
    X(cuMemAllocAsync, (oriel_cu_address_t *, size_t, oriel_cu_stream_t)) \
    X(cuMemFree_v2, (oriel_cu_address_t))                                 \
    X(cuMemcpyHtoD_v2, (oriel_cu_address_t, const void *, size_t))        \
    X(cuMemcpyDtoH_v2, (void *, oriel_cu_address_t, size_t))

#define ALL_CUDA_CALLS(X) ORIEL_CUDA_CALLS(X) ORIEL_CUDA_NEWER_CALLS(X) TEST_CUDA_CALLS(X)

/* Only the stand-in has these. */

/** Where a NIC finds that device address, in this process. NULL for any other address. */
typedef void *standin_bus_address_t(oriel_cu_address_t address);

/** How many IPC handles are open. */
typedef int standin_mappings_t(void);

/* Each holds while it is set in the environment. */
#define STANDIN_NO_PEER_ACCESS "STANDIN_NO_PEER_ACCESS" /* cuIpcOpenMemHandle fails */
#define STANDIN_COPIES_FAIL "STANDIN_COPIES_FAIL"       /* new copies will fail when waited for */
#define STANDIN_HIDES_MAPPINGS "STANDIN_HIDES_MAPPINGS" /* IPC mappings have no attributes */

#endif /* ORIEL_TEST_CUDA_CALLS_H */
