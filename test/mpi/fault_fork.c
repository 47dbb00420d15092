// A rank forks, and calls system, with a lock held and operations under way. Its children disturb
// nothing, and a program that they start inherits no segment.
// run: ranks=2 routes=direct,mailbox,message,strict
// run: ranks=3 routes=nocma,hosts full
// run: ranks=2 routes=message mca=osc_rdma_progress_thread=1 full
#include "support/exercise.h"

#include <sys/wait.h>
#include <unistd.h>

enum { WORDS = 1 << 13 };

static int64_t ones[WORDS];

static void add_ones(const struct window *window)
{
    MPI_Accumulate(ones, WORDS, WORD, next, word_at(window, next, 1), WORDS, WORD, MPI_SUM,
                   window->win);
}

/* The child ends by exit, which runs the libraries' handlers. */
static void fork_and_read(const struct window *window)
{
    int status;
    pid_t child = fork();
    if (child == 0) {
        exit(window->words[0] == rank + 1 ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    EXPECT(waitpid(child, &status, 0), child);
    EXPECT(status, 0);
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    for (int i = 0; i < WORDS; i++) {
        ones[i] = 1;
    }
    for (enum flavor flavor = 0; flavor < SHARED; flavor++) {
        struct window window = window_open(flavor, (WORDS + 1) * sizeof *ones);
        window.words[0] = rank + 1;
        epoch_open(&window, LOCK_EXCLUSIVE);
        add_ones(&window);
        fork_and_read(&window);
        add_ones(&window);
        /* NOLINTNEXTLINE(cert-env33-c): it is the subject. */
        EXPECT(system("! ls -l /proc/self/fd | grep memfd:oriel"), 0);
        add_ones(&window);
        epoch_close(&window, LOCK_EXCLUSIVE);
        for (int i = 1; i <= WORDS; i++) {
            EXPECT(window.words[i], 3);
        }
        exercise(&window);
        window_close(&window);
    }
    return finish();
}
