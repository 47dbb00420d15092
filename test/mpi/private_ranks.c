// If one rank's shared memory cannot be opened, the ranks of its host fall back on messages.
// run: ranks=3 routes=message mca=osc_rdma_link=auto
// run: ranks=4 routes=hosts full
#include "support/route.h"
#include "support/trial.h"

#include <linux/capability.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Root could look into any process. */
static void drop_capabilities(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    EXPECT(syscall(SYS_capset, &header, none), 0);
}

int main(int argc, char **argv)
{
    /* The BTL must not need the access that the test gives up. Hosts name it differently. */
    EXPECT(setenv("OMPI_MCA_btl_vader_single_copy_mechanism", "none", 1), 0);
    EXPECT(setenv("OMPI_MCA_smsc", "^cma", 1), 0);
    start(argc, argv, MPI_THREAD_SINGLE);
    drop_capabilities();
    EXPECT(prctl(PR_SET_DUMPABLE, rank != 1), 0);
    for (enum flavor flavor = 0; flavor < SHARED; flavor++) {
        struct window window = window_open(flavor, 4096);
        long before = counter_read(MESSAGES_SENT);
        for (enum kind kind = 0; kind < KINDS; kind++) {
            trial_run(trial_make(kind, MPI_SUM, layout_element(8), kind), &window, kind % EPOCHS,
                      false, 0);
        }
        AT_LEAST(counter_read(MESSAGES_SENT) - before, KINDS);
        window_close(&window);
    }
    return finish();
}
