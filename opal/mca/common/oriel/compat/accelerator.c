/* The GPU driver interface of gpu.h, on Open MPI's accelerator framework, which 4.1 lacks. */
#include "opal/mca/common/oriel/accelerator/gpu.h"

#include "opal/mca/common/oriel/compat/series.h"

#if ORIEL_OMPI_IS_5

#include "opal/constants.h"
#include "opal/mca/accelerator/accelerator.h"
#include "opal/mca/accelerator/base/base.h"

#include <string.h>

static void *pointer_to(uint64_t address)
{
    return (void *) (uintptr_t) address;
}

static bool find(uint64_t address, oriel_gpu_allocation_t *found)
{
    const void *pointer = pointer_to(address);
    uint64_t flags = 0;
    void *base = NULL;
    size_t length = 0;
    *found = (oriel_gpu_allocation_t){.syncs_memops = true};
    if (opal_accelerator.check_addr(pointer, &found->ordinal, &flags) <= 0) {
        return false;
    }
    found->managed = flags & MCA_ACCELERATOR_FLAGS_UNIFIED_MEMORY;
    if (opal_accelerator.get_address_range(found->ordinal, pointer, &base, &length) != OPAL_SUCCESS
        || opal_accelerator.get_buffer_id(found->ordinal, pointer, &found->identity)
               != OPAL_SUCCESS) {
        length = 0;
    }
    /* Before HIP 5.1 every identity is 0, which stands for none here too. */
    found->base = (uintptr_t) base;
    found->length = length;
    return true;
}

/* The framework has done this when it gives out the identity. */
static void sync_memops(const oriel_gpu_allocation_t *allocation)
{
    (void) allocation;
}

/* Told the direction, the ROCm component would make small copies with the CPU. An error does
 * not tell a refusal from a failure, and rows that are copied again come to no harm. */
static bool copy(const oriel_gpu_allocation_t *near, const oriel_gpu_rows_t *rows)
{
    int status = OPAL_SUCCESS;
    (void) near;
    for (uint64_t row = 0; row < rows->count && status == OPAL_SUCCESS; row++) {
        status =
            opal_accelerator.mem_copy(MCA_ACCELERATOR_NO_DEVICE_ID, MCA_ACCELERATOR_NO_DEVICE_ID,
                                      pointer_to(rows->to + row * rows->to_pitch),
                                      pointer_to(rows->from + row * rows->from_pitch), rows->length,
                                      MCA_ACCELERATOR_TRANSFER_UNSPEC);
    }
    return status == OPAL_SUCCESS;
}

static const char *finish(void)
{
    return NULL;
}

/* The framework cannot tell what is pinned, and complains of a second attempt. */
static void pin(const oriel_gpu_allocation_t *near, void *memory, size_t bytes)
{
    enum { MOST_PINNED = 16 };
    static const void *pinned[MOST_PINNED];
    for (unsigned i = 0; i < MOST_PINNED && pinned[i] != memory; i++) {
        if (pinned[i] == NULL) {
            pinned[i] = memory;
            opal_accelerator.host_register(near->ordinal, memory, bytes);
            return;
        }
    }
}

const oriel_gpu_driver_t *oriel_compat_accelerator(void)
{
    static const oriel_gpu_driver_t driver = {
        .find = find, .sync_memops = sync_memops, .copy = copy, .finish = finish, .pin = pin};
    const char *name = opal_accelerator_base_selected_component.base_version.mca_component_name;
    return name[0] != '\0' && strcmp(name, "null") != 0 && strcmp(name, "cuda") != 0 ? &driver
                                                                                     : NULL;
}

#else

const oriel_gpu_driver_t *oriel_compat_accelerator(void)
{
    return NULL;
}

#endif
