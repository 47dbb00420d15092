/* Through the profiling interface, notes which route counted each of the ten operations. Shared
 * windows are left out. A set of targets has one bit for each rank of MPI_COMM_WORLD. */
#ifndef ORIEL_TEST_WATCH_H
#define ORIEL_TEST_WATCH_H

#include "check.h"

/* Past 64 ranks several share a bit, and fewer accesses are seen to leave a rank or host. */
static inline uint64_t bit_of(int member)
{
    return UINT64_C(1) << (unsigned) member % 64;
}

/* Collective: whether any rank accessed one of the targets that it passes. */
bool accessed_any(uint64_t targets);

/* Collective: messages or RDMA, whichever the route under test has, carried the operations on these
 * targets. Where route_is_mixed(), one of them is enough. */
void expect_carried(uint64_t targets);

#endif
