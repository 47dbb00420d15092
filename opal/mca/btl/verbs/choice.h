/* The rules by which a port is chosen. Needs neither Open MPI nor libibverbs. */
#ifndef ORIEL_VERBS_CHOICE_H
#define ORIEL_VERBS_CHOICE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/** A port that could serve. */
typedef struct {
    bool is_infiniband;
    uint64_t subnet;   /* on InfiniBand */
    unsigned rate;     /* in any unit */
    unsigned distance; /* from this process, in any unit */
} oriel_verbs_candidate_t;

/** Whether a list such as "mlx5_0, mlx5_2:1" has that port. NULL and a blank list have all. */
bool oriel_verbs_list_has(const char *list, const char *device, unsigned port);

/** The index of the nearest port on the best network; `count` is not 0. Equally near ones are dealt
 *  out by `local_rank`. The network comes first, because all ranks must end up on the same. */
size_t oriel_verbs_choose(const oriel_verbs_candidate_t *candidates, size_t count,
                          unsigned local_rank);

/** How far a RoCE GID is likely to reach; more is better. */
int oriel_verbs_gid_reach(const uint8_t gid[16], bool is_version_2);

#endif /* ORIEL_VERBS_CHOICE_H */
