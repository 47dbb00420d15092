// Datatypes that are made for one operation and freed before it completes, as ARMCI-MPI's are. One
// that stays in use among them is still sent to the target only once.
// run: ranks=2 routes=direct,mailbox,message,strict
// run: ranks=2 routes=direct,message,strict sanitizers=asan full
#include "support/route.h"
#include "support/window.h"

enum { ROUNDS = 40, OPERATIONS = 30, MOST_ROWS = 6, MOST_COLUMNS = 4, PITCH = 9 };
enum { SPAN = MOST_ROWS * PITCH, WORDS = OPERATIONS * SPAN, USES = 1000 };

static int64_t values[SPAN], results[WORDS], expected[WORDS], model[WORDS];

static MPI_Datatype tile(int rows, int columns, int pitch)
{
    MPI_Datatype type;
    MPI_Type_vector(rows, columns, pitch, WORD, &type);
    MPI_Type_commit(&type);
    return type;
}

/* All three types have the same size, and each its own pitch. Both ranks do the same. */
static void add_tile(const struct window *window, int first, uint64_t *random)
{
    int rows = 1 + random_below(random, MOST_ROWS);
    int columns = 1 + random_below(random, MOST_COLUMNS);
    MPI_Datatype types[] = {tile(rows, columns, PITCH - 2), tile(rows, columns, PITCH - 1),
                            tile(rows, columns, PITCH)};
    MPI_Get_accumulate(values, 1, types[0], &results[first], 1, types[1], next,
                       word_at(window, next, first), 1, types[2], MPI_SUM, window->win);
    for (int i = 0; i < LENGTH(types); i++) {
        MPI_Type_free(&types[i]);
    }
    for (int row = 0; row < rows; row++) {
        for (int column = 0; column < columns; column++) {
            int64_t *word = &model[first + row * PITCH + column];
            expected[first + row * (PITCH - 1) + column] = *word;
            *word += values[row * (PITCH - 2) + column];
        }
    }
}

/* Returns how often it was sent. */
static long get_often(const struct window *window, MPI_Datatype pair)
{
    long before = counter_read(DATATYPES_SENT);
    epoch_open(window, LOCK_ALL);
    for (int i = 0; i < USES; i++) {
        int64_t words[2] = {-1, -1};
        MPI_Get(words, 2, WORD, next, window->base[next], 1, pair, window->win);
        MPI_Win_flush(next, window->win);
        EXPECT(words[0], model[0]);
        EXPECT(words[1], model[PITCH]);
    }
    epoch_close(window, LOCK_ALL);
    return counter_read(DATATYPES_SENT) - before;
}

int main(int argc, char **argv)
{
    uint64_t random = 1;
    start(argc, argv, MPI_THREAD_SINGLE);
    for (int i = 0; i < SPAN; i++) {
        values[i] = 1 + random_below(&random, 1000000);
    }
    struct window window = window_open(DYNAMIC, sizeof model);
    for (int round = 0; round < ROUNDS; round++) {
        epoch_open(&window, LOCK_ALL);
        for (int i = 0; i < OPERATIONS; i++) {
            add_tile(&window, i * SPAN, &random);
        }
        epoch_close(&window, LOCK_ALL);
        EXPECT_BYTES(results, expected, sizeof results);
        EXPECT_BYTES(window.words, model, sizeof model);
    }

    MPI_Datatype pair = tile(2, 1, PITCH);
    AT_MOST(get_often(&window, pair), 1);
    MPI_Type_free(&pair);
    window_close(&window);
    return finish();
}
