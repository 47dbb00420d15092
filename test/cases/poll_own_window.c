// A rank that does nothing but poll a flag in its own window still lets the others' puts and
// accumulates to it complete.
// run: ranks=3 routes=direct,mailbox,nocma,message
// run: ranks=4 routes=hosts
// run: ranks=3 routes=strict,strict-tight
// run: ranks=5 routes=strict,strict-tight,strict-mixed full
// run: ranks=3 routes=ucp full
#include "support/check.h"

enum { PAYLOAD = 20000 };

/* words[0] is the flag; rank r > 0 delivers PAYLOAD words at words[r * PAYLOAD]. */
static void signal_rank_zero(int64_t *words, int (*flush)(int, MPI_Win))
{
    static int64_t payload[PAYLOAD];
    MPI_Win win = open_dynamic();
    memset(words, 0, ranks * sizeof payload);
    MPI_Win_attach(win, words, ranks * sizeof payload);
    MPI_Aint base = address_on(0, words);
    settle(win);
    if (rank == 0) {
        for (int64_t arrived = 0; arrived != ranks - 1;) {
            MPI_Fetch_and_op(NULL, &arrived, WORD, 0, base, MPI_NO_OP, win);
            flush(0, win);
        }
        MPI_Win_sync(win);
        for (int i = PAYLOAD; i < ranks * PAYLOAD; i++) {
            EXPECT(words[i], i);
        }
    } else {
        int64_t one = 1;
        for (int i = 0; i < PAYLOAD; i++) {
            payload[i] = rank * PAYLOAD + i;
        }
        for (double until = MPI_Wtime() + 0.05; MPI_Wtime() < until;) {
            /* rank 0 is polling by then */
        }
        MPI_Put(payload, PAYLOAD, WORD, 0, base + rank * sizeof payload, PAYLOAD, WORD, win);
        MPI_Win_flush(0, win);
        MPI_Accumulate(&one, 1, WORD, 0, base, 1, WORD, MPI_SUM, win);
    }
    settle(win);
    MPI_Win_detach(win, words);
    close_window(&win);
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    MPI_Aint bytes = (MPI_Aint) ranks * PAYLOAD * 8;
    int64_t *words = malloc(bytes);
    if (part("flush")) {
        signal_rank_zero(words, MPI_Win_flush);
    }
    if (part("flush_local")) {
        signal_rank_zero(words, MPI_Win_flush_local);
    }
    free(words);
    if (part("shared_memory")) {
        MPI_Comm host = split_by_host();
        MPI_Win shared;
        MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, host, &words, &shared);
        signal_rank_zero(words, MPI_Win_flush_local);
        MPI_Win_free(&shared);
        MPI_Comm_free(&host);
    }
    return finish();
}
