/* What the link would otherwise need a running Open MPI for. */
#include "ompi/mca/osc/rdma/base/error.h"
#include "ompi/mca/osc/rdma/transport/message/thread.h"
#include "test/rig/rig.h"

oriel_spin_lock_t oriel_process_lock;
void (*rig_on_wait)(void);

static oriel_poller_t *link_poller;

void oriel_progress_add(oriel_poller_t *poller)
{
    link_poller = poller;
}

void rig_poll(void)
{
    link_poller();
}

void oriel_wait_step(oriel_wait_t *wait)
{
    enum { HOPELESS_STEPS = 100000 };
    CHECK(++wait->steps < HOPELESS_STEPS);
    rig_on_wait();
}

int oriel_fail(struct ompi_win_t *win, int error_class, const char *format, ...)
{
    (void) win, (void) format;
    return error_class;
}

int oriel_fail_range(struct ompi_win_t *win, int rank, uint64_t start, uint64_t length,
                     const oriel_region_t *nearest)
{
    (void) win, (void) rank, (void) start, (void) length, (void) nearest;
    return MPI_ERR_RMA_RANGE;
}

void oriel_abort(const char *cause)
{
    check_failed(cause, __FILE__, __LINE__);
}

int oriel_thread_start(void)
{
    return 0;
}

void oriel_thread_stop(void)
{
}
