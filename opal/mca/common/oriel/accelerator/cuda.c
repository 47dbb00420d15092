/* The GPU driver interface of gpu.h, on the CUDA driver API. */
#include "opal/mca/common/oriel/accelerator/gpu.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "opal/mca/common/oriel/accelerator/cuda_api.h"
#include "opal/mca/common/oriel/system.h"

_Static_assert(sizeof(oriel_gpu_handle_t) == sizeof(oriel_cu_handle_t), "a handle fits");

enum { MAX_GPUS = 64, MAX_PITCH = INT32_MAX, PAGE_BYTES = 4096 };

static struct {
    ORIEL_CUDA_CALLS(ORIEL_CUDA_POINTER)
    ORIEL_CUDA_IPC_CALLS(ORIEL_CUDA_POINTER)
    ORIEL_CUDA_NEWER_CALLS(ORIEL_CUDA_POINTER)
} cu;

/* Which needed call the driver lacks, as a message; or NULL. If it is set, it is never called. */
static const char *missing_call;

/* Oriel's stream in one of the program's contexts. It waits for none of the program's kernels. */
typedef struct stream {
    oriel_cu_context_t context;
    unsigned long long context_id; /* a reset keeps the context's handle, but destroys the stream */
    oriel_cu_stream_t handle;
    bool is_busy;
    struct stream *next;
} stream_t;

static stream_t *streams;
static unsigned first_failure;

static bool succeeds(unsigned status)
{
    first_failure = first_failure != ORIEL_CUDA_SUCCESS ? first_failure : status;
    return status == ORIEL_CUDA_SUCCESS;
}

static const char *name_of(unsigned status)
{
    const char *name = NULL;
    return cu.cuGetErrorName(status, &name) == ORIEL_CUDA_SUCCESS ? name : "an unknown CUDA error";
}

/* A GPU's primary context. It takes much of the GPU's memory, so the result is NULL unless it is
 * active already or `may_start` is set. */
static oriel_cu_context_t primary_context(int ordinal, bool may_start)
{
    static _Atomic oriel_cu_context_t retained[MAX_GPUS];
    oriel_cu_context_t context = NULL;
    int device = 0;
    int is_active = 0;
    unsigned flags = 0;
    if (ordinal < 0 || ordinal >= MAX_GPUS || cu.cuDeviceGet(&device, ordinal) != ORIEL_CUDA_SUCCESS
        || cu.cuDevicePrimaryCtxGetState(device, &flags, &is_active) != ORIEL_CUDA_SUCCESS
        || !(is_active || may_start)) {
        return NULL;
    }
    if (!is_active || retained[ordinal] == NULL) {
        retained[ordinal] =
            cu.cuDevicePrimaryCtxRetain(&context, device) == ORIEL_CUDA_SUCCESS ? context : NULL;
    }
    return retained[ordinal];
}

static oriel_cu_context_t any_context(void)
{
    oriel_cu_context_t context = NULL;
    int count = 0;
    if (cu.cuCtxGetCurrent(&context) != ORIEL_CUDA_SUCCESS
        || cu.cuDeviceGetCount(&count) != ORIEL_CUDA_SUCCESS) {
        return NULL;
    }
    for (int ordinal = 0; ordinal < count && context == NULL; ordinal++) {
        context = primary_context(ordinal, false);
    }
    return context;
}

/* Memory from a pool or from cuMemMap belongs to no context, and if it is host memory to no GPU. */
static oriel_cu_context_t context_of(const oriel_gpu_allocation_t *allocation)
{
    if (allocation->context != NULL) {
        return allocation->context;
    }
    return allocation->ordinal >= 0 ? primary_context(allocation->ordinal, true) : any_context();
}

static bool enter(oriel_cu_context_t context)
{
    return context != NULL && cu.cuCtxPushCurrent_v2(context) == ORIEL_CUDA_SUCCESS;
}

static void leave(void)
{
    oriel_cu_context_t context = NULL;
    cu.cuCtxPopCurrent_v2(&context);
}

