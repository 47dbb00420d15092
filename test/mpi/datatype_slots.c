// More datatypes than a target remembers, some larger than a message, replace each other while
// operations that use them are still under way. A few that stay in use are not sent again.
// run: ranks=2 routes=message,hosts
// run: ranks=2 routes=hosts-ucx,hosts-links full
#include "support/route.h"
#include "support/window.h"

enum { TYPES = 100, LARGE_EVERY = 10, LARGE_BLOCKS = 12000, WORDS = 4 * LARGE_BLOCKS };

static MPI_Datatype types[TYPES];
static int *places[TYPES];
static int64_t values[LARGE_BLOCKS];
static int64_t model[WORDS];

static int blocks_of(int type)
{
    return type % LARGE_EVERY == 0 ? LARGE_BLOCKS - type : 8 + type;
}

static void make_type(int type, uint64_t *random)
{
    places[type] = allocate(blocks_of(type) * sizeof(int));
    for (int i = 0; i < blocks_of(type); i++) {
        places[type][i] = 4 * i + random_below(random, 3);
    }
    MPI_Type_create_indexed_block(blocks_of(type), 1, places[type], WORD, &types[type]);
    MPI_Type_commit(&types[type]);
}

static void free_type(int type)
{
    MPI_Type_free(&types[type]);
    free(places[type]);
}

/* Uses the first `count` types in one epoch, and returns how many were sent. */
static long use(const struct window *window, int count)
{
    long before = counter_read(DATATYPES_SENT);
    epoch_open(window, LOCK_ALL);
    for (int type = 0; type < count; type++) {
        MPI_Accumulate(values, blocks_of(type), WORD, next, window->base[next], 1, types[type],
                       MPI_SUM, window->win);
        for (int i = 0; i < blocks_of(type); i++) {
            model[places[type][i]] += values[i];
        }
    }
    epoch_close(window, LOCK_ALL);
    EXPECT_BYTES(window->words, model, sizeof model);
    return counter_read(DATATYPES_SENT) - before;
}

int main(int argc, char **argv)
{
    enum { FEW = 2 * LARGE_EVERY };
    uint64_t random = 1;
    start(argc, argv, MPI_THREAD_SINGLE);
    for (int i = 0; i < LARGE_BLOCKS; i++) {
        values[i] = 1 + random_below(&random, 1000000);
    }
    struct window window = window_open(DYNAMIC, sizeof model);
    /* The second generation's types are likely to reuse the addresses of the first's. */
    for (int generation = 0; generation < 2; generation++) {
        for (int type = 0; type < TYPES; type++) {
            make_type(type, &random);
        }
        EXPECT(use(&window, TYPES), TYPES);
        AT_LEAST(use(&window, TYPES), 1);
        use(&window, FEW);
        EXPECT(use(&window, FEW), 0);
        for (int type = 0; type < TYPES; type++) {
            free_type(type);
        }
    }
    window_close(&window);
    return finish();
}
