/* N bytes moved by the accumulate calls, as ARMCI-MPI moves them, and a flush. `replace` has a put
 * as its baseline and `no_op` a get; in `replace_self` and `no_op_self` rank 0 is its own target.
 * See bench.h.
 */
#include "bench.h"

enum { ORIGIN = 0 };

static int rank, target, writing, bytes, words;
static window_t window;
static int64_t *local, calls;

static void move(int atomic, MPI_Aint at)
{
    if (writing && atomic) {
        MPI_Accumulate(local, bytes, MPI_BYTE, target, at, bytes, MPI_BYTE, MPI_REPLACE,
                       window.win);
    } else if (writing) {
        MPI_Put(local, bytes, MPI_BYTE, target, at, bytes, MPI_BYTE, window.win);
    } else if (atomic) {
        MPI_Get_accumulate(NULL, 0, MPI_BYTE, local, bytes, MPI_BYTE, target, at, bytes, MPI_BYTE,
                           MPI_NO_OP, window.win);
    } else {
        MPI_Get(local, bytes, MPI_BYTE, target, at, bytes, MPI_BYTE, window.win);
    }
    MPI_Win_flush(target, window.win);
}

static double batch(int atomic, long steps)
{
    MPI_Barrier(MPI_COMM_WORLD);
    double start = now();
    for (long i = 1; rank == ORIGIN && i <= steps; i++) {
        local[words - 1] = calls + i;
        move(atomic, window.bases[target]);
        expect(writing || local[words - 1] == -words, "what was read");
    }
    double seconds = agreed_seconds_since(start);
    calls += steps;
    MPI_Win_sync(window.win);
    expect(!writing || rank != target || window.words[words - 1] == calls, "what was written");
    return seconds;
}

static double atomic_batch(long steps)
{
    return batch(1, steps);
}

static double plain_batch(long steps)
{
    return batch(0, steps);
}

int main(int argc, char **argv)
{
    const char *name = argc > 1 ? argv[1] : "";
    writing = !strcmp(name, "replace") || !strcmp(name, "replace_self");
    words = (int) (read_arguments(argc, argv, 8) / 8);
    if (words < 1 || !(writing || !strcmp(name, "no_op") || !strcmp(name, "no_op_self"))) {
        usage("replace|no_op|replace_self|no_op_self");
    }
    bytes = 8 * words;
    target = strstr(name, "_self") ? ORIGIN : 1;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    window = window_open(MPI_COMM_WORLD, bytes);
    local = calloc((size_t) words, 8);

    MPI_Win_lock_all(0, window.win);
    window.words[words - 1] = -words;
    MPI_Win_sync(window.win);
    figure_t figure = time_steps(atomic_batch, plain_batch, BATCH_SECONDS / 2);
    MPI_Win_unlock_all(window.win);

    report(name, figure);
    free(local);
    window_close(&window);
    MPI_Finalize();
    return 0;
}
