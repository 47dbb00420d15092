#include "opal/mca/btl/verbs/registration.h"

#include "opal/mca/common/oriel/accelerator/gpu.h"
#include "opal/mca/common/oriel/compat/patches.h"
#include "opal/mca/common/oriel/list.h"
#include "opal/mca/common/oriel/system.h"
#include "opal/mca/rcache/base/base.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* What registrations leave of `ulimit -l`: this share, up to this many bytes. */
enum { RESERVE_SHARE = 8, MAX_RESERVE = 64 << 20 };

typedef struct {
    mca_rcache_base_registration_t super;
    struct ibv_mr *region;
    oriel_verbs_handle_t handle;
} registration_t;

/* Constant between start and stop. */
static mca_rcache_base_module_t *rcache;
static struct ibv_pd *domain;
static uint32_t own_listener;
static uint64_t pin_limit;

/* The last GPU allocation that could be registered in neither way. The cache's lock guards it. */
static uint64_t refused_identity;

bool oriel_verbs_has_rcache(void)
{
    mca_base_component_list_item_t *item = NULL;
    OPAL_LIST_FOREACH(item, &opal_rcache_base_framework.framework_components,
                      mca_base_component_list_item_t)
    {
        if (strcmp(item->cli_component->mca_component_name, "oriel") == 0) {
            return true;
        }
    }
    return false;
}

/* Verbs allows no remote writer without local write access. Relaxed ordering is never asked for: it
 * would let a put overtake an earlier one. */
static unsigned rights_for(int32_t access)
{
    unsigned rights = 0;
    if (access & MCA_RCACHE_ACCESS_LOCAL_WRITE) {
        rights |= IBV_ACCESS_LOCAL_WRITE;
    }
    if (access & MCA_RCACHE_ACCESS_REMOTE_READ) {
        rights |= IBV_ACCESS_REMOTE_READ;
    }
    if (access & MCA_RCACHE_ACCESS_REMOTE_WRITE) {
        rights |= IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_LOCAL_WRITE;
    }
    if (access & MCA_RCACHE_ACCESS_REMOTE_ATOMIC) {
        rights |= IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_LOCAL_WRITE;
    }
    return rights;
}

static struct ibv_mr *pin_host(void *pages, size_t size, unsigned rights)
{
    uint64_t share = pin_limit / RESERVE_SHARE, reserve = share < MAX_RESERVE ? share : MAX_RESERVE;
    if (pin_limit != UINT64_MAX && oriel_pinned_bytes() + size > pin_limit - reserve) {
        errno = ENOMEM;
        return NULL;
    }
    return ibv_reg_mr(domain, pages, size, rights);
}

/* Directly where the kernel has the GPU vendor's peer-memory module, or else as a dma-buf. */
static struct ibv_mr *pin_gpu(const oriel_gpu_allocation_t *allocation, void *pages, size_t size,
                              unsigned rights)
{
    const oriel_gpu_driver_t *driver = oriel_gpu;
    if (allocation->identity != 0 && allocation->identity == refused_identity) {
        errno = EFAULT;
        return NULL;
    }
    /* Without that module, only a request for writing is sure to fail. Before Linux 6.2 one for
     * reading is given zeros, in place of the inaccessible pages that reserve a GPU's addresses. */
    rights |= IBV_ACCESS_LOCAL_WRITE;
    struct ibv_mr *region = ibv_reg_mr(domain, pages, size, rights);
    int error = errno;
    int fd = region == NULL && driver->export_dmabuf != NULL
                 ? driver->export_dmabuf(allocation, (uintptr_t) pages, size)
                 : -1;
    if (fd >= 0) {
        region = ibv_reg_dmabuf_mr(domain, 0, size, (uintptr_t) pages, fd, (int) rights);
        error = errno;
        close(fd);
    }
    if (region == NULL && error != ENOMEM) {
        refused_identity = allocation->identity;
    }
    errno = error;
    return region;
}

