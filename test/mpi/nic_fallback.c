// Where the nic link cannot serve, messages do, unless osc_rdma_link insists on it.
// Each part needs its own parameters.
// run: ranks=3 routes=strict-fallback args=aligned mca=btl_strict_put_alignment=4
// run: ranks=2 routes=strict args=refused mca=btl_strict_put_alignment=4 aborts stderr=link is nic
// run: ranks=3 routes=strict-fallback args=unattached mca=osc_rdma_allow_unattached=1
// run: ranks=4 routes=strict-fallback args=one_rank mca=btl_strict_max_registered_bytes=20M
#include "support/route.h"
#include "support/trial.h"

enum { BYTES = 4096, TOO_LARGE = 24 << 20, ROUNDS = 100 };

static void expect_link(enum flavor flavor, enum counter used, enum counter unused)
{
    long used_before = counter_read(used);
    long unused_before = counter_read(unused);
    struct window window = window_open(flavor, BYTES);
    for (enum kind kind = 0; kind < KINDS; kind++) {
        trial_run(trial_make(kind, MPI_SUM, layout_element(8), kind), &window, kind % EPOCHS, false,
                  0);
    }
    window_close(&window);
    AT_LEAST(total(counter_read(used) - used_before), KINDS);
    EXPECT(counter_read(unused), unused_before);
}

/* The last rank is alone on its host, and cannot register its memory. It has no exposure, so it
 * also sends messages, which meet the others' RDMA and loads and stores on the same locks. */
static void one_rank(void)
{
    struct window window = window_open(CREATED, rank == ranks - 1 ? TOO_LARGE : BYTES);
    for (enum epoch epoch = 0; epoch < EPOCHS; epoch++) {
        int64_t value = 10 * rank + epoch;
        epoch_open(&window, epoch);
        put_word(&window, &value, next, 1);
        epoch_close(&window, epoch);
        EXPECT(window.words[1], 10 * prev + epoch);
    }
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window.win);
        int64_t value = get_word(&window, 0, 0) + 1;
        put_word(&window, &value, 0, 0);
        MPI_Win_unlock(0, window.win);
    }
    window_settle(&window);
    EXPECT(window.words[0], rank == 0 ? ROUNDS * ranks : 0);
    if (rank == ranks - 1) {
        EXPECT(counter_read(NIC_OPERATIONS), 0);
    } else {
        AT_LEAST(counter_read(NIC_OPERATIONS), 1);
    }
    window_close(&window);
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    if (part("aligned") || part("refused")) {
        expect_link(CREATED, MESSAGES_SENT, NIC_OPERATIONS);
    }
    if (part("unattached")) {
        expect_link(DYNAMIC, MESSAGES_SENT, NIC_OPERATIONS);
        expect_link(CREATED, NIC_OPERATIONS, MESSAGES_SENT);
    }
    if (part("one_rank")) {
        one_rank();
    }
    return finish();
}
