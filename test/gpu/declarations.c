/* Compiles only if every declaration that Oriel and the stand-in use agrees with the real cuda.h.
 */
#if __has_include(<cuda.h>)

#include <cuda.h>

#define ORIEL_CUDA_REAL_STRUCTURES
typedef CUipcMemHandle oriel_cu_handle_t;
typedef CUDA_MEMCPY3D oriel_cu_rows_t;
typedef CUmemAllocationProp test_cu_properties_t;
typedef CUmemAccessDesc test_cu_access_t;

#include "test/gpu/cuda_calls.h"

#define SAME_VALUE(name, value) _Static_assert((name) == (value), #name);
ORIEL_CUDA_CONSTANTS(SAME_VALUE)
TEST_CUDA_CONSTANTS(SAME_VALUE)

/* A name that cuda.h has replaced by a macro would be an old symbol with a new prototype. */
#define TEXT(name) #name
#define SAME_TYPE(name, parameters)                                                             \
    _Static_assert(__builtin_types_compatible_p(__typeof__(name), unsigned parameters), #name); \
    _Static_assert(sizeof #name == sizeof TEXT(name), #name " has a newer symbol");
ORIEL_CUDA_CALLS(SAME_TYPE)
ORIEL_CUDA_IPC_CALLS(SAME_TYPE)
TEST_CUDA_CALLS(SAME_TYPE)
#if CUDA_VERSION >= 12000
ORIEL_CUDA_NEWER_CALLS(SAME_TYPE)
#endif
#if CUDA_VERSION >= 12020
SAME_VALUE(CU_MEM_LOCATION_TYPE_HOST_NUMA, (int) ORIEL_CU_MEM_LOCATION_TYPE_HOST_NUMA)
#endif

#define SAME_FIELD(ours, theirs)                                                             \
    _Static_assert(offsetof(oriel_cu_rows_layout_t, ours) == offsetof(CUDA_MEMCPY3D, theirs) \
                       && sizeof((oriel_cu_rows_layout_t){0}.ours)                           \
                              == sizeof((CUDA_MEMCPY3D){0}.theirs),                          \
                   #theirs);
#define SAME_SIDE(ours, theirs)                      \
    SAME_FIELD(ours.x, theirs##XInBytes)             \
    SAME_FIELD(ours.y, theirs##Y)                    \
    SAME_FIELD(ours.z, theirs##Z)                    \
    SAME_FIELD(ours.level, theirs##LOD)              \
    SAME_FIELD(ours.height, theirs##Height)          \
    SAME_FIELD(ours.memory_type, theirs##MemoryType) \
    SAME_FIELD(ours.host, theirs##Host)              \
    SAME_FIELD(ours.address, theirs##Device)         \
    SAME_FIELD(ours.array, theirs##Array)            \
    SAME_FIELD(ours.pitch, theirs##Pitch)
SAME_SIDE(from, src)
SAME_SIDE(to, dst)
SAME_FIELD(width, WidthInBytes)
SAME_FIELD(height, Height)
SAME_FIELD(depth, Depth)

_Static_assert(sizeof(oriel_cu_rows_layout_t) == sizeof(CUDA_MEMCPY3D), "CUDA_MEMCPY3D");
_Static_assert(sizeof(oriel_cu_handle_layout_t) == sizeof(CUipcMemHandle)
                   && _Alignof(oriel_cu_handle_layout_t) == _Alignof(CUipcMemHandle),
               "CUipcMemHandle");
_Static_assert(sizeof(test_cu_properties_layout_t) == sizeof(CUmemAllocationProp)
                   && offsetof(test_cu_properties_layout_t, location)
                          == offsetof(CUmemAllocationProp, location),
               "CUmemAllocationProp");
_Static_assert(sizeof(test_cu_access_layout_t) == sizeof(CUmemAccessDesc)
                   && offsetof(test_cu_access_layout_t, flags) == offsetof(CUmemAccessDesc, flags),
               "CUmemAccessDesc");

#elif defined(NEEDS_CUDA_H)
#error "there is no cuda.h"
#endif
