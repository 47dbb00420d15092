/* NUMA placement of the pool's segments, through hwloc.
 *
 * The policy belongs to the segment's file, so it also governs pages that a peer touches first, and
 * outlasts holes. It is a preference: a full node spills over, and a refusal leaves first touch.
 */
#ifndef ORIEL_NUMA_H
#define ORIEL_NUMA_H

typedef enum {
    ORIEL_NUMA_FIRST_TOUCH,
    ORIEL_NUMA_LOCAL, /* first touch, unless this process is bound within one node */
    ORIEL_NUMA_INTERLEAVE,
} oriel_numa_policy_t;

/** Place the segments that are made from now until oriel_numa_stop. */
void oriel_numa_start(oriel_numa_policy_t policy);

void oriel_numa_stop(void);

#endif /* ORIEL_NUMA_H */
