// Exclusive locks exclude, shared ones coexist, and neither kind keeps the other waiting forever.
// run: ranks=1,2,3,8 routes=direct,mailbox
// run: ranks=3 routes=nocma,message
// run: ranks=8 routes=hosts
// run: ranks=1,2,8 routes=nocma,message full
// run: ranks=2,3 routes=hosts full
// run: ranks=4 routes=hosts-ucx,hosts-links
// run: ranks=3 routes=message,hosts,hosts-ucx mca=osc_rdma_progress_thread=1 full
// run: ranks=3 routes=strict,strict-tight
// run: ranks=3 routes=strict-mixed
// run: ranks=2 routes=ofi args=sharing
// run: ranks=3 routes=ofi full
// run: ranks=5 routes=strict,strict-tight,strict-mixed full
// run: ranks=2 routes=ucp
// run: ranks=4 routes=ucp,ucp-pml-ucx full
// run: ranks=2 routes=ofi-message full
#include "support/window.h"

enum { ROUNDS = 60, WORDS = 5000, LAST = WORDS - 1 };

/* The owner takes part with plain loads and stores. */
static void increment(const struct window *window, int target)
{
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window->win);
    if (target == window->rank) {
        window->words[0]++;
        window->words[LAST]++;
        MPI_Win_unlock(target, window->win);
        return;
    }
    int64_t value = get_word(window, target, 0) + 1;
    put_word(window, &value, target, 0);
    MPI_Win_flush(target, window->win);
    put_word(window, &value, target, LAST);
    MPI_Win_unlock(target, window->win);
}

/* A reader never sees a writer's work half done. */
static void inspect(const struct window *window, int target, bool by_lock_all)
{
    if (by_lock_all) {
        MPI_Win_lock_all(0, window->win);
    } else {
        MPI_Win_lock(MPI_LOCK_SHARED, target, 0, window->win);
    }
    int64_t first = get_word(window, target, 0);
    EXPECT(get_word(window, target, LAST), first);
    if (by_lock_all) {
        MPI_Win_unlock_all(window->win);
    } else {
        MPI_Win_unlock(target, window->win);
    }
}

static void exclusion(const struct window *window)
{
    for (int round = 0; round < ROUNDS; round++) {
        increment(window, 0);
        inspect(window, 0, round % 2);
    }
    window_settle(window);
    EXPECT(window->words[0], window->rank == 0 ? ROUNDS * window->ranks : 0);
    EXPECT(window->words[LAST], window->words[0]);
}

/* With no flush, the lock may travel with the data; the epoch must be indivisible all the same. */
static void without_flush(const struct window *window)
{
    static int64_t values[WORDS];
    int target = window->ranks - 1;
    for (int round = 0; round < ROUNDS / 2; round++) {
        for (int i = 0; i < WORDS; i++) {
            values[i] = 100 * round + window->rank;
        }
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window->win);
        put_word(window, values, target, LAST);
        MPI_Put(values, LAST, WORD, target, window->base[target], LAST, WORD, window->win);
        MPI_Win_unlock(target, window->win);
        MPI_Win_lock(MPI_LOCK_SHARED, target, 0, window->win);
        MPI_Get(values, WORDS, WORD, target, window->base[target], WORDS, WORD, window->win);
        MPI_Win_unlock(target, window->win);
        EXPECT_BYTES(values, values + 1, LAST * sizeof *values);
    }
}

/* The request must not complete while its data still waits for the lock in the user's buffer. */
static void reuse_behind_lock(const struct window *window)
{
    enum { BYTES = 20 << 10, BEYOND = BYTES / sizeof(int64_t) };
    static unsigned char buffer[BYTES];
    int64_t word = 0;
    MPI_Request request;
    memset(buffer, 1, BYTES);
    MPI_Win_lock(MPI_LOCK_SHARED, window->next, 0, window->win);
    put_word(window, &word, window->next, BEYOND);
    MPI_Win_flush_local(window->next, window->win);
    MPI_Get(&word, 1, WORD, window->next, word_at(window, window->next, BEYOND + 1), 1, WORD,
            window->win);
    MPI_Rput(buffer, BYTES, MPI_BYTE, window->next, window->base[window->next], BYTES, MPI_BYTE,
             window->win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    memset(buffer, 2, BYTES);
    MPI_Win_unlock(window->next, window->win);
    window_settle(window);
    EXPECT_FILLED(window->memory, 1, BYTES);
}

/* Nobody lets go before everybody holds the lock. */
static void sharing(const struct window *window)
{
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window->win);
    fetch_word(window, MPI_SUM, 1, 0, 0);
    MPI_Barrier(window->comm);
    EXPECT(fetch_word(window, MPI_NO_OP, 0, 0, 0), window->ranks);
    MPI_Win_unlock(0, window->win);
}

