/* The roster: how the ranks of a new window find each other, and agree that it can be made.
 *
 * These are the only collectives on the user's communicator; a window keeps none. Each is entered
 * by every rank, with the error that it has met so far, and gives all ranks the same verdict.
 * They are called without the process lock.
 */
#ifndef ORIEL_ROSTER_H
#define ORIEL_ROSTER_H

#include "ompi/mca/osc/rdma/link/window.h"

/** What each rank tells the others before it allocates anything. */
typedef struct {
    uint64_t node;
    oriel_proc_address_t card;
    uint64_t key; /* rank 0's counts */
    uint64_t size;
    int32_t disp_unit;
    uint32_t device; /* the kind of BTL that it has for RDMA, or 0 */
    uint16_t handle_bytes;
    uint8_t link;          /* the one that it asks for */
    bool has_remote_peers; /* as far as its launcher has told it */
    bool wants_native_atomics;
    bool wants_own_pages; /* alloc_shared_noncontig */
    bool has_failed;
} oriel_introduction_t;

/** What it tells them afterwards. */
typedef struct {
    oriel_ref_t control;
    uint64_t base;
    uint32_t segment;
    bool has_failed;
    bool is_alone; /* it could not open a neighbor */
} oriel_placement_t;

/* Up to this size the lists need no allocation, on whose success the ranks would have to agree. */
enum { ORIEL_SMALL_ROSTER = 64 };

typedef struct {
    struct ompi_win_t *win;
    struct ompi_communicator_t *comm;
    bool needs_one_node;         /* a shared window */
    int holder;                  /* of such a window's memory, if that is in one piece */
    oriel_introduction_t *ranks; /* by rank */
    oriel_placement_t *placements;
    const oriel_introduction_t *first_with_device; /* NULL if the window has no use for RDMA */
    bool is_alone;                                 /* this rank has given up the node link */
    int unshared_error;                            /* met since the last collective */
    struct {
        oriel_introduction_t ranks[ORIEL_SMALL_ROSTER];
        oriel_placement_t placements[ORIEL_SMALL_ROSTER];
    } small;
} oriel_roster_t;

/** Introduce the ranks and set up the window's neighbors, so far without their memory. */
int oriel_roster_introduce(oriel_roster_t *roster, oriel_window_t *window,
                           oriel_introduction_t mine);

/** In place of that, for a rank that has failed already. */
int oriel_roster_decline(oriel_roster_t *roster, int error);

/** Publish this rank's control block and memory, map the neighbors' blocks, and have `finish`,
 * under the process lock, do the last things that can fail. With `in_one_piece` every rank's memory
 * is a part of the holder's. */
int oriel_roster_publish(oriel_roster_t *roster, oriel_window_t *window, oriel_control_t *control,
                         void *memory, bool in_one_piece, int (*finish)(oriel_window_t *window),
                         int error);

void oriel_roster_destroy(oriel_roster_t *roster);

#endif /* ORIEL_ROSTER_H */
