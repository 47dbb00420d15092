#include "opal/mca/common/oriel/gpu/cuda.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "opal/mca/common/oriel/gpu/cuda_api.h"

_Static_assert(sizeof(oriel_gpu_handle_t) == sizeof(oriel_cu_handle_t), "a handle fits");

enum { MAX_GPUS = 64, MAX_PITCH = INT32_MAX };

static struct {
    ORIEL_CUDA_CALLS(ORIEL_CUDA_POINTER)
    ORIEL_CUDA_NEWER_CALLS(ORIEL_CUDA_POINTER)
} cu;

/* Oriel's stream in one of the program's contexts. It waits for none of the program's kernels. */
typedef struct lane {
    oriel_cu_context_t context;
    unsigned long long context_id; /* a reset keeps the context's handle, but destroys the stream */
    oriel_cu_stream_t stream;
    bool is_busy;
    struct lane *next;
} lane_t;

static lane_t *lanes;
static unsigned first_failure;

static bool succeeds(unsigned status)
{
    first_failure = first_failure != ORIEL_CUDA_SUCCESS ? first_failure : status;
    return status == ORIEL_CUDA_SUCCESS;
}

static bool find(uint64_t address, oriel_gpu_allocation_t *found)
{
    unsigned type = 0;
    unsigned managed = 0;
    unsigned adopted = 0;
    *found = (oriel_gpu_allocation_t){0};
    unsigned attributes[] = {
        ORIEL_CU_POINTER_ATTRIBUTE_MEMORY_TYPE,      ORIEL_CU_POINTER_ATTRIBUTE_IS_MANAGED,
        ORIEL_CU_POINTER_ATTRIBUTE_SYNC_MEMOPS,      ORIEL_CU_POINTER_ATTRIBUTE_CONTEXT,
        ORIEL_CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,   ORIEL_CU_POINTER_ATTRIBUTE_BUFFER_ID,
        ORIEL_CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, ORIEL_CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    void *values[] = {&type,           &managed,         &adopted,     &found->context,
                      &found->ordinal, &found->identity, &found->base, &found->length};
    /* It fails before the program has initialized the driver. */
    if (cu.cuPointerGetAttributes(sizeof values / sizeof *values, attributes, values, address)
        != ORIEL_CUDA_SUCCESS) {
        return false;
    }
    found->identity++;
    found->managed = managed != 0;
    found->adopted = adopted != 0;
    return type == ORIEL_CU_MEMORYTYPE_DEVICE || found->managed;
}

/* NULL unless it is active already or `may_start` is set: a context takes much of a GPU's memory.
 */
static oriel_cu_context_t primary_context(int ordinal, bool may_start)
{
    static oriel_cu_context_t retained[MAX_GPUS];
    int device = 0;
    int is_active = 0;
    unsigned flags = 0;
    if (ordinal < 0 || ordinal >= MAX_GPUS || cu.cuDeviceGet(&device, ordinal) != ORIEL_CUDA_SUCCESS
        || cu.cuDevicePrimaryCtxGetState(device, &flags, &is_active) != ORIEL_CUDA_SUCCESS
        || !(is_active || may_start)) {
        return NULL;
    }
    if ((!is_active || retained[ordinal] == NULL)
        && cu.cuDevicePrimaryCtxRetain(&retained[ordinal], device) != ORIEL_CUDA_SUCCESS) {
        retained[ordinal] = NULL;
    }
    return retained[ordinal];
}

/* Memory from a pool or from cuMemMap belongs to no context. */
static oriel_cu_context_t context_of(const oriel_gpu_allocation_t *allocation)
{
    return allocation->context != NULL ? allocation->context
                                       : primary_context(allocation->ordinal, true);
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

static bool enter(oriel_cu_context_t context)
{
    return context != NULL && cu.cuCtxPushCurrent_v2(context) == ORIEL_CUDA_SUCCESS;
}

static void leave(void)
{
    oriel_cu_context_t context = NULL;
    cu.cuCtxPopCurrent_v2(&context);
}

/* cudaMemcpy and cudaMemset may return early, and only the default stream would wait for them. */
static void adopt(const oriel_gpu_allocation_t *allocation)
{
    unsigned yes = 1;
    if (!allocation->adopted && enter(context_of(allocation))) {
        cu.cuPointerSetAttribute(&yes, ORIEL_CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, allocation->base);
        cu.cuStreamSynchronize(NULL);
        leave();
    }
}

static unsigned long long id_of(oriel_cu_context_t context)
{
    unsigned long long id = 0;
    return cu.cuCtxGetId != NULL && cu.cuCtxGetId(context, &id) == ORIEL_CUDA_SUCCESS ? id : 0;
}

/* `context` is current. */
static lane_t *lane_in(oriel_cu_context_t context)
{
    lane_t *lane = lanes;
    while (lane != NULL && lane->context != context) {
        lane = lane->next;
    }
    if (lane == NULL && (lane = malloc(sizeof *lane)) != NULL) {
        *lane = (lane_t){.context = context, .next = lanes};
        lanes = lane;
    }
    unsigned long long id = id_of(context);
    if (lane != NULL && (lane->stream == NULL || lane->context_id != id)) {
        *lane = (lane_t){.context = context, .context_id = id, .next = lane->next};
        return succeeds(cu.cuStreamCreate(&lane->stream, ORIEL_CU_STREAM_NON_BLOCKING)) ? lane
                                                                                        : NULL;
    }
    return lane;
}

static unsigned copy_rows(const oriel_gpu_rows_t *rows, oriel_cu_stream_t stream)
{
    unsigned status = ORIEL_CUDA_SUCCESS;
    if (rows->count == 1 || rows->to_pitch > MAX_PITCH || rows->from_pitch > MAX_PITCH) {
        for (uint64_t row = 0; row < rows->count && status == ORIEL_CUDA_SUCCESS; row++) {
            status = cu.cuMemcpyAsync(rows->to + row * rows->to_pitch,
                                      rows->from + row * rows->from_pitch, rows->length, stream);
        }
        return status;
    }
    oriel_cu_rows_t both = {.from = {.memory_type = ORIEL_CU_MEMORYTYPE_UNIFIED,
                                     .address = rows->from,
                                     .pitch = rows->from_pitch},
                            .to = {.memory_type = ORIEL_CU_MEMORYTYPE_UNIFIED,
                                   .address = rows->to,
                                   .pitch = rows->to_pitch},
                            .width = rows->length,
                            .height = rows->count};
    status = cu.cuMemcpy2DAsync_v2(&both, stream);
    /* Within one GPU it may turn down pitches that the driver has not chosen. */
    if (status == ORIEL_CUDA_ERROR_INVALID_VALUE
        && (status = cu.cuStreamSynchronize(stream)) == ORIEL_CUDA_SUCCESS
        && (status = cu.cuMemcpy2DUnaligned_v2(&both)) == ORIEL_CUDA_SUCCESS) {
        status = cu.cuStreamSynchronize(NULL);
    }
    return status;
}

static void copy(const oriel_gpu_allocation_t *near, const oriel_gpu_rows_t *rows)
{
    oriel_cu_context_t context = context_of(near);
    if (!succeeds(context != NULL ? cu.cuCtxPushCurrent_v2(context)
                                  : ORIEL_CUDA_ERROR_INVALID_VALUE)) {
        return;
    }
    lane_t *lane = lane_in(context);
    if (succeeds(lane != NULL ? ORIEL_CUDA_SUCCESS : ORIEL_CUDA_ERROR_INVALID_VALUE)) {
        lane->is_busy = true;
        succeeds(copy_rows(rows, lane->stream));
    }
    leave();
}

static const char *finish(void)
{
    for (lane_t *lane = lanes; lane != NULL; lane = lane->next) {
        if (lane->is_busy && succeeds(cu.cuCtxPushCurrent_v2(lane->context))) {
            succeeds(lane->context_id == id_of(lane->context) ? cu.cuStreamSynchronize(lane->stream)
                                                              : ORIEL_CUDA_ERROR_INVALID_VALUE);
            leave();
        }
        lane->is_busy = false;
    }
    const char *name = NULL;
    if (first_failure != ORIEL_CUDA_SUCCESS
        && cu.cuGetErrorName(first_failure, &name) != ORIEL_CUDA_SUCCESS) {
        name = "an unknown CUDA error";
    }
    first_failure = ORIEL_CUDA_SUCCESS;
    return name;
}

/* The memory is the caller's and not the driver's, so it outlives a reset; only the pin goes. */
static void pin(const oriel_gpu_allocation_t *near, void *memory, size_t bytes)
{
    unsigned attribute = ORIEL_CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    unsigned type = 0;
    cu.cuPointerGetAttributes(1, &attribute, (void *[]){&type}, (uintptr_t) memory);
    if (type == 0 && enter(context_of(near))) {
        cu.cuMemHostRegister_v2(memory, bytes, ORIEL_CU_MEMHOSTREGISTER_PORTABLE);
        leave();
    }
}

static bool export(const oriel_gpu_allocation_t *allocation, oriel_gpu_handle_t *handle)
{
    oriel_cu_handle_t made = {0};
    if (allocation->managed || !enter(allocation->context)) {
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

static bool resolve(void *library, const char *name, void *pointer)
{
    void *symbol = dlsym(library, name);
    memcpy(pointer, &symbol, sizeof symbol);
    return symbol != NULL;
}

const oriel_gpu_driver_t *oriel_cuda_if_loaded(void)
{
    static const oriel_gpu_driver_t driver = {find, adopt,  copy,        finish,
                                              pin,  export, open_handle, close_mapping};
    void *library = dlopen(ORIEL_CUDA_LIBRARY, RTLD_LAZY | RTLD_NOLOAD);
    if (library == NULL) {
        return NULL;
    }
    bool is_complete = true;
#define RESOLVE(name, parameters) is_complete &= resolve(library, #name, &cu.name);
    ORIEL_CUDA_CALLS(RESOLVE)
    if (!is_complete) {
        dlclose(library);
        return NULL;
    }
    ORIEL_CUDA_NEWER_CALLS(RESOLVE)
    return &driver;
}
