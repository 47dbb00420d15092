// In a window of more than osc_rdma_eager_ranks ranks, an origin fetches a target's keys when it
// first needs them, by whatever call that is, and only once.
// run: ranks=4 routes=strict mca=osc_rdma_eager_ranks=2
// run: ranks=5 routes=strict mca=osc_rdma_eager_ranks=3 args=requests
// run: ranks=3,8 routes=strict,strict-tight mca=osc_rdma_eager_ranks=2 full
// run: ranks=4,7 routes=strict-mixed mca=osc_rdma_eager_ranks=2 full
#include "support/route.h"
#include "support/window.h"

/* Each origin has a word at each target, and all share the last. */
static void reach_everyone(enum flavor flavor, enum epoch epoch)
{
    struct window window = window_open(flavor, (ranks + 1) * sizeof(int64_t));
    int64_t name = rank + 1;
    describe("flavor %d, epoch %d", flavor, epoch);
    epoch_open(&window, epoch);
    for (int target = 0; target < ranks; target++) {
        put_word(&window, &name, target, rank);
        MPI_Accumulate(&name, 1, WORD, target, word_at(&window, target, ranks), 1, WORD, MPI_SUM,
                       window.win);
    }
    epoch_close(&window, epoch);
    for (int origin = 0; origin < ranks; origin++) {
        EXPECT(window.words[origin], origin + 1);
    }
    EXPECT(window.words[ranks], ranks * (ranks + 1) / 2);
    window_close(&window);
}

static long requests_of_get(const struct window *window, int target)
{
    long before = counter_read(STRICT_OPERATIONS);
    EXPECT(get_word(window, target, 0), target + 1);
    return counter_read(STRICT_OPERATIONS) - before;
}

/* A rank has the keys of those that lie a power of two ahead. Each further bit of the distance
 * costs one get. A setting of 3 counts as 2: else the barrier of MPI_Win_free would fetch the keys
 * for distance 4 from a rank that may have freed the window. */
static void count_requests(enum flavor flavor)
{
    struct window window = window_open(flavor, sizeof(int64_t));
    window.words[0] = rank + 1;
    window_settle(&window);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, window.win);
    for (int distance = 1; distance < ranks; distance++) {
        int target = (rank + distance) % ranks;
        describe("flavor %d, distance %d", flavor, distance);
        EXPECT(requests_of_get(&window, target), __builtin_popcount(distance));
        EXPECT(requests_of_get(&window, target), 1);
    }
    MPI_Win_unlock_all(window.win);
    window_close(&window);
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    for (enum flavor flavor = 0; flavor < SHARED && part("epochs"); flavor++) {
        for (enum epoch epoch = 0; epoch < LOCK_EXCLUSIVE; epoch++) {
            reach_everyone(flavor, epoch);
        }
    }
    if (route() == ROUTE_STRICT && part("requests")) {
        count_requests(CREATED);
        count_requests(ALLOCATED);
    }
    return finish();
}
