/* The time, in nanoseconds. */
#ifndef STRICT_CLOCK_H
#define STRICT_CLOCK_H

#include <stdint.h>
#include <time.h>

static inline uint64_t strict_now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t) time.tv_sec * 1000000000 + (uint64_t) time.tv_nsec;
}

#endif /* STRICT_CLOCK_H */
