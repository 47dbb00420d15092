/* Streams and copies. Nothing is copied before its stream is waited for, unless it must be. */
#include <stdlib.h>
#include <string.h>

#include "test/gpu/driver/driver.h"

enum { MAX_PITCH = INT32_MAX };

typedef struct {
    unsigned char *bytes;
    size_t pitch;
    const allocation_t *allocation; /* NULL for pageable memory */
} side_t;

typedef struct copy {
    side_t to, from;
    size_t width, height;
    bool fails;
    struct copy *next;
    unsigned char snapshot[]; /* of a pageable source */
} copy_t;

typedef struct CUstream_st {
    unsigned long long context_id;
    context_t *context;
    copy_t *first, *last;
    struct CUstream_st *next;
} stream_t;

static stream_t default_streams[GPUS];
static stream_t *streams;

static void copy_now(side_t to, side_t from, size_t width, size_t height)
{
    for (size_t row = 0; row < height; row++) {
        memmove(to.bytes + row * to.pitch, from.bytes + row * from.pitch, width);
    }
}

static unsigned drain(stream_t *stream)
{
    bool fails = false;
    while (stream->first != NULL) {
        copy_t *copy = stream->first;
        stream->first = copy->next;
        fails |= copy->fails;
        copy_now(copy->to, copy->from, copy->width, copy->fails ? 0 : copy->height);
        free(copy);
    }
    return fails ? ORIEL_CUDA_ERROR_ILLEGAL_ADDRESS : ORIEL_CUDA_SUCCESS;
}

void streams_drain(void)
{
    for (int gpu = 0; gpu < GPUS; gpu++) {
        drain(&default_streams[gpu]);
    }
    for (stream_t *stream = streams; stream != NULL; stream = stream->next) {
        drain(stream);
    }
}

bool streams_use(const allocation_t *allocation)
{
    for (const stream_t *stream = streams; stream != NULL; stream = stream->next) {
        for (const copy_t *copy = stream->first; copy != NULL; copy = copy->next) {
            if (copy->to.allocation == allocation || copy->from.allocation == allocation) {
                return true;
            }
        }
    }
    return false;
}

/* NULL if it is another context's. */
static stream_t *usable(stream_t *stream)
{
    if (stream == NULL) {
        return &default_streams[current_context()->ordinal];
    }
    if (stream->context_id != stream->context->id) {
        undefined("a stream is used after its context was destroyed");
    }
    return stream->context == current_context() ? stream : NULL;
}

void default_stream_drain(void)
{
    drain(usable(NULL));
}

/* Only streams that are independent of the default one are modelled. */
unsigned cuStreamCreate(oriel_cu_stream_t *stream, unsigned flags)
{
    ENTER(true)
    if (flags != ORIEL_CU_STREAM_NON_BLOCKING || (*stream = malloc(sizeof **stream)) == NULL) {
        return ORIEL_CUDA_ERROR_INVALID_VALUE;
    }
    **stream = (stream_t){current_context()->id, current_context(), .next = streams};
    streams = *stream;
    return ORIEL_CUDA_SUCCESS;
}

unsigned cuStreamSynchronize(oriel_cu_stream_t stream)
{
    ENTER(true)
    if (stream == NULL && getenv(STANDIN_KERNEL_POLLS) != NULL) {
        undefined("a wait for a kernel that is waiting for the caller");
    }
    return usable(stream) != NULL ? drain(usable(stream)) : ORIEL_CUDA_ERROR_INVALID_HANDLE;
}

static bool meets_any_allocation(uint64_t address, uint64_t bytes)
{
    const allocation_t *allocation = first_allocation();
    while (allocation != NULL && allocation->base - address >= bytes) {
        allocation = allocation->next;
    }
    return allocation != NULL;
}

