/* Allocations. Device addresses are never accessible; the bytes lie a fixed distance further on. */
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "test/gpu/driver/driver.h"

#define ARENA_BYTES (UINT64_C(2) << 30)
enum { PAGE = 4096, RESERVED = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE };

static uint64_t arena;
static allocation_t *allocations; /* by address */

bool memory_start(void)
{
    void *start = mmap(NULL, 2 * ARENA_BYTES, PROT_NONE, RESERVED, -1, 0);
    arena = start != MAP_FAILED ? (uintptr_t) start : 0;
    return arena != 0;
}

void *standin_bus_address(oriel_cu_address_t address)
{
    return arena != 0 && address - arena < ARENA_BYTES ? (void *) (address + ARENA_BYTES) : NULL;
}

uint64_t first_reservation(void)
{
    return arena + ARENA_BYTES - (uint64_t) RESERVATIONS * RESERVATION_BYTES;
}

allocation_t *first_allocation(void)
{
    return allocations;
}

allocation_t *allocation_at(uint64_t address)
{
    allocation_t *allocation = allocations;
    while (allocation != NULL && address - allocation->base >= allocation->length) {
        allocation = allocation->next;
    }
    return allocation;
}

static uint64_t in_pages(uint64_t bytes)
{
    return (bytes + PAGE - 1) / PAGE * PAGE;
}

static allocation_t *record(kind_t kind, uint64_t base, source_t source)
{
    static unsigned long long last_id;
    allocation_t **link = &allocations;
    allocation_t *allocation = malloc(sizeof *allocation);
    if (allocation == NULL) {
        undefined("the host is out of memory");
    }
    while (*link != NULL && (*link)->base < base) {
        link = &(*link)->next;
    }
    *allocation = (allocation_t){base,  source.length, ++last_id, kind,  current_context(),
                                 false, source,        1,         *link, false};
    return *link = allocation;
}

allocation_t *allocation_map_at(kind_t kind, uint64_t base, source_t source)
{
    if ((kind != MAPPED && base + source.length > first_reservation())
        || mmap(standin_bus_address(base), source.length, PROT_READ | PROT_WRITE,
                MAP_SHARED | MAP_FIXED, source.fd, 0)
               == MAP_FAILED) {
        close(source.fd);
        return NULL;
    }
    return record(kind, base, source);
}

allocation_t *allocation_map(kind_t kind, source_t source)
{
    uint64_t base = arena;
    for (const allocation_t *other = allocations; other != NULL; other = other->next) {
        if (other->kind != PINNED && other->base < base + source.length) {
            base = other->base + in_pages(other->length);
        }
    }
    return allocation_map_at(kind, base, source);
}

void allocation_release(allocation_t *allocation)
{
    allocation_t **link = &allocations;
    while (*link != allocation) {
        link = &(*link)->next;
    }
    *link = allocation->next;
    if (allocation->kind != PINNED && standin_bus_address(allocation->base) != NULL) {
        void *bytes = standin_bus_address(allocation->base);
        /* This is what tells btl strict that its registrations have gone stale. */
        madvise(bytes, in_pages(allocation->length), MADV_DONTNEED);
        if (mmap(bytes, allocation->length, PROT_NONE, RESERVED | MAP_FIXED, -1, 0) == MAP_FAILED) {
            undefined("the host is out of mappings");
        }
        close(allocation->source.fd);
    }
    free(allocation);
}

source_t source_create(size_t bytes)
{
    struct stat file = {0};
    int fd = memfd_create("stand-in GPU", MFD_CLOEXEC);
    if (fd < 0 || ftruncate(fd, (off_t) in_pages(bytes)) != 0 || fstat(fd, &file) != 0) {
        undefined("the host is out of files");
    }
    return (source_t){0, bytes, file.st_ino, getpid(), fd};
}

static unsigned allocate(kind_t kind, oriel_cu_address_t *address, size_t bytes)
{
    ENTER(true)
    if (bytes == 0) {
        return ORIEL_CUDA_ERROR_INVALID_VALUE;
    }
    allocation_t *allocation = allocation_map(kind, source_create(bytes));
    if (allocation == NULL) {
        return ORIEL_CUDA_ERROR_OUT_OF_MEMORY;
    }
    *address = allocation->source.base = allocation->base;
    return ORIEL_CUDA_SUCCESS;
}

bool standin_claim(void *address, size_t bytes)
{
    __attribute__((cleanup(driver_leave))) unsigned entry = driver_enter(true);
    return entry == ORIEL_CUDA_SUCCESS
           && mmap(address, bytes, PROT_NONE, RESERVED | MAP_FIXED_NOREPLACE, -1, 0) == address
           && record(PLAIN, (uintptr_t) address, (source_t){.length = bytes}) != NULL;
}

unsigned cuMemAlloc_v2(oriel_cu_address_t *address, size_t bytes)
{
    return allocate(PLAIN, address, bytes);
}

/* Unlike real managed memory it faults too, which shows that Oriel leaves it to the driver. */
unsigned cuMemAllocManaged(oriel_cu_address_t *address, size_t bytes, unsigned flags)
{
    return flags == ORIEL_CU_MEM_ATTACH_GLOBAL ? allocate(MANAGED, address, bytes)
                                               : ORIEL_CUDA_ERROR_INVALID_VALUE;
}

