/* Progress: the transports' background work, and waiting while it is done.
 *
 * Whoever calls anything here holds no mutex.
 */
#ifndef ORIEL_OSC_BASE_PROGRESS_H
#define ORIEL_OSC_BASE_PROGRESS_H

#include "ompi/mca/osc/rdma/base/context.h"

/** Does some background work, on any number of threads at once. Returns how many things it did. */
typedef int oriel_poller_t(void);

/** Call `poller` from now on, if it is not being called already. */
void oriel_progress_add(oriel_poller_t *poller);

/** Note that this process serves local peers while a network makes Open MPI's progress slow. */
void oriel_progress_favor_local_peers(void);

/** Call no poller any more, and end the progress thread. */
void oriel_progress_stop(void);

/** Start the thread that serves other nodes while the program computes, if osc_rdma_progress_thread
 *  asks for it and it is not running. Returns 0 or an errno value. */
int oriel_progress_start_thread(void);

/** How what is awaited arrives. Only messages need Open MPI's progress. */
typedef enum { ORIEL_BY_SHM, ORIEL_BY_RDMA, ORIEL_BY_MESSAGE } oriel_arrival_t;

/** The state of one wait. All zeros starts a wait for something that happens in shared memory. */
typedef struct {
    oriel_arrival_t arrival;
    unsigned steps;
    uint64_t since_ns;
    uint64_t others_activity;
} oriel_wait_t;

/** Drive progress once, giving up the core if the wait has been long. */
void oriel_wait_step(oriel_wait_t *wait);

/** Drive Open MPI's progress, and with it the pollers, until they serve no more. */
void oriel_progress_now(void);

/** Programs poll with flushes, unlocks and MPI_Win_sync, which must serve other ranks even when
 * they have nothing to wait for. This counts such a call, unless it is the one that must do so. The
 *  faster the calls come, the more of them are spared. */
ORIEL_INLINE bool oriel_progress_is_due(oriel_context_t *context)
{
    if (ORIEL_UNLIKELY(context->calls_before_poll == 0)) {
        return true;
    }
    context->calls_before_poll--;
    return false;
}

void oriel_progress_poll_idly(oriel_context_t *context);

ORIEL_INLINE void oriel_progress_if_due(void)
{
    oriel_context_t *context = oriel_context();
    if (oriel_progress_is_due(context)) {
        oriel_progress_poll_idly(context);
    }
}

#endif /* ORIEL_OSC_BASE_PROGRESS_H */
