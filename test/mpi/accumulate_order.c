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
#include "support/window.h"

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
    uint64_t random = epoch;
    memcpy(model, window->words, sizeof model);
    epoch_open(window, epoch);
    for (struct step *step = steps; step < steps + affordable(STEPS); step++) {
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
    for (int i = 0; i < affordable(STEPS); i++) {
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
    window_close(&window);
    return finish();
}
