/* Nanoseconds for an 8-byte put and its flush from rank 0 to rank 1, in a dynamic window that
 * further ranks may join. Those sleep meanwhile, to leave the cores to the pair.
 *
 *   neighbor_put [alloc_mem|malloc]
 */
#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ROUNDS = 21, PUTS = 50000 };

static int compare(const void *left, const void *right)
{
    double difference = *(const double *) left - *(const double *) right;
    return (difference > 0) - (difference < 0);
}

static double median_ns(MPI_Win win, MPI_Aint address)
{
    double seconds[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        double start = MPI_Wtime();
        for (int64_t value = 1; value <= PUTS; value++) {
            MPI_Put(&value, 1, MPI_INT64_T, 1, address, 1, MPI_INT64_T, win);
            MPI_Win_flush(1, win);
        }
        seconds[round] = MPI_Wtime() - start;
    }
    qsort(seconds, ROUNDS, sizeof *seconds, compare);
    return seconds[ROUNDS / 2] / PUTS * 1e9;
}

static void barrier(bool asleep)
{
    MPI_Request request;
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    for (int done = 0; asleep && !done; usleep(20 * 1000)) {
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Win win;
    MPI_Aint address;
    bool pooled = argc < 2 || strcmp(argv[1], "malloc") != 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int64_t *from_pool;
    int64_t *from_heap = malloc(sizeof *from_heap);
    MPI_Alloc_mem(sizeof *from_pool, MPI_INFO_NULL, &from_pool);
    int64_t *word = pooled ? from_pool : from_heap;
    *word = 0;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_attach(win, word, sizeof *word);
    MPI_Get_address(word, &address);
    MPI_Bcast(&address, 1, MPI_AINT, 1, MPI_COMM_WORLD);
    /* Opens the connections to the other host, which are what slows the host's progress. */
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);

    MPI_Win_lock_all(0, win);
    if (rank == 0) {
        printf("neighbor_put %.1f\n", median_ns(win, address));
    }
    barrier(rank > 1);
    MPI_Win_unlock_all(win);
    bool wrong = rank == 1 && *word != PUTS;
    MPI_Win_free(&win);
    MPI_Free_mem(from_pool);
    free(from_heap);
    MPI_Finalize();
    return wrong;
}
