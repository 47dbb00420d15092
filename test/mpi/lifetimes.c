// A window outlives its communicator, many windows coexist and go in any order, and windows that
// the program never frees do not upset MPI_Finalize.
// run: ranks=3 routes=direct,mailbox,nocma,message
// run: ranks=4 routes=hosts
// run: ranks=1,2,8 routes=direct,mailbox,nocma,message full
// run: ranks=8 routes=hosts full
// run: ranks=1 routes=direct
// run: ranks=3 routes=message,hosts,hosts-ucx mca=osc_rdma_progress_thread=1 full
// run: ranks=3 routes=strict,strict-tight
// run: ranks=3 routes=strict-mixed
// run: ranks=3 routes=ofi full
// run: ranks=5 routes=strict,strict-tight,strict-mixed full
// run: ranks=2 routes=ucp
// run: ranks=4 routes=ucp,ucp-pml-ucx full
// run: ranks=2 routes=message,hosts args=unfinished
// run: ranks=2 routes=hosts args=unfinished mca=osc_rdma_progress_thread=1 full
#include "support/window.h"

enum { WINDOWS = 60 };

/* The window's ranks are the world's in reverse. */
static void communicator_freed_first(void)
{
    MPI_Comm reversed;
    MPI_Win win;
    int64_t *words;
    MPI_Comm_split(MPI_COMM_WORLD, 0, ranks - rank, &reversed);
    MPI_Win_allocate(3 * sizeof *words, sizeof *words, MPI_INFO_NULL, reversed, &words, &win);
    MPI_Comm_free(&reversed);
    /* This one may take over the freed one's identity. */
    MPI_Comm successor;
    MPI_Comm_dup(MPI_COMM_WORLD, &successor);

    int64_t value = 10 + rank;
    int target = ranks - 1 - next;
    MPI_Win_fence(0, win);
    MPI_Put(&value, 1, WORD, target, 0, 1, WORD, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, win);
    MPI_Put(&value, 1, WORD, target, 1, 1, WORD, win);
    MPI_Win_unlock(target, win);
    MPI_Barrier(successor);

    MPI_Group world;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Win_post(world, 0, win);
    MPI_Win_start(world, 0, win);
    MPI_Put(&value, 1, WORD, target, 2, 1, WORD, win);
    MPI_Win_complete(win);
    MPI_Win_wait(win);
    MPI_Group_free(&world);
    for (int i = 0; i < 3; i++) {
        EXPECT(words[i], 10 + prev);
    }
    MPI_Win_free(&win);
    MPI_Comm_free(&successor);
}

static void many_windows(void)
{
    struct window windows[WINDOWS];
    int64_t values[WINDOWS];
    for (int i = 0; i < WINDOWS; i++) {
        windows[i] = window_open(i % SHARED, 8);
        MPI_Win_lock_all(MPI_MODE_NOCHECK, windows[i].win);
    }
    for (int i = 0; i < WINDOWS; i++) {
        values[i] = 100 * i + rank + 1;
        put_word(&windows[i], &values[i], next, 0);
    }
    for (int step = 0; step < WINDOWS; step++) {
        int i = step * 7 % WINDOWS;
        settle(windows[i].win);
        EXPECT(windows[i].words[0], 100 * i + prev + 1);
        MPI_Win_unlock_all(windows[i].win);
        window_close(&windows[i]);
    }
}

/* MPI_Win_free is the only synchronization that the target takes part in. */
static void free_waits_for_origins(void)
{
    int64_t word = 0;
    int64_t value = 1 + rank;
    struct window window = {.rank = rank, .ranks = ranks};
    MPI_Win_create(&word, sizeof word, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window.win);
    lag(&window, 0);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, window.win);
    MPI_Put(&value, 1, WORD, next, 0, 1, WORD, window.win);
    MPI_Win_unlock(next, window.win);
    MPI_Win_free(&window.win);
    EXPECT(word, 1 + prev);
}

static void leave_open(void)
{
    static struct window windows[FLAVORS];
    for (enum flavor flavor = 0; flavor < FLAVORS; flavor++) {
        struct window *window = &windows[flavor];
        int64_t value = 1 + flavor;
        *window = window_open(flavor, 8);
        epoch_open(window, LOCK_ALL);
        put_word(window, &value, window->next, 0);
        epoch_close(window, LOCK_ALL);
        EXPECT(window->words[0], value);
    }
}

/* Each rank keeps its own lock. So the previous rank's request stays waiting here, and most of this
 * rank's puts stay queued for credit. */
static void leave_unfinished(void)
{
    enum { PUTS = 64, WORDS = 1024 };
    static int64_t values[WORDS] = {1};
    static struct window window;
    window = window_open(CREATED, sizeof values);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window.win);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, window.win);
    for (int i = 0; i < PUTS; i++) {
        MPI_Put(values, WORDS, WORD, next, 0, WORDS, WORD, window.win);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    EXPECT(window.words[0], 0);
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    if (part("communicator")) {
        communicator_freed_first();
    }
    if (part("many")) {
        many_windows();
    }
    if (part("free")) {
        free_waits_for_origins();
    }
    if (part("finalize")) {
        leave_open();
    }
    if (argc > 1 && part("unfinished")) {
        leave_unfinished();
    }
    return finish();
}
