/* Each rank prints who serves its window. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    MPI_Win window;
    MPI_Info info;
    int length, is_oriel;
    MPI_Init(&argc, &argv);
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_get_info(window, &info);
    MPI_Info_get_valuelen(info, "oriel_version", &length, &is_oriel);
    printf("served by %s\n", is_oriel ? "Oriel" : "the host");
    MPI_Info_free(&info);
    MPI_Win_free(&window);
    MPI_Finalize();
    return 0;
}
