#include "ompi/mca/osc/rdma/api/gpu.h"

#include <inttypes.h>

#include "ompi/mca/osc/rdma/core/gpu/copy.h"
#include "ompi/mca/osc/rdma/core/gpu/exports.h"
#include "ompi/mca/osc/rdma/core/settings.h"
#include "opal/mca/common/oriel/accelerator/gpu.h"

void oriel_gpu_init(void)
{
    if (oriel_settings.gpu) {
        oriel_gpu_start(oriel_compat_accelerator());
    } else {
        oriel_gpu_ignore();
    }
}

int oriel_gpu_describe(const oriel_window_t *window, oriel_region_t *region)
{
    const char *defect = NULL;
    int refusal = window->dynamic ? MPI_ERR_RMA_ATTACH : MPI_ERR_WIN;
    oriel_whereabouts_t whereabouts = oriel_gpu_whereabouts(region->base, region->length, &defect);
    if (whereabouts == ORIEL_OUT_OF_REACH) {
        return oriel_fail(window->win, refusal,
                          "Neither the processor nor a GPU can reach all of the %" PRIu64
                          " bytes at 0x%" PRIx64 ": %s.",
                          region->length, region->base, defect);
    }
    if (whereabouts == ORIEL_PARTLY_ON_GPU) {
        return oriel_fail(window->win, refusal,
                          "Only a part of the %" PRIu64 " bytes at 0x%" PRIx64
                          " is GPU memory: they run past an end of its allocation.",
                          region->length, region->base);
    }
    if (whereabouts == ORIEL_ALL_ON_GPU) {
        region->descriptor = oriel_descriptor_make(ORIEL_SEGMENT_GPU, 0);
    }
    return MPI_SUCCESS;
}

int oriel_gpu_refuse(const oriel_window_t *window, const oriel_region_t *region)
{
    return oriel_fail(window->win, MPI_ERR_RMA_ATTACH,
                      "No route serves the %" PRIu64 " bytes of GPU memory at 0x%" PRIx64
                      ": the network cannot register them, and osc_rdma_link=nic rules out "
                      "messages.",
                      region->length, region->base);
}

int oriel_gpu_take_memory(oriel_module_t *module, const void *base, uint64_t size)
{
    oriel_window_t *window = &module->window;
    oriel_region_t region = {.base = oriel_address(base), .length = size};
    int error = size != 0 ? oriel_gpu_describe(window, &region) : MPI_SUCCESS;
    window->is_on_gpu = oriel_region_is_on_gpu(&region);
    if (window->is_on_gpu && window->neighbor_count > 1) {
        oriel_gpu_exports_add(&window->gpu_exports, module->control, window->self->peer, region);
    }
    return error;
}

static void read_value(unsigned char *value, const void *from, size_t size)
{
    oriel_buffer_t buffer = oriel_buffer_of(oriel_address(from), size);
    oriel_gpu_allocation_t adopted;
    oriel_cursor_t cursor;
    (void) oriel_gpu_holds_any(&buffer, &adopted);
    oriel_cursor_start(&cursor, &buffer);
    oriel_gpu_pack(&cursor, value, size);
}

int oriel_gpu_read_pair(ompi_win_t *win, unsigned char *values, const void *first,
                        const void *second, size_t size)
{
    oriel_enter();
    /* The driver may have just been loaded. */
    (void) oriel_gpu_is_present();
    read_value(values, first, size);
    read_value(values + size, second, size);
    int error = oriel_gpu_report(win, oriel_gpu_finish());
    oriel_leave();
    return error;
}
