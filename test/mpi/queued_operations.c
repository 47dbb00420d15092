// An operation that must wait in its peer's queue takes effect once, with the operand that it was
// given, although the queue's copy of that is freed as soon as the operation has started.
// run: ranks=2 routes=strict,hosts-small-buffers args=behind_lock
// run: ranks=2 routes=strict-tight,message,ucp args=behind_lock full
// run: ranks=2 routes=nocma args=partly_started
#include "support/route.h"
#include "support/side_channel.h"
#include "support/window.h"

#include <malloc.h>

enum { ORIGIN, TARGET, OPERATIONS = 48, MOST_WORDS = 2048, WORDS = OPERATIONS * MOST_WORDS };
enum { TARGET_IS_AWAY, ISSUED };

static struct window window;
static int64_t values[WORDS];

/* The target holds its own lock until all have been issued. Over messages the first few leave at
 * once, and the rest wait for credit. */
static void behind_lock(int words, bool adds)
{
    describe("%d words, adds: %d", words, adds);
    memset(window.memory, 0, window.bytes);
    if (rank == TARGET) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, TARGET, 0, window.win);
        EXPECT(get_word(&window, TARGET, 0), 0);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == ORIGIN) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, TARGET, 0, window.win);
    }
    for (int first = 0; rank == ORIGIN && first < OPERATIONS * words; first += words) {
        MPI_Aint at = word_at(&window, TARGET, first);
        if (adds) {
            MPI_Accumulate(values + first, words, WORD, TARGET, at, words, WORD, MPI_SUM,
                           window.win);
        } else {
            MPI_Put(values + first, words, WORD, TARGET, at, words, WORD, window.win);
        }
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_unlock(TARGET, window.win);
    window_settle(&window);
    if (rank == TARGET) {
        EXPECT_BYTES(window.words, values, OPERATIONS * words * sizeof *values);
    }
}

/* Credit runs out at the end of a fragment, which is inside an accumulate of this length. The copy
 * of its strided operand is contiguous. */
static void partly_started(void)
{
    enum { COUNT = 877, FRAG_WORDS = 2048 };
    MPI_Datatype alternate;
    MPI_Type_vector(COUNT, 1, 2, WORD, &alternate);
    MPI_Type_commit(&alternate);
    memset(window.memory, 0, window.bytes);
    epoch_open(&window, LOCK_ALL);
    if (rank == TARGET) {
        side[TARGET_IS_AWAY] = 1;
        side_await(ISSUED, 1, "the accumulates to be issued");
    } else {
        side_await_in_mpi(TARGET_IS_AWAY, 1, "the target to leave");
        long before = counter_read(MAILBOX_BATCHES);
        for (int first = 0; first < OPERATIONS * COUNT; first += COUNT) {
            MPI_Accumulate(values + 2 * first, 1, alternate, TARGET,
                           word_at(&window, TARGET, first), COUNT, WORD, MPI_SUM, window.win);
        }
        AT_MOST(counter_read(MAILBOX_BATCHES) - before, OPERATIONS * COUNT / FRAG_WORDS - 2);
        side[ISSUED] = 1;
    }
    epoch_close(&window, LOCK_ALL);
    for (int i = 0; rank == TARGET && i < OPERATIONS * COUNT; i++) {
        EXPECT(window.words[i], values[2 * i]);
    }
    MPI_Type_free(&alternate);
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    side_open();
    mallopt(M_PERTURB, GUARD); /* so that freed memory loses its contents */
    fill_random(values, sizeof values, 1);
    window = window_open(CREATED, sizeof values);
    /* RDMA sends from the operand itself from 8 KiB on, and messages from 16 KiB on. That is also
     * the largest operand that the queue copies. */
    if (part("behind_lock")) {
        behind_lock(MOST_WORDS / 2, false);
        behind_lock(MOST_WORDS, false);
        behind_lock(MOST_WORDS, true);
    }
    if (part("partly_started")) {
        partly_started();
    }
    window_close(&window);
    side_close();
    return finish();
}
