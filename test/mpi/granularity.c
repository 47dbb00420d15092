// With a small mpi_accumulate_granularity, each element over RDMA takes one atomic and no lock, and
// accumulates of any shape stay atomic against each other.
// run: ranks=3 routes=strict,strict-mixed
// run: ranks=3 routes=strict-tight,ucp full
#include "support/errors.h"
#include "support/route.h"

enum { ROUNDS = 20, WORDS = 6 };

static const int64_t ones[WORDS] = {1, 1, 1, 1, 1, 1};

static void add(const struct window *window, int count, int offset, MPI_Datatype type, int blocks)
{
    MPI_Accumulate(ones, count, WORD, 0, window->base[0] + offset, blocks, type, MPI_SUM,
                   window->win);
}

static void one_atomic_each(const struct window *window)
{
    enum counter all = route() == ROUTE_UCP ? NIC_OPERATIONS : STRICT_OPERATIONS;
    epoch_open(window, LOCK_ALL);
    add(window, WORDS, 0, WORD, WORDS);
    MPI_Win_flush(0, window->win);
    long operations = counter_read(all);
    add(window, WORDS, 0, WORD, WORDS);
    MPI_Win_flush(0, window->win);
    EXPECT(counter_read(all) - operations, WORDS);
    epoch_close(window, LOCK_ALL);
    EXPECT(window->words[WORDS - 1], rank == 0 ? 2 * ranks : 0);
}

/* The elements lie `offset` bytes off their natural places. */
static void no_lost_update(const struct window *window, int offset)
{
    MPI_Datatype alternate;
    MPI_Type_vector(WORDS / 2, 1, 2, WORD, &alternate);
    MPI_Type_commit(&alternate);
    memset(window->memory, 0, window->bytes);
    epoch_open(window, LOCK_ALL);
    for (int round = 0; round < ROUNDS; round++) {
        add(window, WORDS, offset, WORD, WORDS);
        add(window, WORDS / 2, offset, alternate, 1);
        add(window, 1, offset, WORD, 1);
    }
    epoch_close(window, LOCK_ALL);
    for (int i = 0; rank == 0 && i < WORDS; i++) {
        int64_t expected = (int64_t) ROUNDS * ranks * (1 + (i % 2 == 0) + (i == 0));
        EXPECT_BYTES(window->memory + offset + i * sizeof expected, &expected, sizeof expected);
    }
    MPI_Type_free(&alternate);
}

static void fetch_with_short_operand(const struct window *window)
{
    int64_t old[WORDS];
    MPI_Request request;
    for (int i = 0; i < WORDS; i++) {
        window->words[i] = 10 + i;
    }
    epoch_open(window, LOCK_ALL);
    MPI_Rget_accumulate(ones, 2, WORD, old, WORDS, WORD, next, window->base[next], WORDS, WORD,
                        MPI_SUM, window->win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int i = 0; i < WORDS; i++) {
        EXPECT(old[i], 10 + i);
    }
    epoch_close(window, LOCK_ALL);
    for (int i = 0; i < WORDS; i++) {
        EXPECT(window->words[i], 10 + i + (i < 2));
    }
}

static void past_the_end(const struct window *window)
{
    memset(window->memory, 0, window->bytes);
    errors_catch(window->win);
    epoch_open(window, LOCK_ALL);
    EXPECT_ERROR(MPI_Accumulate(ones, WORDS, WORD, next, word_at(window, next, 2), WORDS, WORD,
                                MPI_SUM, window->win),
                 MPI_ERR_RMA_RANGE);
    epoch_close(window, LOCK_ALL);
    EXPECT_FILLED(window->memory, 0, window->bytes);
}

int main(int argc, char **argv)
{
    MPI_Info info;
    start(argc, argv, MPI_THREAD_SINGLE);
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_accumulate_granularity", "8");
    const enum flavor flavors[] = {CREATED, DYNAMIC};
    for (int i = 0; i < LENGTH(flavors); i++) {
        struct window window = window_open_with(flavors[i], (WORDS + 1) * sizeof(int64_t), info);
        one_atomic_each(&window);
        no_lost_update(&window, 0);
        no_lost_update(&window, 3);
        fetch_with_short_operand(&window);
        past_the_end(&window);
        window_close(&window);
    }
    MPI_Info_free(&info);
    return finish();
}
