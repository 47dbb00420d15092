// Under MPI_THREAD_MULTIPLE, threads attach, lock, operate and wait at once, on one window or many.
// run: ranks=1,2,3,8 routes=direct,mailbox
// run: ranks=3 routes=nocma,message
// run: ranks=8 routes=hosts
// run: ranks=1,2,8 routes=nocma,message full
// run: ranks=2,3 routes=hosts full
// run: ranks=3 routes=message,hosts,hosts-ucx mca=osc_rdma_progress_thread=1 full
// run: ranks=2 routes=strict,strict-tight
// run: ranks=3 routes=strict-mixed
// run: ranks=5 routes=strict,strict-tight,strict-mixed full
// run: ranks=2 routes=ucp full
// run: ranks=3 routes=ucp,ucp-pml-ucx mca=btl_ucp_max_keys=2 full
// run: ranks=2 routes=ofi-message full
#include "support/threads.h"
#include "support/window.h"

enum { THREADS = 3, ROUNDS = 40, WORDS = 1500, COUNTER = THREADS * WORDS };

static struct window window;
static MPI_Comm comms[THREADS];

/* Sends to the previous rank's thread of the same number, and hears from the next rank's. */
static MPI_Aint pass_back(int thread, MPI_Aint mine)
{
    MPI_Aint theirs;
    MPI_Sendrecv(&mine, 1, MPI_AINT, prev, 0, &theirs, 1, MPI_AINT, next, 0, comms[thread],
                 MPI_STATUS_IGNORE);
    return theirs;
}

static void attach_and_detach(int thread)
{
    enum { REGIONS = 200 };
    for (int round = 0; round < affordable(ROUNDS / 2); round++) {
        size_t bytes = REGIONS * sizeof(int64_t);
        int64_t *words = round % 2 ? allocate(bytes) : allocate_mpi(bytes);
        int64_t seen[REGIONS];
        for (int i = 0; i < REGIONS; i++) {
            words[i] = ((round * ranks + rank) * THREADS + thread) * REGIONS + i;
            MPI_Win_attach(window.win, &words[i], 8);
        }
        MPI_Win_sync(window.win);
        MPI_Get(seen, REGIONS, WORD, next, pass_back(thread, address_of(words)), REGIONS, WORD,
                window.win);
        MPI_Win_flush(next, window.win);
        MPI_Barrier(comms[thread]);
        for (int i = 0; i < REGIONS; i++) {
            EXPECT(seen[i], ((round * ranks + next) * THREADS + thread) * REGIONS + i);
            MPI_Win_detach(window.win, &words[i]);
        }
        if (round % 2) {
            free(words);
        } else {
            MPI_Free_mem(words);
        }
    }
}

/* No two threads of a rank lock the same target. */
static void lock_own_targets(int thread)
{
    for (int round = 0; round < ROUNDS / 4; round++) {
        for (int target = thread; target < ranks; target += THREADS) {
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window.win);
            int64_t value = get_word(&window, target, COUNTER) + 1;
            put_word(&window, &value, target, COUNTER);
            MPI_Win_unlock(target, window.win);
        }
    }
}

static void use_requests(int thread)
{
    int64_t sent[WORDS];
    int64_t fetched[WORDS];
    int64_t one = 1;
    MPI_Aint place = word_at(&window, next, thread * WORDS);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Request requests[2];
        int count = round % 2 ? 3 : WORDS;
        fill_random(sent, sizeof sent, round * THREADS + thread);
        MPI_Rput(sent, count, WORD, next, place, count, WORD, window.win, &requests[0]);
        MPI_Raccumulate(&one, 1, WORD, next, word_at(&window, next, COUNTER), 1, WORD, MPI_SUM,
                        window.win, &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        if (thread == 0) {
            MPI_Win_flush_all(window.win);
        } else {
            MPI_Win_flush(next, window.win);
        }
        MPI_Rget(fetched, count, WORD, next, place, count, WORD, window.win, &requests[0]);
        MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
        EXPECT_BYTES(fetched, sent, count * sizeof *sent);
    }
}

static void use_own_windows(int thread)
{
    for (int round = 0; round < 4; round++) {
        MPI_Win win;
        int64_t *word;
        MPI_Win_allocate(sizeof *word, sizeof *word, MPI_INFO_NULL, comms[thread], &word, &win);
        *word = 0;
        for (int step = 1; step <= 4; step++) {
            int64_t value = 100 * thread + rank;
            MPI_Win_fence(0, win);
            MPI_Accumulate(&value, 1, WORD, next, 0, 1, WORD, MPI_SUM, win);
            MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
            EXPECT(*word, step * (100 * thread + prev));
        }
        MPI_Win_free(&win);
    }
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_MULTIPLE);
    for (int i = 0; i < THREADS; i++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
    }
    window = window_open(DYNAMIC, (COUNTER + 1) * sizeof(int64_t));
    if (part("attach")) {
        epoch_open(&window, LOCK_ALL);
        in_threads(THREADS, attach_and_detach);
        epoch_close(&window, LOCK_ALL);
    }
    if (part("locks")) {
        in_threads(THREADS, lock_own_targets);
        window_settle(&window);
        EXPECT(window.words[COUNTER], ROUNDS / 4 * ranks);
    }
    if (part("requests")) {
        window.words[COUNTER] = 0;
        epoch_open(&window, LOCK_ALL);
        in_threads(THREADS, use_requests);
        epoch_close(&window, LOCK_ALL);
        EXPECT(window.words[COUNTER], ROUNDS * THREADS);
    }
    if (part("windows")) {
        in_threads(THREADS, use_own_windows);
    }
    window_close(&window);
    for (int i = 0; i < THREADS; i++) {
        MPI_Comm_free(&comms[i]);
    }
    return finish();
}
