/* Keeping a window usable after MPI_Win_free has refused it.
 *
 * Even when the free fails, the host drops the window's info and its Fortran handle, without which
 * a Fortran program could not unlock the window and free it again. The handle is hidden from the
 * host meanwhile. Only the error handler runs between that and the program, so one of Oriel's goes
 * first and puts the handle back. Without memory for it, the handle is lost.
 */
#ifndef ORIEL_OSC_COMPAT_REFUSED_FREE_H
#define ORIEL_OSC_COMPAT_REFUSED_FREE_H

#include "ompi_config.h"

#include "ompi/errhandler/errhandler.h"
#include "ompi/win/win.h"

static _Thread_local struct {
    int fortran_handle;
    ompi_errhandler_t *handler;
} oriel_refused_free;

static void oriel_compat_restore_window(MPI_Win *handle, int *error, ...)
{
    ompi_win_t *win = *handle;
    PMPI_Errhandler_free(&win->error_handler);
    win->w_f_to_c_index = oriel_refused_free.fortran_handle;
    win->error_handler = oriel_refused_free.handler;
    ompi_errhandler_invoke(win->error_handler, win, win->errhandler_type, *error, "MPI_Win_free");
}

static inline void oriel_compat_keep_window_whole(ompi_win_t *win)
{
    oriel_refused_free.fortran_handle = win->w_f_to_c_index;
    oriel_refused_free.handler = win->error_handler;
    OBJ_RETAIN(win->super.s_info);
    MPI_Errhandler restorer = MPI_ERRHANDLER_NULL;
    if (PMPI_Win_create_errhandler(oriel_compat_restore_window, &restorer) == MPI_SUCCESS) {
        win->error_handler = restorer;
    } else {
        opal_pointer_array_set_item(&ompi_mpi_windows, win->w_f_to_c_index, NULL);
    }
    win->w_f_to_c_index = -1;
}

#endif /* ORIEL_OSC_COMPAT_REFUSED_FREE_H */
