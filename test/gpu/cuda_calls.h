/* What the tests use of the CUDA driver beyond opal/mca/common/oriel/accelerator/cuda_api.h. */
#ifndef ORIEL_TEST_CUDA_CALLS_H
#define ORIEL_TEST_CUDA_CALLS_H

#include "../../opal/mca/common/oriel/accelerator/cuda_api.h"

#include <stdbool.h>

#define TEST_CUDA_CONSTANTS(X)                        \
    X(CUDA_ERROR_OUT_OF_MEMORY, 2)                    \
    X(CUDA_ERROR_INVALID_DEVICE, 101)                 \
    X(CUDA_ERROR_INVALID_CONTEXT, 201)                \
    X(CUDA_ERROR_ALREADY_MAPPED, 208)                 \
    X(CUDA_ERROR_PEER_ACCESS_UNSUPPORTED, 217)        \
    X(CUDA_ERROR_INVALID_HANDLE, 400)                 \
    X(CUDA_ERROR_ILLEGAL_ADDRESS, 700)                \
    X(CUDA_ERROR_CONTEXT_IS_DESTROYED, 709)           \
    X(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, 712) \
    X(CUDA_ERROR_NOT_SUPPORTED, 801)                  \
    X(CU_MEM_ALLOCATION_TYPE_PINNED, 1)               \
    X(CU_MEM_LOCATION_TYPE_DEVICE, 1)                 \
    X(CU_MEM_ACCESS_FLAGS_PROT_READWRITE, 3)          \
    X(CU_MEM_ATTACH_GLOBAL, 1)

enum { TEST_CUDA_CONSTANTS(ORIEL_CUDA_CONSTANT) };

/* Headers before CUDA 12.2 lack it. */
enum { ORIEL_CU_MEM_LOCATION_TYPE_HOST_NUMA = 3 };

typedef struct {
    unsigned type;
    int id;
} test_cu_location_t;

typedef struct {
    unsigned type, handle_types;
    test_cu_location_t location;
    void *windows_only;
    unsigned char flags[8];
} test_cu_properties_layout_t;

typedef struct {
    test_cu_location_t location;
    unsigned flags;
} test_cu_access_layout_t;

#ifndef ORIEL_CUDA_REAL_STRUCTURES
typedef test_cu_properties_layout_t test_cu_properties_t;
typedef test_cu_access_layout_t test_cu_access_t;
#endif

/* Of cuMemMap. */
enum { TEST_CHUNK_BYTES = 2 << 20 };

#define TEST_CUDA_CALLS(X)                                                                     \
    X(cuInit, (unsigned) )                                                                     \
    X(cuCtxSetCurrent, (oriel_cu_context_t))                                                   \
    X(cuDevicePrimaryCtxReset_v2, (int) )                                                      \
    X(cuMemAlloc_v2, (oriel_cu_address_t *, size_t))                                           \
    X(cuMemAllocManaged, (oriel_cu_address_t *, size_t, unsigned) )                            \
    X(cuMemAllocAsync, (oriel_cu_address_t *, size_t, oriel_cu_stream_t))                      \
    X(cuMemFree_v2, (oriel_cu_address_t))                                                      \
    X(cuMemHostUnregister, (void *) )                                                          \
    X(cuMemAddressReserve,                                                                     \
      (oriel_cu_address_t *, size_t, size_t, oriel_cu_address_t, unsigned long long) )         \
    X(cuMemCreate,                                                                             \
      (unsigned long long *, size_t, const test_cu_properties_t *, unsigned long long) )       \
    X(cuMemMap, (oriel_cu_address_t, size_t, size_t, unsigned long long, unsigned long long) ) \
    X(cuMemSetAccess, (oriel_cu_address_t, size_t, const test_cu_access_t *, size_t))          \
    X(cuMemRelease, (unsigned long long) )                                                     \
    X(cuMemUnmap, (oriel_cu_address_t, size_t))                                                \
    X(cuMemcpyHtoD_v2, (oriel_cu_address_t, const void *, size_t))                             \
    X(cuMemcpyDtoH_v2, (void *, oriel_cu_address_t, size_t))

#define ALL_CUDA_CALLS(X) \
    ORIEL_CUDA_CALLS(X) ORIEL_CUDA_IPC_CALLS(X) ORIEL_CUDA_NEWER_CALLS(X) TEST_CUDA_CALLS(X)

/* Only the stand-in has these. */

/** Where a NIC finds that device address, in this process. NULL for any other address. */
typedef void *standin_bus_address_t(oriel_cu_address_t address);

/** Make GPU memory, which cannot be copied, at addresses where nothing is mapped. */
typedef bool standin_claim_t(void *address, size_t bytes);

/** How many IPC handles are open. */
typedef int standin_mappings_t(void);

/* Each holds while it is set in the environment. */
#define STANDIN_NO_PEER_ACCESS "STANDIN_NO_PEER_ACCESS" /* cuIpcOpenMemHandle fails */
#define STANDIN_COPIES_FAIL "STANDIN_COPIES_FAIL"       /* new copies will fail when waited for */
#define STANDIN_HIDES_MAPPINGS "STANDIN_HIDES_MAPPINGS" /* IPC mappings have no attributes */
#define STANDIN_HAS_CRASHED                                              \
    "STANDIN_HAS_CRASHED" /* every call fails, as after a kernel's fault \
                           */
#define STANDIN_IS_STUB \
    "STANDIN_IS_STUB" /* calls say so, as in the library that is only for linking */
#define STANDIN_KERNEL_POLLS "STANDIN_KERNEL_POLLS" /* a wait for the default stream never ends */

#endif /* ORIEL_TEST_CUDA_CALLS_H */
