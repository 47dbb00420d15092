/* GPU memory among the arguments of MPI calls, and in windows. */
#include <inttypes.h>

#include "ompi/mca/osc/rdma/accelerator/accelerator.h"
#include "ompi/mca/osc/rdma/accelerator/copy.h"
#include "ompi/mca/osc/rdma/accelerator/exports.h"
#include "ompi/mca/osc/rdma/transport/window.h"

void oriel_accelerator_init(void)
{
    if (oriel_settings.gpu) {
        oriel_gpu_start(oriel_compat_accelerator());
    } else {
        oriel_gpu_ignore();
    }
}

int oriel_accelerator_describe(const oriel_window_t *window, oriel_region_t *region)
{
    if (!oriel_gpu_is_present()) {
        return MPI_SUCCESS;
    }
    const char *defect = NULL;
    int refusal = window->dynamic ? MPI_ERR_RMA_ATTACH : MPI_ERR_WIN;
    oriel_mutex_lock(&oriel_gpu_mutex);
    oriel_whereabouts_t whereabouts = oriel_gpu_whereabouts(region->base, region->length, &defect);
    oriel_mutex_unlock(&oriel_gpu_mutex);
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

void oriel_accelerator_export(oriel_window_t *window, oriel_control_t *control,
                              oriel_region_t region)
{
    if (oriel_region_is_on_gpu(&region) && window->local_count > 1) {
        oriel_mutex_lock(&oriel_gpu_mutex);
        oriel_gpu_exports_add(&window->gpu_exports, control, window->self->proc, region);
        oriel_mutex_unlock(&oriel_gpu_mutex);
    }
}

void oriel_accelerator_unexport(oriel_window_t *window, uint64_t base)
{
    if (ORIEL_LOAD(window->self->control->gpu_exports) != 0) {
        oriel_mutex_lock(&oriel_gpu_mutex);
        oriel_gpu_exports_remove(window->gpu_exports, base);
        oriel_mutex_unlock(&oriel_gpu_mutex);
    }
}

void oriel_accelerator_close(oriel_window_t *window)
{
    oriel_flush_gpu_copies(window);
    oriel_gpu_exports_destroy(window->gpu_exports);
}

/* A NIC would overtake the program's own copies to a window, unless they are synchronous. */
bool oriel_accelerator_lets_nic_in(uint64_t address, uint64_t length, bool is_window)
{
    oriel_gpu_allocation_t allocation;
    return oriel_gpu_is_shareable(address, length, &allocation)
           && (!is_window || allocation.syncs_memops);
}

static void read_value(unsigned char *value, const void *from, size_t size)
{
    oriel_buffer_t buffer = oriel_buffer_of(oriel_address(from), size);
    oriel_gpu_allocation_t allocation;
    oriel_cursor_t cursor;
    (void) oriel_gpu_holds_any(&buffer, &allocation);
    oriel_cursor_start(&cursor, &buffer);
    oriel_gpu_pack(&cursor, value, size);
}

int oriel_accelerator_read_pair(struct ompi_win_t *win, unsigned char *values, const void *first,
                                const void *second, size_t size)
{
    oriel_mutex_lock(&oriel_gpu_mutex);
    /* The driver may have just been loaded. */
    (void) oriel_gpu_is_present();
    read_value(values, first, size);
    read_value(values + size, second, size);
    int error = oriel_gpu_report(win, oriel_gpu_finish());
    oriel_mutex_unlock(&oriel_gpu_mutex);
    return error;
}
