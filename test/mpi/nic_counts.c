// What the nic link costs, as btl strict counts it: one operation for a put or get that hits, and
// a few nodes of the target's table for a miss.
// run: ranks=2 routes=strict,strict-tight
// run: ranks=2 routes=strict args=no_slot mca=osc_rdma_subscribers=0
#include "support/route.h"
#include "support/window.h"

enum { ORIGIN, TARGET, ROUNDS = 50, REGIONS = 100000, MISS_BYTES = 32 << 10 };

static void put_and_get(const struct window *window, int64_t value, int index)
{
    put_word(window, &value, TARGET, index);
    MPI_Win_flush(TARGET, window->win);
    EXPECT(get_word(window, TARGET, index), value);
}

static void hits(enum flavor flavor, int operations_each)
{
    struct window window = window_open(flavor, ROUNDS * sizeof(int64_t));
    epoch_open(&window, LOCK_ALL);
    if (rank == ORIGIN) {
        put_and_get(&window, -1, 0);
    }
    /* Only a detach can make a cached region wrong. */
    MPI_Barrier(MPI_COMM_WORLD);
    int64_t other;
    if (flavor == DYNAMIC) {
        MPI_Win_attach(window.win, &other, sizeof other);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    long before = counter_read(STRICT_OPERATIONS);
    for (int round = 0; rank == ORIGIN && round < ROUNDS; round++) {
        put_and_get(&window, 100 + round, round);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    EXPECT(counter_read(STRICT_OPERATIONS) - before,
           rank == ORIGIN ? 2 * ROUNDS * operations_each : 0);
    epoch_close(&window, LOCK_ALL);
    window_close(&window);
}

static void get_region(MPI_Win win, MPI_Aint base, int region)
{
    int64_t value = -1;
    MPI_Get(&value, 1, WORD, TARGET, base + region * (MPI_Aint) (2 * sizeof value), 1, WORD, win);
    MPI_Win_flush(TARGET, win);
    EXPECT(value, region);
}

/* The first miss also subscribes, and learns where the table's chunks are. */
static void misses(void)
{
    int64_t(*regions)[2] = allocate(REGIONS * sizeof *regions);
    MPI_Win win = open_dynamic();
    for (int i = 0; rank == TARGET && i < REGIONS; i++) {
        regions[i][0] = i;
        MPI_Win_attach(win, regions[i], sizeof(int64_t));
    }
    MPI_Aint base = address_on(TARGET, regions);
    for (int round = 0; rank == ORIGIN && round < ROUNDS; round++) {
        int region = (REGIONS - 1 + round * 7919) % REGIONS;
        describe("miss %d", round);
        long before = counter_read(STRICT_BYTES_READ);
        get_region(win, base, region);
        long after = counter_read(STRICT_BYTES_READ);
        AT_MOST(after - before, MISS_BYTES);

        before = counter_read(STRICT_OPERATIONS);
        get_region(win, base, region);
        EXPECT(counter_read(STRICT_OPERATIONS) - before, 1);
    }
    close_window(&win);
    free(regions);
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    for (enum flavor flavor = 0; flavor < SHARED && part("hits"); flavor++) {
        hits(flavor, 1);
    }
    if (part("misses")) {
        misses();
    }
    /* An origin without a subscriber slot reads the epoch each time. */
    if (argc > 1 && part("no_slot")) {
        hits(DYNAMIC, 2);
    }
    return finish();
}
