// Misuse that makes Oriel's own code race, overrun or leak: the sanitized runs must notice.
// run: ranks=1 routes=direct args=race sanitizers=tsan aborts stderr=SUMMARY: ThreadSanitizer: data race \S*osc/rdma/
// run: ranks=1 routes=direct args=overrun sanitizers=asan full aborts stderr=heap-buffer-overflow[\s\S]* in oriel_put
// run: ranks=1 routes=direct args=leak sanitizers=asan full aborts stderr=leak of .*\n.*\n.* in opal_obj_new
#include "support/threads.h"
#include "support/window.h"

enum { WORDS = 64 };

static struct window window;

/* Under MPI_THREAD_SINGLE, Oriel takes no lock. */
static void synchronize(int thread)
{
    (void) thread;
    MPI_Win_sync(window.win);
}

/* On a thread of its own, so that no stack keeps the request's address. */
static void lose_request(int thread)
{
    (void) thread;
    MPI_Request request;
    MPI_Datatype pair;
    MPI_Type_contiguous(2, WORD, &pair);
    MPI_Type_commit(&pair);
    MPI_Rget(window.words, 1, pair, rank, word_at(&window, rank, 2), 1, pair, window.win, &request);
    MPI_Type_free(&pair);
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    window = window_open(DYNAMIC, WORDS * sizeof(int64_t));
    epoch_open(&window, LOCK_ALL);
    if (part("race")) {
        in_threads(2, synchronize);
    }
    if (part("overrun")) {
        int64_t *too_few = allocate((WORDS - 1) * sizeof(int64_t));
        MPI_Put(too_few, WORDS, WORD, rank, word_at(&window, rank, 0), WORDS, WORD, window.win);
        free(too_few);
    }
    if (part("leak")) {
        in_threads(1, lose_request);
    }
    epoch_close(&window, LOCK_ALL);
    window_close(&window);
    return finish();
}
