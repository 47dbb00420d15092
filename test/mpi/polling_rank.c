// A rank that polls its own window between pieces of work serves, at each poll, all that has come.
// The origin sends only while the owner works, and the owner polls only when all has been sent.
// run: ranks=2 routes=nocma,hosts
// run: ranks=2 routes=message,hosts-ucx,ucp full
#include "support/side_channel.h"
#include "support/window.h"

#include <unistd.h>

enum { OWNER, ORIGIN, ROUNDS = 21, FRAGS = 3, WORK_US = 1000, MOST_POLLS = 200 };
enum { OWNER_WORKS, SENT };
enum poll { FLUSH, FLUSH_LOCAL, FLUSH_ALL, SYNC, UNLOCK, POLLS };

static struct window window;

static void poll_once(enum poll poll)
{
    if (poll == FLUSH) {
        MPI_Win_flush(OWNER, window.win);
    } else if (poll == FLUSH_LOCAL) {
        MPI_Win_flush_local(OWNER, window.win);
    } else if (poll == FLUSH_ALL) {
        MPI_Win_flush_all(window.win);
    } else if (poll == SYNC) {
        MPI_Win_sync(window.win);
    } else {
        MPI_Win_unlock(OWNER, window.win);
        MPI_Win_lock(MPI_LOCK_SHARED, OWNER, 0, window.win);
    }
}

static bool has_arrived(int64_t round)
{
    bool all = true;
    for (int i = 0; i < FRAGS; i++) {
        all &= ((volatile int64_t *) window.words)[i] == round;
    }
    return all;
}

/* The network may be late now and then, so most rounds must take one poll, not all. */
static void work_and_poll(enum poll poll)
{
    int slow_rounds = 0;
    for (int round = 1; round <= ROUNDS; round++) {
        side[OWNER_WORKS] = round;
        side_await(SENT, round, "the origin's puts");
        int polls = 0;
        for (; !has_arrived(round); polls++) {
            AT_MOST(polls, MOST_POLLS);
            usleep(WORK_US);
            poll_once(poll);
        }
        slow_rounds += polls > 1;
    }
    AT_MOST(slow_rounds, ROUNDS / 3);
}

static void send_rounds(void)
{
    for (int64_t round = 1; round <= ROUNDS; round++) {
        side_await_in_mpi(OWNER_WORKS, round, "the owner");
        for (int i = 0; i < FRAGS; i++) {
            put_word(&window, &round, OWNER, i);
            MPI_Win_flush_local(OWNER, window.win);
        }
        side[SENT] = round;
    }
}

static void run(enum poll poll)
{
    window = window_open(CREATED, FRAGS * sizeof(int64_t));
    describe("kind %d of poll", poll);
    window_settle(&window);
    MPI_Win_lock(MPI_LOCK_SHARED, OWNER, 0, window.win);
    EXPECT(get_word(&window, OWNER, 0), 0);
    side_reset();
    if (rank == OWNER) {
        work_and_poll(poll);
    } else {
        send_rounds();
    }
    MPI_Win_unlock(OWNER, window.win);
    window_close(&window);
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    side_open();
    for (enum poll poll = 0; poll < POLLS; poll++) {
        run(poll);
    }
    side_close();
    return finish();
}
