/* The stand-in driver enforces the rules on which the device tests rely. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "test/gpu/driver/driver.h"

#define REQUIRE(condition) require(condition, #condition, __LINE__)
#define GIVES(call, status) REQUIRE((call) == ORIEL_CUDA_##status)

enum { BYTES = 4096 };

static oriel_cu_context_t context;
static oriel_cu_stream_t stream;
static oriel_cu_address_t first, second;
static oriel_cu_handle_t handle;

static void require(bool holds, const char *what, int line)
{
    if (!holds) {
        fprintf(stderr, "rules.c:%d: %s\n", line, what);
        exit(1);
    }
}

/* Returns the signal that ended it, or 0 for success. */
static int in_child(void (*work)(void))
{
    int status = 0;
    pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        work();
        _exit(0);
    }
    REQUIRE(waitpid(child, &status, 0) == child);
    return WIFSIGNALED(status) ? WTERMSIG(status) : -WEXITSTATUS(status);
}

static int value_at(oriel_cu_address_t address)
{
    return *(const int *) standin_bus_address(address);
}

static void touch(void)
{
    (void) *(volatile char *) first;
}

static void close_during_copy(void)
{
    oriel_cu_address_t mapped = 0;
    GIVES(cuIpcOpenMemHandle_v2(&mapped, handle, 1), SUCCESS);
    REQUIRE(mapped != first && value_at(mapped) == value_at(first));
    GIVES(cuMemcpyAsync(second, mapped, BYTES, stream), SUCCESS);
    cuIpcCloseMemHandle(mapped);
}

static void use_stream_after_reset(void)
{
    GIVES(cuDevicePrimaryCtxReset_v2(0), SUCCESS);
    GIVES(cuStreamSynchronize(stream), ERROR_CONTEXT_IS_DESTROYED);
    GIVES(cuDevicePrimaryCtxRetain(&context, 0), SUCCESS);
    cuStreamSynchronize(stream);
}

static void contexts(void)
{
    GIVES(cuMemAlloc_v2(&first, BYTES), ERROR_NOT_INITIALIZED);
    GIVES(cuInit(0), SUCCESS);
    GIVES(cuMemAlloc_v2(&first, BYTES), ERROR_INVALID_CONTEXT);
    GIVES(cuDevicePrimaryCtxRetain(&context, 1), SUCCESS);
    GIVES(cuCtxSetCurrent(context), SUCCESS);
    GIVES(cuStreamCreate(&stream, ORIEL_CU_STREAM_NON_BLOCKING), SUCCESS);
    GIVES(cuDevicePrimaryCtxRetain(&context, 0), SUCCESS);
    GIVES(cuCtxSetCurrent(context), SUCCESS);
    GIVES(cuStreamSynchronize(stream), ERROR_INVALID_HANDLE);
    GIVES(cuStreamCreate(&stream, ORIEL_CU_STREAM_NON_BLOCKING), SUCCESS);
    REQUIRE(in_child(use_stream_after_reset) == SIGABRT);
}

static void copies(void)
{
    const int value = 42;
    GIVES(cuMemAlloc_v2(&first, BYTES), SUCCESS);
    GIVES(cuMemAlloc_v2(&second, BYTES), SUCCESS);
    REQUIRE(in_child(touch) == SIGSEGV);
    GIVES(cuMemcpyHtoD_v2(first, &value, sizeof value), SUCCESS);
    REQUIRE(value_at(first) == 0);
    GIVES(cuStreamSynchronize(NULL), SUCCESS);
    GIVES(cuMemcpyAsync(second, first, BYTES, stream), SUCCESS);
    GIVES(cuStreamSynchronize(NULL), SUCCESS);
    REQUIRE(value_at(first) == value && value_at(second) == 0);
    GIVES(cuStreamSynchronize(stream), SUCCESS);
    REQUIRE(value_at(second) == value);
    GIVES(cuMemcpyAsync(second, first + 1, BYTES, stream), ERROR_INVALID_VALUE);
}

static void pinned_bounds(void)
{
    static char host[3 * 64];
    GIVES(cuMemHostRegister_v2(host + 64, 64, ORIEL_CU_MEMHOSTREGISTER_PORTABLE), SUCCESS);
    GIVES(cuMemcpyAsync(second, (uintptr_t) host, sizeof host, stream), ERROR_INVALID_VALUE);
    GIVES(cuMemcpyAsync(second, (uintptr_t) host + 64, 65, stream), ERROR_INVALID_VALUE);
    GIVES(cuMemcpyAsync(second, (uintptr_t) host + 64, 64, stream), SUCCESS);
    GIVES(cuMemHostUnregister(host + 64), SUCCESS);
}

static void ipc(void)
{
    oriel_cu_address_t other = 0;
    GIVES(cuIpcGetMemHandle(&handle, first), SUCCESS);
    GIVES(cuIpcOpenMemHandle_v2(&other, handle, 1), ERROR_INVALID_CONTEXT);
    REQUIRE(in_child(close_during_copy) == SIGABRT);
    GIVES(cuMemFree_v2(first), SUCCESS);
    GIVES(cuMemAllocManaged(&other, BYTES, ORIEL_CU_MEM_ATTACH_GLOBAL), SUCCESS);
    REQUIRE(other == first && value_at(other) == 0);
    GIVES(cuIpcGetMemHandle(&handle, other), ERROR_INVALID_VALUE);
}

int main(void)
{
    contexts();
    copies();
    pinned_bounds();
    ipc();
    return 0;
}
