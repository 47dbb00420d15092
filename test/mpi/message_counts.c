// Each way to synchronize takes the fewest messages that it can. Replies count too.
// run: ranks=2,4 routes=message
// run: ranks=2 routes=hosts
// run: ranks=2 routes=hosts-ucx,hosts-links full
// run: ranks=2 routes=hosts-ucx mca=pml=^cm mca=pml_base_verbose=10 stderr=ucx selected
#include "support/route.h"
#include "support/window.h"

enum { BURST = 100, ORIGIN = 0, TARGET = 1 };

static const int64_t value = 42;

static long only_the_pair(long messages)
{
    return rank == ORIGIN || rank == TARGET ? messages : 0;
}

/* Each of these returns how many messages this rank should have sent. */

static long lock_put_unlock(const struct window *window)
{
    for (int exclusive = 0; exclusive < 2 && rank == ORIGIN; exclusive++) {
        MPI_Win_lock(exclusive ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, TARGET, 0, window->win);
        put_word(window, &value, TARGET, 0);
        MPI_Win_unlock(TARGET, window->win);
    }
    return only_the_pair(2);
}

/* One round trip for the lock, the puts and the flush, none for the idle flush, one to unlock. */
static long burst(const struct window *window)
{
    if (rank == ORIGIN) {
        MPI_Win_lock_all(0, window->win);
        for (int i = 0; i < BURST; i++) {
            put_word(window, &value, TARGET, i);
        }
        MPI_Win_flush(TARGET, window->win);
        MPI_Win_flush_all(window->win);
        MPI_Win_unlock_all(window->win);
    }
    return only_the_pair(2);
}

static long idle_lock_all(const struct window *window)
{
    MPI_Win_lock_all(0, window->win);
    MPI_Win_flush_all(window->win);
    MPI_Win_unlock_all(window->win);
    return 0;
}

static long barrier_rounds(void)
{
    return 32 - __builtin_clz(ranks - 1);
}

static long empty_fence(const struct window *window)
{
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window->win);
    return barrier_rounds();
}

/* The put rides on the barrier, and adds only the reply that could carry a range error. */
static long fenced_put(const struct window *window)
{
    MPI_Win_fence(0, window->win);
    if (rank == ORIGIN) {
        put_word(window, &value, TARGET, 0);
    }
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window->win);
    return 2 * barrier_rounds() + (rank == TARGET);
}

/* The put with the completion, and its reply. The target keeps its post to itself. */
static long pscw(const struct window *window)
{
    MPI_Group partner = window_group(window, 1, &(int){rank == ORIGIN ? TARGET : ORIGIN});
    if (rank == ORIGIN) {
        MPI_Win_start(partner, 0, window->win);
        put_word(window, &value, TARGET, 0);
        MPI_Win_complete(window->win);
    } else if (rank == TARGET) {
        MPI_Win_post(partner, 0, window->win);
        MPI_Win_wait(window->win);
    }
    MPI_Group_free(&partner);
    return only_the_pair(1);
}

static long settled_count(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
    long count = counter_read(MESSAGES_SENT);
    MPI_Barrier(MPI_COMM_WORLD);
    return count;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        long (*run)(const struct window *window);
        bool writes;
    } parts[] = {
        {"lock", lock_put_unlock, true},    {"burst", burst, true},
        {"lock_all", idle_lock_all, false}, {"empty_fence", empty_fence, false},
        {"fence", fenced_put, true},        {"pscw", pscw, true},
    };
    start(argc, argv, MPI_THREAD_SINGLE);
    for (enum flavor flavor = 0; flavor < SHARED; flavor++) {
        struct window window = window_open(flavor, BURST * sizeof value);
        for (int i = 0; i < LENGTH(parts); i++) {
            if (part(parts[i].name)) {
                /* On first contact even a bare signal is answered. */
                parts[i].run(&window);
                window_settle(&window);
                window.words[0] = 0;
                long before = settled_count();
                long expected = parts[i].run(&window);
                EXPECT(settled_count() - before, expected);
                EXPECT(window.words[0], parts[i].writes && rank == TARGET ? value : 0);
            }
        }
        window_close(&window);
    }
    return finish();
}
