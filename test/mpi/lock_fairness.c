// A rank gets a lock within a few holds of those that keep taking it, whether the lock is its own
// or another's. A program that a strictly fair lock would deadlock still ends.
// run: ranks=3 routes=direct,message,strict
// run: ranks=3 routes=hosts,strict-mixed,strict-tight,ucp full
#include "support/side_channel.h"
#include "support/window.h"

#include <unistd.h>

enum { WAITER, FIRST_HOLDER, SECOND_HOLDER };
enum { HOLD_MS = 10, FEW_HOLDS = 6, PATIENT_HOLDS = 40, ATTEMPTS = 3 };
enum { HOLDS, HOLDERS, WAITER_ASKS, WAITER_IS_THROUGH, READER_IS_THROUGH };

static struct window window;

/* MPI_Win_lock may return before it has the lock. */
static void acquire(int lock_type, int target)
{
    MPI_Win_lock(lock_type, target, 0, window.win);
    EXPECT(get_word(&window, target, 0), 0);
}

/* Leaves the cores to the others, but serves them. */
static void doze(void)
{
    drive_progress();
    usleep(100);
}

static void doze_for(int ms)
{
    for (double end = MPI_Wtime() + ms / 1e3; MPI_Wtime() < end;) {
        doze();
    }
}

/* A reader stays for another hold if it would leave the lock free, so that readers overlap. */
static void keep_taking(int lock_type, int target, int holders)
{
    for (int holds = 0; holds < PATIENT_HOLDS && !side[WAITER_IS_THROUGH]; holds++) {
        acquire(lock_type, target);
        side[HOLDS]++;
        side[HOLDERS]++;
        doze_for(HOLD_MS);
        if (--side[HOLDERS] == 0 && holders > 1) {
            side[HOLDERS]++;
            doze_for(HOLD_MS / 2);
            side[HOLDERS]--;
        }
        MPI_Win_unlock(target, window.win);
    }
}

/* Returns how many holds of each of the others began meanwhile. */
static int64_t wait_for_turn(int lock_type, int target, int holders)
{
    while (side[HOLDS] < 2 * (int64_t) holders) {
        doze();
    }
    int64_t before = side[HOLDS];
    acquire(lock_type, target);
    int64_t holds = side[HOLDS] - before;
    EXPECT(side[HOLDERS], 0);
    side[WAITER_IS_THROUGH] = 1;
    MPI_Win_unlock(target, window.win);
    return holds / holders;
}

/* A waiter that has lost its core misses its turn, so it has several attempts. */
static void expect_turn(int their_lock, int holders, int own_lock)
{
    for (int target = WAITER; target <= FIRST_HOLDER; target++) {
        describe("the lock of rank %d", target);
        int64_t holds = INT64_MAX;
        for (int attempt = 0; attempt < ATTEMPTS && holds > FEW_HOLDS; attempt++) {
            side_reset();
            if (rank == WAITER) {
                holds = wait_for_turn(own_lock, target, holders);
            } else if (rank <= holders) {
                keep_taking(their_lock, target, holders);
            }
            while (!side[WAITER_IS_THROUGH]) {
                doze();
            }
            MPI_Bcast(&holds, 1, WORD, WAITER, MPI_COMM_WORLD);
        }
        AT_MOST(holds, FEW_HOLDS);
    }
}

/* The first reader lets go only when a second, which asks after the writer, has been in. */
static void reader_awaits_reader(int target, bool by_lock_all)
{
    describe("the lock of rank %d, lock_all %d", target, by_lock_all);
    side_reset();
    if (rank == FIRST_HOLDER) {
        acquire(MPI_LOCK_SHARED, target);
        side[HOLDERS] = 1;
        side_await_in_mpi(READER_IS_THROUGH, 1, "a reader to pass the waiting writer");
        side[HOLDERS] = 0;
        MPI_Win_unlock(target, window.win);
    } else if (rank == WAITER) {
        side_await_in_mpi(HOLDERS, 1, "the first reader");
        side[WAITER_ASKS] = 1;
        acquire(MPI_LOCK_EXCLUSIVE, target);
        EXPECT(side[HOLDERS], 0);
        MPI_Win_unlock(target, window.win);
    } else {
        side_await_in_mpi(WAITER_ASKS, 1, "the writer");
        doze_for(3 * HOLD_MS);
        if (by_lock_all) {
            MPI_Win_lock_all(0, window.win);
            EXPECT(get_word(&window, target, 0), 0);
            MPI_Win_unlock_all(window.win);
        } else {
            acquire(MPI_LOCK_SHARED, target);
            MPI_Win_unlock(target, window.win);
        }
        side[READER_IS_THROUGH] = 1;
    }
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    side_open();
    window = window_open(ALLOCATED, sizeof(int64_t));
    window_settle(&window);
    if (part("writer_behind_readers")) {
        expect_turn(MPI_LOCK_SHARED, 2, MPI_LOCK_EXCLUSIVE);
    }
    if (part("writer_behind_writer")) {
        expect_turn(MPI_LOCK_EXCLUSIVE, 1, MPI_LOCK_EXCLUSIVE);
    }
    if (part("reader_behind_writer")) {
        expect_turn(MPI_LOCK_EXCLUSIVE, 1, MPI_LOCK_SHARED);
    }
    for (int target = 0; target < ranks && part("no_deadlock"); target++) {
        reader_awaits_reader(target, target % 2 != 0);
    }
    window_close(&window);
    side_close();
    return finish();
}
