// One origin's accumulates on the same words take effect in program order with no flush between
// them, although small, large and strided ones travel in different ways.
// run: ranks=1,2,3,8 routes=direct,mailbox
// run: ranks=3 routes=nocma,message
// run: ranks=8 routes=hosts
// run: ranks=1,2,8 routes=nocma,message full
// run: ranks=2,3 routes=hosts full
// run: ranks=4 routes=hosts-ucx,hosts-links
// run: ranks=3 routes=strict,strict-tight
// run: ranks=3 routes=strict-mixed
// run: ranks=5 routes=strict,strict-tight,strict-mixed full
// run: ranks=3 routes=ucp full
#include "support/route.h"
#include "support/window.h"

#include <sys/mman.h>

enum { WORDS = 20000, STEPS = 150, CHAIN = 3000 };

struct step {
    int first, count, stride;
    int64_t *operand, *result, *expected;
};

/* Every step covers the middle word. */
static struct step draw_step(uint64_t *random)
{
    static const int counts[] = {1, 1, 1, 5, 40, 600, 4500, WORDS / 4};
    struct step step = {.count = counts[random_below(random, LENGTH(counts))]};
    step.stride = 1 + (random_below(random, 4) == 0);
    step.first = WORDS / 2 - step.stride * random_below(random, step.count);
    step.operand = allocate(sizeof(int64_t) * 3 * step.count);
    step.result = step.operand + step.count;
    step.expected = step.result + step.count;
    fill_random(step.operand, sizeof(int64_t) * step.count, random_next(random));
    return step;
}

static void issue_step(const struct window *window, const struct step *step, MPI_Op op,
                       bool fetches)
{
    MPI_Aint place = word_at(window, next, step->first);
    MPI_Datatype type = WORD;
    int count = step->count;
    if (step->stride > 1) {
        MPI_Type_vector(step->count, 1, step->stride, WORD, &type);
        MPI_Type_commit(&type);
        count = 1;
    }
    if (!fetches) {
        MPI_Accumulate(step->operand, step->count, WORD, next, place, count, type, op, window->win);
    } else if (step->count == 1) {
        MPI_Fetch_and_op(step->operand, step->result, WORD, next, place, op, window->win);
    } else {
        MPI_Get_accumulate(step->operand, step->count, WORD, step->result, step->count, WORD, next,
                           place, count, type, op, window->win);
    }
    if (step->stride > 1) {
        MPI_Type_free(&type);
    }
}

/* All ranks draw the same steps, so the model of the next rank also fits this one. */
static void mixed_sizes(const struct window *window, enum epoch epoch)
{
    static int64_t model[WORDS];
    struct step steps[STEPS];
    int step_count = affordable(STEPS);
    uint64_t random = epoch;
    memcpy(model, window->words, sizeof model);
    epoch_open(window, epoch);
    for (struct step *step = steps; step < steps + step_count; step++) {
        *step = draw_step(&random);
        bool fetches = random_below(&random, 2);
        bool writes = !fetches || random_below(&random, 2);
        for (int i = 0; i < step->count; i++) {
            int64_t *word = &model[step->first + i * step->stride];
            step->expected[i] = fetches ? *word : 0;
            *word = writes ? step->operand[i] : *word;
        }
        issue_step(window, step, writes ? MPI_REPLACE : MPI_NO_OP, fetches);
    }
    epoch_close(window, epoch);
    for (int i = 0; i < step_count; i++) {
        describe("epoch %d, step %d", epoch, i);
        EXPECT_BYTES(steps[i].result, steps[i].expected, sizeof(int64_t) * steps[i].count);
        free(steps[i].operand);
    }
    EXPECT_BYTES(window->words, model, sizeof model);
}

/* Each swap succeeds only if the one before it has happened. */
static void swap_chain(const struct window *window)
{
    static int64_t values[CHAIN + 1];
    static int64_t old[CHAIN];
    window->words[0] = 0;
    epoch_open(window, LOCK_ALL);
    for (int i = 0; i < CHAIN; i++) {
        values[i + 1] = i + 1;
        MPI_Compare_and_swap(&values[i + 1], &values[i], &old[i], WORD, next, window->base[next],
                             window->win);
    }
    epoch_close(window, LOCK_ALL);
    EXPECT_BYTES(old, values, sizeof old);
    EXPECT(window->words[0], CHAIN);
}

/* Words lie `offset` bytes off their natural places, round the border between a mapped region and
 * a private one. All are replaced at once, and then each is fetched by its own route. */
static void across_routes(const struct window *window, unsigned char *border, int offset)
{
    enum { COUNT = 8, BELOW = 8 * COUNT / 2 };
    int64_t values[COUNT];
    int64_t fetched[COUNT];
    unsigned char *first = border - BELOW + offset;
    MPI_Aint there = address_on(next, first);
    describe("offset %d", offset);
    fill_random(values, sizeof values, 1 + offset);
    epoch_open(window, LOCK_ALL);
    long direct = counter_read(DIRECT_OPERATIONS);
    MPI_Accumulate(values, COUNT, WORD, next, there, COUNT, WORD, MPI_REPLACE, window->win);
    for (int i = 0; i < COUNT; i++) {
        MPI_Fetch_and_op(NULL, &fetched[i], WORD, next, there + 8 * i, MPI_NO_OP, window->win);
    }
    EXPECT(counter_read(DIRECT_OPERATIONS) - direct, (BELOW - offset) / 8);
    epoch_close(window, LOCK_ALL);
    EXPECT_BYTES(fetched, values, sizeof values);
    EXPECT_BYTES(first, values, sizeof values);
}

/* So large a block has a segment of its own, whose unused last page makes way for a private one. */
static void mapped_beside_private(const struct window *window)
{
    enum { BLOCK_BYTES = 8 << 20, REGION_BYTES = 4096 };
    unsigned char *block = allocate_mpi(BLOCK_BYTES);
    unsigned char *border = block + BLOCK_BYTES;
    void *page = mmap(border, REGION_BYTES, PROT_READ | PROT_WRITE,
                      MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(page == border, true);
    MPI_Win_attach(window->win, border - REGION_BYTES, REGION_BYTES);
    MPI_Win_attach(window->win, border, REGION_BYTES);
    across_routes(window, border, 0);
    across_routes(window, border, 3);
    MPI_Win_detach(window->win, border - REGION_BYTES);
    MPI_Win_detach(window->win, border);
    MPI_Free_mem(block);
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    struct window window = window_open(DYNAMIC, WORDS * sizeof(int64_t));
    if (part("sizes")) {
        for (enum epoch epoch = 0; epoch < EPOCHS; epoch++) {
            mixed_sizes(&window, epoch);
        }
    }
    if (part("chain")) {
        swap_chain(&window);
    }
    if (route() == ROUTE_DIRECT && ranks > 1 && part("regions")) {
        mapped_beside_private(&window);
    }
    window_close(&window);
    return finish();
}