unsigned cuMemAllocAsync(oriel_cu_address_t *address, size_t bytes, oriel_cu_stream_t stream)
{
    (void) stream;
    return allocate(POOLED, address, bytes);
}

unsigned cuMemFree_v2(oriel_cu_address_t address)
{
    ENTER(true)
    allocation_t *allocation = allocation_at(address);
    if (allocation == NULL || allocation->base != address || allocation->kind >= IMPORTED) {
        return ORIEL_CUDA_ERROR_INVALID_VALUE;
    }
    streams_drain();
    allocation_release(allocation);
    return ORIEL_CUDA_SUCCESS;
}

unsigned cuMemHostRegister_v2(void *memory, size_t bytes, unsigned flags)
{
    ENTER(true)
    uint64_t base = (uintptr_t) memory;
    if (flags != ORIEL_CU_MEMHOSTREGISTER_PORTABLE || standin_bus_address(base) != NULL) {
        return ORIEL_CUDA_ERROR_INVALID_VALUE;
    }
    if (allocation_at(base) != NULL || allocation_at(base + bytes - 1) != NULL) {
        return ORIEL_CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    }
    record(PINNED, base, (source_t){.length = bytes});
    return ORIEL_CUDA_SUCCESS;
}

unsigned cuMemHostUnregister(void *memory)
{
    ENTER(true)
    allocation_t *allocation = allocation_at((uintptr_t) memory);
    if (allocation == NULL || allocation->kind != PINNED
        || allocation->base != (uintptr_t) memory) {
        return ORIEL_CUDA_ERROR_INVALID_VALUE;
    }
    streams_drain();
    allocation_release(allocation);
    return ORIEL_CUDA_SUCCESS;
}

unsigned cuMemGetAddressRange_v2(oriel_cu_address_t *base, size_t *length,
                                 oriel_cu_address_t address)
{
    ENTER(true)
    const allocation_t *allocation = allocation_at(address);
    if (allocation == NULL) {
        return ORIEL_CUDA_ERROR_NOT_FOUND;
    }
    *base = allocation->base;
    *length = allocation->length;
    return ORIEL_CUDA_SUCCESS;
}

static bool describe(const allocation_t *allocation, unsigned attribute, void *value)
{
    switch (attribute) {
    case ORIEL_CU_POINTER_ATTRIBUTE_CONTEXT:
        /* The manual does not say whose context and GPU a mapping has; here, not the opener's. */
        *(context_t **) value =
            allocation->kind == POOLED || allocation->kind == MAPPED || allocation->kind == IMPORTED
                ? NULL
                : allocation->context;
        return true;
    case ORIEL_CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(unsigned *) value = allocation->id == 0 ? 0
                              : allocation->kind == PINNED || allocation->is_on_host
                                  ? ORIEL_CU_MEMORYTYPE_HOST
                                  : ORIEL_CU_MEMORYTYPE_DEVICE;
        return true;
    case ORIEL_CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
        *(unsigned *) value = allocation->syncs_memops;
        return true;
    case ORIEL_CU_POINTER_ATTRIBUTE_BUFFER_ID:
        *(unsigned long long *) value = allocation->id;
        return true;
    case ORIEL_CU_POINTER_ATTRIBUTE_IS_MANAGED:
        *(unsigned *) value = allocation->kind == MANAGED;
        return true;
    case ORIEL_CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *(int *) value =
            allocation->context != NULL
                ? (allocation->context->ordinal + (allocation->kind == IMPORTED)) % GPUS
                : -2;
        return true;
    case ORIEL_CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        *(oriel_cu_address_t *) value = allocation->base;
        return true;
    case ORIEL_CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        *(size_t *) value = allocation->length;
        return true;
    default:
        return false;
    }
}

/* NOLINTNEXTLINE(readability-non-const-parameter): as in cuda.h */
unsigned cuPointerGetAttributes(unsigned count, unsigned *attributes, void **values,
                                oriel_cu_address_t address)
{
    ENTER(false)
    const allocation_t *allocation = allocation_at(address);
    if (allocation != NULL && allocation->kind == IMPORTED
        && getenv(STANDIN_HIDES_MAPPINGS) != NULL) {
        allocation = NULL;
    }
    allocation_t seen = allocation != NULL ? *allocation : (allocation_t){0};
    size_t reserved = 0;
    if (reservation_at(address, &reserved) != 0) {
        seen.base = reservation_at(address, &reserved);
        seen.length = reserved;
    }
    for (unsigned i = 0; i < count; i++) {
        if (!describe(&seen, attributes[i], values[i])) {
            return ORIEL_CUDA_ERROR_INVALID_VALUE;
        }
    }
    return ORIEL_CUDA_SUCCESS;
}

unsigned cuPointerSetAttribute(const void *value, unsigned attribute, oriel_cu_address_t address)
{
    ENTER(true)
    allocation_t *allocation = allocation_at(address);
    if (allocation == NULL || attribute != ORIEL_CU_POINTER_ATTRIBUTE_SYNC_MEMOPS) {
        return ORIEL_CUDA_ERROR_INVALID_VALUE;
    }
    if (allocation->kind == MAPPED || allocation->kind == IMPORTED) {
        return ORIEL_CUDA_ERROR_NOT_SUPPORTED;
    }
    default_stream_drain();
    allocation->syncs_memops = *(const unsigned *) value != 0;
    return ORIEL_CUDA_SUCCESS;
}
