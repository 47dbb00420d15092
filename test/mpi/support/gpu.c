#include "gpu.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <unistd.h>

const char *gpu_standin_file = ORIEL_CUDA_LIBRARY;

static struct cuda calls;
static void *library;
static _Thread_local bool has_context;

bool gpu_is_standin(void)
{
    return getenv("ORIEL_TEST_GPU") == NULL;
}

bool gpu_driver_is_loaded(void)
{
    void *loaded = dlopen(ORIEL_CUDA_LIBRARY, RTLD_LAZY | RTLD_NOLOAD);
    return loaded != NULL && dlclose(loaded) == 0;
}

void gpu_load(void)
{
    char program[PATH_MAX] = "";
    char path[PATH_MAX + NAME_MAX];
    AT_LEAST(readlink("/proc/self/exe", program, sizeof program - 1), 1);
    snprintf(path, sizeof path, "%s/../gpu/%s", dirname(program), gpu_standin_file);
    /* btl strict looks for the stand-in among the global symbols. */
    if ((library = dlopen(gpu_is_standin() ? path : ORIEL_CUDA_LIBRARY,
                          RTLD_NOW | (gpu_is_standin() ? RTLD_GLOBAL : 0)))
        == NULL) {
        fail("%s", dlerror());
    }
#define RESOLVE(name, parameters) *(void **) &calls.name = dlsym(library, #name);
    ALL_CUDA_CALLS(RESOLVE)
    EXPECT(calls.cuInit(0), ORIEL_CUDA_SUCCESS);
}

/* Real GPUs may lack peer access, so there all ranks share one. */
static int own_device(void)
{
    int count = 0;
    int device = 0;
    EXPECT(calls.cuDeviceGetCount(&count), ORIEL_CUDA_SUCCESS);
    EXPECT(calls.cuDeviceGet(&device, gpu_is_standin() ? rank % count : 0), ORIEL_CUDA_SUCCESS);
    return device;
}

const struct cuda *cuda(void)
{
    if (library == NULL) {
        gpu_load();
    }
    if (!has_context) {
        oriel_cu_context_t context = NULL;
        EXPECT(calls.cuDevicePrimaryCtxRetain(&context, own_device()), ORIEL_CUDA_SUCCESS);
        EXPECT(calls.cuCtxSetCurrent(context), ORIEL_CUDA_SUCCESS);
        has_context = true;
    }
    return &calls;
}

int gpu_standin_mappings(void)
{
    standin_mappings_t *count = NULL;
    *(void **) &count = dlsym(library, "standin_mappings");
    return count();
}

void gpu_reset(void)
{
    CUDA(cuDevicePrimaryCtxReset_v2(own_device()));
    has_context = false;
    (void) cuda();
}

/* Or at least known to the driver, which can then copy it. */
static bool is_on_gpu(const void *memory)
{
    unsigned attribute = ORIEL_CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    unsigned type = 0;
    if (has_context) {
        CUDA(cuPointerGetAttributes(1, &attribute, (void *[]){&type}, (uintptr_t) memory));
    }
    return type != 0;
}

char *gpu_reserve(int chunks)
{
    oriel_cu_address_t address = 0;
    CUDA(cuMemAddressReserve(&address, (size_t) chunks * TEST_CHUNK_BYTES, 0, 0, 0));
    return (char *) address;
}

void gpu_map_chunk(void *chunk, bool is_on_host)
{
    const test_cu_location_t gpu = {ORIEL_CU_MEM_LOCATION_TYPE_DEVICE, own_device()};
    const test_cu_location_t host = {ORIEL_CU_MEM_LOCATION_TYPE_HOST_NUMA, 0};
    const test_cu_properties_t properties = {.type = ORIEL_CU_MEM_ALLOCATION_TYPE_PINNED,
                                             .location = is_on_host ? host : gpu};
    const test_cu_access_t access = {gpu, ORIEL_CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    unsigned long long handle = 0;
    CUDA(cuMemCreate(&handle, TEST_CHUNK_BYTES, &properties, 0));
    CUDA(cuMemMap((uintptr_t) chunk, TEST_CHUNK_BYTES, 0, handle, 0));
    CUDA(cuMemRelease(handle));
    CUDA(cuMemSetAccess((uintptr_t) chunk, TEST_CHUNK_BYTES, &access, 1));
    gpu_fill(chunk, 0, TEST_CHUNK_BYTES);
}

void gpu_unmap_chunk(void *chunk)
{
    CUDA(cuMemUnmap((uintptr_t) chunk, TEST_CHUNK_BYTES));
}

void *gpu_allocate(enum place place, size_t bytes)
{
    oriel_cu_address_t address = 0;
    if (place == ON_HOST) {
        return memset(allocate_mpi(bytes), 0, bytes);
    }
    if (place == GPU_PLAIN) {
        CUDA(cuMemAlloc_v2(&address, bytes));
    } else if (place == GPU_MANAGED) {
        CUDA(cuMemAllocManaged(&address, bytes, ORIEL_CU_MEM_ATTACH_GLOBAL));
    } else {
        CUDA(cuMemAllocAsync(&address, bytes, NULL));
        CUDA(cuStreamSynchronize(NULL));
    }
    gpu_fill((void *) address, 0, bytes);
    return (void *) address;
}

void gpu_free(void *memory)
{
    if (is_on_gpu(memory)) {
        CUDA(cuMemFree_v2((uintptr_t) memory));
    } else {
        MPI_Free_mem(memory);
    }
}

void gpu_write(void *memory, const void *data, size_t bytes)
{
    if (is_on_gpu(memory)) {
        CUDA(cuMemcpyHtoD_v2((uintptr_t) memory, data, bytes));
        CUDA(cuStreamSynchronize(NULL));
    } else {
        memcpy(memory, data, bytes);
    }
}

void gpu_fill(void *memory, int byte, size_t bytes)
{
    void *data = memset(allocate(bytes), byte, bytes);
    gpu_write(memory, data, bytes);
    free(data);
}

void gpu_read(void *data, const void *memory, size_t bytes)
{
    if (is_on_gpu(memory)) {
        CUDA(cuMemcpyDtoH_v2(data, (uintptr_t) memory, bytes));
    } else {
        memcpy(data, memory, bytes);
    }
}

int64_t gpu_word(const void *memory)
{
    int64_t word = 0;
    gpu_read(&word, memory, sizeof word);
    return word;
}

void check_on_gpu(const void *got, const void *want, size_t bytes, const char *what,
                  const char *file, int line)
{
    void *copy = allocate(bytes);
    gpu_read(copy, got, bytes);
    check_bytes(copy, want, bytes, what, file, line);
    free(copy);
}
