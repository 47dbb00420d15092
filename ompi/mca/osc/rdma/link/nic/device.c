#include "ompi/mca/osc/rdma/link/nic/device.h"

#include "opal/mca/btl/base/base.h"

#include "ompi/mca/osc/rdma/core/gpu/exports.h"
#include "ompi/mca/osc/rdma/core/hash.h"
#include "ompi/mca/osc/rdma/core/progress.h"
#include "opal/mca/common/oriel/compat/btl_gpu.h"
#include "opal/mca/common/oriel/shmem/segment.h"

oriel_device_t oriel_device;

static const char *name_of(const mca_btl_base_module_t *btl)
{
    return btl->btl_component->btl_version.mca_component_name;
}

/* Their atomics are messages that the target must serve, and they reach no other node. */
static bool is_shared_memory(const mca_btl_base_module_t *btl)
{
    static const char *const names[] = {"self", "sm", "smcuda", "vader"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        if (strcmp(name_of(btl), names[i]) == 0) {
            return true;
        }
    }
    return false;
}

/* An unaligned get can be widened. A put cannot: the bytes beside it may be the target's to write.
 */
static bool is_usable(const mca_btl_base_module_t *btl)
{
    uint32_t flags = MCA_BTL_FLAGS_PUT | MCA_BTL_FLAGS_GET | MCA_BTL_FLAGS_ATOMIC_FOPS;
    uint32_t atomics = MCA_BTL_ATOMIC_SUPPORTS_ADD | MCA_BTL_ATOMIC_SUPPORTS_CSWAP;
    return (btl->btl_flags & flags) == flags && (btl->btl_atomic_flags & atomics) == atomics
           && btl->btl_put_alignment <= 1 && btl->btl_get_alignment <= ORIEL_CACHE_LINE
           && btl->btl_put_limit >= sizeof(uint64_t) && btl->btl_get_limit >= ORIEL_CACHE_LINE
           && btl->btl_registration_handle_size < sizeof(oriel_handle_t) && !is_shared_memory(btl);
}

static void choose(void)
{
    mca_btl_base_selected_module_t *item = NULL;
    OPAL_LIST_FOREACH(item, &mca_btl_base_modules_initialized, mca_btl_base_selected_module_t)
    {
        mca_btl_base_module_t *btl = item->btl_module;
        if (is_usable(btl)
            && (oriel_device.btl == NULL || btl->btl_bandwidth > oriel_device.btl->btl_bandwidth)) {
            oriel_device.btl = btl;
            oriel_device.handle_bytes =
                btl->btl_register_mem != NULL ? (btl->btl_registration_handle_size + 8) / 8 * 8 : 0;
        }
    }
}

uint32_t oriel_device_kind(void)
{
    if (oriel_device.btl == NULL) {
        choose();
    }
    if (oriel_device.btl == NULL) {
        return 0;
    }
    return (uint32_t) oriel_hash_text(ORIEL_HASH_START + oriel_device.handle_bytes,
                                      name_of(oriel_device.btl))
           | 1;
}

struct mca_btl_base_endpoint_t *oriel_device_endpoint(ompi_group_t *group, int rank)
{
    mca_bml_base_endpoint_t *all = oriel_bml_endpoint(group, rank);
    mca_bml_base_btl_t *ours =
        all != NULL ? mca_bml_base_btl_array_find(&all->btl_rdma, oriel_device.btl) : NULL;
    return ours != NULL ? ours->btl_endpoint : NULL;
}

bool oriel_device_register(uint64_t address, uint64_t length, uint32_t access,
                           oriel_registration_t *registration)
{
    mca_btl_base_module_t *btl = oriel_device.btl;
    *registration = NULL;
    if (btl->btl_register_mem == NULL) {
        return true;
    }
    *registration =
        btl->btl_register_mem(btl, MCA_BTL_ENDPOINT_ANY, oriel_pointer(address), length, access);
    return *registration != NULL;
}

void oriel_device_deregister(oriel_registration_t registration)
{
    if (registration != NULL) {
        oriel_device.btl->btl_deregister_mem(oriel_device.btl, registration);
    }
}

static bool has_flags(uint32_t flags)
{
    return (oriel_device.btl->btl_flags & flags) == flags;
}

bool oriel_device_takes_gpu(uint64_t address, uint64_t length, uint32_t *access)
{
    oriel_gpu_allocation_t allocation;
    *access |= ORIEL_BTL_REGISTER_GPU;
    return has_flags(ORIEL_BTL_TAKES_GPU) && oriel_gpu_is_shareable(address, length, &allocation);
}

/* A NIC would not wait for the owner's blocking copies that are still under way. */
bool oriel_device_exposes_gpu(uint64_t address, uint64_t length, uint32_t *access)
{
    oriel_gpu_allocation_t allocation;
    *access |= ORIEL_BTL_REGISTER_GPU;
    return has_flags(ORIEL_BTL_EXPOSES_GPU) && oriel_gpu_is_shareable(address, length, &allocation)
           && allocation.syncs_memops;
}

void oriel_device_export(oriel_registration_t registration, bool is_read_only, void *handle)
{
    if (registration != NULL) {
        memcpy(handle, registration, oriel_device.btl->btl_registration_handle_size);
        ((unsigned char *) handle)[oriel_device.handle_bytes - 1] = is_read_only;
    }
}

void oriel_device_poll(void)
{
    mca_btl_base_component_progress_fn_t progress = oriel_device.btl->btl_component->btl_progress;
    if (progress != NULL) {
        oriel_btl_call_begin();
        progress();
        oriel_btl_call_end();
    }
}
