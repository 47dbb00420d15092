/* Initialization, the GPUs' primary contexts, and each thread's stack of current ones. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "test/gpu/driver/driver.h"

enum { DEEPEST = 8 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool is_initialized;
static context_t primaries[GPUS];
static _Thread_local context_t *stack[DEEPEST];
static _Thread_local int depth;

void undefined(const char *what)
{
    fprintf(stderr, "stand-in CUDA driver: %s\n", what);
    abort();
}

context_t *current_context(void)
{
    return depth > 0 ? stack[depth - 1] : NULL;
}

unsigned driver_enter(bool needs_context)
{
    pthread_mutex_lock(&lock);
    if (getenv(STANDIN_IS_STUB) != NULL) {
        return ORIEL_CUDA_ERROR_STUB_LIBRARY;
    }
    if (!is_initialized) {
        return ORIEL_CUDA_ERROR_NOT_INITIALIZED;
    }
    if (getenv(STANDIN_HAS_CRASHED) != NULL) {
        return ORIEL_CUDA_ERROR_ILLEGAL_ADDRESS;
    }
    if (needs_context && current_context() == NULL) {
        return ORIEL_CUDA_ERROR_INVALID_CONTEXT;
    }
    return needs_context && current_context()->id == 0 ? ORIEL_CUDA_ERROR_CONTEXT_IS_DESTROYED
                                                       : ORIEL_CUDA_SUCCESS;
}

void driver_leave(const unsigned *entry)
{
    (void) entry;
    pthread_mutex_unlock(&lock);
}

unsigned cuInit(unsigned flags)
{
    pthread_mutex_lock(&lock);
    is_initialized = is_initialized || (flags == 0 && memory_start());
    unsigned status = is_initialized ? ORIEL_CUDA_SUCCESS : ORIEL_CUDA_ERROR_INVALID_VALUE;
    pthread_mutex_unlock(&lock);
    return status;
}

unsigned cuGetErrorName(unsigned status, const char **name)
{
#define NAMED(constant, value) {#constant, value},
    static const struct {
        const char *name;
        unsigned value;
    } constants[] = {ORIEL_CUDA_CONSTANTS(NAMED) TEST_CUDA_CONSTANTS(NAMED)};
    *name = NULL;
    for (size_t i = 0; i < sizeof constants / sizeof *constants; i++) {
        if (constants[i].value == status && strncmp(constants[i].name, "CUDA_", 5) == 0) {
            *name = constants[i].name;
        }
    }
    return *name != NULL ? ORIEL_CUDA_SUCCESS : ORIEL_CUDA_ERROR_INVALID_VALUE;
}

static unsigned check_device(int device)
{
    return device >= 0 && device < GPUS ? ORIEL_CUDA_SUCCESS : ORIEL_CUDA_ERROR_INVALID_DEVICE;
}

unsigned cuDeviceGet(int *device, int ordinal)
{
    ENTER(false)
    *device = ordinal;
    return check_device(ordinal);
}

unsigned cuDeviceGetCount(int *count)
{
    ENTER(false)
    *count = GPUS;
    return ORIEL_CUDA_SUCCESS;
}

unsigned cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *is_active)
{
    ENTER(false)
    *flags = 0;
    *is_active = check_device(device) == ORIEL_CUDA_SUCCESS && primaries[device].id != 0;
    return check_device(device);
}

unsigned cuDevicePrimaryCtxRetain(oriel_cu_context_t *context, int device)
{
    static unsigned long long last_id;
    ENTER(false)
    if (check_device(device) == ORIEL_CUDA_SUCCESS) {
        *context = &primaries[device];
        **context = (context_t){(*context)->id != 0 ? (*context)->id : ++last_id, device};
    }
    return check_device(device);
}

/* Its streams, pins, mappings and memory go; its handle stays. */
unsigned cuDevicePrimaryCtxReset_v2(int device)
{
    ENTER(false)
    if (check_device(device) != ORIEL_CUDA_SUCCESS) {
        return check_device(device);
    }
    streams_drain();
    for (allocation_t *allocation = first_allocation(), *next = NULL; allocation != NULL;
         allocation = next) {
        next = allocation->next;
        if (allocation->context == &primaries[device]) {
            allocation_release(allocation);
        }
    }
    primaries[device].id = 0;
    return ORIEL_CUDA_SUCCESS;
}

unsigned cuCtxGetId(oriel_cu_context_t context, unsigned long long *id)
{
    ENTER(context == NULL)
    *id = (context != NULL ? context : current_context())->id;
    return *id != 0 ? ORIEL_CUDA_SUCCESS : ORIEL_CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

unsigned cuCtxGetCurrent(oriel_cu_context_t *context)
{
    ENTER(false)
    *context = current_context();
    return ORIEL_CUDA_SUCCESS;
}

unsigned cuCtxSetCurrent(oriel_cu_context_t context)
{
    ENTER(false)
    depth -= depth > 0;
    stack[depth] = context;
    depth += context != NULL;
    return ORIEL_CUDA_SUCCESS;
}

unsigned cuCtxPushCurrent_v2(oriel_cu_context_t context)
{
    ENTER(false)
    if (context == NULL) {
        return ORIEL_CUDA_ERROR_INVALID_VALUE;
    }
    if (depth == DEEPEST) {
        undefined("contexts are pushed and never popped");
    }
    stack[depth++] = context;
    return ORIEL_CUDA_SUCCESS;
}

unsigned cuCtxPopCurrent_v2(oriel_cu_context_t *context)
{
    ENTER(false)
    if (depth == 0) {
        return ORIEL_CUDA_ERROR_INVALID_CONTEXT;
    }
    *context = stack[--depth];
    return ORIEL_CUDA_SUCCESS;
}
