#include "test/btl_strict/operation.h"

#include "test/btl_strict/clock.h"
#include "test/btl_strict/fatal.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

static const struct {
    const char *name;
    uint32_t local_rights;
    uint32_t remote_rights;
} kinds[] = {
    [STRICT_PUT] = {"put", 0, MCA_BTL_REG_FLAG_REMOTE_WRITE},
    [STRICT_GET] = {"get", MCA_BTL_REG_FLAG_LOCAL_WRITE, MCA_BTL_REG_FLAG_REMOTE_READ},
    [STRICT_ATOMIC] = {"atomic", MCA_BTL_REG_FLAG_LOCAL_WRITE, MCA_BTL_REG_FLAG_REMOTE_ATOMIC},
    [STRICT_COMPARE_SWAP] = {"compare-and-swap", MCA_BTL_REG_FLAG_LOCAL_WRITE,
                             MCA_BTL_REG_FLAG_REMOTE_ATOMIC},
};

static _Noreturn void fail(const strict_operation_t *operation, const char *what, const char *why)
{
    strict_fatal("%s of %zu bytes at %#" PRIx64 " of rank %u, local buffer %p: %s %s",
                 kinds[operation->kind].name, operation->size, operation->remote,
                 operation->target->rank, operation->local, what, why);
}

/* NULL if the handle allows the access. */
static const char *violation(const strict_device_t *device, strict_handle_t handle,
                             uint64_t address, size_t size, uint32_t rights)
{
    if (handle.key == 0) {
        return "is missing";
    }
    if (handle.slot >= STRICT_SLOTS || device->slots[handle.slot].key != handle.key) {
        return "has a wrong key: it was deregistered, or never belonged to that rank";
    }
    const strict_slot_t *slot = &device->slots[handle.slot];
    if (slot->users == 0) {
        return "was deregistered, though the cache still holds it";
    }
    if (rights & ~slot->rights) {
        return "lacks the access rights";
    }
    if (address < slot->base || size > slot->size || address - slot->base > slot->size - size) {
        return "is used out of bounds";
    }
    if (size > 0
        && strict_pages_released_since(&device->pages, address + slot->bus_shift, size,
                                       slot->registered_at)) {
        return "is stale: its pages were unmapped or discarded after registration";
    }
    return NULL;
}

static uint64_t bus_shift(const strict_device_t *device, strict_handle_t handle)
{
    return handle.slot < STRICT_SLOTS && handle.key != 0
                   && device->slots[handle.slot].key == handle.key
               ? device->slots[handle.slot].bus_shift
               : 0;
}

static void *local_bytes(const strict_operation_t *operation)
{
    return (char *) operation->local + bus_shift(strict_self.device, operation->local_handle);
}

static void check_local(const strict_operation_t *operation)
{
    if (!operation->checks_local) {
        return;
    }
    const char *why =
        violation(strict_self.device, operation->local_handle, (uintptr_t) operation->local,
                  operation->size, kinds[operation->kind].local_rights);
    if (!why && !strict_settings.gpu_buffers && local_bytes(operation) != operation->local) {
        why = "is of GPU memory, which only the target's may be";
    }
    if (why) {
        fail(operation, "the local handle", why);
    }
}

static void check_remote(const strict_operation_t *operation)
{
    const char *why =
        violation(operation->target->device, operation->remote_handle, operation->remote,
                  operation->size, kinds[operation->kind].remote_rights);
    if (!why && operation->kind > STRICT_GET
        && bus_shift(operation->target->device, operation->remote_handle) != 0) {
        why = "is of GPU memory, which takes no atomics";
    }
    if (why) {
        fail(operation, "the remote handle", why);
    }
}

/* By number, since tests interpose libc's wrappers to count or deny Oriel's own calls. */
static void move(const strict_operation_t *operation, long call, void *buffer, size_t from,
                 size_t to)
{
    uint64_t remote =
        operation->remote + bus_shift(operation->target->device, operation->remote_handle);
    while (from < to) {
        struct iovec here = {(char *) buffer + from, to - from};
        struct iovec there = {(void *) (remote + from), to - from};
        long moved = syscall(call, (long) operation->target->pid, &here, 1L, &there, 1L, 0L);
        if (moved <= 0) {
            fail(operation, "the memory is inaccessible:", strerror(errno));
        }
        from += (size_t) moved;
    }
}