/* False if the rows leave their allocation, or run from pageable memory into one. */
static bool resolve(uint64_t address, size_t pitch, size_t width, size_t height, side_t *side)
{
    const allocation_t *allocation = allocation_at(address);
    void *on_device = standin_bus_address(address);
    if (allocation == NULL && on_device != NULL) {
        undefined("a copy of device memory that is not allocated");
    }
    *side = (side_t){on_device != NULL ? on_device : (void *) address, pitch, allocation};
    uint64_t span = (height - 1) * pitch + width;
    return allocation == NULL ? !meets_any_allocation(address, span)
                              : span <= allocation->base + allocation->length - address;
}

static unsigned submit(const oriel_cu_rows_t *rows, stream_t *stream)
{
    side_t to;
    side_t from;
    size_t width = rows->width;
    size_t height = rows->height;
    if (stream == NULL) {
        return ORIEL_CUDA_ERROR_INVALID_HANDLE;
    }
    if (height == 0 || !resolve(rows->to.address, rows->to.pitch, width, height, &to)
        || !resolve(rows->from.address, rows->from.pitch, width, height, &from)) {
        return ORIEL_CUDA_ERROR_INVALID_VALUE;
    }
    copy_t *copy = malloc(sizeof *copy + (from.allocation == NULL ? width * height : 0));
    if (copy == NULL) {
        return ORIEL_CUDA_ERROR_OUT_OF_MEMORY;
    }
    *copy = (copy_t){to, from, width, height, getenv(STANDIN_COPIES_FAIL) != NULL, NULL};
    if (from.allocation == NULL) {
        copy->from = (side_t){copy->snapshot, width, NULL};
        copy_now(copy->from, from, width, height);
    }
    *(stream->first != NULL ? &stream->last->next : &stream->first) = copy;
    stream->last = copy;
    /* A copy to pageable memory "might" block, so a caller must not count on it. */
    return ORIEL_CUDA_SUCCESS;
}

static unsigned submit_block(uint64_t to, uint64_t from, size_t bytes, stream_t *stream)
{
    oriel_cu_rows_t rows = {{.address = from}, {.address = to}, bytes, 1, 1};
    return submit(&rows, stream);
}

static unsigned submit_rows(const oriel_cu_rows_t *rows, stream_t *stream)
{
    const oriel_cu_side_t *sides[] = {&rows->from, &rows->to};
    for (int i = 0; i < 2; i++) {
        if (sides[i]->memory_type != ORIEL_CU_MEMORYTYPE_UNIFIED
            || (sides[i]->x | sides[i]->y | sides[i]->z | sides[i]->level) != 0
            || sides[i]->reserved != NULL || sides[i]->height < rows->height || rows->depth != 1
            || sides[i]->pitch < rows->width || sides[i]->pitch > MAX_PITCH) {
            return ORIEL_CUDA_ERROR_INVALID_VALUE;
        }
    }
    return submit(rows, stream);
}

unsigned cuMemcpyAsync(oriel_cu_address_t to, oriel_cu_address_t from, size_t bytes,
                       oriel_cu_stream_t stream)
{
    ENTER(true)
    return submit_block(to, from, bytes, usable(stream));
}

unsigned cuMemcpy3DAsync_v2(const oriel_cu_rows_t *rows, oriel_cu_stream_t stream)
{
    ENTER(true)
    return submit_rows(rows, usable(stream));
}

/* In spite of its name, a blocking copy to a device may return before it is complete. */
static unsigned block_if_needed(unsigned status, uint64_t to)
{
    const allocation_t *allocation = allocation_at(to);
    bool blocks = allocation == NULL || allocation->kind == PINNED || allocation->syncs_memops;
    return status == ORIEL_CUDA_SUCCESS && blocks ? drain(usable(NULL)) : status;
}

unsigned cuMemcpyHtoD_v2(oriel_cu_address_t to, const void *from, size_t bytes)
{
    ENTER(true)
    return block_if_needed(submit_block(to, (uintptr_t) from, bytes, usable(NULL)), to);
}

unsigned cuMemcpyDtoH_v2(void *to, oriel_cu_address_t from, size_t bytes)
{
    ENTER(true)
    return block_if_needed(submit_block((uintptr_t) to, from, bytes, usable(NULL)), (uintptr_t) to);
}
