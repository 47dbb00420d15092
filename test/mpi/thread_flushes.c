// One thread's local flush must not leave another's flush waiting for puts that nobody completes.
// run: ranks=3 routes=strict-mixed mca=osc_rdma_cma=0 mca=mpool_oriel_enable=0
#include "support/threads.h"
#include "support/window.h"

#include <unistd.h>

enum { NEIGHBOR = 1, ON_OTHER_HOST = 2, ABSENCE_US = 600 * 1000 };

static struct window window;
static const int64_t value = 7;

static void put_and_flush(int thread)
{
    if (thread == 0) {
        put_word(&window, &value, NEIGHBOR, 0);
        MPI_Win_flush_all(window.win);
    } else {
        usleep(ABSENCE_US / 3);
        put_word(&window, &value, ON_OTHER_HOST, 0);
        MPI_Win_flush_local_all(window.win);
    }
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_MULTIPLE);
    window = window_open(CREATED, sizeof value);
    epoch_open(&window, LOCK_ALL);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        usleep(ABSENCE_US / 6);
        in_threads(2, put_and_flush);
    } else if (rank == NEIGHBOR) {
        /* Without CMA, this holds up the first thread's flush. */
        usleep(ABSENCE_US);
    }
    epoch_close(&window, LOCK_ALL);
    EXPECT(window.words[0], rank == 0 ? 0 : value);
    window_close(&window);
    return finish();
}
