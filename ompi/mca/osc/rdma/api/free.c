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
#include "opal/mca/common/oriel/heap.h"
#include "opal/mca/common/oriel/host/mpi/startup.h"

void oriel_module_destroy(oriel_module_t *module)
{
    oriel_partners_clear(&module->started);
    oriel_partners_clear(&module->posted);
    oriel_window_close(&module->window);

    oriel_table_destroy(module->empty_table);
    oriel_heap_free(&oriel_control_arena, module->empty_head);
    oriel_heap_free(&oriel_control_arena, module->control);
    oriel_heap_free(&oriel_window_pool, module->pool_memory);
    free(module->heap_memory);
    free(module);
}

/* Even when the free fails, the host drops the window's info and its Fortran handle, and then calls
 * its error handler. This stand-in handler puts things back before the real one runs. */
static void restore_window(MPI_Win *handle, int *error, ...)
{
    ompi_win_t *win = *handle;
    oriel_module_t *module = oriel_module_of(win);
    win->w_f_to_c_index = module->refused_free.fortran_handle;
    win->error_handler = module->refused_free.handler;
    ompi_errhandler_invoke(win->error_handler, win, win->errhandler_type, *error, "MPI_Win_free");
}

static void keep_window_whole(ompi_win_t *win)
{
    static ompi_errhandler_t stand_in = {.eh_lang = OMPI_ERRHANDLER_LANG_C,
                                         .eh_win_fn = restore_window};
    oriel_module_t *module = oriel_module_of(win);
    module->refused_free.fortran_handle = win->w_f_to_c_index;
    module->refused_free.handler = win->error_handler;
    win->w_f_to_c_index = -1;
    win->error_handler = &stand_in;
    OBJ_RETAIN(win->super.s_info);
}

static void let_go_of(ompi_win_t *win)
{
    ((opal_object_t *) win)->obj_class = OBJ_CLASS(ompi_win_t);
    oriel_info_unsubscribe(win);
    oriel_ledger_strike(oriel_module_of(win));
}

/* The host destroys a window without freeing it if it runs out of memory just after making it. The
 * module stays, since neighbors may use its memory, but serves no message: that would need the
 * window. */
static void on_abandoned(ompi_win_t *win)
{
    oriel_enter();
    oriel_message_stop_listening(&oriel_module_of(win)->window);
    let_go_of(win);
    oriel_leave();
}

void oriel_free_watch(ompi_win_t *win)
{
    typedef ompi_win_t oriel_watched_win_t;
    static OBJ_CLASS_INSTANCE(oriel_watched_win_t, ompi_win_t, NULL, on_abandoned);
    opal_class_initialize(OBJ_CLASS(oriel_watched_win_t));
    ((opal_object_t *) win)->obj_class = OBJ_CLASS(oriel_watched_win_t);
}

int oriel_free(ompi_win_t *win)
{
    oriel_module_t *module = oriel_module_of(win);
    int error = MPI_SUCCESS;
    oriel_enter();
    if (oriel_host_is_closing()) {
        /* Left open by the program. All ranks are past the host's last barrier. */
        oriel_message_finalize();
        oriel_progress_stop();
    } else if (oriel_access_is_open(module) || module->exposed) {
        error = oriel_fail_epoch(module, "MPI_Win_free");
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
        let_go_of(win);
        oriel_module_destroy(module);
    }
    oriel_leave();
    return error;
}