/* `find` for an address that the driver cannot use: it is host memory if the CPU can read it. */
static bool find_defective(uint64_t address, const char *defect, oriel_gpu_allocation_t *found)
{
    *found = (oriel_gpu_allocation_t){
        .base = address - address % PAGE_BYTES, .length = PAGE_BYTES, .defect = defect};
    return !oriel_page_is_readable(address);
}

static const char not_mapped[] =
    "the CUDA driver has reserved an address, but mapped nothing there";

/* `find` for memory from a pool or cuMemMap. Its attributes give the identity of one mapping but
 * the bounds of the whole reservation, so the bounds are asked for again. */
static bool find_in_reservation(uint64_t address, oriel_gpu_allocation_t *found)
{
    oriel_cu_address_t base = 0;
    size_t length = 0;
    unsigned status = ORIEL_CUDA_ERROR_INVALID_VALUE;
    oriel_cu_context_t context = any_context();
    if (enter(context != NULL ? context : context_of(found))) {
        status = cu.cuMemGetAddressRange_v2(&base, &length, address);
        leave();
    }
    found->base = base;
    found->length = length;
    return status != ORIEL_CUDA_ERROR_NOT_FOUND || find_defective(address, not_mapped, found);
}

static bool find(uint64_t address, oriel_gpu_allocation_t *found)
{
    unsigned type = 0;
    unsigned managed = 0;
    unsigned syncs_memops = 0;
    if (missing_call != NULL) {
        return find_defective(address, missing_call, found);
    }
    *found = (oriel_gpu_allocation_t){0};
    unsigned attributes[] = {
        ORIEL_CU_POINTER_ATTRIBUTE_MEMORY_TYPE,      ORIEL_CU_POINTER_ATTRIBUTE_IS_MANAGED,
        ORIEL_CU_POINTER_ATTRIBUTE_SYNC_MEMOPS,      ORIEL_CU_POINTER_ATTRIBUTE_CONTEXT,
        ORIEL_CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,   ORIEL_CU_POINTER_ATTRIBUTE_BUFFER_ID,
        ORIEL_CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, ORIEL_CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    void *values[] = {&type,           &managed,         &syncs_memops, &found->context,
                      &found->ordinal, &found->identity, &found->base,  &found->length};
    unsigned status =
        cu.cuPointerGetAttributes(sizeof values / sizeof *values, attributes, values, address);
    if (status != ORIEL_CUDA_SUCCESS) {
        /* Only these two say that there is no GPU memory. */
        found->unknown =
            status == ORIEL_CUDA_ERROR_NOT_INITIALIZED || status == ORIEL_CUDA_ERROR_NO_DEVICE;
        return !found->unknown && find_defective(address, name_of(status), found);
    }
    found->unknown = type == 0 && found->length == 0;
    found->identity++;
    found->managed = managed != 0;
    found->syncs_memops = syncs_memops != 0;
    if (found->managed || found->context != NULL) {
        return found->managed || type == ORIEL_CU_MEMORYTYPE_DEVICE;
    }
    if (type == ORIEL_CU_MEMORYTYPE_HOST) {
        /* From a pool or cuMemMap, the CPU can reach it only if the program has said so. */
        found->ordinal = -1;
        found->identity = 0;
        return !oriel_page_is_readable(address) && find_in_reservation(address, found);
    }
    return type == ORIEL_CU_MEMORYTYPE_DEVICE
               ? find_in_reservation(address, found)
               : found->length != 0 && find_defective(address, not_mapped, found);
}

/* cudaMemcpy and cudaMemset may return early. Setting the attribute waits for those that have;
 * where it is refused only the default stream does, and that waits for kernels too. */
static void sync_memops(const oriel_gpu_allocation_t *allocation)
{
    unsigned yes = 1;
    if (!allocation->syncs_memops && allocation->defect == NULL && enter(context_of(allocation))) {
        if (cu.cuPointerSetAttribute(&yes, ORIEL_CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, allocation->base)
            != ORIEL_CUDA_SUCCESS) {
            cu.cuStreamSynchronize(NULL);
        }
        leave();
    }
}

static unsigned long long id_of(oriel_cu_context_t context)
{
    unsigned long long id = 0;
    return cu.cuCtxGetId != NULL && cu.cuCtxGetId(context, &id) == ORIEL_CUDA_SUCCESS ? id : 0;
}

/* `context` is current. */
static stream_t *stream_in(oriel_cu_context_t context)
{
    stream_t *stream = streams;
    while (stream != NULL && stream->context != context) {
        stream = stream->next;
    }
    if (stream == NULL && (stream = malloc(sizeof *stream)) != NULL) {
        *stream = (stream_t){.context = context, .next = streams};
        streams = stream;
    }
    unsigned long long id = id_of(context);
    if (stream != NULL && (stream->handle == NULL || stream->context_id != id)) {
        *stream = (stream_t){.context = context, .context_id = id, .next = stream->next};
        return succeeds(cu.cuStreamCreate(&stream->handle, ORIEL_CU_STREAM_NON_BLOCKING)) ? stream
                                                                                          : NULL;
    }
    return stream;
}

static oriel_cu_side_t side_of(uint64_t address, uint64_t pitch, uint64_t count)
{
    return (oriel_cu_side_t){.memory_type = ORIEL_CU_MEMORYTYPE_UNIFIED,
                             .address = address,
                             .pitch = pitch,
                             .height = count};
}

/* Unlike the 3-D copy, the 2-D one may turn down pitches that the driver has not chosen. */
static unsigned copy_rows(const oriel_gpu_rows_t *rows, oriel_cu_stream_t stream)
{
    if (rows->count == 1) {
        return cu.cuMemcpyAsync(rows->to, rows->from, rows->length, stream);
    }
    oriel_cu_rows_t both = {.from = side_of(rows->from, rows->from_pitch, rows->count),
                            .to = side_of(rows->to, rows->to_pitch, rows->count),
                            .width = rows->length,
                            .height = rows->count,
                            .depth = 1};
    return rows->to_pitch <= MAX_PITCH && rows->from_pitch <= MAX_PITCH
               ? cu.cuMemcpy3DAsync_v2(&both, stream)
               : ORIEL_CUDA_ERROR_INVALID_VALUE;
}

static bool copy(const oriel_gpu_allocation_t *near, const oriel_gpu_rows_t *rows)
{
    oriel_cu_context_t context = context_of(near);
    if (!succeeds(context != NULL ? cu.cuCtxPushCurrent_v2(context)
                                  : ORIEL_CUDA_ERROR_INVALID_VALUE)) {
        return true;
    }
    unsigned status = ORIEL_CUDA_SUCCESS;
    stream_t *stream = stream_in(context);
    if (succeeds(stream != NULL ? ORIEL_CUDA_SUCCESS : ORIEL_CUDA_ERROR_INVALID_VALUE)) {
        stream->is_busy = true;
        status = copy_rows(rows, stream->handle);
    }
    leave();
    if (status == ORIEL_CUDA_ERROR_INVALID_VALUE) {
        return false;
    }
    succeeds(status);
    return true;
}

static const char *finish(void)
{
    for (stream_t *stream = streams; stream != NULL; stream = stream->next) {
        if (stream->is_busy && succeeds(cu.cuCtxPushCurrent_v2(stream->context))) {
            succeeds(stream->context_id == id_of(stream->context)
                         ? cu.cuStreamSynchronize(stream->handle)
                         : ORIEL_CUDA_ERROR_INVALID_VALUE);
            leave();
        }
        stream->is_busy = false;
    }
    const char *name = first_failure != ORIEL_CUDA_SUCCESS ? name_of(first_failure) : NULL;
    first_failure = ORIEL_CUDA_SUCCESS;
    return name;
}

/* The memory is the caller's and not the driver's, so it outlives a reset; only the pin goes. */
static void pin(const oriel_gpu_allocation_t *near, void *memory, size_t bytes)
{
    unsigned attribute = ORIEL_CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    unsigned type = 0;
    if (near->defect != NULL) {
        return;
    }
    cu.cuPointerGetAttributes(1, &attribute, (void *[]){&type}, (uintptr_t) memory);
    if (type == 0 && enter(context_of(near))) {
        cu.cuMemHostRegister_v2(memory, bytes, ORIEL_CU_MEMHOSTREGISTER_PORTABLE);
        leave();
    }
}

static bool export(const oriel_gpu_allocation_t *allocation, oriel_gpu_handle_t *handle)
{
    oriel_cu_handle_t made = {0};
    if (!enter(allocation->context)) {
        return false;
    }
    bool exported = cu.cuIpcGetMemHandle(&made, allocation->base) == ORIEL_CUDA_SUCCESS;
    leave();
    memcpy(handle, &made, sizeof made);
    return exported;
}

static bool open_handle(const oriel_gpu_handle_t *handle, const oriel_gpu_allocation_t *near,
                        oriel_gpu_opened_t *opened)
{
    oriel_cu_handle_t given;
    oriel_cu_address_t mapped = 0;
    oriel_cu_context_t context = near != NULL ? context_of(near) : any_context();
    memcpy(&given, handle, sizeof given);
    if (!enter(context)) {
        return false;
    }
    unsigned status =
        cu.cuIpcOpenMemHandle_v2(&mapped, given, ORIEL_CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    leave();
    *opened = (oriel_gpu_opened_t){mapped, context};
    return status == ORIEL_CUDA_SUCCESS;
}

static void close_mapping(const oriel_gpu_opened_t *opened)
{
    if (enter(opened->context)) {
        cu.cuIpcCloseMemHandle(opened->address);
        leave();
    }
}

static int export_dmabuf(const oriel_gpu_allocation_t *allocation, uint64_t pages, size_t bytes)
{
    int fd = -1;
    if (missing_call != NULL || cu.cuMemGetHandleForAddressRange == NULL
        || !enter(context_of(allocation))) {
        return -1;
    }
    unsigned status = cu.cuMemGetHandleForAddressRange(
        &fd, pages, bytes, ORIEL_CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0);
    leave();
    return status == ORIEL_CUDA_SUCCESS ? fd : -1;
}

static bool resolve(void *library, const char *name, void *pointer)
{
    void *symbol = dlsym(library, name);
    memcpy(pointer, &symbol, sizeof symbol);
    return symbol != NULL;
}

const oriel_gpu_driver_t *oriel_cuda_if_loaded(void)
{
    static oriel_gpu_driver_t driver = {.find = find,
                                        .sync_memops = sync_memops,
                                        .copy = copy,
                                        .finish = finish,
                                        .pin = pin,
                                        .export_dmabuf = export_dmabuf};
    void *library = dlopen(ORIEL_CUDA_LIBRARY, RTLD_LAZY | RTLD_NOLOAD);
    if (library == NULL) {
        return NULL;
    }
#define REQUIRE(name, parameters) \
    missing_call =                \
        resolve(library, #name, &cu.name) ? missing_call : "the CUDA driver lacks " #name;
    ORIEL_CUDA_CALLS(REQUIRE)
    int count = 0;
    if (cu.cuDeviceGetCount != NULL
        && cu.cuDeviceGetCount(&count) == ORIEL_CUDA_ERROR_STUB_LIBRARY) {
        missing_call = NULL;
        dlclose(library);
        return NULL;
    }
    bool is_complete = missing_call == NULL;
#define RESOLVE(name, parameters) is_complete &= resolve(library, #name, &cu.name);
    ORIEL_CUDA_IPC_CALLS(RESOLVE)
    if (is_complete) {
        driver.export = export;
        driver.open = open_handle;
        driver.close = close_mapping;
    }
    ORIEL_CUDA_NEWER_CALLS(RESOLVE)
    return &driver;
}
