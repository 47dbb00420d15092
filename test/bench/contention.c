/* Every rank increments one word of rank 0: `counter` by a fetch-and-add, `lock` by a get and a put
 * under the exclusive lock. The figure is the time per increment of all together. See bench.h.
 */
#include "bench.h"

enum { OWNER = 0 };

static int locking;
static window_t window;
static int64_t calls, last_seen = -1;

static int64_t fetch_and_add(void)
{
    int64_t one = 1, old;
    MPI_Fetch_and_op(&one, &old, MPI_INT64_T, OWNER, window.bases[OWNER], MPI_SUM, window.win);
    MPI_Win_flush(OWNER, window.win);
    return old;
}

static int64_t add_under_lock(void)
{
    int64_t old;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, OWNER, 0, window.win);
    MPI_Get(&old, 1, MPI_INT64_T, OWNER, window.bases[OWNER], 1, MPI_INT64_T, window.win);
    MPI_Win_flush(OWNER, window.win);
    int64_t next = old + 1;
    MPI_Put(&next, 1, MPI_INT64_T, OWNER, window.bases[OWNER], 1, MPI_INT64_T, window.win);
    MPI_Win_unlock(OWNER, window.win);
    return old;
}

/* Ranks leave a barrier a time slice apart, so the clock starts before it. */
static double batch(long steps)
{
    double start = now();
    MPI_Barrier(MPI_COMM_WORLD);
    for (long i = 0; i < steps; i++) {
        int64_t seen = locking ? add_under_lock() : fetch_and_add();
        expect(seen > last_seen, "the counter went back");
        last_seen = seen;
    }
    calls += steps;
    MPI_Barrier(MPI_COMM_WORLD);
    return agreed_seconds_since(start);
}

int main(int argc, char **argv)
{
    locking = argc > 1 && !strcmp(argv[1], "lock");
    if (argc < 2 || !(locking || !strcmp(argv[1], "counter"))) {
        usage("counter|lock");
    }
    read_arguments(argc, argv, 0);

    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    window = window_open(MPI_COMM_WORLD, 64);

    if (!locking) {
        MPI_Win_lock_all(0, window.win);
    }
    /* Batches span many time slices, so that ranks are preempted in the middle of operations. */
    figure_t figure = time_steps(batch, NULL, 4 * BATCH_SECONDS);
    if (!locking) {
        MPI_Win_unlock_all(window.win);
    }
    if (rank == OWNER) {
        MPI_Win_lock(MPI_LOCK_SHARED, OWNER, 0, window.win);
        expect(window.words[0] == calls * ranks, "an increment was lost");
        MPI_Win_unlock(OWNER, window.win);
    }

    figure.seconds /= ranks;
    report(argv[1], figure);
    window_close(&window);
    MPI_Finalize();
    return 0;
}
