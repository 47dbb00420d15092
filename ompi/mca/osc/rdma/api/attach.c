/* MPI_Win_attach and MPI_Win_detach. Neither needs another rank to call MPI. */
#include <inttypes.h>

#include "ompi/mca/osc/rdma/api/calls.h"
#include "ompi/mca/osc/rdma/api/gpu.h"
#include "ompi/mca/osc/rdma/core/settings.h"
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

static int attach(oriel_module_t *module, void *base, size_t size)
{
    ompi_win_t *win = module->window.win;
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
    int error = size != 0 ? oriel_gpu_describe(&module->window, &region) : MPI_SUCCESS;
    if (error != MPI_SUCCESS) {
        return error;
    }
    bool unregistered = false;
    oriel_table_status_t status = ORIEL_TABLE_NO_MEMORY;
    if (size != 0) {
        status = oriel_window_attach(&module->window, region, &clash, &unregistered);
    } else if (table_of_empty_regions(module) != NULL) {
        status = oriel_table_insert(module->empty_table, &region, &clash);
    }
    if (unregistered && oriel_region_is_on_gpu(&region)) {
        return oriel_gpu_refuse(&module->window, &region);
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
        oriel_level_raise(&module->window.tally.regions);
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

int oriel_attach(ompi_win_t *win, void *base, size_t size)
{
    oriel_enter();
    int error = attach(oriel_module_of(win), base, size);
    oriel_leave();
    return error;
}

static int detach(oriel_module_t *module, const void *base)
{
    if (!module->window.dynamic) {
        return fail_flavor(module->window.win, "MPI_Win_detach");
    }
    /* Of an empty and a real region at one base, the empty one goes first: that cuts nobody off. */
    if ((module->empty_table != NULL
         && oriel_table_remove(module->empty_table, oriel_address(base)) == ORIEL_TABLE_OK)
        || oriel_window_detach(&module->window, oriel_address(base)) == ORIEL_TABLE_OK) {
        module->window.tally.regions.now--;
        oriel_counters.regions.now--;
        return MPI_SUCCESS;
    }
    return oriel_fail(module->window.win, MPI_ERR_BASE, "No attached region starts at %p.", base);
}

int oriel_detach(ompi_win_t *win, const void *base)
{
    oriel_enter();
    int error = detach(oriel_module_of(win), base);
    oriel_leave();
    return error;
}
