/* Puts between two ranks, into one window after another. The last is on a new mapping. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

enum { SIZE = 64 << 10, ROUNDS = 4 };

static void *map_at(void *address)
{
    return mmap(address, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static int exchange(int rank, char *memory, char value)
{
    static char source[SIZE];
    MPI_Win win;
    memset(source, value, SIZE);
    MPI_Win_create(memory, SIZE, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_fence(0, win);
    MPI_Put(source, SIZE, MPI_CHAR, 1 - rank, 0, SIZE, MPI_CHAR, win);
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);
    return memcmp(memory, source, SIZE) == 0;
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    char *memory = map_at(NULL);
    for (int round = 1; round <= ROUNDS; round++) {
        if (round == ROUNDS) {
            munmap(memory, SIZE);
            memory = map_at(memory);
        }
        if (memory == MAP_FAILED || !exchange(rank, memory, (char) round)) {
            fprintf(stderr, "round %d failed\n", round);
            MPI_Abort(MPI_COMM_WORLD, 1);
        }
    }
    return MPI_Finalize();
}
