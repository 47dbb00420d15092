/* NUMA placement of the pool's segments, through hwloc. */
#include "opal/mca/mpool/oriel/mpool_oriel.h"
#include "opal/mca/common/oriel/shmem/segment.h"

#include <hwloc.h>

/* Oriel's own, since Open MPI loads its topology lazily and without a lock. It is constant between
 * start and stop. */
static hwloc_topology_t topology;

/* The first NUMA node that holds all of `cpus`: a socket may have a second, of special memory. */
static hwloc_obj_t node_holding(hwloc_const_cpuset_t cpus)
{
    hwloc_obj_t node = NULL;
    do {
        node = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_NUMANODE, node);
    } while (node != NULL && !hwloc_bitmap_isincluded(cpus, node->cpuset));
    return node;
}

static void place_locally(void *start, size_t length)
{
    hwloc_cpuset_t cpus = hwloc_bitmap_alloc();
    if (cpus != NULL && hwloc_get_cpubind(topology, cpus, HWLOC_CPUBIND_THREAD) == 0) {
        hwloc_obj_t node = node_holding(cpus);
        if (node != NULL) {
            hwloc_set_area_membind(topology, start, length, node->nodeset, HWLOC_MEMBIND_BIND,
                                   HWLOC_MEMBIND_BYNODESET);
        }
    }
    hwloc_bitmap_free(cpus);
}

static void interleave(void *start, size_t length)
{
    hwloc_set_area_membind(topology, start, length, hwloc_topology_get_allowed_nodeset(topology),
                           HWLOC_MEMBIND_INTERLEAVE, HWLOC_MEMBIND_BYNODESET);
}

void oriel_numa_start(oriel_numa_policy_t policy)
{
    if (policy == ORIEL_NUMA_FIRST_TOUCH || hwloc_topology_init(&topology) != 0) {
        return;
    }
    if (hwloc_topology_load(topology) != 0) {
        oriel_numa_stop();
        return;
    }
    oriel_segment_place_with(policy == ORIEL_NUMA_LOCAL ? place_locally : interleave);
}

void oriel_numa_stop(void)
{
    if (topology != NULL) {
        oriel_segment_place_with(NULL);
        hwloc_topology_destroy(topology);
        topology = NULL;
    }
}
