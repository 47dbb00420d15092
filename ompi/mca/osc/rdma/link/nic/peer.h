/* A rank as RDMA reaches it. Callers hold the process lock. */
#ifndef ORIEL_NIC_PEER_H
#define ORIEL_NIC_PEER_H

#include "ompi/mca/osc/rdma/link/nic/region_cache.h"

typedef struct oriel_nic_peer {
    oriel_target_t super;
    oriel_place_t memory; /* of a window that is not dynamic */
    oriel_region_cache_t cache;
} oriel_nic_peer_t;

/** Made on first use, and kept by the exposure. NULL if memory runs out. */
oriel_nic_peer_t *oriel_nic_peer(oriel_window_t *window, int rank);

void oriel_nic_peer_destroy(oriel_nic_peer_t *peer);

typedef enum {
    ORIEL_FOR_ANY_RDMA,
    ORIEL_FOR_PUT_AND_GET, /* a BTL that takes GPU memory says nothing of its atomics */
    ORIEL_FOR_MESSAGES,
} oriel_fitness_t;

/** Check a buffer against the peer's regions. Returns an MPI error class, having reported it. */
int oriel_nic_peer_check(oriel_nic_peer_t *peer, const oriel_buffer_t *buffer,
                         oriel_fitness_t *fitness);

/** The place of a checked address, and how many of `bytes` from there have the same handle. That is
 *  0 only if the program has detached the region meanwhile. */
uint64_t oriel_nic_peer_place(oriel_nic_peer_t *peer, uint64_t address, uint64_t bytes,
                              oriel_place_t *place);

int oriel_nic_peer_fail_vanished(const oriel_nic_peer_t *peer);

/** For native atomics, which reach neighbors too: find the peer, and check range and rights. */
int oriel_nic_check_atomic(oriel_window_t *window, int rank, const oriel_transfer_t *transfer,
                           oriel_nic_peer_t **peer, oriel_fitness_t *fitness);

#endif /* ORIEL_NIC_PEER_H */
