/* Freeing a window. */
#include <stdlib.h>

#include "ompi/errhandler/errhandler.h"

#include "ompi/mca/osc/rdma/api/calls.h"
#include "ompi/mca/osc/rdma/api/epoch.h"
#include "ompi/mca/osc/rdma/api/info.h"
#include "ompi/mca/osc/rdma/api/ledger.h"
#include "ompi/mca/osc/rdma/link/message/message.h"
#include "ompi/mca/osc/rdma/link/nic/nic.h"
#include "ompi/mca/osc/rdma/link/node/gpu.h"
#include "opal/mca/common/oriel/alloc/heap.h"
#include "ompi/mca/osc/rdma/compat/startup.h"

void oriel_module_destroy(oriel_module_t *module)
{
    oriel_partners_clear(&module->started);
    oriel_partners_clear(&module->posted);
    free(module->lock_modes);
    oriel_window_close(&module->window);

    oriel_table_destroy(module->empty_table);
    oriel_heap_free(&oriel_control_arena, module->empty_head);
    oriel_heap_free(&oriel_control_arena, module->control);
    oriel_heap_free(&oriel_window_pool, module->pool_memory);
    free(module->heap_memory);
    free(module);
}

static void restore_window(MPI_Win *handle, int *error, ...)
{
    ompi_win_t *win = *handle;
    oriel_module_t *module = oriel_module_of(win);
    PMPI_Errhandler_free(&win->error_handler);
    win->w_f_to_c_index = module->refused_free.fortran_handle;
    win->error_handler = module->refused_free.handler;
    ompi_errhandler_invoke(win->error_handler, win, win->errhandler_type, *error, "MPI_Win_free");
}

/* Even when the free fails, the host drops the window's info and its Fortran handle, without which
 * a Fortran program could not unlock the window and free it again. The handle is hidden from the
 * host meanwhile. Only the error handler runs between that and the program, so one of Oriel's goes
 * first and puts the handle back. Without memory for it, the handle is lost. */
static void keep_window_whole(ompi_win_t *win)
{
    oriel_module_t *module = oriel_module_of(win);
    module->refused_free.fortran_handle = win->w_f_to_c_index;
    module->refused_free.handler = win->error_handler;
    OBJ_RETAIN(win->super.s_info);
    MPI_Errhandler restorer = MPI_ERRHANDLER_NULL;
    if (PMPI_Win_create_errhandler(restore_window, &restorer) == MPI_SUCCESS) {
        win->error_handler = restorer;
    } else {
        opal_pointer_array_set_item(&ompi_mpi_windows, win->w_f_to_c_index, NULL);
    }
    win->w_f_to_c_index = -1;
}

/* The host releases a window without freeing it if it runs out of memory just after making it.
 * Other ranks may use it all the same, so the module holds a reference. */
void oriel_free_watch(ompi_win_t *win)
{
    OBJ_RETAIN(win);
}

/* The stock components free a window in any epoch. Other ranks may wait for this one's locks or its
 * MPI_Win_complete. An exposure needs no end: the barrier of the free completes all operations. */
static int end_epochs(oriel_module_t *module)
{
    if (!oriel_access_is_open(module) && !module->exposed && !module->start_is_set_aside) {
        return MPI_SUCCESS;
    }
    int error = oriel_wrong_epoch(module, "MPI_Win_free", true);
    if (error != MPI_SUCCESS) {
        return error;
    }
    if (oriel_is_passive(module)) {
        oriel_release_locks(module);
    }
    oriel_set_active_epoch_aside(module);
    oriel_complete_set_aside(module);
    return oriel_errors_take(&module->window.errors);
}

int oriel_free(ompi_win_t *win)
{
    oriel_module_t *module = oriel_module_of(win);
    int error = MPI_SUCCESS;
    oriel_enter();
    if (oriel_compat_is_closing()) {
        /* Left open by the program. All ranks are past the host's last barrier. */
        oriel_message_finalize();
        oriel_progress_stop();
    } else if ((error = end_epochs(module)) != MPI_SUCCESS) {
        keep_window_whole(win);
    } else {
        oriel_node_gpu_quiesce(&module->window);
        oriel_nic_quiesce(&module->window);
        /* A neighbor's channel must be adopted while it lives, and one of another job may soon
         * exit. */
        oriel_progress_now();
        oriel_barrier(module);
        oriel_progress_now();
    }
    if (error == MPI_SUCCESS) {
        oriel_info_unsubscribe(win);
        oriel_ledger_strike(module);
        oriel_module_destroy(module);
        OBJ_RELEASE(win);
    }
    oriel_leave();
    return error;
}
