/* Half the round trip of an 8-byte message, while N windows that have been used lie idle. The
 * baseline is the same with no window. See bench.h.
 */
#include "bench.h"

enum { MOST_WINDOWS = 64 };

static int rank;
static long idle_windows;

static double exchange(long steps)
{
    MPI_Barrier(MPI_COMM_WORLD);
    double start = now();
    for (int64_t i = 0; i < steps; i++) {
        int64_t received = -1;
        if (rank == 0) {
            MPI_Send(&i, 1, MPI_INT64_T, 1, 0, MPI_COMM_WORLD);
        }
        MPI_Recv(&received, 1, MPI_INT64_T, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (rank == 1) {
            MPI_Send(&received, 1, MPI_INT64_T, 0, 0, MPI_COMM_WORLD);
        }
        expect(received == i, "the message");
    }
    return agreed_seconds_since(start);
}

static void use_once(const window_t *window)
{
    int64_t mark = 1 + rank;
    MPI_Win_fence(0, window->win);
    MPI_Put(&mark, 1, MPI_INT64_T, 1 - rank, window->bases[1 - rank], 1, MPI_INT64_T, window->win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window->win);
    expect(window->words[0] == 2 - rank, "the put");
}

static double exchange_beside_windows(long steps)
{
    window_t windows[MOST_WINDOWS];
    const long count = idle_windows;
    for (long i = 0; i < count; i++) {
        windows[i] = window_open(MPI_COMM_WORLD, 64);
        use_once(&windows[i]);
    }
    double seconds = exchange(steps);
    for (long i = 0; i < count; i++) {
        window_close(&windows[i]);
    }
    return seconds;
}

int main(int argc, char **argv)
{
    idle_windows = read_arguments(argc, argv, 4);
    if (argc < 2 || strcmp(argv[1], "ping_pong") != 0 || idle_windows > MOST_WINDOWS) {
        usage("ping_pong");
    }

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    figure_t figure = time_steps(exchange_beside_windows, exchange, BATCH_SECONDS / 2);
    figure.seconds /= 2;
    report(argv[1], figure);
    MPI_Finalize();
    return 0;
}
