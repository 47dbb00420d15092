/* Rank 0 allocates N bytes, writes them all and frees them, while a window exists. The baseline is
 * the same with malloc and free. See bench.h.
 */
#include "bench.h"

static size_t bytes;

static double cycle(void *(*take)(size_t), void (*give_back)(void *), long steps)
{
    double start = now();
    for (long i = 0; i < steps; i++) {
        /* Volatile, or the compiler would drop the block together with its writes. */
        unsigned char *volatile block = take(bytes);
        expect(block != NULL, "out of memory");
        memset(block, (unsigned char) i, bytes);
        expect(block[bytes - 1] == (unsigned char) i, "the block's last byte");
        give_back(block);
    }
    return now() - start;
}

static double chosen_memory(long steps)
{
    return cycle(allocate, release, steps);
}

static double c_library(long steps)
{
    return cycle(malloc, free, steps);
}

int main(int argc, char **argv)
{
    long n = read_arguments(argc, argv, 64);
    if (argc < 2 || strcmp(argv[1], "alloc_free") != 0 || n < 1) {
        usage("alloc_free");
    }
    bytes = (size_t) n;

    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    window_t window = window_open(MPI_COMM_WORLD, 64);
    figure_t figure = {0};
    if (rank == 0) {
        figure = time_steps(chosen_memory, c_library, BATCH_SECONDS / 2);
    }
    report(argv[1], figure);
    window_close(&window);
    MPI_Finalize();
    return 0;
}
