/* Two threads of rank 0 issue operations at once, each on a word of its own at rank 1, and each
 * followed by a flush. The figure is the time per operation of both together. See bench.h.
 */
#include <pthread.h>

#include "bench.h"

enum { ORIGIN = 0, TARGET = 1, THREADS = 2, WORDS_APART = 512 };

typedef struct {
    _Alignas(128) int64_t calls;
    MPI_Aint at;
    long steps;
} worker_t;

static int rank, fetching;
static window_t window;
static worker_t workers[THREADS];

static void *work(void *argument)
{
    worker_t *worker = argument;
    for (long i = 0; i < worker->steps; i++) {
        int64_t one = 1, old = -1;
        worker->calls++;
        if (fetching) {
            MPI_Fetch_and_op(&one, &old, MPI_INT64_T, TARGET, worker->at, MPI_SUM, window.win);
        } else {
            MPI_Put(&worker->calls, 1, MPI_INT64_T, TARGET, worker->at, 1, MPI_INT64_T, window.win);
        }
        MPI_Win_flush(TARGET, window.win);
        expect(!fetching || old == worker->calls - 1, "fetched value");
    }
    return NULL;
}

static double batch(long steps)
{
    for (int i = 0; i < THREADS; i++) {
        workers[i].steps = steps;
        workers[i].calls += rank == ORIGIN ? 0 : steps;
    }
    MPI_Barrier(MPI_COMM_WORLD);
    double start = now();
    if (rank == ORIGIN) {
        pthread_t second;
        expect(pthread_create(&second, NULL, work, &workers[1]) == 0, "no second thread");
        work(&workers[0]);
        pthread_join(second, NULL);
    }
    return agreed_seconds_since(start);
}

int main(int argc, char **argv)
{
    fetching = argc > 1 && !strcmp(argv[1], "threads_fetch_add");
    if (argc < 2 || !(fetching || !strcmp(argv[1], "threads_put"))) {
        usage("threads_put|threads_fetch_add");
    }
    read_arguments(argc, argv, 0);

    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    expect(provided == MPI_THREAD_MULTIPLE, "no MPI_THREAD_MULTIPLE");
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    window = window_open(MPI_COMM_WORLD, 8 * THREADS * WORDS_APART);
    for (int i = 0; i < THREADS; i++) {
        workers[i].at = window.bases[TARGET] + 8 * i * WORDS_APART;
    }

    MPI_Win_lock_all(0, window.win);
    figure_t figure = time_steps(batch, NULL, 2 * BATCH_SECONDS);
    MPI_Win_sync(window.win);
    for (int i = 0; rank == TARGET && i < THREADS; i++) {
        expect(window.words[i * WORDS_APART] == workers[i].calls, "a thread's word");
    }
    MPI_Win_unlock_all(window.win);

    figure.seconds /= THREADS;
    report(argv[1], figure);
    window_close(&window);
    MPI_Finalize();
    return 0;
}
