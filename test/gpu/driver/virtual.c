/* Reserved addresses, and the chunks that are mapped into them. A handle is mapped whole, once. */
#include <stdlib.h>

#include "test/gpu/driver/driver.h"

typedef struct {
    source_t source;
    bool is_on_host;
} chunk_t;

static size_t lengths[RESERVATIONS];
static unsigned count;

uint64_t reservation_at(uint64_t address, size_t *length)
{
    uint64_t slot = (address - first_reservation()) / RESERVATION_BYTES;
    uint64_t base = first_reservation() + slot * RESERVATION_BYTES;
    *length = slot < count ? lengths[slot] : 0;
    return address - base < *length ? base : 0;
}

unsigned cuMemAddressReserve(oriel_cu_address_t *address, size_t bytes, size_t alignment,
                             oriel_cu_address_t hint, unsigned long long flags)
{
    ENTER(false)
    if (bytes % TEST_CHUNK_BYTES != 0 || (alignment | hint | flags) != 0) {
        return ORIEL_CUDA_ERROR_INVALID_VALUE;
    }
    if (count == RESERVATIONS || bytes > RESERVATION_BYTES) {
        return ORIEL_CUDA_ERROR_OUT_OF_MEMORY;
    }
    *address = first_reservation() + (uint64_t) count * RESERVATION_BYTES;
    lengths[count++] = bytes;
    return ORIEL_CUDA_SUCCESS;
}

unsigned cuMemCreate(unsigned long long *handle, size_t bytes,
                     const test_cu_properties_t *properties, unsigned long long flags)
{
    ENTER(false)
    if (bytes % TEST_CHUNK_BYTES != 0 || flags != 0
        || properties->type != ORIEL_CU_MEM_ALLOCATION_TYPE_PINNED) {
        return ORIEL_CUDA_ERROR_INVALID_VALUE;
    }
    chunk_t *chunk = malloc(sizeof *chunk);
    if (chunk == NULL) {
        return ORIEL_CUDA_ERROR_OUT_OF_MEMORY;
    }
    *chunk = (chunk_t){source_create(bytes),
                       properties->location.type == ORIEL_CU_MEM_LOCATION_TYPE_HOST_NUMA};
    *handle = (uintptr_t) chunk;
    return ORIEL_CUDA_SUCCESS;
}

unsigned cuMemMap(oriel_cu_address_t address, size_t bytes, size_t offset,
                  unsigned long long handle, unsigned long long flags)
{
    ENTER(false)
    const chunk_t *chunk = (const chunk_t *) (uintptr_t) handle;
    size_t reserved = 0;
    uint64_t base = reservation_at(address, &reserved);
    if (base == 0 || address + bytes > base + reserved || allocation_at(address) != NULL
        || bytes != chunk->source.length || (offset | flags) != 0) {
        return ORIEL_CUDA_ERROR_INVALID_VALUE;
    }
    allocation_t *allocation = allocation_map_at(MAPPED, address, chunk->source);
    if (allocation == NULL) {
        return ORIEL_CUDA_ERROR_OUT_OF_MEMORY;
    }
    allocation->is_on_host = chunk->is_on_host;
    return ORIEL_CUDA_SUCCESS;
}

/* Only what the GPUs have anyway can be granted. */
unsigned cuMemSetAccess(oriel_cu_address_t address, size_t bytes, const test_cu_access_t *access,
                        size_t entries)
{
    ENTER(false)
    const allocation_t *allocation = allocation_at(address);
    return allocation != NULL && allocation->length == bytes && entries == 1
                   && access->location.type == ORIEL_CU_MEM_LOCATION_TYPE_DEVICE
               ? ORIEL_CUDA_SUCCESS
               : ORIEL_CUDA_ERROR_INVALID_VALUE;
}

unsigned cuMemRelease(unsigned long long handle)
{
    ENTER(false)
    free((chunk_t *) (uintptr_t) handle);
    return ORIEL_CUDA_SUCCESS;
}

unsigned cuMemUnmap(oriel_cu_address_t address, size_t bytes)
{
    ENTER(false)
    allocation_t *allocation = allocation_at(address);
    if (allocation == NULL || allocation->kind != MAPPED || allocation->base != address
        || allocation->length != bytes) {
        return ORIEL_CUDA_ERROR_INVALID_VALUE;
    }
    streams_drain();
    allocation_release(allocation);
    return ORIEL_CUDA_SUCCESS;
}
