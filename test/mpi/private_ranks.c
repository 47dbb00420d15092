// If one rank's shared memory cannot be opened, the ranks of its host fall back on messages.
// run: ranks=3 routes=message mca=osc_rdma_link=auto
// run: ranks=4 routes=hosts full
#include "support/access.h"
#include "support/exercise.h"
#include "support/process.h"
#include "support/route.h"

#include <sys/prctl.h>

int main(int argc, char **argv)
{
    keep_btls_from_cma();
    start(argc, argv, MPI_THREAD_SINGLE);
    drop_capabilities();
    EXPECT(prctl(PR_SET_DUMPABLE, rank != 1), 0);
    for (enum flavor flavor = 0; flavor < SHARED; flavor++) {
        struct window window = window_open(flavor, 4096);
        long before = counter_read(MESSAGES_SENT);
        exercise(&window);
        AT_LEAST(counter_read(MESSAGES_SENT) - before, KINDS);
        window_close(&window);
    }
    return finish();
}
