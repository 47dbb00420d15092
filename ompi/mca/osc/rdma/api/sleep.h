/* blocking_fence: a wait that leaves the core to others. */
#ifndef ORIEL_SLEEP_H
#define ORIEL_SLEEP_H

#include <time.h>

#include "ompi/mca/osc/rdma/link/target.h"

/** As oriel_target_await. Other ranks may need this one's progress, so it only naps. */
static inline void oriel_sleep_until_signal(const oriel_target_t *target, oriel_signal_t signal,
                                            uint32_t count)
{
    enum { FIRST_NAP_NS = 10 * 1000, LONGEST_NAP_NS = 500 * 1000 };
    struct timespec nap = {.tv_nsec = FIRST_NAP_NS};
    for (oriel_progress_now(); !oriel_target_has_sent(target, signal, count);
         oriel_progress_now()) {
        oriel_leave();
        nanosleep(&nap, NULL);
        oriel_enter();
        nap.tv_nsec = nap.tv_nsec < LONGEST_NAP_NS / 2 ? 2 * nap.tv_nsec : LONGEST_NAP_NS;
    }
}

#endif /* ORIEL_SLEEP_H */
