/* MPI_Win_flush_all with nothing to complete, after rank 0 has put to every rank once. The baseline
 * is the same on a window of the first two ranks. See bench.h.
 */
#include "bench.h"

enum { ORIGIN = 0 };

static window_t everyone, pair;

static void put_to_all(const window_t *window, int ranks)
{
    static const int64_t mark = 7;
    for (int target = 0; target < ranks; target++) {
        MPI_Put(&mark, 1, MPI_INT64_T, target, window->bases[target], 1, MPI_INT64_T, window->win);
    }
    MPI_Win_flush_all(window->win);
}

static double flush(MPI_Win win, long steps)
{
    double start = now();
    for (long i = 0; i < steps; i++) {
        MPI_Win_flush_all(win);
    }
    return now() - start;
}

static double flush_everyone(long steps)
{
    return flush(everyone.win, steps);
}

static double flush_pair(long steps)
{
    return flush(pair.win, steps);
}

/* The bystanders doze, which leaves the cores to the pair. */
static void wait_for_origin(int dozing)
{
    MPI_Request request;
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    for (int done = 0; !done;) {
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        if (dozing) {
            nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL);
        }
    }
}

int main(int argc, char **argv)
{
    if (argc < 2 || strcmp(argv[1], "idle_flush") != 0) {
        usage("idle_flush");
    }
    read_arguments(argc, argv, 0);

    int rank, ranks;
    MPI_Comm part;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int bystander = rank >= 2;
    MPI_Comm_split(MPI_COMM_WORLD, bystander, rank, &part);
    everyone = window_open(MPI_COMM_WORLD, 64);
    if (!bystander) {
        pair = window_open(part, 64);
    }

    figure_t figure = {0};
    if (rank == ORIGIN) {
        MPI_Win_lock_all(0, everyone.win);
        MPI_Win_lock_all(0, pair.win);
        put_to_all(&everyone, ranks);
        put_to_all(&pair, 2);
        figure = time_steps(flush_everyone, flush_pair, BATCH_SECONDS / 2);
        MPI_Win_unlock_all(pair.win);
        MPI_Win_unlock_all(everyone.win);
    }
    wait_for_origin(bystander);
    MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, everyone.win);
    expect(everyone.words[0] == 7, "the put");
    MPI_Win_unlock(rank, everyone.win);

    report(argv[1], figure);
    if (!bystander) {
        window_close(&pair);
    }
    window_close(&everyone);
    MPI_Comm_free(&part);
    MPI_Finalize();
    return 0;
}
