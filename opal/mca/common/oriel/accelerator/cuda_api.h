/* What Oriel uses of the CUDA driver's binary interface, so that it builds without CUDA.
 *
 * These are lists so that test/gpu/declarations.c can hold each item against the real cuda.h.
 */
#ifndef ORIEL_CUDA_API_H
#define ORIEL_CUDA_API_H

#include <stddef.h>

#define ORIEL_CUDA_LIBRARY "libcuda.so.1"

#define ORIEL_CUDA_CONSTANTS(X)                  \
    X(CUDA_SUCCESS, 0)                           \
    X(CUDA_ERROR_INVALID_VALUE, 1)               \
    X(CUDA_ERROR_NOT_INITIALIZED, 3)             \
    X(CUDA_ERROR_STUB_LIBRARY, 34)               \
    X(CUDA_ERROR_NO_DEVICE, 100)                 \
    X(CUDA_ERROR_NOT_FOUND, 500)                 \
    X(CU_MEMORYTYPE_HOST, 1)                     \
    X(CU_MEMORYTYPE_DEVICE, 2)                   \
    X(CU_MEMORYTYPE_UNIFIED, 4)                  \
    X(CU_POINTER_ATTRIBUTE_CONTEXT, 1)           \
    X(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)       \
    X(CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, 6)       \
    X(CU_POINTER_ATTRIBUTE_BUFFER_ID, 7)         \
    X(CU_POINTER_ATTRIBUTE_IS_MANAGED, 8)        \
    X(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)    \
    X(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, 11) \
    X(CU_POINTER_ATTRIBUTE_RANGE_SIZE, 12)       \
    X(CU_STREAM_NON_BLOCKING, 1)                 \
    X(CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 1)    \
    X(CU_MEMHOSTREGISTER_PORTABLE, 1)            \
    X(CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, 1)

#define ORIEL_CUDA_CONSTANT(name, value) ORIEL_##name = (value),
enum { ORIEL_CUDA_CONSTANTS(ORIEL_CUDA_CONSTANT) };

typedef struct CUctx_st *oriel_cu_context_t;
typedef struct CUstream_st *oriel_cu_stream_t; /* NULL is the program's default stream */
typedef unsigned long long oriel_cu_address_t;

typedef struct {
    char bytes[64];
} oriel_cu_handle_layout_t;

typedef struct {
    size_t x, y, z, level;
    unsigned memory_type;
    const void *host;
    oriel_cu_address_t address;
    void *array, *reserved;
    size_t pitch, height;
} oriel_cu_side_t;

typedef struct {
    oriel_cu_side_t from, to;
    size_t width, height, depth;
} oriel_cu_rows_layout_t;

/* The check puts the real structures in their place, and compares the layouts separately. */
#ifndef ORIEL_CUDA_REAL_STRUCTURES
typedef oriel_cu_handle_layout_t oriel_cu_handle_t;
typedef oriel_cu_rows_layout_t oriel_cu_rows_t;
#endif

/* Each by its symbol, with its parameters. All return an unsigned status. */
#define ORIEL_CUDA_CALLS(X)                                                               \
    X(cuGetErrorName, (unsigned, const char **) )                                         \
    X(cuDeviceGet, (int *, int) )                                                         \
    X(cuDeviceGetCount, (int *) )                                                         \
    X(cuDevicePrimaryCtxGetState, (int, unsigned *, int *) )                              \
    X(cuDevicePrimaryCtxRetain, (oriel_cu_context_t *, int) )                             \
    X(cuCtxGetCurrent, (oriel_cu_context_t *) )                                           \
    X(cuCtxPushCurrent_v2, (oriel_cu_context_t))                                          \
    X(cuCtxPopCurrent_v2, (oriel_cu_context_t *) )                                        \
    X(cuStreamCreate, (oriel_cu_stream_t *, unsigned) )                                   \
    X(cuStreamSynchronize, (oriel_cu_stream_t))                                           \
    X(cuPointerGetAttributes, (unsigned, unsigned *, void **, oriel_cu_address_t))        \
    X(cuPointerSetAttribute, (const void *, unsigned, oriel_cu_address_t))                \
    X(cuMemcpyAsync, (oriel_cu_address_t, oriel_cu_address_t, size_t, oriel_cu_stream_t)) \
    X(cuMemcpy3DAsync_v2, (const oriel_cu_rows_t *, oriel_cu_stream_t))                   \
    X(cuMemGetAddressRange_v2, (oriel_cu_address_t *, size_t *, oriel_cu_address_t))      \
    X(cuMemHostRegister_v2, (void *, size_t, unsigned) )

/* Drivers before CUDA 11.1 lack the second. */
#define ORIEL_CUDA_IPC_CALLS(X)                                                    \
    X(cuIpcGetMemHandle, (oriel_cu_handle_t *, oriel_cu_address_t))                \
    X(cuIpcOpenMemHandle_v2, (oriel_cu_address_t *, oriel_cu_handle_t, unsigned) ) \
    X(cuIpcCloseMemHandle, (oriel_cu_address_t))

/* Drivers before CUDA 12 lack the first, and those before 11.7 both. */
#define ORIEL_CUDA_NEWER_CALLS(X)                              \
    X(cuCtxGetId, (oriel_cu_context_t, unsigned long long *) ) \
    X(cuMemGetHandleForAddressRange,                           \
      (void *, oriel_cu_address_t, size_t, unsigned, unsigned long long) )

/* NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator */
#define ORIEL_CUDA_POINTER(name, parameters) unsigned(*name) parameters;

#endif /* ORIEL_CUDA_API_H */
