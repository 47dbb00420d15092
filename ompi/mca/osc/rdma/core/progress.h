/* The process lock, progress and waiting.
 *
 * One lock guards all of the component's private state, and is skipped unless the host uses
 * threads. It is dropped for each step of a wait, so state must be consistent there: pollers and
 * other threads run in between. The host's progress is called with it held only by the nic link's
 * queue, whose callers rely on nothing running.
 */
#ifndef ORIEL_PROGRESS_H
#define ORIEL_PROGRESS_H

#include "opal_config.h"

#include "ompi/mca/osc/rdma/core/compiler.h"
#include "opal/mca/common/oriel/compat/series.h"
#include "opal/mca/common/oriel/spin.h"

extern ORIEL_HIDDEN oriel_spin_lock_t oriel_process_lock;

ORIEL_INLINE void oriel_enter(void)
{
    if (ORIEL_UNLIKELY(opal_using_threads())) {
        oriel_spin_lock(&oriel_process_lock);
    }
}

/** Enter, unless that takes long enough to yield the core. Makes no call. */
ORIEL_INLINE bool oriel_enter_soon(void)
{
    return ORIEL_LIKELY(!opal_using_threads()) || oriel_spin_lock_soon(&oriel_process_lock);
}

/* Without threads the store changes nothing, and costs less than asking. */
ORIEL_INLINE void oriel_leave(void)
{
    oriel_spin_unlock(&oriel_process_lock);
}

/** Some BTL calls poll, and so may call back while this thread holds the lock or, without threads,
 *  is part-way through something. These two bracket them. */
extern unsigned oriel_btl_depth;

ORIEL_INLINE void oriel_btl_call_begin(void)
{
    if (!opal_using_threads()) {
        oriel_btl_depth++;
    }
}

ORIEL_INLINE void oriel_btl_call_end(void)
{
    if (!opal_using_threads()) {
        oriel_btl_depth--;
    }
}

/** For callbacks, which must not wait for the lock: its holder may be waiting for their BTL. */
ORIEL_INLINE bool oriel_try_enter(void)
{
    return opal_using_threads() ? oriel_spin_trylock(&oriel_process_lock) : oriel_btl_depth == 0;
}

/** Does a link's background work, under the process lock and without waiting. Returns how many
 *  things it did. */
typedef int oriel_poller_t(void);

/** Call `poller` from now on, if it is not being called already. */
void oriel_progress_add(oriel_poller_t *poller);

/** This process serves neighbors while a network makes the host's progress slow. */
void oriel_progress_favor_neighbors(void);

/** Call no poller any more. */
void oriel_progress_stop(void);

/** All zeros starts a wait for something that happens in shared memory. */
typedef struct {
    bool on_network; /* what is awaited arrives through the host's progress */
    unsigned steps;
    uint64_t since;
} oriel_wait_t;

/** Drive progress once, yielding the core if the wait has been long. Call until the event is seen.
 */
void oriel_wait_step(oriel_wait_t *wait);

extern ORIEL_HIDDEN unsigned oriel_idle_calls;
void oriel_progress_after_idling(void);

/** Count an idle call, unless it is the one that must go on to oriel_progress_idle. */
ORIEL_INLINE bool oriel_progress_can_wait(void)
{
    enum { CALLS_PER_POLL = 16 };
    if (ORIEL_UNLIKELY(oriel_idle_calls == CALLS_PER_POLL - 1)) {
        return false;
    }
    oriel_idle_calls++;
    return true;
}

/** For calls that programs poll with, when they have nothing to wait for. May drop the lock. */
ORIEL_INLINE void oriel_progress_idle(void)
{
    if (!oriel_progress_can_wait()) {
        oriel_idle_calls = 0;
        oriel_progress_after_idling();
    }
}

/** Drive the host's progress, and with it the pollers, once. Drops the lock. */
void oriel_progress_now(void);

#endif /* ORIEL_PROGRESS_H */
