/* What the transport would otherwise need a running Open MPI for. */
#include "test/rig/rig.h"

oriel_settings_t oriel_settings;
void (*rig_on_wait)(void);
void (*rig_on_thread_stop)(void);

/* That of the peers, and that of the real wire. */
static oriel_poller_t *pollers[2];

void oriel_progress_add(oriel_poller_t *poller)
{
    int place = pollers[0] != NULL && pollers[0] != poller;
    CHECK(pollers[place] == NULL || pollers[place] == poller);
    pollers[place] = poller;
}

void rig_poll(void)
{
    pollers[0]();
    if (pollers[1] != NULL) {
        pollers[1]();
    }
}

void oriel_wait_step(oriel_wait_t *wait)
{
    enum { HOPELESS_STEPS = 100000 };
    CHECK(++wait->steps < HOPELESS_STEPS);
    CHECK(oriel_context()->mutexes_held == 0);
    rig_on_wait();
}

int oriel_progress_start_thread(void)
{
    return 0;
}

void oriel_progress_stop(void)
{
    if (rig_on_thread_stop != NULL) {
        rig_on_thread_stop();
    }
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

int oriel_fail_status(struct ompi_win_t *win, int rank, oriel_status_t status)
{
    (void) win, (void) rank;
    return status == ORIEL_STATUS_MALFORMED ? MPI_ERR_INTERN : MPI_ERR_OTHER;
}

void oriel_trace(int level, const struct ompi_win_t *win, const char *format, ...)
{
    (void) level, (void) win, (void) format;
}

void oriel_abort(const char *cause)
{
    check_failed(cause, __FILE__, __LINE__);
}

void *oriel_must_malloc(size_t bytes)
{
    void *block = malloc(bytes);
    CHECK(block != NULL);
    return block;
}

void oriel_progress_poll_idly(oriel_context_t *context)
{
    (void) context; /* the rig decides when messages arrive */
}
