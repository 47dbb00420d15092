// Over messages, no operation comes between MPI_Win_allocate and the stores that follow it.
// Static coarrays get their initial values in this way, with no synchronization after them.
// run: ranks=3 routes=message,hosts
#include "support/check.h"

enum { ROUNDS = 40 };

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    for (int round = 1; round <= ROUNDS; round++) {
        /* Over hosts, the first and the last rank are apart. */
        int mirror = ranks - 1 - rank;
        int64_t *mine;
        int64_t seen = -1;
        MPI_Win win;
        MPI_Win_allocate(sizeof *mine, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &mine, &win);
        *mine = round;
        MPI_Win_lock(MPI_LOCK_SHARED, mirror, 0, win);
        MPI_Get(&seen, 1, WORD, mirror, 0, 1, WORD, win);
        MPI_Win_unlock(mirror, win);
        EXPECT(seen, round);
        MPI_Win_free(&win);
    }
    return finish();
}
