/* What the links know of a window: its ranks, its memory here, and the targets touched so far.
 *
 * Callers hold the process lock.
 */
#ifndef ORIEL_LINK_WINDOW_H
#define ORIEL_LINK_WINDOW_H

#include "ompi/mca/osc/rdma/link/target.h"

/** A rank of the window that the node link reaches; the caller is one too. */
typedef struct {
    int rank;
    int disp_unit;
    oriel_proc_t *peer;
    oriel_control_t *control;
    oriel_ref_t control_ref;
    oriel_region_t memory;     /* unless the window is dynamic */
    oriel_proc_t *holder;      /* whose addresses and segment `memory` has: one rank may hold all */
    oriel_segment_set_t usage; /* of the holder's segments, by the program's loads and stores */
    struct oriel_guest *guest; /* NULL if it belongs to this job */
} oriel_neighbor_t;

/* Targets are found through pages, so that a window pays for the ranks that it touches. */
enum { ORIEL_TARGETS_PER_PAGE = 256 };

typedef struct oriel_window {
    oriel_target_t ***pages; /* a page without targets is a shared one, full of NULL */
    int size;
    oriel_pending_errors_t errors;
    oriel_tally_t tally;
    oriel_target_t *busy; /* has every target with unfinished batches, and perhaps others */
    struct ompi_win_t *win;
    int rank;
    bool dynamic;
    bool native_atomics; /* single elements go by oriel_nic_atomic, whichever link has the target */
    bool nic_only;
    bool being_made; /* messages wait, so that the program can fill its memory first */
    bool is_on_gpu;  /* this rank's part of a window that is not dynamic */
    struct oriel_gpu_exports *gpu_exports;
    struct oriel_exposure *exposure; /* NULL unless RDMA reaches this rank */
    unsigned char *nic_cards;        /* by rank; NULL if the window has no use for RDMA */
    oriel_table_t *table;            /* of a dynamic window */
    uint64_t *regions_in_segment;    /* by segment of this process's: see oriel_window_hold */
    uint32_t segment_limit;          /* the length of that array */
    oriel_neighbor_t *neighbors;     /* in rank order */
    int neighbor_count;
    oriel_neighbor_t *self;
    uint64_t key;    /* names the window in messages */
    bool listens;    /* for them */
    int *disp_units; /* by rank; NULL if all equal this rank's */
} oriel_window_t;

/** NULL if `rank`, which may be any number, has not been touched. */
ORIEL_INLINE oriel_target_t *oriel_window_known(const oriel_window_t *window, int rank)
{
    unsigned index = (unsigned) rank;
    return index < (unsigned) window->size
               ? window->pages[index / ORIEL_TARGETS_PER_PAGE][index % ORIEL_TARGETS_PER_PAGE]
               : NULL;
}

/** Make room for the targets, once size is set. False if memory runs out. */
bool oriel_window_open(oriel_window_t *window);

/** Serve the other ranks from now on; call it before they learn that the window exists. Returns an
 *  MPI error class, having reported it. */
int oriel_window_listen(oriel_window_t *window);

int oriel_window_disp_unit(const oriel_window_t *window, int rank);

/** Keep the segment, if any, in which a region starts, until the region is detached or the window
 *  closed. Peers may then keep pointers into it, even if the program frees the memory too early.
 *  False if memory runs out. */
bool oriel_window_hold(oriel_window_t *window, uint64_t base);

/** Add a region to the table, giving it a descriptor unless it is marked as a GPU's; or undo that.
 *  `unregistered` tells whether
 *  ORIEL_TABLE_NO_MEMORY was for want of a registration. Failure changes nothing. */
oriel_table_status_t oriel_window_attach(oriel_window_t *window, oriel_region_t region,
                                         oriel_region_t *clash, bool *unregistered);
oriel_table_status_t oriel_window_detach(oriel_window_t *window, uint64_t base);

/** Release the targets, the table and the neighbors, also of a window that was never opened. */
void oriel_window_close(oriel_window_t *window);

/** The target for `rank`, made on first use. Returns an MPI error class, having reported it. */
int oriel_window_target(oriel_window_t *window, int rank, oriel_target_t **target);

/** Give a target of the nic link its detour, unless it has one. Returns as above. */
int oriel_window_open_detour(oriel_target_t *target);

/** NULL if the node link does not reach `rank`. */
oriel_neighbor_t *oriel_window_neighbor(const oriel_window_t *window, int rank);

/** Complete every operation issued so far. */
void oriel_window_drain(oriel_window_t *window, oriel_completion_t completion);

/** Keep a reported error for the next synchronization call. */
static inline void oriel_window_defer(oriel_window_t *window, int error_class)
{
    oriel_errors_add(&window->errors, error_class);
}

#endif /* ORIEL_LINK_WINDOW_H */
