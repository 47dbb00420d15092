// No update is lost when all ranks, owner included, add (singly and by array), swap or
// compare-and-swap on one word; each integer operation gives the right result at each length.
// run: ranks=4 routes=direct,mailbox,nocma,message,hosts
// run: ranks=4 routes=strict,strict-tight
// run: ranks=3 routes=strict-mixed
// run: ranks=5 routes=strict,strict-tight,strict-mixed full
// run: ranks=3 routes=ucp,ucp-pml-ucx full
#include "support/check.h"

enum { WORDS = 256, HOT = 100 };
#define FOR_A_WHILE for (double until = MPI_Wtime() + 0.7; MPI_Wtime() < until;)

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    int64_t *words = calloc(WORDS + 2, 8), ones[WORDS], old;
    for (int i = 0; i < WORDS; i++) {
        ones[i] = 1;
    }
    MPI_Win win = open_dynamic();
    MPI_Win_attach(win, words, 8 * (WORDS + 2));
    MPI_Aint base = address_on(0, words);
    settle(win);

    if (part("sum")) {
        int64_t singles = 0, arrays = 0, last = -1;
        FOR_A_WHILE
        {
            if (rank % 2) {
                MPI_Accumulate(ones, WORDS, WORD, 0, base, WORDS, WORD, MPI_SUM, win);
                MPI_Win_flush(0, win);
                arrays++;
            } else {
                MPI_Fetch_and_op(ones, &old, WORD, 0, base + 8 * HOT, MPI_SUM, win);
                MPI_Win_flush(0, win);
                AT_MOST(last + 1, old);
                last = old;
                singles++;
            }
        }
        settle(win);
        singles = total(singles);
        arrays = total(arrays);
        for (int i = 0; rank == 0 && i < WORDS; i++) {
            EXPECT(words[i], arrays + (i == HOT ? singles : 0));
        }
    }
    if (part("swap")) {
        uint64_t seed = rank;
        int64_t token = (int64_t) (random_next(&seed) >> 8);
        int64_t dealt = total(token);
        FOR_A_WHILE
        {
            if (rank % 2) {
                MPI_Fetch_and_op(&token, &old, WORD, 0, base + 8 * WORDS, MPI_REPLACE, win);
            } else {
                MPI_Get_accumulate(&token, 1, WORD, &old, 1, WORD, 0, base + 8 * WORDS, 1, WORD,
                                   MPI_REPLACE, win);
            }
            MPI_Win_flush(0, win);
            token = old;
        }
        settle(win);
        int64_t tokens = total(token + words[WORDS]);
        EXPECT(tokens, dealt);
    }
    if (part("cas")) {
        int64_t guess = 0, wins = 0;
        FOR_A_WHILE
        {
            int64_t raised = guess + 1;
            MPI_Compare_and_swap(&raised, &guess, &old, WORD, 0, base + 8 * (WORDS + 1), win);
            MPI_Win_flush(0, win);
            wins += old == guess;
            guess = old == guess ? raised : old;
        }
        settle(win);
        wins = total(wins);
        if (rank == 0) {
            EXPECT(words[WORDS + 1], wins);
        }
    }
    if (part("operations")) {
        const MPI_Op op[] = {MPI_SUM, MPI_PROD, MPI_MIN,     MPI_MAX,  MPI_BAND,
                             MPI_BOR, MPI_BXOR, MPI_REPLACE, MPI_NO_OP};
        const int64_t result[] = {12 + -6, 12 * -6, -6, 12, 12 & -6, 12 | -6, 12 ^ -6, -6, 12};
        int64_t operand[WORDS], before[WORDS];
        base = address_on(next, words);
        for (int o = 0; o < 9; o++) {
            for (int count = 1; count <= WORDS; count *= 16) {
                for (int i = 0; i < count; i++) {
                    words[i] = 12, operand[i] = -6, before[i] = 0;
                }
                settle(win);
                MPI_Get_accumulate(operand, count, WORD, before, count, WORD, next, base, count,
                                   WORD, op[o], win);
                settle(win);
                for (int i = 0; i < count; i++) {
                    EXPECT(before[i], 12);
                    EXPECT(words[i], result[o]);
                }
            }
        }
    }
    MPI_Win_detach(win, words);
    close_window(&win);
    free(words);
    return finish();
}
