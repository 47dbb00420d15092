/* MPI_Win_attach and MPI_Win_detach. Neither needs another rank to call MPI. */
#include <inttypes.h>

#include "ompi/mca/osc/rdma/accelerator/accelerator.h"
#include "ompi/mca/osc/rdma/api/module.h"
#include "opal/mca/common/oriel/alloc/heap.h"

static int fail_flavor(ompi_win_t *win, const char *call)
{
    return oriel_fail(win, MPI_ERR_RMA_FLAVOR, "%s needs a window made by MPI_Win_create_dynamic.",
                      call);
}

static oriel_table_t *table_of_empty_regions(oriel_module_t *module)
{
    if (module->empty_head == NULL) {
        module->empty_head =
            oriel_heap_alloc(&oriel_control_arena, sizeof *module->empty_head, ORIEL_CACHE_LINE);
    }
    if (module->empty_head != NULL && module->empty_table == NULL) {
        memset(module->empty_head, 0, sizeof *module->empty_head);
        module->empty_table = oriel_table_create(module->empty_head);
    }
    return module->empty_table;
}

int oriel_attach(ompi_win_t *win, void *base, size_t size)
{
    oriel_module_t *module = oriel_module_of(win);
    oriel_region_t region = {.base = oriel_address(base), .length = size != 0 ? size : 1};
    oriel_region_t clash = {0};
    if (!module->window.dynamic) {
        return fail_flavor(win, "MPI_Win_attach");
    }
    if (size > PTRDIFF_MAX) {
        return oriel_fail(win, MPI_ERR_SIZE, "The size to attach, %td, is negative.",
                          (ptrdiff_t) size);
    }
    if (region.base + region.length < region.base) {
        return oriel_fail(win, MPI_ERR_RMA_ATTACH,
                          "%zu bytes at %p run past the end of the address space.", size, base);
    }
    int error = size != 0 ? oriel_accelerator_describe(&module->window, &region) : MPI_SUCCESS;
    if (error != MPI_SUCCESS) {
        return error;
    }
    oriel_tsan_order_via_origin();
    bool unregistered = false;
    oriel_table_status_t status = ORIEL_TABLE_NO_MEMORY;
    if (size != 0) {
        status = oriel_window_attach(&module->window, region, &clash, &unregistered);
    } else {
        oriel_mutex_lock(&module->window.regions_mutex);
        if (table_of_empty_regions(module) != NULL) {
            status = oriel_table_insert(module->empty_table, &region, &clash);
        }
        oriel_mutex_unlock(&module->window.regions_mutex);
    }
    if (unregistered && oriel_region_is_on_gpu(&region)) {
        return oriel_fail(win, MPI_ERR_RMA_ATTACH,
                          "No route serves the %zu bytes of GPU memory at %p: the network cannot "
                          "register them, and osc_rdma_link=nic rules out messages.",
                          size, base);
    }
    if (unregistered) {
        return oriel_fail(
            win, MPI_ERR_RMA_ATTACH,
            "%zu bytes at %p cannot be registered with the network. If they are all mapped, "
            "raise the limit on locked memory (ulimit -l), or lower rcache_oriel_chunk_size if "
            "this is memory from MPI_Alloc_mem.",
            size, base);
    }
    switch (status) {
    case ORIEL_TABLE_OK:
        oriel_accelerator_export(&module->window, module->control, region);
        oriel_level_raise(&module->window.stats.regions);
        oriel_level_raise(&oriel_counters.regions);
        return MPI_SUCCESS;
    case ORIEL_TABLE_OVERLAP:
        return oriel_fail(win, MPI_ERR_RMA_ATTACH,
                          "The range [0x%" PRIx64 ", 0x%" PRIx64
                          ") overlaps the attached region [0x%" PRIx64 ", 0x%" PRIx64 ").",
                          region.base, region.base + region.length, clash.base,
                          clash.base + clash.length);
    default:
        return oriel_fail(
            win, MPI_ERR_RMA_ATTACH,
            "The region table has no room for %zu bytes at %p: memory has run out, or "
            "this very range has been attached too many times over.",
            size, base);
    }
}

static bool detach_empty(oriel_module_t *module, uint64_t base)
{
    oriel_mutex_lock(&module->window.regions_mutex);
    bool was_attached = module->empty_table != NULL
                        && oriel_table_remove(module->empty_table, base) == ORIEL_TABLE_OK;
    oriel_mutex_unlock(&module->window.regions_mutex);
    return was_attached;
}

int oriel_detach(ompi_win_t *win, const void *base)
{
    oriel_module_t *module = oriel_module_of(win);
    oriel_window_t *window = &module->window;
    if (!window->dynamic) {
        return fail_flavor(win, "MPI_Win_detach");
    }
    /* Of an empty and a real region at one base, the empty one goes first: that cuts nobody off. */
    if (!detach_empty(module, oriel_address(base))) {
        oriel_accelerator_unexport(window, oriel_address(base));
        if (oriel_window_detach(window, oriel_address(base)) != ORIEL_TABLE_OK) {
            return oriel_fail(win, MPI_ERR_BASE, "No attached region starts at %p.", base);
        }
    }
    oriel_shared_add(&window->stats.regions.now, -1);
    oriel_shared_add(&oriel_counters.regions.now, -1);
    return MPI_SUCCESS;
}
