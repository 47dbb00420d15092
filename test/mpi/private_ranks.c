// A rank that closes its /proc to the others from the start is reached through its socket. If it
// does so once it has shared memory, the ranks of its host fall back on messages.
// run: ranks=3 routes=direct
// run: ranks=3 routes=message mca=osc_rdma_link=auto args=late
// run: ranks=4 routes=hosts args=late full
#include "support/access.h"
#include "support/exercise.h"
#include "support/process.h"
#include "support/route.h"

#include <sys/prctl.h>

int main(int argc, char **argv)
{
    keep_btls_from_cma();
    start(argc, argv, MPI_THREAD_SINGLE);
    bool is_late = argc > 1 && part("late");
    if (is_late) {
        MPI_Free_mem(allocate_mpi(1));
    }
    drop_capabilities();
    EXPECT(prctl(PR_SET_DUMPABLE, rank != 1), 0);
    for (enum flavor flavor = 0; flavor < SHARED; flavor++) {
        struct window window = window_open(flavor, 4096);
        long before = counter_read(MESSAGES_SENT);
        exercise(&window);
        EXPECT(counter_read(MESSAGES_SENT) - before >= KINDS, is_late);
        window_close(&window);
    }
    return finish();
}
