// Creating, using and freeing a window over and over leaves no descriptors or memory behind.
// run: ranks=2 routes=direct,mailbox,nocma,message
// run: ranks=4 routes=hosts
// run: ranks=2 routes=strict,strict-tight
// run: ranks=5 routes=strict,strict-tight,strict-mixed full
// run: ranks=3 routes=ucp full
#include "support/process.h"

enum { WARM_UP = 50, CYCLES = 500, WORDS = 1024 };

static void cycle(int64_t round)
{
    static int64_t words[WORDS];
    MPI_Win win;
    MPI_Aint base = 0;
    if (round % 2) {
        MPI_Win_create(words, sizeof words, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    } else {
        MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
        MPI_Win_attach(win, words, sizeof words);
        base = address_on(next, words);
    }
    MPI_Win_fence(0, win);
    MPI_Put(&round, 1, WORD, next, base + 8 * (round % WORDS), 1, WORD, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    EXPECT(words[round % WORDS], round);
    if (round % 2 == 0) {
        MPI_Win_detach(win, words);
    }
    MPI_Win_free(&win);
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    for (int round = 0; round < WARM_UP; round++) {
        cycle(round);
    }
    long kib = resident_kib(), open_before = count_descriptors();
    for (int round = WARM_UP; round < WARM_UP + affordable(CYCLES); round++) {
        cycle(round);
    }
    AT_MOST(count_descriptors() - open_before, 4);
    AT_MOST(resident_kib() - kib, 2 * CYCLES);
    return finish();
}