static void transfer(const strict_operation_t *operation, long call, void *buffer)
{
    move(operation, call, buffer, operation->split, operation->size);
    move(operation, call, buffer, 0, operation->split);
}

static uint64_t updated(const strict_operation_t *operation, uint64_t old)
{
    if (operation->kind == STRICT_COMPARE_SWAP) {
        return old == operation->compare ? operation->operand : old;
    }
    switch (operation->reduction) {
    case MCA_BTL_ATOMIC_ADD:
        return old + operation->operand;
    case MCA_BTL_ATOMIC_AND:
        return old & operation->operand;
    case MCA_BTL_ATOMIC_OR:
        return old | operation->operand;
    case MCA_BTL_ATOMIC_XOR:
        return old ^ operation->operand;
    default:
        return operation->operand;
    }
}

/* Always writes, even the same value, so that any store by a CPU in between is lost. */
static void read_pause_write(strict_operation_t *operation)
{
    union {
        uint32_t narrow;
        uint64_t wide;
    } old = {.wide = 0}, new;
    size_t stripe = operation->remote / sizeof(uint64_t) % STRICT_ATOMIC_LOCKS;
    oriel_spin_lock_t *lock = &operation->target->device->atomics[stripe].lock;

    oriel_spin_lock(lock);
    transfer(operation, SYS_process_vm_readv, &old);
    if (operation->size == sizeof new.narrow) {
        new.narrow = (uint32_t) updated(operation, old.narrow);
    } else {
        new.wide = updated(operation, old.wide);
    }
    for (uint64_t end = strict_now() + strict_settings.atomic_pause; strict_now() < end;) {
        oriel_spin_pause();
    }
    transfer(operation, SYS_process_vm_writev, &new);
    oriel_spin_unlock(lock);

    operation->fetched = old.wide;
}

static void *allocate(size_t size)
{
    void *buffer = malloc(size + 1);
    if (!buffer) {
        strict_fatal("out of memory");
    }
    return buffer;
}

/* Gathers a put's blocks into `packed`, or scatters a get's from there. */
static void copy_blocks(const strict_operation_t *operation, char *packed)
{
    strict_operation_t part = *operation;
    for (size_t i = 0; i < operation->block_count; i++) {
        const strict_block_t *block = &operation->blocks[i];
        part.local = block->address;
        part.size = block->length;
        part.checks_local = block->checked;
        part.local_handle = block->handle;
        check_local(&part);
        if (operation->kind == STRICT_PUT) {
            memcpy(packed, local_bytes(&part), part.size);
        } else {
            memcpy(local_bytes(&part), packed, part.size);
        }
        packed += part.size;
    }
}

void strict_operation_stage(strict_operation_t *operation)
{
    operation->staged = allocate(operation->size);
    if (operation->blocks) {
        copy_blocks(operation, operation->staged);
        return;
    }
    check_local(operation);
    memcpy(operation->staged, local_bytes(operation), operation->size);
}

static void land_in_place(strict_operation_t *operation)
{
    check_local(operation);
    if (operation->kind == STRICT_PUT) {
        transfer(operation, SYS_process_vm_writev, local_bytes(operation));
    } else if (operation->kind == STRICT_GET) {
        transfer(operation, SYS_process_vm_readv, local_bytes(operation));
    } else {
        read_pause_write(operation);
    }
}

void strict_operation_land(strict_operation_t *operation)
{
    check_remote(operation);
    if (!operation->staged && !operation->blocks) {
        land_in_place(operation);
    } else if (operation->kind == STRICT_PUT) {
        if (!operation->staged) {
            strict_operation_stage(operation);
        }
        transfer(operation, SYS_process_vm_writev, operation->staged);
    } else {
        operation->staged = allocate(operation->size);
        transfer(operation, SYS_process_vm_readv, operation->staged);
        copy_blocks(operation, operation->staged);
    }
    free(operation->staged);
    free(operation->blocks);
}

void strict_operation_deliver(const strict_operation_t *operation)
{
    if (operation->kind <= STRICT_GET || !operation->local) {
        return;
    }
    /* Results that nobody wants may share a word, and threads deliver them at once. */
    if (operation->size == sizeof(uint64_t)
        && (uintptr_t) operation->local % sizeof(uint64_t) == 0) {
        __atomic_store_n((uint64_t *) operation->local, operation->fetched, __ATOMIC_RELAXED);
    } else {
        memcpy(operation->local, &operation->fetched, operation->size);
    }
}
