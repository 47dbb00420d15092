/* Memory registration: the rcache keeps UCX's mappings, each with its packed key. */
#include "opal/mca/btl/ucp/driver/btl_ucp.h"

#include "opal/mca/btl/base/base.h"
#include "opal/mca/common/oriel/system.h"
#include "opal/mca/rcache/base/base.h"
#include "opal/memoryhooks/memory.h"
#include "opal/util/output.h"

#include <errno.h>
#include <string.h>
#include <ucm/api/ucm.h>

enum {
    REMOTE_WRITES = MCA_RCACHE_ACCESS_REMOTE_WRITE | MCA_RCACHE_ACCESS_REMOTE_ATOMIC,
    REMOTE_READS = MCA_RCACHE_ACCESS_REMOTE_READ | MCA_RCACHE_ACCESS_REMOTE_ATOMIC,
    /* Enough for 12 adapters. Ranks whose handles differ in size cannot use RDMA together, so
     * nodes with different numbers of adapters should get the same. */
    USUAL_KEY_SIZE = 120,
};

typedef struct {
    mca_rcache_base_registration_t super;
    ucp_mem_h mapping;
    oriel_ucp_handle_t handle;
    unsigned char packed_key[];
} registration_t;

static mca_rcache_base_module_t *rcache;
static size_t key_room;
static uint64_t last_serial;

static unsigned protection_for(int32_t access)
{
    return UCP_MEM_MAP_PROT_LOCAL_READ
           | (access & (MCA_RCACHE_ACCESS_LOCAL_WRITE | REMOTE_WRITES)
                  ? UCP_MEM_MAP_PROT_LOCAL_WRITE
                  : 0)
           | (access & REMOTE_READS ? UCP_MEM_MAP_PROT_REMOTE_READ : 0)
           | (access & REMOTE_WRITES ? UCP_MEM_MAP_PROT_REMOTE_WRITE : 0);
}

static void report_long_key(size_t size)
{
    static bool reported;
    if (!reported) {
        reported = true;
        opal_output(0,
                    "Oriel: btl ucp cannot register memory: UCX's key takes %zu bytes, and "
                    "btl_ucp_key_size is %zu. Raise that (to at most %d), or name fewer devices in "
                    "UCX_NET_DEVICES.",
                    size, key_room, ORIEL_UCP_MAX_KEY_SIZE);
    }
}

static ucs_status_t map_pages(void *base, size_t size, int32_t access, ucp_mem_h *mapping)
{
    ucp_mem_map_params_t params = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS
                                                 | UCP_MEM_MAP_PARAM_FIELD_LENGTH
                                                 | UCP_MEM_MAP_PARAM_FIELD_PROT,
                                   .address = base,
                                   .length = size,
                                   .prot = protection_for(access)};
    return ucp_mem_map(oriel_ucp.context, &params, mapping);
}

/* A key has a part for each memory domain, whatever the memory. UCP tells its size only by packing
 * one. */
static size_t key_size_needed(void)
{
    static uint64_t sample;
    ucp_mem_h mapping = NULL;
    void *packed = NULL;
    size_t size = 0;
    if (map_pages(&sample, sizeof sample, MCA_RCACHE_ACCESS_ANY, &mapping) == UCS_OK) {
        if (ucp_rkey_pack(oriel_ucp.context, mapping, &packed, &size) == UCS_OK) {
            ucp_rkey_buffer_release(packed);
        }
        ucp_mem_unmap(oriel_ucp.context, mapping);
    }
    size = size > USUAL_KEY_SIZE ? size : USUAL_KEY_SIZE;
    return size < ORIEL_UCP_MAX_KEY_SIZE ? size : ORIEL_UCP_MAX_KEY_SIZE;
}

/* Refuses what UCX would fail on with a page of errors, or what would starve it of buffers. */
static int check_pinning(void *base, size_t size)
{
    uint64_t bytes = (uint64_t) size * oriel_ucp.transports.pinning_mds;
    if (oriel_ucp.pin_limit != UINT64_MAX
        && oriel_pinned_bytes() + bytes + oriel_ucp.pin_reserve > oriel_ucp.pin_limit) {
        return OPAL_ERR_OUT_OF_RESOURCE;
    }
    /* UCX pins for writing, whatever access is asked for. No eviction would help. */
    return bytes == 0 || oriel_pages_allow(base, size, true) ? OPAL_SUCCESS
                                                             : OPAL_ERR_NOT_SUPPORTED;
}