/* Ends only if the writer gets in between the pollers. */
static void writer_among_pollers(const struct window *window)
{
    int writer = window->ranks - 1;
    for (int64_t round = 1; round <= 5; round++) {
        if (window->rank == writer) {
            lag(window, writer);
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window->win);
            put_word(window, &round, 0, 0);
            MPI_Win_unlock(0, window->win);
        }
        for (int64_t seen = 0; seen != round;) {
            MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window->win);
            seen = get_word(window, 0, 0);
            MPI_Win_unlock(0, window->win);
        }
        MPI_Barrier(window->comm);
    }
}

/* Rank 0 holds a shared lock until rank 2 has had one too, so rank 2 must pass the waiting writer.
 */
static void reader_passes_writer(const struct window *window)
{
    int64_t one = 1;
    if (window->rank == 0) {
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window->win);
    }
    MPI_Barrier(window->comm);
    if (window->rank == 0) {
        MPI_Recv(NULL, 0, MPI_BYTE, 2, 0, window->comm, MPI_STATUS_IGNORE);
        EXPECT(window->words[0], 0);
        MPI_Win_unlock(0, window->win);
    } else if (window->rank == 1) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window->win);
        put_word(window, &one, 0, 0);
        MPI_Win_unlock(0, window->win);
    } else if (window->rank == 2) {
        lag(window, 2);
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window->win);
        EXPECT(get_word(window, 0, 0), 0);
        MPI_Win_unlock(0, window->win);
        MPI_Send(NULL, 0, MPI_BYTE, 0, 0, window->comm);
    }
    window_settle(window);
    EXPECT(window->words[0], window->rank == 0);
}

/* Neither these nor empty epochs may leave a trace in the lock, which `exclusion` then uses. */
static void unchecked(const struct window *window)
{
    for (int kind = 0; kind < 3; kind++) {
        int64_t value = 10 * window->rank + kind;
        if (kind == 0) {
            MPI_Win_lock_all(MPI_MODE_NOCHECK, window->win);
        } else {
            MPI_Win_lock(kind == 1 ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, window->next,
                         MPI_MODE_NOCHECK, window->win);
        }
        put_word(window, &value, window->next, 1);
        if (kind == 0) {
            MPI_Win_unlock_all(window->win);
        } else {
            MPI_Win_unlock(window->next, window->win);
        }
        window_settle(window);
        EXPECT(window->words[1], 10 * window->prev + kind);
        window_settle(window);
    }
    for (enum epoch epoch = LOCK_ALL; epoch < EPOCHS; epoch++) {
        epoch_open(window, epoch);
        epoch_close(window, epoch);
    }
    exclusion(window);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(const struct window *window);
        int least_ranks;
    } parts[] = {
        {"exclusion", exclusion, 1},          {"without_flush", without_flush, 1},
        {"reuse", reuse_behind_lock, 1},      {"sharing", sharing, 1},
        {"pollers", writer_among_pollers, 1}, {"passing", reader_passes_writer, 3},
        {"unchecked", unchecked, 1},
    };
    start(argc, argv, MPI_THREAD_SINGLE);
    for (enum flavor flavor = DYNAMIC; flavor <= SHARED; flavor++) {
        struct window window = window_open(flavor, WORDS * sizeof(int64_t));
        for (int i = 0; i < LENGTH(parts); i++) {
            if (part(parts[i].name) && window.ranks >= parts[i].least_ranks) {
                memset(window.memory, 0, window.bytes);
                window_settle(&window);
                parts[i].run(&window);
                window_settle(&window);
            }
        }
        window_close(&window);
    }
    return finish();
}
