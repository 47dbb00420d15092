/* Puts a word through a window of each flavor. Rank 0 prints who served them. */
#include <mpi.h>
#include <stdio.h>

static int rank, ranks;

/* Frees the window. Returns whether it was Oriel's. */
static int try_window(MPI_Win window, int *word, MPI_Aint displacement)
{
    int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks, length, is_oriel;
    MPI_Aint theirs;
    MPI_Info info;
    *word = -1;
    MPI_Sendrecv(&displacement, 1, MPI_AINT, previous, 0, &theirs, 1, MPI_AINT, next, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Win_fence(0, window);
    MPI_Put(&rank, 1, MPI_INT, next, theirs, 1, MPI_INT, window);
    MPI_Win_fence(0, window);
    if (*word != previous) {
        printf("rank %d has %d, not %d\n", rank, *word, previous);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    MPI_Win_get_info(window, &info);
    MPI_Info_get_valuelen(info, "oriel_version", &length, &is_oriel);
    MPI_Info_free(&info);
    MPI_Win_free(&window);
    return is_oriel;
}

int main(int argc, char **argv)
{
    int *word, *memory, by_oriel = 0, provided;
    MPI_Aint address;
    MPI_Win window;
    /* With an argument, the tool interface opens the components first, in another order. */
    if (argc > 1) {
        MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    }
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Alloc_mem(sizeof *memory, MPI_INFO_NULL, &memory);

    MPI_Win_allocate(sizeof *word, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &word, &window);
    by_oriel += try_window(window, word, 0);
    MPI_Win_allocate_shared(sizeof *word, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &word, &window);
    by_oriel += try_window(window, word, 0);
    MPI_Win_create(memory, sizeof *memory, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    by_oriel += try_window(window, memory, 0);
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_attach(window, memory, sizeof *memory);
    MPI_Get_address(memory, &address);
    by_oriel += try_window(window, memory, address);

    if (rank == 0) {
        printf("%d windows by Oriel, %d by the host\n", by_oriel, 4 - by_oriel);
    }
    MPI_Free_mem(memory);
    MPI_Finalize();
    return 0;
}