static int pack_key(registration_t *registration)
{
    void *packed = NULL;
    size_t size = 0;
    ucs_status_t status = ucp_rkey_pack(oriel_ucp.context, registration->mapping, &packed, &size);
    if (status != UCS_OK) {
        return oriel_ucp_fail("pack a key", status);
    }
    if (size <= key_room) {
        memcpy(registration->packed_key, packed, size);
    } else {
        report_long_key(size);
    }
    ucp_rkey_buffer_release(packed);
    return size <= key_room ? OPAL_SUCCESS : OPAL_ERR_NOT_SUPPORTED;
}

static int map(void *context, void *base, size_t size, mca_rcache_base_registration_t *entry)
{
    (void) context;
    registration_t *registration = (registration_t *) entry;
    memset(registration->packed_key, 0, key_room);
    oriel_ucp_lock();
    int error = check_pinning(base, size);
    if (error == OPAL_SUCCESS
        && map_pages(base, size, entry->access_flags, &registration->mapping) != UCS_OK) {
        /* UCX does not tell a full device from a bad address; this code makes the cache evict. */
        error = OPAL_ERR_OUT_OF_RESOURCE;
    }
    if (error == OPAL_SUCCESS) {
        registration->handle.serial = ++last_serial;
        error = entry->access_flags & (REMOTE_READS | REMOTE_WRITES) ? pack_key(registration)
                                                                     : OPAL_SUCCESS;
        if (error != OPAL_SUCCESS) {
            ucp_mem_unmap(oriel_ucp.context, registration->mapping);
        }
    }
    oriel_ucp_unlock();
    return error;
}

static int unmap(void *context, mca_rcache_base_registration_t *entry)
{
    (void) context;
    oriel_ucp_lock();
    ucs_status_t status = ucp_mem_unmap(oriel_ucp.context, ((registration_t *) entry)->mapping);
    oriel_ucp_unlock();
    return status == UCS_OK ? OPAL_SUCCESS : oriel_ucp_fail("deregister memory", status);
}

static void tell_ucx_of_release(void *base, size_t size, void *context, bool from_allocator)
{
    (void) context, (void) from_allocator;
    ucm_vm_munmap(base, size);
}

size_t oriel_ucp_registration_start(size_t key_size)
{
    key_room = key_size != 0 ? key_size : key_size_needed();
    opal_output_verbose(10, opal_btl_base_framework.framework_output,
                        "btl ucp: a key has room for %zu bytes", key_room);
    mca_rcache_base_resources_t resources = {.cache_name = "ucp",
                                             .sizeof_reg = sizeof(registration_t) + key_room,
                                             .register_mem = map,
                                             .deregister_mem = unmap};
    rcache = mca_rcache_base_module_create("grdma", NULL, &resources);
    if (rcache == NULL) {
        opal_output(0, "Oriel: btl ucp finds no registration cache; --mca rcache must allow grdma");
        return 0;
    }
    /* Open MPI and UCX patch the same functions of libc, and the later patch wins. Open MPI's has
     * just been made, so UCX's own caches, pml ucx's among them, must hear from it. */
    if ((opal_mem_hooks_support_level() & OPAL_MEMORY_MUNMAP_SUPPORT)
        && opal_mem_hooks_register_release(tell_ucx_of_release, NULL) == OPAL_SUCCESS) {
        ucm_set_external_event(UCM_EVENT_VM_UNMAPPED);
    }
    return sizeof(oriel_ucp_handle_t) + key_room;
}

void oriel_ucp_registration_stop(void)
{
    opal_mem_hooks_unregister_release(tell_ucx_of_release);
    mca_rcache_base_module_destroy(rcache);
}

oriel_ucp_handle_t *oriel_ucp_register(void *base, size_t size, uint32_t access)
{
    mca_rcache_base_registration_t *entry = NULL;
    int error = rcache->rcache_register(rcache, base, size, 0,
                                        (int32_t) (access & MCA_BTL_REG_FLAG_ACCESS_ANY), &entry);
    if (error != OPAL_SUCCESS) {
        errno = error == OPAL_ERR_OUT_OF_RESOURCE ? ENOMEM : EFAULT;
        return NULL;
    }
    return &((registration_t *) entry)->handle;
}

static registration_t *registration_of(oriel_ucp_handle_t *handle)
{
    return ORIEL_LIST_OWNER(handle, registration_t, handle);
}

int oriel_ucp_deregister(mca_btl_base_module_t *btl, oriel_ucp_handle_t *handle)
{
    (void) btl;
    return rcache->rcache_deregister(rcache, &registration_of(handle)->super);
}

ucp_mem_h oriel_ucp_mapping_of(oriel_ucp_handle_t *handle)
{
    return registration_of(handle)->mapping;
}
