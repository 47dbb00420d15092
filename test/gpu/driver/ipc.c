/* IPC. A mapping keeps the memory that it was opened on, whatever its owner does afterwards. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "test/gpu/driver/driver.h"

_Static_assert(sizeof(source_t) <= sizeof(oriel_cu_handle_t), "it fits in a handle");

unsigned cuIpcGetMemHandle(oriel_cu_handle_t *handle, oriel_cu_address_t address)
{
    ENTER(true)
    const allocation_t *allocation = allocation_at(address);
    if (allocation == NULL || allocation->kind != PLAIN || allocation->base != address) {
        return ORIEL_CUDA_ERROR_INVALID_VALUE;
    }
    memset(handle, 0, sizeof *handle);
    memcpy(handle, &allocation->source, sizeof allocation->source);
    return ORIEL_CUDA_SUCCESS;
}

/* The mapping of this allocation, or of an earlier one at its owner's addresses. */
static allocation_t *mapping_over(const source_t *source)
{
    allocation_t *mapping = first_allocation();
    while (mapping != NULL
           && !(mapping->kind == IMPORTED && mapping->source.pid == source->pid
                && mapping->source.base < source->base + source->length
                && source->base < mapping->source.base + mapping->source.length)) {
        mapping = mapping->next;
    }
    return mapping;
}

static int open_source(const source_t *source)
{
    char path[64];
    struct stat file;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", source->pid, source->fd);
    return stat(path, &file) == 0 && file.st_ino == source->inode ? open(path, O_RDWR | O_CLOEXEC)
                                                                  : -1;
}

/* Not a real dma-buf, but the allocation's file, positioned at the range. */
unsigned cuMemGetHandleForAddressRange(void *handle, oriel_cu_address_t address, size_t bytes,
                                       unsigned type, unsigned long long flags)
{
    ENTER(true)
    uint64_t page = (uint64_t) getpagesize();
    const allocation_t *allocation = allocation_at(address);
    if (allocation == NULL || allocation->kind != PLAIN || (address | bytes) % page != 0
        || allocation_at(address + bytes - page) != allocation
        || type != ORIEL_CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD || flags != 0) {
        return ORIEL_CUDA_ERROR_INVALID_VALUE;
    }
    int fd = open_source(&allocation->source);
    if (fd < 0 || lseek(fd, (off_t) (address - allocation->base), SEEK_SET) < 0) {
        undefined("the host is out of files");
    }
    *(int *) handle = fd;
    return ORIEL_CUDA_SUCCESS;
}

unsigned cuIpcOpenMemHandle_v2(oriel_cu_address_t *address, oriel_cu_handle_t handle,
                               unsigned flags)
{
    ENTER(true)
    source_t source;
    memcpy(&source, &handle, sizeof source);
    if (flags != ORIEL_CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS) {
        return ORIEL_CUDA_ERROR_INVALID_VALUE;
    }
    if (source.pid == getpid()) {
        return ORIEL_CUDA_ERROR_INVALID_CONTEXT;
    }
    if (getenv(STANDIN_NO_PEER_ACCESS) != NULL) {
        return ORIEL_CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
    }
    allocation_t *mapping = mapping_over(&source);
    if (mapping != NULL) {
        if (mapping->source.inode != source.inode || mapping->context != current_context()) {
            return ORIEL_CUDA_ERROR_ALREADY_MAPPED;
        }
        mapping->opens++;
    } else if ((source.fd = open_source(&source)) < 0) {
        return ORIEL_CUDA_ERROR_INVALID_HANDLE;
    } else if ((mapping = allocation_map(IMPORTED, source)) == NULL) {
        return ORIEL_CUDA_ERROR_OUT_OF_MEMORY;
    }
    *address = mapping->base;
    return ORIEL_CUDA_SUCCESS;
}

unsigned cuIpcCloseMemHandle(oriel_cu_address_t address)
{
    ENTER(true)
    allocation_t *mapping = allocation_at(address);
    if (mapping == NULL || mapping->kind != IMPORTED || mapping->base != address
        || mapping->context != current_context()) {
        undefined("cuIpcCloseMemHandle of what this context has not opened");
    }
    if (streams_use(mapping)) {
        undefined("cuIpcCloseMemHandle while a copy uses the memory");
    }
    if (--mapping->opens == 0) {
        allocation_release(mapping);
    }
    return ORIEL_CUDA_SUCCESS;
}

int standin_mappings(void)
{
    __attribute__((cleanup(driver_leave))) unsigned entry = driver_enter(false);
    int count = 0;
    for (const allocation_t *mapping = first_allocation(); mapping != NULL;
         mapping = mapping->next) {
        count += mapping->kind == IMPORTED;
    }
    return entry == ORIEL_CUDA_SUCCESS ? count : 0;
}
