// The stock component's parameters have their effect, where they have a meaning.
// run: ranks=2 routes=direct,mailbox args=alignment mca=osc_rdma_minimum_memory_alignment=64k
// run: ranks=2 routes=direct args=no_limit mca=osc_rdma_max_attach=1 mca=osc_rdma_buffer_size=8
// run: ranks=2 routes=strict args=swaps_only mca=osc_rdma_acc_use_amo=0
// run: ranks=2 routes=strict args=no_atomics mca=osc_rdma_network_max_amo=0
#include "support/route.h"
#include "support/window.h"

static void alignment(void)
{
    enum { WINDOWS = 3, ALIGNMENT = 64 << 10 };
    MPI_Win wins[WINDOWS];
    for (int i = 0; i < WINDOWS; i++) {
        void *memory;
        MPI_Win_allocate(8 << 5 * i, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &wins[i]);
        EXPECT((uintptr_t) memory % ALIGNMENT, 0);
    }
    for (int i = 0; i < WINDOWS; i++) {
        MPI_Win_free(&wins[i]);
    }
}

static void no_limit(void)
{
    int64_t words[100] = {0};
    int64_t values[LENGTH(words)];
    MPI_Aint place = address_on(next, words);
    MPI_Win win = open_dynamic();
    fill_random(values, sizeof values, 1);
    for (int i = 0; i < LENGTH(words); i++) {
        MPI_Win_attach(win, &words[i], sizeof *words);
    }
    settle(win);
    MPI_Accumulate(values, LENGTH(words), WORD, next, place, LENGTH(words), WORD, MPI_SUM, win);
    settle(win);
    EXPECT_BYTES(words, values, sizeof words);
    close_window(&win);
}

struct cost {
    long operations, atomics;
};

/* Of adding to a word that is not 0, under acc_single_intrinsic. By default it is one atomic. */
static struct cost cost_of_addition(void)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "acc_single_intrinsic", "true");
    struct window window = window_open_with(ALLOCATED, sizeof(int64_t), info);
    MPI_Info_free(&info);
    epoch_open(&window, LOCK_ALL);
    EXPECT(fetch_word(&window, MPI_SUM, 5, next, 0), 0);
    struct cost before = {counter_read(STRICT_OPERATIONS), counter_read(STRICT_ATOMICS)};
    EXPECT(fetch_word(&window, MPI_SUM, 2, next, 0), 5);
    struct cost cost = {counter_read(STRICT_OPERATIONS) - before.operations,
                        counter_read(STRICT_ATOMICS) - before.atomics};
    epoch_close(&window, LOCK_ALL);
    EXPECT(window.words[0], 7);
    window_close(&window);
    return cost;
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    if (part("alignment")) {
        alignment();
    }
    if (part("no_limit")) {
        no_limit();
    }
    if (part("swaps_only")) {
        struct cost cost = cost_of_addition();
        EXPECT(cost.operations, 2);
        EXPECT(cost.atomics, 2);
    }
    if (part("no_atomics")) {
        struct cost cost = cost_of_addition();
        AT_LEAST(cost.operations - cost.atomics, 2);
    }
    return finish();
}
