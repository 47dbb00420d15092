// A detach frees the only subscriber slot for whichever origin comes first. That one's gets then
// cost one request, and the other's two. Both still see each new region.
// run: ranks=3 routes=strict mca=osc_rdma_subscribers=1
// run: ranks=3 routes=strict-tight mca=osc_rdma_subscribers=1 full
#include "support/check.h"
#include "support/route.h"

#include <sys/mman.h>

enum { OWNER, ROUNDS = 6, GETS = 5, BYTES = 4096 };

static void get_and_count(MPI_Win win, MPI_Aint at, int64_t expected, int requests_each)
{
    for (int i = 0; i <= GETS; i++) {
        int64_t value = -1;
        long before = counter_read(STRICT_OPERATIONS);
        MPI_Get(&value, 1, WORD, OWNER, at, 1, WORD, win);
        MPI_Win_flush(OWNER, win);
        EXPECT(value, expected);
        if (i > 0) {
            EXPECT(counter_read(STRICT_OPERATIONS) - before, requests_each);
        }
    }
}

/* The pages are new in each round, and btl strict ends the job if an old handle is used. */
static void run_round(MPI_Win win, int round, int first_origin)
{
    int64_t *region = NULL;
    if (rank == OWNER) {
        region = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        EXPECT(region != MAP_FAILED, true);
        *region = round;
        MPI_Win_attach(win, region, BYTES);
    }
    MPI_Aint at = address_on(OWNER, region);
    describe("round %d", round);
    if (rank == first_origin) {
        get_and_count(win, at, round, 1);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank != OWNER) {
        get_and_count(win, at, round, rank == first_origin ? 1 : 2);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == OWNER) {
        MPI_Win_detach(win, region);
        munmap(region, BYTES);
    }
}

int main(int argc, char **argv)
{
    static const int first_origins[ROUNDS] = {1, 2, 1, 1, 2, 2};
    start(argc, argv, MPI_THREAD_SINGLE);
    MPI_Win win = open_dynamic();
    for (int round = 0; round < ROUNDS; round++) {
        run_round(win, round, first_origins[round]);
    }
    close_window(&win);
    return finish();
}
