// Post, start, complete, wait and test, over many epochs whose groups change, with nothing else
// to keep the ranks in step.
// run: ranks=1,2,3,8 routes=direct,mailbox
// run: ranks=3 routes=nocma,message
// run: ranks=8 routes=hosts
// run: ranks=1,2,8 routes=nocma,message full
// run: ranks=2,3 routes=hosts full
// run: ranks=4 routes=hosts-ucx,hosts-links
// run: ranks=3 routes=message,hosts,hosts-ucx mca=osc_rdma_progress_thread=1 full
// run: ranks=3 routes=strict,strict-tight
// run: ranks=3 routes=strict-mixed
// run: ranks=3 routes=ofi full
// run: ranks=5 routes=strict,strict-tight,strict-mixed full
// run: ranks=2 routes=ucp
// run: ranks=4 routes=ucp,ucp-pml-ucx full
// run: ranks=2 routes=ofi-message full
#include "support/window.h"

enum { ROUNDS = 60 };

/* Some rounds have no edges, some have all; a rank may be its own neighbor. */
static bool has_edge(int round, int origin, int target)
{
    uint64_t random = ((uint64_t) round * 100 + origin) * 100 + target;
    return random_below(&random, 4) < round % 5;
}

/* An origin may leave a member of its group alone. */
static bool sends(int round, int origin, int target)
{
    return has_edge(round, origin, target) && (round + origin + target) % 4 != 0;
}

static MPI_Group neighbors(const struct window *window, int round, bool are_targets)
{
    int members[ranks];
    int count = 0;
    for (int other = window->ranks - 1; other >= 0; other--) {
        if (are_targets ? has_edge(round, window->rank, other)
                        : has_edge(round, other, window->rank)) {
            members[count++] = other;
        }
    }
    return window_group(window, count, members);
}

static void free_group(MPI_Group *group)
{
    if (*group != MPI_GROUP_EMPTY) {
        MPI_Group_free(group);
    }
}

static void changing_groups(const struct window *window, int round)
{
    int no_check = round % 7 == 6 ? MPI_MODE_NOCHECK : 0;
    int64_t value = 100 * round + window->rank;
    lag(window, round);
    for (int origin = 0; origin < window->ranks; origin++) {
        window->words[origin] = -1;
    }
    MPI_Group origins = neighbors(window, round, false);
    MPI_Group targets = neighbors(window, round, true);
    MPI_Win_post(origins, no_check, window->win);
    if (no_check) {
        MPI_Barrier(window->comm);
    }
    MPI_Win_start(targets, no_check, window->win);
    free_group(&origins);
    free_group(&targets);
    for (int target = 0; target < window->ranks; target++) {
        if (sends(round, window->rank, target)) {
            put_word(window, &value, target, window->rank);
        }
    }
    MPI_Win_complete(window->win);
    value = -2;
    if (round % 2) {
        MPI_Win_wait(window->win);
    } else {
        for (int done = 0; !done;) {
            MPI_Win_test(window->win, &done);
        }
    }
    for (int origin = 0; origin < window->ranks; origin++) {
        EXPECT(window->words[origin],
               sends(round, origin, window->rank) ? 100 * round + origin : -1);
    }
}

/* The origins cannot complete before the barrier, so the test before it must say no. */
static void test_too_early(const struct window *window)
{
    MPI_Group origin = window_group(window, 1, &window->prev);
    MPI_Group target = window_group(window, 1, &window->next);
    int64_t seen = -1;
    int done = 1;
    window->words[0] = 50 + window->rank;
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window->win);
    MPI_Win_post(origin, MPI_MODE_NOPUT | MPI_MODE_NOSTORE, window->win);
    MPI_Win_start(target, 0, window->win);
    MPI_Get(&seen, 1, WORD, window->next, window->base[window->next], 1, WORD, window->win);
    MPI_Win_test(window->win, &done);
    EXPECT(done, 0);
    MPI_Barrier(window->comm);
    MPI_Win_complete(window->win);
    EXPECT(seen, 50 + window->next);
    MPI_Win_wait(window->win);
    MPI_Group_free(&origin);
    MPI_Group_free(&target);
}

/* Rank 0 serves the targets one by one. The first posts late, and the others' early posts must
 * neither stand in for its post nor get lost. */
static void early_posts(const struct window *window)
{
    for (int target = 1; target < window->ranks; target++) {
        int64_t value = 900 + target;
        MPI_Group peer = window_group(window, 1, (int[]){window->rank == 0 ? target : 0});
        if (window->rank == 0) {
            MPI_Win_start(peer, 0, window->win);
            put_word(window, &value, target, 0);
            MPI_Win_complete(window->win);
        } else if (window->rank == target) {
            lag(window, 1);
            window->words[0] = -1;
            MPI_Win_post(peer, 0, window->win);
            MPI_Win_wait(window->win);
            EXPECT(window->words[0], value);
        }
        MPI_Group_free(&peer);
    }
}

/* A load is no call that could wait, so MPI_Win_start itself must wait for the post. */
static void load_after_start(const struct window *window, int round)
{
    MPI_Group origin = window_group(window, 1, &window->prev);
    MPI_Group target = window_group(window, 1, &window->next);
    MPI_Aint bytes;
    int unit;
    unsigned char *theirs;
    MPI_Win_shared_query(window->win, window->next, &bytes, &unit, &theirs);
    lag(window, round);
    window->memory[0] = 40 + round;
    MPI_Win_post(origin, 0, window->win);
    MPI_Win_start(target, 0, window->win);
    EXPECT(theirs[window->base[window->next]], 40 + round);
    MPI_Win_complete(window->win);
    MPI_Win_wait(window->win);
    MPI_Group_free(&origin);
    MPI_Group_free(&target);
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    for (enum flavor flavor = 0; flavor < FLAVORS; flavor++) {
        struct window window = window_open(flavor, ranks * sizeof(int64_t));
        for (int round = 0; round < ROUNDS && part("groups"); round++) {
            describe("flavor %d, round %d", flavor, round);
            changing_groups(&window, round);
        }
        if (part("test")) {
            test_too_early(&window);
        }
        for (int round = 0; round < 5 && part("early_posts"); round++) {
            early_posts(&window);
        }
        for (int round = 0; round < 20 && flavor == SHARED && part("load"); round++) {
            load_after_start(&window, round);
        }
        window_close(&window);
    }
    return finish();
}
