/* Peak resident growth, in KiB, while ten million 8-byte puts go to rank 0 without a flush.
 *
 *   flood_bytes one   they come from the last rank
 *   flood_bytes all   from each other rank, and rank 0 stays out of MPI at first
 */
#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { PUTS = 10 * 1000 * 1000 };

static long status_kib(const char *field)
{
    char line[256];
    long kib = 0;
    FILE *file = fopen("/proc/self/status", "r");
    if (file == NULL) {
        abort();
    }
    while (fgets(line, sizeof line, file) != NULL) {
        if (strncmp(line, field, strlen(field)) == 0) {
            kib = strtol(line + strlen(field), NULL, 10);
        }
    }
    fclose(file);
    return kib;
}

int main(int argc, char **argv)
{
    int rank;
    int ranks;
    int64_t *words;
    MPI_Win win;
    bool all = argc > 1 && strcmp(argv[1], "all") == 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Win_allocate(ranks * sizeof *words, sizeof *words, MPI_INFO_NULL, MPI_COMM_WORLD, &words,
                     &win);
    memset(words, 0, ranks * sizeof *words);
    MPI_Barrier(MPI_COMM_WORLD);

    const int64_t one = 1;
    bool floods = all ? rank != 0 : rank == ranks - 1;
    long before = status_kib("VmRSS:");
    MPI_Win_lock_all(0, win);
    if (all && rank == 0) {
        usleep(500 * 1000);
    }
    for (int i = 0; floods && i < PUTS; i++) {
        MPI_Put(&one, 1, MPI_INT64_T, 0, rank, 1, MPI_INT64_T, win);
    }
    MPI_Win_unlock_all(win);
    MPI_Barrier(MPI_COMM_WORLD);
    long growth = status_kib("VmHWM:") - before;

    long at_origins = 0;
    MPI_Reduce(&(long){floods ? growth : 0}, &at_origins, 1, MPI_LONG, MPI_MAX, 0, MPI_COMM_WORLD);
    if (rank == 0) {
        printf("flood_bytes origin %ld KiB, target %ld KiB\n", at_origins, growth);
    }
    bool wrong = rank == 0 && words[ranks - 1] != one;
    MPI_Win_free(&win);
    MPI_Finalize();
    return wrong;
}
