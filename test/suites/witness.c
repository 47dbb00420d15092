/* Preloaded into other projects' tests: ends the job unless Oriel made each of its windows, and
 * says so at the first, which shows that it was loaded. A benchmark sets FIRST_WINDOWS, since
 * asking would add to the time of making a window. */
#include <limits.h>
#include <mpi.h>
#include <stdatomic.h>
#include <stdio.h>

#ifndef FIRST_WINDOWS
#define FIRST_WINDOWS LONG_MAX
#endif

static int witness(int error, const MPI_Win *win)
{
    static atomic_flag has_spoken = ATOMIC_FLAG_INIT;
    static atomic_long windows;
    if (error != MPI_SUCCESS || windows++ >= FIRST_WINDOWS) {
        return error;
    }
    MPI_Info info;
    int length;
    int found;
    PMPI_Win_get_info(*win, &info);
    PMPI_Info_get_valuelen(info, "oriel_version", &length, &found);
    PMPI_Info_free(&info);
    if (!found) {
        (void) fputs("witness: another component made a window\n", stderr);
        PMPI_Abort(MPI_COMM_WORLD, 1);
    } else if (!atomic_flag_test_and_set(&has_spoken)) {
        (void) fputs("witness: Oriel made a window\n", stderr);
    }
    return error;
}

int MPI_Win_create(void *base, MPI_Aint size, int disp_unit, MPI_Info info, MPI_Comm comm,
                   MPI_Win *win)
{
    return witness(PMPI_Win_create(base, size, disp_unit, info, comm, win), win);
}

int MPI_Win_allocate(MPI_Aint size, int disp_unit, MPI_Info info, MPI_Comm comm, void *baseptr,
                     MPI_Win *win)
{
    return witness(PMPI_Win_allocate(size, disp_unit, info, comm, baseptr, win), win);
}

int MPI_Win_allocate_shared(MPI_Aint size, int disp_unit, MPI_Info info, MPI_Comm comm,
                            void *baseptr, MPI_Win *win)
{
    return witness(PMPI_Win_allocate_shared(size, disp_unit, info, comm, baseptr, win), win);
}

int MPI_Win_create_dynamic(MPI_Info info, MPI_Comm comm, MPI_Win *win)
{
    return witness(PMPI_Win_create_dynamic(info, comm, win), win);
}
