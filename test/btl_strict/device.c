#include "test/btl_strict/device.h"

#include "test/btl_strict/fatal.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

strict_endpoint_t strict_self;

static strict_endpoint_t *_Atomic peers;

static strict_device_t *map(int fd)
{
    void *device = mmap(NULL, sizeof(strict_device_t), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (device == MAP_FAILED) {
        strict_fatal("cannot map a device: %s", strerror(errno));
    }
    /* Dumping it would fill its holes. */
    madvise(device, sizeof(strict_device_t), MADV_DONTDUMP);
    return device;
}

strict_address_t strict_device_create(unsigned rank)
{
    strict_address_t address = {.pid = getpid(), .fd = memfd_create("btl-strict", MFD_CLOEXEC)};
    if (address.fd < 0 || ftruncate(address.fd, sizeof(strict_device_t)) != 0
        || getrandom(&address.cookie, sizeof address.cookie, 0) != sizeof address.cookie) {
        strict_fatal("cannot create the device: %s", strerror(errno));
    }
    strict_self = (strict_endpoint_t){.device = map(address.fd), .pid = address.pid, .rank = rank};
    strict_self.device->cookie = address.cookie;
    return address;
}

/* On another machine, the same numbers may name any file of any process. */
static strict_device_t *find(const strict_address_t *address)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", address->pid, address->fd);
    struct stat file;
    if (stat(path, &file) != 0 || file.st_size != sizeof(strict_device_t)) {
        return NULL;
    }
    int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0) {
        return NULL;
    }
    uint64_t cookie;
    bool found = read(fd, &cookie, sizeof cookie) == sizeof cookie && cookie == address->cookie;
    strict_device_t *device = found ? map(fd) : NULL;
    close(fd);
    return device;
}

strict_endpoint_t *strict_device_connect(const strict_address_t *address, unsigned rank)
{
    strict_device_t *device = find(address);
    if (!device) {
        return NULL;
    }
    strict_endpoint_t *peer = malloc(sizeof *peer);
    if (!peer) {
        strict_fatal("out of memory");
    }
    *peer = (strict_endpoint_t){.device = device, .pid = address->pid, .rank = rank};
    peer->next = atomic_exchange(&peers, peer);
    return peer;
}

void strict_device_acquire_endpoints(void)
{
    (void) atomic_load_explicit(&peers, memory_order_acquire);
}

void strict_device_disconnect_all(void)
{
    while (peers) {
        strict_endpoint_t *peer = peers;
        peers = peer->next;
        munmap(peer->device, sizeof *peer->device);
        free(peer);
    }
}
