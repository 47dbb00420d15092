// With acc_single_intrinsic an element takes one atomic of the device's, from every rank alike:
// btl strict's atomics lose the updates of a processor.
// run: ranks=3 routes=strict,strict-tight,strict-mixed args=info
// run: ranks=3 routes=strict-mixed args=parameter mca=osc_rdma_acc_single_intrinsic=1
// run: ranks=6 routes=strict,strict-tight,strict-mixed args=info full
// run: ranks=3 routes=ucp args=info full
#include "support/route.h"
#include "support/verbs.h"
#include "support/window.h"

enum { ROUNDS = 100 };

/* The two narrow elements share a word. */
struct cells {
    int64_t wide, swapped, highest;
    double real;
    int32_t narrow;
    float narrow_real;
};

#define CELL(window, target, name) \
    ((window)->base[target] + (MPI_Aint) offsetof(struct cells, name))

static void one_of_each(const struct window *window, int target, bool with_narrow)
{
    const struct cells operands = {.wide = 1, .swapped = 2, .narrow = 3};
    struct cells old;
    MPI_Win win = window->win;
    MPI_Fetch_and_op(&operands.wide, &old.wide, WORD, target, CELL(window, target, wide), MPI_SUM,
                     win);
    MPI_Fetch_and_op(NULL, &old.real, MPI_DOUBLE, target, CELL(window, target, real), MPI_NO_OP,
                     win);
    MPI_Compare_and_swap(&operands.swapped, &operands.highest, &old.swapped, WORD, target,
                         CELL(window, target, swapped), win);
    if (with_narrow) {
        MPI_Accumulate(&operands.narrow, 1, MPI_INT32_T, target, CELL(window, target, narrow), 1,
                       MPI_INT32_T, MPI_SUM, win);
    }
    MPI_Win_flush(target, win);
}

static void one_atomic_each(const struct window *window)
{
    /* Only btl strict tells atomics from other operations. */
    enum counter all = route() == ROUTE_UCP ? NIC_OPERATIONS : STRICT_OPERATIONS;
    enum counter atomic = route() == ROUTE_UCP ? NIC_OPERATIONS : STRICT_ATOMICS;
    /* Verbs has no atomics of 4 bytes. Those elements go by rings, whose answers would be counted.
     */
    int narrow = !route_is_verbs();
    epoch_open(window, LOCK_ALL);
    for (int target = 0; target < ranks; target++) {
        one_of_each(window, target, narrow);
        long operations = counter_read(all);
        long atomics = counter_read(atomic);
        one_of_each(window, target, narrow);
        EXPECT(counter_read(all) - operations, 3 + narrow);
        /* MPI_NO_OP is a get. */
        EXPECT(counter_read(atomic) - atomics, (route() == ROUTE_UCP ? 3 : 2) + narrow);
    }
    epoch_close(window, LOCK_ALL);
    const struct cells expected = {.wide = 2L * ranks, .swapped = 2, .narrow = 6 * narrow * ranks};
    EXPECT_BYTES(window->memory, &expected, sizeof expected);
}

static void accumulate(const struct window *window, const void *operand, MPI_Datatype type,
                       MPI_Aint place, MPI_Op op)
{
    MPI_Accumulate(operand, 1, type, 0, place, 1, type, op, window->win);
}

static void no_lost_update(const struct window *window)
{
    int64_t tickets = 0;
    int rounds = affordable(ROUNDS);
    memset(window->memory, 0, window->bytes);
    epoch_open(window, LOCK_ALL);
    for (int round = 0; round < rounds; round++) {
        const struct cells step = {
            .highest = round * ranks + rank, .real = 0.5, .narrow = -1, .narrow_real = 2};
        tickets += fetch_word(window, MPI_SUM, 1, 0, 0);
        accumulate(window, &step.highest, WORD, CELL(window, 0, highest), MPI_MAX);
        accumulate(window, &step.real, MPI_DOUBLE, CELL(window, 0, real), MPI_SUM);
        accumulate(window, &step.narrow, MPI_INT32_T, CELL(window, 0, narrow), MPI_SUM);
        accumulate(window, &step.narrow_real, MPI_FLOAT, CELL(window, 0, narrow_real), MPI_SUM);
        MPI_Win_flush(0, window->win);
    }
    epoch_close(window, LOCK_ALL);
    int all = rounds * ranks;
    const struct cells expected = {.wide = all,
                                   .highest = all - 1,
                                   .real = 0.5 * all,
                                   .narrow = -all,
                                   .narrow_real = 2 * (float) all};
    EXPECT(total(tickets), all * (all - 1) / 2);
    if (rank == 0) {
        EXPECT_BYTES(window->memory, &expected, sizeof expected);
    }
}

/* An accumulate of two elements goes in a fragment, which the device's atomic must not pass. The
 * memory is private, so that on the node it goes by the mailbox. */
static void keeps_order(MPI_Info info)
{
    const int64_t tens[2] = {10, 10};
    const int64_t one = 1;
    int64_t *words = allocate(ranks * sizeof tens);
    MPI_Win win;
    MPI_Win_create(words, ranks * (MPI_Aint) sizeof tens, sizeof tens, info, MPI_COMM_WORLD, &win);
    MPI_Win_lock_all(0, win);
    for (int turn = 0; turn < 2 * ranks; turn++) {
        int64_t old = -1;
        int target = turn % ranks;
        MPI_Accumulate(tens, 2, WORD, target, rank, 2, WORD, MPI_SUM, win);
        MPI_Fetch_and_op(&one, &old, WORD, target, rank, MPI_SUM, win);
        MPI_Win_flush(target, win);
        EXPECT(old, turn < ranks ? 10 : 21);
    }
    settle(win);
    for (int i = 0; i < 2 * ranks; i++) {
        EXPECT(words[i], i % 2 == 0 ? 22 : 20);
    }
    close_window(&win);
    free(words);
}

static void in_each_flavor(void (*run)(const struct window *window), MPI_Info info)
{
    for (enum flavor flavor = 0; flavor < SHARED; flavor++) {
        struct window window = window_open_with(flavor, sizeof(struct cells), info);
        run(&window);
        window_close(&window);
    }
}

int main(int argc, char **argv)
{
    MPI_Info info;
    start(argc, argv, MPI_THREAD_SINGLE);
    MPI_Info_create(&info);
    if (part("info") || !part("parameter")) {
        MPI_Info_set(info, "acc_single_intrinsic", "true");
    }
    in_each_flavor(one_atomic_each, info);
    in_each_flavor(no_lost_update, info);
    keeps_order(info);
    MPI_Info_free(&info);
    return finish();
}
