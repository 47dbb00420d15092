// A flush completes operations at the target, a local flush frees their buffers, and a rank that
// only polls with MPI_Win_sync sees what arrives.
// run: ranks=1,2,3,8 routes=direct,mailbox
// run: ranks=3 routes=nocma,message
// run: ranks=8 routes=hosts
// run: ranks=1,2,8 routes=nocma,message full
// run: ranks=2,3 routes=hosts full
// run: ranks=2 routes=strict,strict-tight
// run: ranks=2 routes=ofi full
// run: ranks=5 routes=strict,strict-tight,strict-mixed full
// run: ranks=2 routes=ucp
// run: ranks=4 routes=ucp,ucp-pml-ucx full
// run: ranks=2 routes=ofi-message full
#include "support/window.h"

enum { WORDS = 40000 };
enum flush { ONE, ALL, LOCAL, LOCAL_ALL, FLUSHES };

static void flush(enum flush kind, int target, MPI_Win win)
{
    if (kind == ONE || kind == LOCAL) {
        (kind == ONE ? MPI_Win_flush : MPI_Win_flush_local)(target, win);
    } else {
        (kind == ALL ? MPI_Win_flush_all : MPI_Win_flush_local_all)(win);
    }
}

static void expect_sequence(const int64_t *words, int count, int64_t first)
{
    for (int i = 0; i < count; i++) {
        EXPECT(words[i], first + i);
    }
}

static void exchange(const struct window *window, enum flush kind, int count)
{
    static int64_t buffer[WORDS];
    static int64_t stamp;
    MPI_Aint base = window->base[next];
    stamp += 1000000;
    for (int i = 0; i < count; i++) {
        buffer[i] = stamp + rank + i;
    }
    MPI_Put(buffer, count, WORD, next, base, count, WORD, window->win);
    flush(kind, next, window->win);
    memset(buffer, 0, count * sizeof *buffer);
    if (kind == LOCAL || kind == LOCAL_ALL) {
        MPI_Win_flush(next, window->win);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_sync(window->win);
    expect_sequence(window->words, count, stamp + prev);

    MPI_Get(buffer, count, WORD, next, base, count, WORD, window->win);
    flush(kind, next, window->win);
    expect_sequence(buffer, count, stamp + rank);
    MPI_Barrier(MPI_COMM_WORLD);
}

/* The buffer changes between accumulates that are complete only locally. */
static void reuse_buffer(const struct window *window)
{
    enum { ADDS = 200 };
    window->words[0] = 0;
    settle(window->win);
    for (int64_t value = 1; value <= ADDS; value++) {
        MPI_Accumulate(&value, 1, WORD, next, window->base[next], 1, WORD, MPI_SUM, window->win);
        flush(value % 2 ? LOCAL : LOCAL_ALL, next, window->win);
    }
    settle(window->win);
    EXPECT(window->words[0], ADDS * (ADDS + 1) / 2);
}

/* A token goes round the ring behind its data. */
static void poll_with_sync(const struct window *window)
{
    volatile int64_t *flag = &window->words[0];
    *flag = 0;
    settle(window->win);
    for (int64_t lap = 1; lap <= 5; lap++) {
        int64_t data = 1000 * lap + rank;
        while (rank != 0 && *flag != lap) {
            MPI_Win_sync(window->win);
        }
        put_word(window, &data, next, (int) lap);
        MPI_Win_flush(next, window->win);
        fetch_word(window, MPI_REPLACE, lap, next, 0);
        while (*flag < lap) {
            MPI_Win_sync(window->win);
        }
        MPI_Win_sync(window->win);
        EXPECT(window->words[lap], 1000 * lap + prev);
    }
}

int main(int argc, char **argv)
{
    static const int counts[] = {1, 100, 3000, WORDS};
    start(argc, argv, MPI_THREAD_SINGLE);
    struct window window = window_open(DYNAMIC, WORDS * sizeof(int64_t));
    for (enum epoch epoch = LOCK_ALL; epoch <= LOCK_SHARED; epoch++) {
        epoch_open(&window, epoch);
        for (enum flush kind = 0; kind < FLUSHES && part("exchange"); kind++) {
            for (int i = 0; i < LENGTH(counts); i++) {
                describe("epoch %d, flush %d, %d words", epoch, kind, counts[i]);
                exchange(&window, kind, counts[i]);
            }
        }
        if (part("reuse")) {
            reuse_buffer(&window);
        }
        if (part("sync")) {
            poll_with_sync(&window);
        }
        if (part("proc_null")) {
            EXPECT(MPI_Win_flush(MPI_PROC_NULL, window.win), MPI_SUCCESS);
            EXPECT(MPI_Win_flush_local(MPI_PROC_NULL, window.win), MPI_SUCCESS);
        }
        epoch_close(&window, epoch);
    }
    window_close(&window);
    return finish();
}
