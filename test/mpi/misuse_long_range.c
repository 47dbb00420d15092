// An operation of many batches that leaves the window only at its very end does nothing at all,
// and the operations that share its batches are not harmed.
// run: ranks=2 routes=direct,message,hosts
// run: ranks=3 routes=mailbox,nocma,hosts-ucx,hosts-links full
// run: ranks=2 routes=strict,strict-tight
// run: ranks=4 routes=strict,strict-tight,strict-mixed full
// run: ranks=3 routes=ucp full
#include "support/errors.h"

/* The bystanders use the first two words. */
enum { WORDS = 300000, FIRST = 2 };

static int64_t ones[WORDS];
static int64_t result[WORDS];

static void refuse(const struct window *window, enum kind kind, int stride)
{
    const int64_t one = 1;
    int64_t old = -1;
    int count = (WORDS - FIRST) / stride + 1;
    struct access access =
        word_access(kind, ones, result, count, next, word_at(window, next, FIRST));
    MPI_Type_vector(count, 1, stride, WORD, &access.type);
    MPI_Type_commit(&access.type);
    access.count = 1;
    describe("flavor %d, kind %d, stride %d", window->flavor, kind, stride);
    memset(result, GUARD, sizeof result);
    window->words[0] = 0;
    window->words[1] = 7;

    epoch_open(window, LOCK_ALL);
    errors_allow(MPI_ERR_RMA_RANGE);
    put_word(window, &one, next, 0);
    int error = issue(&access, window->win, NULL);
    MPI_Fetch_and_op(&one, &old, WORD, next, word_at(window, next, 1), MPI_SUM, window->win);
    int late_error = MPI_Win_flush(next, window->win);
    check_error(error != MPI_SUCCESS ? error : late_error, "the error", __FILE__, __LINE__);
    epoch_close(window, LOCK_ALL);

    EXPECT(old, 7);
    EXPECT(window->words[0], 1);
    EXPECT(window->words[1], 8);
    EXPECT_FILLED(window->words + FIRST, 0, (WORDS - FIRST) * sizeof one);
    EXPECT_FILLED(result, GUARD, sizeof result);
    MPI_Type_free(&access.type);
}

int main(int argc, char **argv)
{
    const enum flavor flavors[] = {CREATED, DYNAMIC};
    start(argc, argv, MPI_THREAD_SINGLE);
    memset(ones, 1, sizeof ones);
    for (int i = 0; i < LENGTH(flavors); i++) {
        struct window window = window_open(flavors[i], sizeof ones);
        errors_catch(window.win);
        for (enum kind kind = 0; kind < FETCH_AND_OP; kind++) {
            refuse(&window, kind, 1);
            refuse(&window, kind, 2);
        }
        window.words[0] = window.words[1] = 0;
        expect_unharmed(&window);
        window_close(&window);
    }
    return finish();
}
