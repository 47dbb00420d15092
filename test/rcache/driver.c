#include "test/rcache/driver.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static atomic_long serials;

void check_failed(const char *condition, const char *file, int line)
{
    fprintf(stderr, "%s:%d: check failed: %s\n", file, line, condition);
    _exit(1);
}

/* Real drivers allocate and unmap too, which calls back into the cache. */
static void release_some_memory(void)
{
    CHECK(munmap(map_pages(NULL, 1, 0), 1) == 0);
}

static int register_memory(void *context, void *base, size_t size,
                           mca_rcache_base_registration_t *registration)
{
    device_t *device = context;
    CHECK(registration->base == base && registration->bound == registration->base + size - 1);
    if (device->room > 0 && device->pinned == device->room) {
        return OPAL_ERR_OUT_OF_RESOURCE;
    }
    device->pinned++;
    ((registration_t *) registration)->serial = ++serials;
    release_some_memory();
    return OPAL_SUCCESS;
}

static int deregister_memory(void *context, mca_rcache_base_registration_t *registration)
{
    device_t *device = context;
    CHECK(registration->rcache == device->rcache);
    device->pinned--;
    release_some_memory();
    return OPAL_SUCCESS;
}

void open_device(device_t *device, const char *cache_name)
{
    mca_rcache_base_resources_t resources = {.cache_name = (char *) cache_name,
                                             .reg_data = device,
                                             .sizeof_reg = sizeof(registration_t),
                                             .register_mem = register_memory,
                                             .deregister_mem = deregister_memory};
    device->rcache = mca_rcache_base_module_create("grdma", device, &resources);
    CHECK(device->rcache != NULL);
}

void close_device(device_t *device)
{
    CHECK(mca_rcache_base_module_destroy(device->rcache) == OPAL_SUCCESS && device->pinned == 0);
}

registration_t *hold(device_t *device, void *address, size_t size, uint32_t flags)
{
    mca_rcache_base_registration_t *registration;
    CHECK(device->rcache->rcache_register(device->rcache, address, size, flags,
                                          MCA_RCACHE_ACCESS_ANY, &registration)
          == OPAL_SUCCESS);
    return (registration_t *) registration;
}

void let_go(registration_t *registration)
{
    mca_rcache_base_module_t *rcache = registration->super.rcache;
    CHECK(rcache->rcache_deregister(rcache, &registration->super) == OPAL_SUCCESS);
}

long use(device_t *device, void *address, size_t size)
{
    registration_t *registration = hold(device, address, size, 0);
    long serial = registration->serial;
    let_go(registration);
    return serial;
}

long latest_serial(void)
{
    return serials;
}

char *map_pages(void *address, size_t size, int flags)
{
    char *pages =
        mmap(address, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
    CHECK(pages != MAP_FAILED && (address == NULL || pages == address));
    return pages;
}
