// Whole epochs finish while the target makes no MPI call: it spins on a plain word of its window,
// which the origins raise only when they have done everything else.
// run: ranks=2,3 routes=direct,mailbox
// run: ranks=8 routes=direct,mailbox full
// run: ranks=2 routes=message,hosts,hosts-ucx mca=osc_rdma_progress_thread=1
// run: ranks=4 routes=message,hosts,hosts-ucx,hosts-links mca=osc_rdma_progress_thread=1 full
// run: ranks=2 routes=strict,strict-tight
// run: ranks=3 routes=strict-mixed
// run: ranks=3 routes=ofi full
// run: ranks=5 routes=strict,strict-tight,strict-mixed full
// run: ranks=2 routes=ucp mca=osc_rdma_progress_thread=1
// run: ranks=3 routes=ucp,ucp-pml-ucx mca=osc_rdma_progress_thread=1 full
#include "support/route.h"
#include "support/window.h"

#include <sched.h>

/* Word indices. Each origin has WORDS of its own, from its rank times WORDS. */
enum { SPINNING, FINISHED, COUNTER, SWAPPED, WORDS = 50000 };

static void spin(const struct window *window)
{
    volatile int64_t *words = window->words;
    words[SPINNING] = 1;
    while (words[FINISHED] != ranks - 1) {
        sched_yield();
    }
}

static void transfer(const struct window *window, int count)
{
    static int64_t sent[WORDS];
    static int64_t fetched[WORDS];
    MPI_Aint place = word_at(window, 0, rank * WORDS);
    MPI_Request request;
    for (int i = 0; i < count; i++) {
        sent[i] = count + i;
    }
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window->win);
    MPI_Put(sent, count, WORD, 0, place, count, WORD, window->win);
    MPI_Win_flush(0, window->win);
    MPI_Accumulate(sent, count, WORD, 0, place, count, WORD, MPI_SUM, window->win);
    MPI_Win_flush(0, window->win);
    MPI_Rget(fetched, count, WORD, 0, place, count, WORD, window->win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int i = 0; i < count; i++) {
        EXPECT(fetched[i], 2 * sent[i]);
    }

    MPI_Datatype alternate;
    MPI_Type_vector(count / 2, 1, 2, WORD, &alternate);
    MPI_Type_commit(&alternate);
    MPI_Get(fetched, count / 2, WORD, 0, place, 1, alternate, window->win);
    MPI_Win_unlock(0, window->win);
    MPI_Type_free(&alternate);
    for (int i = 0; i < count / 2; i++) {
        EXPECT(fetched[i], 2 * sent[2 * i]);
    }
}

static void work(const struct window *window)
{
    MPI_Win_lock_all(0, window->win);
    while (get_word(window, 0, SPINNING) == 0) {
        sched_yield();
    }
    int64_t ticket = fetch_word(window, MPI_SUM, 1, 0, COUNTER);
    int64_t raised = ticket + 1;
    for (int64_t old = -1; old != ticket;) {
        MPI_Compare_and_swap(&raised, &ticket, &old, WORD, 0, word_at(window, 0, SWAPPED),
                             window->win);
        MPI_Win_flush(0, window->win);
    }
    MPI_Win_unlock_all(window->win);

    transfer(window, 2);
    transfer(window, 700);
    transfer(window, WORDS);

    int64_t one = 1;
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window->win);
    MPI_Accumulate(&one, 1, WORD, 0, word_at(window, 0, FINISHED), 1, WORD, MPI_SUM, window->win);
    MPI_Win_unlock(0, window->win);
}

static void exercise(const struct window *window)
{
    window_settle(window);
    if (rank == 0) {
        spin(window);
    } else {
        work(window);
    }
    window_settle(window);
    if (rank == 0) {
        EXPECT(window->words[COUNTER], ranks - 1);
        EXPECT(window->words[SWAPPED], ranks - 1);
        for (int i = WORDS; i < ranks * WORDS; i++) {
            EXPECT(window->words[i], 2 * (WORDS + i % WORDS));
        }
    }
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    for (enum flavor flavor = 0; flavor < SHARED; flavor++) {
        struct window window = window_open(flavor, sizeof(int64_t) * ranks * WORDS);
        exercise(&window);
        window_close(&window);
    }
    if (route() == ROUTE_MAILBOX) {
        AT_LEAST(total(counter_read(CLAIM_BACKS)), 1);
    }
    return finish();
}
