#include "opal/mca/btl/ucp/driver/registration.h"

#include "opal/mca/btl/ucp/driver.h"
#include "opal/mca/common/oriel/list.h"
#include "opal/mca/rcache/base/base.h"
#include "opal/memoryhooks/memory.h"
#include "opal/util/output.h"

#include <string.h>
#include <ucm/api/ucm.h>

enum {
    REMOTE_WRITES = MCA_RCACHE_ACCESS_REMOTE_WRITE | MCA_RCACHE_ACCESS_REMOTE_ATOMIC,
    REMOTE_READS = MCA_RCACHE_ACCESS_REMOTE_READ | MCA_RCACHE_ACCESS_REMOTE_ATOMIC,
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
    ucp_mem_map_params_t params = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS
                                                 | UCP_MEM_MAP_PARAM_FIELD_LENGTH
                                                 | UCP_MEM_MAP_PARAM_FIELD_PROT,
                                   .address = base,
                                   .length = size,
                                   .prot = protection_for(entry->access_flags)};
    memset(registration->packed_key, 0, key_room);
    /* UCX does not tell a full device from a bad address; this code makes the cache evict. */
    int error = OPAL_ERR_OUT_OF_RESOURCE;
    oriel_ucp_enter();
    if (ucp_mem_map(oriel_ucp.context, &params, &registration->mapping) == UCS_OK) {
        registration->handle.serial = ++last_serial;
        error = entry->access_flags & (REMOTE_READS | REMOTE_WRITES) ? pack_key(registration)
                                                                     : OPAL_SUCCESS;
        if (error != OPAL_SUCCESS) {
            ucp_mem_unmap(oriel_ucp.context, registration->mapping);
        }
    }
    oriel_ucp_leave();
    return error;
}

static int unmap(void *context, mca_rcache_base_registration_t *entry)
{
    (void) context;
    oriel_ucp_enter();
    ucs_status_t status = ucp_mem_unmap(oriel_ucp.context, ((registration_t *) entry)->mapping);
    oriel_ucp_leave();
    return status == UCS_OK ? OPAL_SUCCESS : oriel_ucp_fail("deregister memory", status);
}

static void tell_ucx_of_release(void *base, size_t size, void *context, bool from_allocator)
{
    (void) context, (void) from_allocator;
    ucm_vm_munmap(base, size);
}

bool oriel_ucp_registration_start(size_t key_size)
{
    mca_rcache_base_resources_t resources = {.cache_name = "ucp",
                                             .sizeof_reg = sizeof(registration_t) + key_size,
                                             .register_mem = map,
                                             .deregister_mem = unmap};
    key_room = key_size;
    rcache = mca_rcache_base_module_create("grdma", NULL, &resources);
    if (rcache == NULL) {
        opal_output(0, "Oriel: btl ucp finds no registration cache; --mca rcache must allow grdma");
        return false;
    }
    /* The host and UCX patch the same functions of libc, and the later patch wins. The host's has
     * just been made, so UCX's own caches, pml ucx's among them, must hear from it. */
    if ((opal_mem_hooks_support_level() & OPAL_MEMORY_MUNMAP_SUPPORT)
        && opal_mem_hooks_register_release(tell_ucx_of_release, NULL) == OPAL_SUCCESS) {
        ucm_set_external_event(UCM_EVENT_VM_UNMAPPED);
    }
    return true;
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
    return error == OPAL_SUCCESS ? &((registration_t *) entry)->handle : NULL;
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
