// An exclusive lock keeps others out and passes on to waiting lock_all callers; several threads
// can fetch-and-add and flush within one epoch. Nothing hangs and no update is lost.
// run: ranks=3 routes=direct,mailbox,nocma,message
// run: ranks=4 routes=hosts
// run: ranks=3 routes=strict,strict-tight
// run: ranks=5 routes=strict,strict-tight,strict-mixed full
// run: ranks=3 routes=ucp full
#include "support/check.h"
#include <pthread.h>

enum { THREADS = 3, HANDED = 0, COUNTED = 8, THREADED = 16 }; /* byte offsets */
static MPI_Win win;

static void *add(void *count)
{
    int64_t one = 1, old, *done = count;
    for (double until = MPI_Wtime() + 1; MPI_Wtime() < until; ++*done) {
        int target = *done % ranks;
        MPI_Fetch_and_op(&one, &old, WORD, target, THREADED, MPI_SUM, win);
        MPI_Win_flush(target, win);
    }
    return NULL;
}

/* Collective: the words at `offset`, over all ranks, add up to all ranks' `done`. */
static void expect_total(int offset, int64_t done)
{
    int64_t sums[2] = {0, done};
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, win);
    MPI_Get(&sums[0], 1, WORD, rank, offset, 1, WORD, win);
    MPI_Win_unlock(rank, win);
    MPI_Allreduce(MPI_IN_PLACE, sums, 2, WORD, MPI_SUM, MPI_COMM_WORLD);
    EXPECT(sums[0], sums[1]);
}

int main(int argc, char **argv)
{
    static int64_t words[3];
    start(argc, argv, MPI_THREAD_MULTIPLE);
    MPI_Win_create(words, sizeof words, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    if (part("handoff")) {
        for (int64_t round = 1; round <= 12; round++) {
            int64_t draft = -1, seen = 0;
            int holder = round % ranks == rank;
            if (holder) {
                MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
                MPI_Put(&draft, 1, WORD, 0, HANDED, 1, WORD, win);
                MPI_Win_flush(0, win);
            }
            MPI_Barrier(MPI_COMM_WORLD);
            if (holder) {
                for (double until = MPI_Wtime() + 0.01; MPI_Wtime() < until;) {
                }
                MPI_Put(&round, 1, WORD, 0, HANDED, 1, WORD, win);
                MPI_Win_unlock(0, win);
            }
            MPI_Win_lock_all(0, win);
            MPI_Get(&seen, 1, WORD, 0, HANDED, 1, WORD, win);
            MPI_Win_unlock_all(win);
            EXPECT(seen, round);
            MPI_Barrier(MPI_COMM_WORLD);
        }
    }
    if (part("exclusive")) {
        int64_t done = 0, value;
        for (double until = MPI_Wtime() + 0.7; MPI_Wtime() < until; done++) {
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);
            MPI_Get(&value, 1, WORD, 1, COUNTED, 1, WORD, win);
            MPI_Win_flush(1, win);
            value++;
            MPI_Put(&value, 1, WORD, 1, COUNTED, 1, WORD, win);
            MPI_Win_unlock(1, win);
        }
        expect_total(COUNTED, done);
    }
    if (part("threads")) {
        pthread_t thread[THREADS];
        int64_t count[THREADS] = {0}, done = 0;
        MPI_Win_lock_all(0, win);
        for (int t = 0; t < THREADS; t++) {
            EXPECT(pthread_create(&thread[t], NULL, add, &count[t]), 0);
        }
        for (int t = 0; t < THREADS; t++) {
            pthread_join(thread[t], NULL), done += count[t];
        }
        MPI_Win_unlock_all(win);
        expect_total(THREADED, done);
    }
    MPI_Win_free(&win);
    return finish();
}
