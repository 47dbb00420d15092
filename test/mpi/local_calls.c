// Local calls do not wait for a target that computes: it stays out of MPI until they have returned.
// run: ranks=2 routes=mailbox,hosts,strict
// run: ranks=2 routes=direct,message,hosts-ucx,strict-tight full
// run: ranks=3 routes=message args=other_target
// run: ranks=3 routes=hosts args=other_target full
// Where RDMA is emulated, an accumulate does need the target.
// run: ranks=2 routes=ucp args=complete
// run: ranks=2 routes=ucp args=flush_local
// run: ranks=2 routes=ucp args=puts_between_polls full
// run: ranks=2 routes=ucp args=small_requests full
// run: ranks=2 routes=ucp args=large_requests full
// run: ranks=2 routes=ucp args=reattach full
// run: ranks=2 routes=ucp args=other_thread full
#include "support/side_channel.h"
#include "support/threads.h"
#include "support/window.h"

#include <unistd.h>

enum { ORIGIN, TARGET, THIRD, WORDS = 1 << 19, SMALL_CALLS = 200, BLOCK_WORDS = 2048, BLOCKS = 12 };
enum { TARGET_IS_AWAY, CALLS_RETURNED, THREAD_IS_FLUSHING };

static struct window window;
/* What the origin puts or adds: word i is i + 1. */
static int64_t *values;

static void put_words(int first, int count, MPI_Request *request)
{
    MPI_Aint at = word_at(&window, TARGET, first);
    if (request) {
        MPI_Rput(values + first, count, WORD, TARGET, at, count, WORD, window.win, request);
    } else {
        MPI_Put(values + first, count, WORD, TARGET, at, count, WORD, window.win);
    }
}

static void let_target_return(void)
{
    side[CALLS_RETURNED] = 1;
}

/* Each of these returns how many words the target must then have. */

static int flush_local(void)
{
    for (int i = 0; i < SMALL_CALLS; i++) {
        put_words(i, 1, NULL);
        MPI_Win_flush_local(TARGET, window.win);
    }
    put_words(SMALL_CALLS, BLOCK_WORDS, NULL);
    MPI_Win_flush_local_all(window.win);
    return SMALL_CALLS + BLOCK_WORDS;
}

static int flush_local_sums(void)
{
    for (int i = 0; i < SMALL_CALLS; i++) {
        MPI_Accumulate(values + i, 1, WORD, TARGET, word_at(&window, TARGET, i), 1, WORD, MPI_SUM,
                       window.win);
        MPI_Win_flush_local(TARGET, window.win);
    }
    return SMALL_CALLS;
}

/* Each poll may send a fragment, and credit must not run out by their number. */
static int puts_between_polls(void)
{
    for (int i = 0; i < SMALL_CALLS; i++) {
        put_words(i, 1, NULL);
        drive_progress();
    }
    for (int i = 0; i < BLOCKS; i++) {
        put_words(SMALL_CALLS + i * BLOCK_WORDS, BLOCK_WORDS, NULL);
    }
    return SMALL_CALLS + BLOCKS * BLOCK_WORDS;
}

