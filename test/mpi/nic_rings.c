// Origins outnumber the target's rings. Their accumulates stay atomic and in order whoever applies
// them, and a single ring goes to each origin in its turn.
// run: ranks=3 routes=strict args=none mca=osc_rdma_rings=0
// run: ranks=3 routes=strict args=one mca=osc_rdma_rings=1 mca=btl_strict_latency=50000
// run: ranks=2 routes=strict args=no_buffers mca=btl_strict_refuse_percent=0
// run: ranks=2 routes=strict args=finalize mca=btl_strict_refuse_percent=0
// run: ranks=4 routes=strict,strict-tight args=one mca=osc_rdma_rings=1 mca=btl_strict_latency=50000 full
// run: ranks=4 routes=ucp args=none mca=osc_rdma_rings=0 full
// run: ranks=4 routes=ucp args=one mca=osc_rdma_rings=1 full
#include "support/pvar.h"
#include "support/route.h"
#include "support/side_channel.h"
#include "support/window.h"

#include <pthread.h>
#include <unistd.h>

enum { TARGET, SUMS = 64, LEAST_STEPS = 50, PATIENCE_SECONDS = 20 };

static struct window window;
static struct pvar ring_frags, claim_backs;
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

/* The target finds a fragment in its ring while its own gets, to an unaligned buffer, have all its
 * bounce buffers. Only a later poll frees them, so the reply must not wait for one. */
static void target_lacks_buffers(void)
{
    enum { BYTES = 4 << 20, GETS = 4 };
    enum { TARGET_IS_AWAY, FRAG_IS_SENT, GETS_ARE_DONE };
    static const int64_t one = 1;
    unsigned char *fetched = allocate(1 + BYTES);
    side_open();
    window = window_open(CREATED, BYTES);
    memset(window.memory, rank, BYTES);
    epoch_open(&window, LOCK_ALL);
    (void) get_word(&window, next, 2 * SUMS);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == TARGET) {
        side[TARGET_IS_AWAY] = 1;
        side_await(FRAG_IS_SENT, 1, "the accumulates");
        for (int i = 0; i < GETS; i++) {
            MPI_Get(fetched + 1, BYTES, MPI_BYTE, next, 0, BYTES, MPI_BYTE, window.win);
            MPI_Win_flush(next, window.win);
        }
        EXPECT_FILLED(fetched + 1, next, BYTES);
        side[GETS_ARE_DONE] = 1;
    } else {
        side_await_in_mpi(TARGET_IS_AWAY, 1, "the target to leave");
        for (int i = 0; i < SUMS; i++) {
            MPI_Accumulate(&one, 1, WORD, TARGET, word_at(&window, TARGET, 2 * i), 1, WORD, MPI_SUM,
                           window.win);
        }
        MPI_Win_flush_local(TARGET, window.win);
        side[FRAG_IS_SENT] = 1;
        side_await(GETS_ARE_DONE, 1, "the target's gets");
    }
    epoch_close(&window, LOCK_ALL);
    for (int i = 0; rank == TARGET && i < SUMS; i++) {
        EXPECT(window.words[2 * i], 1);
    }
    AT_LEAST(total(pvar_read(&ring_frags) + pvar_read(&claim_backs)), 1);
    window_close(&window);
    side_close();
    free(fetched);
}

static void close_pvars(void)
{
    pvar_close(&claim_backs);
    pvar_close(&ring_frags);
}

enum { TARGET_MAY_FINALIZE };

static long atomics_before_finalize;

static void *watch_last_barrier(void *unused)
{
    enum { LONGER_THAN_A_RING_IS_KEPT_US = 50 * 1000 };
    usleep(LONGER_THAN_A_RING_IS_KEPT_US);
    EXPECT(counter_read(STRICT_ATOMICS), atomics_before_finalize);
    close_pvars();
    counters_close();
    side[TARGET_MAY_FINALIZE] = 1;
    return unused;
}

/* The window is left open, and the origin still has its ring. Any rank may leave the barrier of
 * MPI_Finalize first and deregister its memory, so the ring must not be given back from there. The
 * shim's MPI_Finalize would take longer than a ring is kept. */
static int finalize_with_ring(void)
{
    pthread_t watcher;
    side_open();
    window = window_open(DYNAMIC, (2 * SUMS + ranks) * sizeof(int64_t));
    if (rank == TARGET) {
        side_await_in_mpi(TARGET_MAY_FINALIZE, 1, "the origin to get a ring, and to finalize");
        close_pvars();
        counters_close();
        return PMPI_Finalize();
    }
    MPI_Win_lock_all(MPI_MODE_NOCHECK, window.win);
    while (pvar_read(&ring_frags) == 0) {
        step();
    }
    MPI_Win_unlock_all(window.win);
    atomics_before_finalize = counter_read(STRICT_ATOMICS);
    EXPECT(pthread_create(&watcher, NULL, watch_last_barrier, NULL), 0);
    int error = PMPI_Finalize();
    pthread_join(watcher, NULL);
    return error;
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    ring_frags = pvar_open("osc_rdma_ring_frags");
    claim_backs = pvar_open("osc_rdma_ring_claim_backs");
    if (argc > 1 && part("none")) {
        run(false);
        EXPECT(pvar_read(&ring_frags) + pvar_read(&claim_backs), 0);
    }
    if (part("one")) {
        run(true);
    }
    if (argc > 1 && part("no_buffers")) {
        target_lacks_buffers();
    }
    if (argc > 1 && part("finalize")) {
        return finalize_with_ring();
    }
    close_pvars();
    return finish();
}
