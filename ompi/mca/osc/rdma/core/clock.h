/* Time, for bounding how long one way of waiting is tried. The host's timers are not installed. */
#ifndef ORIEL_CLOCK_H
#define ORIEL_CLOCK_H

#include <time.h>

#include "ompi/mca/osc/rdma/core/compiler.h"

static inline uint64_t oriel_clock_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t) now.tv_sec * 1000000000U + (uint64_t) now.tv_nsec;
}

#endif /* ORIEL_CLOCK_H */
