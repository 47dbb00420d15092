// No update is lost when an accumulate stalls between its read and its write, and another rank
// adds to the same element meanwhile. A page fault makes the stall, so the race needs no luck.
// run: ranks=2 routes=direct,mailbox,strict
// run: ranks=2 routes=strict-tight full
#include "support/process.h"
#include "support/window.h"

#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

enum { OWNER, RIVAL };
/* The rival ought to wait for the owner, so the stall must end by itself. */
enum { MANY = 64, STALL_MS = 50, ROUNDS = 2 };
/* The beacon's steps within one race. */
enum { STALLED = 1, RIVAL_BEGAN, RIVAL_ENDED, STEPS = RIVAL_ENDED };

static struct beacon beacon;
static int64_t steps_before;
static int64_t *page;
static size_t page_bytes;

/* The store that faulted is made again afterwards, with what was read before. */
static void stall(int signal)
{
    (void) signal;
    mprotect(page, page_bytes, PROT_READ | PROT_WRITE);
    *beacon.word = steps_before + STALLED;
    beacon_await(&beacon, steps_before + RIVAL_BEGAN);
    for (int ms = 0; ms < STALL_MS && *beacon.word < steps_before + RIVAL_ENDED; ms++) {
        poll(NULL, 0, 1);
    }
}

/* Returns the first word's former value. One word takes another path than many. */
static int64_t add(MPI_Win win, MPI_Aint place, int words)
{
    int64_t ones[MANY];
    int64_t old[MANY];
    for (int i = 0; i < words; i++) {
        ones[i] = 1;
    }
    if (words == 1) {
        MPI_Fetch_and_op(ones, old, WORD, OWNER, place, MPI_SUM, win);
    } else {
        MPI_Get_accumulate(ones, words, WORD, old, words, WORD, OWNER, place, words, WORD, MPI_SUM,
                           win);
    }
    MPI_Win_flush(OWNER, win);
    return old[0];
}

static int64_t add_stalling(MPI_Win win, MPI_Aint place, int words)
{
    struct sigaction action = {.sa_handler = stall, .sa_flags = SA_RESETHAND};
    struct sigaction former;
    EXPECT(sigaction(SIGSEGV, &action, &former), 0);
    EXPECT(mprotect(page, page_bytes, PROT_READ), 0);
    int64_t old = add(win, place, words);
    EXPECT(sigaction(SIGSEGV, &former, NULL), 0);
    AT_LEAST(*beacon.word, steps_before + RIVAL_BEGAN);
    return old;
}

static int64_t add_during_stall(MPI_Win win, MPI_Aint place, int words)
{
    beacon_await(&beacon, steps_before + STALLED);
    *beacon.word = steps_before + RIVAL_BEGAN;
    int64_t old = add(win, place, words);
    *beacon.word = steps_before + RIVAL_ENDED;
    return old;
}

static void race(const struct window *window, MPI_Aint place, int owner_words, int rival_words)
{
    describe("the owner adds to %d words and its rival to %d", owner_words, rival_words);
    page[0] = 0;
    epoch_open(window, LOCK_ALL);
    /* A first access takes the slow path. */
    add(window->win, place, 1);
    settle(window->win);
    int64_t old = rank == OWNER ? add_stalling(window->win, place, owner_words)
                                : add_during_stall(window->win, place, rival_words);
    epoch_close(window, LOCK_ALL);
    EXPECT(total(old), 2 + 3);
    if (rank == OWNER) {
        EXPECT(page[0], 4);
    }
    steps_before += STEPS;
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    EXPECT(ranks, 2);
    page_bytes = sysconf(_SC_PAGESIZE);
    beacon = beacon_open();
    struct window window = window_open(DYNAMIC, 2 * page_bytes);
    page = (int64_t *) (window.memory + page_bytes - (uintptr_t) window.memory % page_bytes);
    MPI_Aint place = address_on(OWNER, page);
    for (int round = 0; round < ROUNDS; round++) {
        race(&window, place, 1, 1);
        race(&window, place, 1, MANY);
        race(&window, place, MANY, 1);
        race(&window, place, MANY, MANY);
    }
    window_close(&window);
    beacon_close(&beacon);
    return finish();
}