static int pin(void *context, void *pages, size_t size, mca_rcache_base_registration_t *entry)
{
    (void) context;
    unsigned rights = rights_for(entry->access_flags);
    oriel_gpu_allocation_t allocation;
    /* An allocation need not begin or end with a page. */
    bool is_on_gpu = oriel_gpu_find((uintptr_t) pages, &allocation)
                     || oriel_gpu_find((uintptr_t) pages + size - 1, &allocation);
    struct ibv_mr *region =
        is_on_gpu ? pin_gpu(&allocation, pages, size, rights) : pin_host(pages, size, rights);
    if (region == NULL) {
        /* No eviction helps pages that are missing or protected. */
        return errno == EFAULT || errno == EOPNOTSUPP ? OPAL_ERR_NOT_SUPPORTED
                                                      : OPAL_ERR_OUT_OF_RESOURCE;
    }
    registration_t *registration = (registration_t *) entry;
    registration->region = region;
    registration->handle = (oriel_verbs_handle_t){region->lkey, region->rkey, own_listener};
    return OPAL_SUCCESS;
}

static int unpin(void *context, mca_rcache_base_registration_t *entry)
{
    (void) context;
    return ibv_dereg_mr(((registration_t *) entry)->region) == 0 ? OPAL_SUCCESS : OPAL_ERROR;
}

int oriel_verbs_registration_start(struct ibv_pd *pd, uint32_t listener)
{
    mca_rcache_base_resources_t resources = {.cache_name = "verbs",
                                             .sizeof_reg = sizeof(registration_t),
                                             .register_mem = pin,
                                             .deregister_mem = unpin};
    domain = pd;
    own_listener = listener;
    pin_limit = oriel_pin_limit();
    rcache = mca_rcache_base_module_create("oriel", NULL, &resources);
    if (rcache == NULL) {
        return ENOTSUP;
    }
    oriel_compat_share_hooks_with_ucx();
    return 0;
}

void oriel_verbs_registration_stop(void)
{
    if (rcache != NULL) {
        mca_rcache_base_module_destroy(rcache);
        rcache = NULL;
    }
}

static oriel_verbs_handle_t *acquire(void *base, size_t size, uint32_t flags, uint32_t access)
{
    mca_rcache_base_registration_t *entry = NULL;
    int status = rcache->rcache_register(rcache, base, size, flags,
                                         (int32_t) (access & MCA_BTL_REG_FLAG_ACCESS_ANY), &entry);
    return status == OPAL_SUCCESS ? &((registration_t *) entry)->handle : NULL;
}

oriel_verbs_handle_t *oriel_verbs_register(void *base, size_t size, uint32_t access)
{
    return acquire(base, size, 0, access);
}

int oriel_verbs_deregister(mca_btl_base_module_t *btl, oriel_verbs_handle_t *handle)
{
    (void) btl;
    return rcache->rcache_deregister(rcache,
                                     &ORIEL_LIST_OWNER(handle, registration_t, handle)->super);
}

bool oriel_verbs_evict(void)
{
    return rcache != NULL && rcache->rcache_evict(rcache);
}

int oriel_verbs_buffer_create(oriel_verbs_buffer_t *buffer, size_t size, uint32_t access)
{
    char *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (bytes == MAP_FAILED) {
        return errno;
    }
    (void) madvise(bytes, size, MADV_DONTFORK);
    *buffer = (oriel_verbs_buffer_t){bytes, size,
                                     acquire(bytes, size, MCA_RCACHE_FLAGS_CACHE_BYPASS, access)};
    return buffer->handle != NULL ? 0 : ENOMEM;
}

void oriel_verbs_buffer_destroy(oriel_verbs_buffer_t *buffer)
{
    if (buffer->handle != NULL) {
        oriel_verbs_deregister(NULL, buffer->handle);
    }
    if (buffer->bytes != NULL) {
        munmap(buffer->bytes, buffer->size);
    }
    *buffer = (oriel_verbs_buffer_t){0};
}
