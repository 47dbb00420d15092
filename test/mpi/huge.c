// Sizes and displacements past 4 GiB. Needs about 9 GiB of memory.
// run: ranks=2 routes=direct
// run: ranks=2 routes=mailbox,nocma,message,hosts full
// run: ranks=2 routes=strict full
// run: ranks=2 routes=ucp full
#include "support/window.h"

enum { ORIGIN, TARGET, BLOCK = 1 << 16, BLOCKS = (1 << 13) + 3, WORDS = BLOCK * BLOCKS };

static int64_t value_at(int64_t i)
{
    return 3 * i + 1;
}

static void expect_multiple(const int64_t *words, int factor)
{
    for (int i = 0; i < WORDS; i++) {
        int64_t want = factor * value_at(i);
        if (words[i] != want) {
            fail("word %d is %lld, expected %lld", i, (long long) words[i], (long long) want);
        }
    }
}

static void far_apart(const struct window *window)
{
    int64_t ends[2] = {0};
    MPI_Datatype first_and_last;
    MPI_Type_vector(2, 1, WORDS - 1, WORD, &first_and_last);
    MPI_Type_commit(&first_and_last);
    MPI_Get(ends, 2, WORD, TARGET, window->base[TARGET], 1, first_and_last, window->win);
    MPI_Win_flush(TARGET, window->win);
    MPI_Type_free(&first_and_last);
    EXPECT(ends[0], 2 * value_at(0));
    EXPECT(ends[1], 2 * value_at(WORDS - 1));
    EXPECT(fetch_word(window, MPI_NO_OP, 0, TARGET, WORDS - 2), 2 * value_at(WORDS - 2));
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    EXPECT(ranks, 2);
    /* The origin's own window memory serves as its buffer. */
    struct window window = window_open(DYNAMIC, WORDS * sizeof(int64_t));
    MPI_Aint base = window.base[TARGET];
    MPI_Datatype block;
    MPI_Datatype whole;
    MPI_Type_contiguous(BLOCK, WORD, &block);
    MPI_Type_contiguous(BLOCKS, block, &whole);
    MPI_Type_commit(&block);
    MPI_Type_commit(&whole);

    epoch_open(&window, LOCK_ALL);
    if (rank == ORIGIN) {
        for (int i = 0; i < WORDS; i++) {
            window.words[i] = value_at(i);
        }
        MPI_Put(window.words, WORDS, WORD, TARGET, base, WORDS, WORD, window.win);
        MPI_Win_flush(TARGET, window.win);
        MPI_Accumulate(window.words, BLOCKS, block, TARGET, base, 1, whole, MPI_SUM, window.win);
        MPI_Win_flush(TARGET, window.win);
        MPI_Get(window.words, 1, whole, TARGET, base, BLOCKS, block, window.win);
        far_apart(&window);
    }
    epoch_close(&window, LOCK_ALL);
    expect_multiple(window.words, 2);

    MPI_Type_free(&block);
    MPI_Type_free(&whole);
    window_close(&window);
    return finish();
}
