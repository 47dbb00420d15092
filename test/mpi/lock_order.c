// Locks that every rank takes in the same order never deadlock, however lazily they are acquired.
// run: ranks=2 routes=direct,mailbox args=lock_all
// run: ranks=2 routes=message,strict args=lock_all mca=osc_rdma_locking_mode=two_level
// run: ranks=2 routes=direct,message,strict args=two_windows
// run: ranks=2 routes=direct,message,strict args=threaded
// run: ranks=3 routes=hosts,strict-mixed,ucp args=threaded full
#include "support/route.h"
#include "support/window.h"

/* The flush needs the first lock while the second may be held. */
static void in_order(const struct window *first, const struct window *second)
{
    const int64_t one = 1;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, first->win);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, second->win);
    MPI_Accumulate(&one, 1, WORD, 0, first->base[0], 1, WORD, MPI_SUM, first->win);
    MPI_Accumulate(&one, 1, WORD, 1, second->base[1], 1, WORD, MPI_SUM, second->win);
    MPI_Win_flush(0, first->win);
    MPI_Win_unlock(1, second->win);
    MPI_Win_unlock(0, first->win);
}

static void all_at_once(const struct window *window)
{
    MPI_Win_lock_all(0, window->win);
    fetch_word(window, MPI_SUM, 1, 0, 0);
    fetch_word(window, MPI_SUM, 1, 1, 0);
    MPI_Win_unlock_all(window->win);
}

static void contend(const struct window *first, const struct window *second, bool by_lock_all)
{
    int rounds = route() == ROUTE_DIRECT ? 100000 : route_is_nic() ? 300 : 2000;
    window_settle(first);
    for (int round = 0; round < rounds; round++) {
        if (by_lock_all) {
            all_at_once(first);
        } else {
            in_order(first, second);
        }
    }
    window_settle(first);
    window_settle(second);
    EXPECT((rank == 0 ? first : second)->words[0], rank < 2 ? rounds * ranks : 0);
}

int main(int argc, char **argv)
{
    EXPECT(argc, 2);
    start(argc, argv, strcmp(argv[1], "threaded") == 0 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    struct window first = window_open(ALLOCATED, sizeof(int64_t));
    struct window second = window_open(ALLOCATED, sizeof(int64_t));
    if (part("lock_all")) {
        contend(&first, &first, rank == 1);
    }
    if (part("two_windows")) {
        contend(&first, &second, false);
    }
    if (part("threaded")) {
        contend(&first, &first, false);
    }
    window_close(&first);
    window_close(&second);
    return finish();
}