static int small_requests(void)
{
    for (int i = 0; i < SMALL_CALLS; i++) {
        MPI_Request request;
        put_words(i, 1, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    return SMALL_CALLS;
}

/* These may need the target to complete, but not to start or to be tested. */
static int large_requests(void)
{
    enum { PART = WORDS / 4, REQUESTS = 3 };
    MPI_Request requests[REQUESTS];
    int64_t *fetched = allocate(PART * sizeof *fetched);
    int done;
    memset(fetched, -1, PART * sizeof *fetched);
    put_words(0, 2 * PART, &requests[0]);
    MPI_Raccumulate(values + 2 * PART, PART, WORD, TARGET, word_at(&window, TARGET, 2 * PART), PART,
                    WORD, MPI_SUM, window.win, &requests[1]);
    MPI_Rget(fetched, PART, WORD, TARGET, word_at(&window, TARGET, 3 * PART), PART, WORD,
             window.win, &requests[2]);
    MPI_Testall(REQUESTS, requests, &done, MPI_STATUSES_IGNORE);
    let_target_return();
    MPI_Waitall(REQUESTS, requests, MPI_STATUSES_IGNORE);
    EXPECT_FILLED(fetched, 0, PART * sizeof *fetched);
    free(fetched);
    return 3 * PART;
}

/* The target has read this rank's regions, and so may have to be told. */
static int reattach(void)
{
    static int64_t word;
    for (int i = 0; i < 3; i++) {
        MPI_Win_attach(window.win, &word, sizeof word);
        MPI_Win_detach(window.win, &word);
        MPI_Win_detach(window.win, window.memory);
        MPI_Win_attach(window.win, window.memory, (MPI_Aint) window.bytes);
    }
    return 0;
}

static void flush_or_work(int thread)
{
    enum { TIME_TO_BLOCK_US = 20 * 1000 };
    if (thread == 0) {
        put_words(0, 1, NULL);
        side[THREAD_IS_FLUSHING] = 1;
        EXPECT(get_word(&window, TARGET, 1), 0);
        return;
    }
    side_await(THREAD_IS_FLUSHING, 1, "the other thread");
    usleep(TIME_TO_BLOCK_US);
    int64_t *own;
    MPI_Win alone;
    MPI_Win_allocate(sizeof *own, 1, MPI_INFO_NULL, MPI_COMM_SELF, &own, &alone);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, alone);
    MPI_Put(values, 1, WORD, 0, 0, 1, WORD, alone);
    MPI_Win_unlock(0, alone);
    EXPECT(*own, values[0]);
    MPI_Win_free(&alone);
    EXPECT(fetch_word(&window, MPI_SUM, 1, ORIGIN, 0), 0);
    let_target_return();
}

static int other_thread(void)
{
    in_threads(2, flush_or_work);
    return 1;
}

static int other_target(void)
{
    put_words(0, BLOCK_WORDS, NULL);
    EXPECT(fetch_word(&window, MPI_SUM, 1, THIRD, 0), 0);
    return BLOCK_WORDS;
}

static void leave_mpi(void)
{
    side[TARGET_IS_AWAY] = 1;
    side_await(CALLS_RETURNED, 1, "the origin's calls to return");
}

static void expect_words(int count)
{
    MPI_Bcast(&count, 1, MPI_INT, ORIGIN, MPI_COMM_WORLD);
    if (rank == TARGET) {
        EXPECT_BYTES(window.words, values, count * sizeof *values);
        EXPECT(window.words[count], 0);
    }
}

/* The gets beforehand make the connections and take the locks, which does need the target. */
static void passive_target(int (*calls)(void))
{
    int count = 0;
    window = window_open(DYNAMIC, WORDS * sizeof *values);
    epoch_open(&window, LOCK_ALL);
    for (int target = 0; target < ranks; target++) {
        EXPECT(get_word(&window, target, 0), 0);
    }
    side_reset();
    if (rank == TARGET) {
        leave_mpi();
    } else if (rank == ORIGIN) {
        side_await_in_mpi(TARGET_IS_AWAY, 1, "the target to leave");
        count = calls();
        let_target_return();
    }
    epoch_close(&window, LOCK_ALL);
    expect_words(count);
    window_close(&window);
}

static void complete_after_post(void)
{
    window = window_open(CREATED, WORDS * sizeof *values);
    MPI_Group other = window_group(&window, 1, &window.next);
    for (int round = 1; round <= 2; round++) {
        side_reset();
        if (rank == TARGET) {
            MPI_Win_post(other, 0, window.win);
            /* The first round makes the connections. */
            if (round == 2) {
                leave_mpi();
            }
            MPI_Win_wait(window.win);
        } else {
            side_await_in_mpi(TARGET_IS_AWAY, round == 2, "the target to leave");
            MPI_Win_start(other, 0, window.win);
            put_words(0, round, NULL);
            MPI_Win_complete(window.win);
            let_target_return();
        }
        expect_words(round);
    }
    MPI_Group_free(&other);
    window_close(&window);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        int (*calls)(void);
    } parts[] = {
        {"flush_local", flush_local},
        {"flush_local_sums", flush_local_sums},
        {"puts_between_polls", puts_between_polls},
        {"small_requests", small_requests},
        {"large_requests", large_requests},
        {"reattach", reattach},
        {"other_thread", other_thread},
    };
    start(argc, argv, MPI_THREAD_MULTIPLE);
    side_open();
    values = allocate(WORDS * sizeof *values);
    for (int i = 0; i < WORDS; i++) {
        values[i] = i + 1;
    }
    for (int i = 0; i < LENGTH(parts); i++) {
        if (part(parts[i].name)) {
            passive_target(parts[i].calls);
        }
    }
    if (ranks > THIRD && part("other_target")) {
        passive_target(other_target);
    }
    if (ranks == 2 && part("complete")) {
        complete_after_post();
    }
    free(values);
    side_close();
    return finish();
}
