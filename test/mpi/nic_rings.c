// Origins outnumber the target's rings. Their accumulates stay atomic and in order whoever applies
// them, and a single ring goes to each origin in its turn.
// run: ranks=3 routes=strict args=none mca=osc_rdma_rings=0
// run: ranks=3 routes=strict args=one mca=osc_rdma_rings=1 mca=btl_strict_latency=50000
// run: ranks=4 routes=strict,strict-tight args=one mca=osc_rdma_rings=1 mca=btl_strict_latency=50000 full
// run: ranks=4 routes=ucp args=none mca=osc_rdma_rings=0 full
// run: ranks=4 routes=ucp args=one mca=osc_rdma_rings=1 full
#include "support/pvar.h"
#include "support/route.h"
#include "support/window.h"

enum { TARGET, SUMS = 64, LEAST_STEPS = 50, PATIENCE_SECONDS = 20 };

static struct window window;
static struct pvar ring_frags;
static int64_t steps;

/* All origins add to the same scattered words. Each also replaces a word of its own twice, and must
 * fetch what it wrote last. */
static void step(void)
{
    static const int64_t one = 1;
    int64_t names[2] = {2 * steps + 1, 2 * steps + 2};
    int64_t replaced[2];
    MPI_Aint own = word_at(&window, TARGET, 2 * SUMS + rank);
    MPI_Fetch_and_op(&names[0], &replaced[0], WORD, TARGET, own, MPI_REPLACE, window.win);
    for (int i = 0; i < SUMS; i++) {
        MPI_Accumulate(&one, 1, WORD, TARGET, word_at(&window, TARGET, 2 * i), 1, WORD, MPI_SUM,
                       window.win);
    }
    MPI_Fetch_and_op(&names[1], &replaced[1], WORD, TARGET, own, MPI_REPLACE, window.win);
    MPI_Win_flush(TARGET, window.win);
    EXPECT(replaced[0], names[0] - 1);
    EXPECT(replaced[1], names[0]);
    steps++;
}

/* An origin on the target's node needs none. */
static bool lacks_ring(void)
{
    return rank != TARGET && counter_read(RDMA_OPERATIONS) > 0 && pvar_read(&ring_frags) == 0;
}

/* An origin that has been served goes on until all have, so that it competes for the ring. */
static void run(bool has_ring)
{
    window = window_open(DYNAMIC, (2 * SUMS + ranks) * sizeof(int64_t));
    epoch_open(&window, LOCK_ALL);
    double deadline = MPI_Wtime() + PATIENCE_SECONDS;
    do {
        if (MPI_Wtime() > deadline) {
            fail("some origin never gets the ring");
        }
        for (int i = 0; rank != TARGET && i < LEAST_STEPS; i++) {
            step();
        }
    } while (has_ring && total(lacks_ring()) > 0);
    epoch_close(&window, LOCK_ALL);

    int64_t all_steps = total(steps);
    for (int i = 0; rank == TARGET && i < 2 * SUMS; i++) {
        EXPECT(window.words[i], i % 2 == 0 ? all_steps : 0);
    }
    window_close(&window);
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    ring_frags = pvar_open("osc_rdma_ring_frags");
    struct pvar claim_backs = pvar_open("osc_rdma_ring_claim_backs");
    if (argc > 1 && part("none")) {
        run(false);
        EXPECT(pvar_read(&ring_frags) + pvar_read(&claim_backs), 0);
    }
    if (part("one")) {
        run(true);
    }
    pvar_close(&claim_backs);
    pvar_close(&ring_frags);
    return finish();
}
