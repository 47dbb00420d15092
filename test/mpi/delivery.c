// An operation arrives without a further call once it is complete at its origin, whichever thread
// completed it: the origin stays out of MPI until the target has seen it.
// run: ranks=2 routes=nocma,hosts,strict,ucp
// run: ranks=2 routes=hosts-ucx args=first_contact
// run: ranks=2 routes=direct,mailbox,message,hosts-ucx,strict-tight full
#include "support/side_channel.h"
#include "support/threads.h"
#include "support/window.h"

enum { ORIGIN, TARGET, PATIENCE_SECONDS = 10, THREAD_WORDS = 300 };
enum { ARRIVED, ISSUED, FLUSHED };

static struct window window;

static void update(bool adds, bool by_request, int index)
{
    static const int64_t one = 1;
    MPI_Aint at = word_at(&window, TARGET, index);
    MPI_Request request = MPI_REQUEST_NULL;
    if (by_request && adds) {
        MPI_Raccumulate(&one, 1, WORD, TARGET, at, 1, WORD, MPI_SUM, window.win, &request);
    } else if (by_request) {
        MPI_Rput(&one, 1, WORD, TARGET, at, 1, WORD, window.win, &request);
    } else if (adds) {
        MPI_Accumulate(&one, 1, WORD, TARGET, at, 1, WORD, MPI_SUM, window.win);
    } else {
        put_word(&window, &one, TARGET, index);
    }
    if (by_request) {
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        MPI_Win_flush_local(TARGET, window.win);
    }
}

static void poll_for_word(int index)
{
    for (double deadline = MPI_Wtime() + PATIENCE_SECONDS;
         ((volatile int64_t *) window.words)[index] != 1; MPI_Win_sync(window.win)) {
        if (MPI_Wtime() > deadline) {
            fail("the update has not arrived");
        }
        drive_progress();
    }
}

/* Several in a row, since only the later ones go through a ring. */
static void complete_locally(bool by_request)
{
    enum { UPDATES = 8 };
    for (int index = 0; index < 2 * UPDATES; index++) {
        bool adds = index >= UPDATES;
        describe("%s %d", adds ? "accumulate" : "put", index % UPDATES);
        if (rank == ORIGIN) {
            update(adds, by_request, index);
            side_await(ARRIVED, index + 1, "the update to arrive");
        } else {
            poll_for_word(index);
            side[ARRIVED] = index + 1;
        }
    }
}

static void by_flush_local(void)
{
    complete_locally(false);
}

static void by_request(void)
{
    complete_locally(true);
}

/* The target's words are put, added to and fetched, by turns. */
static void issue_or_flush(int thread)
{
    static const int64_t one = 1;
    static int64_t fetched[THREAD_WORDS];
    if (thread == 1) {
        side_await(ISSUED, 1, "the other thread's operations");
        MPI_Win_flush(TARGET, window.win);
        for (int i = 2; i < THREAD_WORDS; i += 3) {
            EXPECT(fetched[i], 0);
        }
        side[FLUSHED] = 1;
        return;
    }
    memset(fetched, -1, sizeof fetched);
    for (int i = 0; i < THREAD_WORDS; i += 3) {
        put_word(&window, &one, TARGET, i);
        MPI_Accumulate(&one, 1, WORD, TARGET, word_at(&window, TARGET, i + 1), 1, WORD, MPI_SUM,
                       window.win);
        MPI_Fetch_and_op(&one, &fetched[i + 2], WORD, TARGET, word_at(&window, TARGET, i + 2),
                         MPI_SUM, window.win);
    }
    side[ISSUED] = 1;
    side_await(ARRIVED, 1, "the target to look");
}

static void by_other_thread(void)
{
    if (rank == ORIGIN) {
        in_threads(2, issue_or_flush);
        return;
    }
    side_await_in_mpi(FLUSHED, 1, "the flush");
    for (int i = 0; i < THREAD_WORDS; i++) {
        EXPECT(window.words[i], 1);
    }
    side[ARRIVED] = 1;
}

/* The signal follows more data than a socket takes at once. */
static void by_complete(void)
{
    enum { PUTS = 16, PUT_WORDS = 6000 };
    static int64_t words[PUT_WORDS] = {[PUT_WORDS - 1] = 1};
    window = window_open(CREATED, PUTS * sizeof words);
    MPI_Group other = window_group(&window, 1, &window.next);
    side_reset();
    if (rank == ORIGIN) {
        MPI_Win_start(other, 0, window.win);
        for (int i = 0; i < PUTS; i++) {
            MPI_Put(words, PUT_WORDS, WORD, TARGET, word_at(&window, TARGET, i * PUT_WORDS),
                    PUT_WORDS, WORD, window.win);
        }
        MPI_Win_complete(window.win);
        side_await(ARRIVED, 1, "the target's MPI_Win_wait");
    } else {
        MPI_Win_post(other, 0, window.win);
        MPI_Win_wait(window.win);
        EXPECT(window.words[PUTS * PUT_WORDS - 1], 1);
        side[ARRIVED] = 1;
    }
    MPI_Group_free(&other);
    window_close(&window);
}

/* Under pml ucx, nothing has made the BTL connect yet. */
static void first_contact(void)
{
    const int64_t one = 1;
    window = window_open(CREATED, sizeof one);
    MPI_Group other = window_group(&window, 1, &window.next);
    if (rank == ORIGIN) {
        MPI_Win_start(other, 0, window.win);
        put_word(&window, &one, TARGET, 0);
        MPI_Win_complete(window.win);
        side_await(ARRIVED, 1, "the target's MPI_Win_wait to return");
    } else {
        MPI_Win_post(other, 0, window.win);
        MPI_Win_wait(window.win);
        EXPECT(window.words[0], one);
        side[ARRIVED] = 1;
    }
    MPI_Group_free(&other);
    window_close(&window);
}

static void run(const char *name, void (*calls)(void))
{
    if (!part(name)) {
        return;
    }
    window = window_open(CREATED, THREAD_WORDS * sizeof(int64_t));
    epoch_open(&window, LOCK_ALL);
    EXPECT(get_word(&window, window.next, 0), 0);
    side_reset();
    calls();
    epoch_close(&window, LOCK_ALL);
    window_close(&window);
}

int main(int argc, char **argv)
{
    setenv("UCX_TCP_SNDBUF", "16k", false);
    start(argc, argv, MPI_THREAD_MULTIPLE);
    side_open();
    if (part("first_contact")) {
        first_contact();
    }
    run("flush_local", by_flush_local);
    run("request", by_request);
    run("other_thread", by_other_thread);
    if (part("complete")) {
        by_complete();
    }
    side_close();
    return finish();
}
