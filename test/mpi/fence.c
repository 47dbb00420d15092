// A fence completes the operations before it, and keeps those after it away from a target that
// has not reached it, under every legal assertion.
// run: ranks=1,2,3,8 routes=direct,mailbox
// run: ranks=3 routes=nocma,message
// run: ranks=8 routes=hosts
// run: ranks=1,2,8 routes=nocma,message full
// run: ranks=2,3 routes=hosts full
// run: ranks=3 routes=strict,strict-tight
// run: ranks=3 routes=strict-mixed
// run: ranks=3 routes=ofi full
// run: ranks=5 routes=strict,strict-tight,strict-mixed full
// run: ranks=2 routes=ucp
// run: ranks=4 routes=ucp,ucp-pml-ucx full
// run: ranks=2 routes=ofi-message full
#include "support/window.h"

enum { ROUNDS = 40, WORDS = 9000 };

/* A put that came too early would be overwritten by the target's store. */
static void separate_epochs(const struct window *window)
{
    static int64_t values[WORDS];
    for (int round = 0; round < ROUNDS; round++) {
        int count = round % 5 ? 1 : WORDS;
        int opening = round & 1 ? MPI_MODE_NOPRECEDE : 0;
        int closing = (round & 2 ? MPI_MODE_NOSUCCEED : 0)
                      | (round & 4 ? MPI_MODE_NOSTORE | MPI_MODE_NOPUT : 0);
        lag(window, round);
        for (int i = 0; i < count; i++) {
            window->words[i] = -1;
            values[i] = 100 * (round + i) + window->rank;
        }
        MPI_Win_fence(opening, window->win);
        lag(window, round + 1);
        MPI_Put(values, count, WORD, window->next, window->base[window->next], count, WORD,
                window->win);
        MPI_Win_fence(closing, window->win);
        for (int i = 0; i < count; i++) {
            EXPECT(window->words[i], 100 * (round + i) + window->prev);
        }
    }
}

/* One fence ends each epoch and starts the next, in which a third rank reads what was written. */
static void chained_epochs(const struct window *window)
{
    int64_t one = 1;
    window->words[0] = window->words[1] = 0;
    MPI_Win_fence(MPI_MODE_NOPRECEDE, window->win);
    for (int round = 0; round < ROUNDS; round++) {
        int64_t seen = -1;
        lag(window, round);
        for (int target = 0; target < window->ranks; target++) {
            MPI_Accumulate(&one, 1, WORD, target, word_at(window, target, round % 2), 1, WORD,
                           MPI_SUM, window->win);
        }
        MPI_Get(&seen, 1, WORD, window->next, word_at(window, window->next, 1 - round % 2), 1, WORD,
                window->win);
        MPI_Win_fence(MPI_MODE_NOSTORE, window->win);
        EXPECT(seen, (round + 1) / 2 * window->ranks);
    }
    MPI_Win_fence(MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED, window->win);
}

static void read_only_epochs(const struct window *window)
{
    for (int round = 0; round < ROUNDS / 4; round++) {
        int64_t seen = -1;
        lag(window, round);
        window->words[0] = 100 * round + window->rank;
        MPI_Win_fence(MPI_MODE_NOPRECEDE | MPI_MODE_NOPUT, window->win);
        lag(window, round + 1);
        MPI_Get(&seen, 1, WORD, window->next, window->base[window->next], 1, WORD, window->win);
        MPI_Win_fence(MPI_MODE_NOSTORE | MPI_MODE_NOSUCCEED, window->win);
        EXPECT(seen, 100 * round + window->next);
    }
}

/* Rank 0 gets into its own window; the fence must deliver that before anyone may read it there. */
static void get_into_own_window(const struct window *window)
{
    enum { HALF = WORDS / 2 };
    for (int round = 1; round <= 5 * ROUNDS; round++) {
        int count = round % 2 ? 1 : 2000;
        int64_t seen = -1;
        window->words[count - 1] = round;
        MPI_Win_fence(0, window->win);
        if (window->rank == 0) {
            MPI_Get(window->words + HALF, count, WORD, window->next, window->base[window->next],
                    count, WORD, window->win);
        }
        MPI_Win_fence(0, window->win);
        MPI_Get(&seen, 1, WORD, 0, word_at(window, 0, HALF + count - 1), 1, WORD, window->win);
        MPI_Win_fence(MPI_MODE_NOSUCCEED, window->win);
        EXPECT(seen, round);
    }
}

/* A fence with no operation after it opens no epoch, so any other kind may follow. */
static void other_epochs_after(const struct window *window)
{
    for (enum epoch epoch = 0; epoch < EPOCHS; epoch++) {
        int64_t value = 7 + epoch;
        MPI_Win_fence(0, window->win);
        epoch_open(window, epoch);
        put_word(window, &value, window->next, 0);
        epoch_close(window, epoch);
        EXPECT(window->words[0], value);
    }
    MPI_Win_fence(0, window->win);
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    for (enum flavor flavor = 0; flavor < FLAVORS; flavor++) {
        struct window window = window_open(flavor, WORDS * sizeof(int64_t));
        if (part("separate")) {
            separate_epochs(&window);
        }
        if (part("chained")) {
            chained_epochs(&window);
        }
        if (part("read_only")) {
            read_only_epochs(&window);
        }
        if (part("own_window")) {
            get_into_own_window(&window);
        }
        if (part("others")) {
            other_epochs_after(&window);
        }
        window_close(&window);
    }
    return finish();
}
