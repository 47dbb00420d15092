/* A window as the transports see it: its ranks, its memory here, and the peers touched so far.
 *
 * Any thread may call these functions, with no mutex held unless it is said otherwise. An int that
 * they return is an MPI error class, which has been reported.
 */
#ifndef ORIEL_OSC_TRANSPORT_WINDOW_H
#define ORIEL_OSC_TRANSPORT_WINDOW_H

#include "ompi/mca/osc/rdma/accelerator/accelerator.h"
#include "ompi/mca/osc/rdma/transport/transport.h"

/** A rank of the window whose control block is mapped here; the caller is one too. */
typedef struct {
    int rank;
    int disp_unit;
    oriel_proc_t *proc;
    oriel_control_t *control;
    oriel_ref_t control_ref;
    oriel_region_t memory;             /* unless the window is dynamic */
    oriel_segment_map_t segments;      /* of the process that has that memory: one may have all */
    struct oriel_other_job *other_job; /* NULL if it belongs to this job */
} oriel_local_peer_t;

/* Peers are found through pages, so that a window pays for the ranks that it touches. Pages and
 * peers are entered by compare-and-swap, loaded with acquire, and stay until the window goes. */
enum { ORIEL_PEERS_PER_PAGE = 256 };

typedef _Atomic(oriel_peer_t *) oriel_peer_slot_t;

struct oriel_window {
    _Atomic(oriel_peer_slot_t *) *pages; /* one without peers is a shared one, full of NULL */
    int size, rank;
    oriel_pending_errors_t errors;
    atomic_bool has_gpu_copies; /* under way: see accelerator/local.c */

    /* These are fixed once the window has been made. */
    bool dynamic;
    bool is_on_gpu;               /* this rank's part of a window that is not dynamic */
    bool rdma_only;               /* osc_rdma_link rules out messages */
    atomic_bool takes_messages;   /* set last, and so publishes the rest to the receiving thread */
    bool accumulates_elementwise; /* the program asks for atomicity by element only */
    atomic_bool is_being_made;    /* messages wait, so that the program can fill its memory first */
    const oriel_transport_t *native_atomics; /* takes single elements for all peers; or NULL */
    const oriel_transport_t *registrar;      /* registers regions, and so attaches them; or NULL */
    struct oriel_rdma_window *rdma;          /* NULL unless RDMA reaches this rank */
    bool may_use_rdma;                       /* some rank may */
    struct ompi_win_t *win;
    oriel_local_peer_t *local_peers, *self; /* in rank order */
    int local_count;
    uint64_t key;    /* names the window to other ranks */
    int disp_unit;   /* of the ranks that have memory, if they agree */
    int *disp_units; /* otherwise, by rank */
    oriel_list_item_t in_all;
    bool is_listed;

    /* Guards the next three, and what the registrar keeps of the regions. */
    _Alignas(ORIEL_CACHE_LINE) oriel_mutex_t regions_mutex;
    oriel_table_t *table;                  /* of a dynamic window */
    uint64_t *regions_in_segment;          /* by segment of this process's: see oriel_window_hold */
    uint32_t segment_limit;                /* the length of that array */
    struct oriel_gpu_exports *gpu_exports; /* under the GPU's mutex */

    /* Guards the next two. `busy` has every peer that is not idle, and perhaps others. Peers are
     * added at its head, and removed only while no thread is going through it. */
    oriel_mutex_t busy_mutex;
    _Atomic(oriel_peer_t *) busy;
    unsigned busy_readers;

    unsigned long references; /* by threads that may be outside any call on this window */
    oriel_stack_t thread_stats;
    oriel_stats_t stats;
};

/** NULL if `rank`, which may be any number, has not been touched. */
ORIEL_INLINE oriel_peer_t *oriel_window_known_peer(const oriel_window_t *window, int rank)
{
    unsigned index = (unsigned) rank;
    if (ORIEL_UNLIKELY(index >= (unsigned) window->size)) {
        return NULL;
    }
    oriel_peer_slot_t *page = ORIEL_LOAD(window->pages[index / ORIEL_PEERS_PER_PAGE]);
    return ORIEL_LOAD(page[index % ORIEL_PEERS_PER_PAGE]);
}

/** The peer for `rank`, made on first use. The caller may hold mutexes. */
int oriel_window_peer(oriel_window_t *window, int rank, oriel_peer_t **peer);

/** Its fallback peer, likewise. */
int oriel_window_fallback_peer(oriel_peer_t *peer, oriel_peer_t **fallback);

/** Call `visit` for each peer that has been made, and before that for its fallback peer. */
void oriel_window_visit_peers(const oriel_window_t *window, void (*visit)(oriel_peer_t *peer));

/** NULL if `rank` is not one. */
oriel_local_peer_t *oriel_window_local_peer(const oriel_window_t *window, int rank);

int oriel_window_disp_unit(const oriel_window_t *window, int rank);

/** Make room for the peers, and enter the window in the list of all. False if memory runs out. */
bool oriel_window_open(oriel_window_t *window);

/** Let each transport get ready, as for its `create`. */
int oriel_window_create_transports(oriel_window_t *window, struct oriel_wireup *wireup, int error);

/** Before and after the barrier that frees it. */
void oriel_window_quiesce(oriel_window_t *window);

/** Release all that it has, also if it was never opened. */
void oriel_window_close(oriel_window_t *window);

/** Keep the segment, if any, in which a region starts, until the region is detached or the window
 *  closed. Peers may then keep pointers into it, even if the program frees the memory too early.
 *  False if memory runs out. */
bool oriel_window_hold(oriel_window_t *window, uint64_t base);

/** Add a region to the table, giving it a descriptor unless it is marked as a GPU's; or undo that.
 *  `unregistered` tells whether ORIEL_TABLE_NO_MEMORY was for want of a registration. Failure
 *  changes nothing. */
oriel_table_status_t oriel_window_attach(oriel_window_t *window, oriel_region_t region,
                                         oriel_region_t *clash, bool *unregistered);
oriel_table_status_t oriel_window_detach(oriel_window_t *window, uint64_t base);

/** Issue a transfer by the route that the window's hints ask for. */
ORIEL_INLINE int oriel_window_issue(oriel_peer_t *peer, const oriel_transfer_t *transfer)
{
    const oriel_transport_t *atomics = peer->window->native_atomics;
    int error = MPI_SUCCESS;
    return ORIEL_UNLIKELY(atomics != NULL) && atomics->issue_atomic(peer, transfer, &error)
               ? error
               : peer->transport->issue(peer, transfer);
}

/** Flush all peers. It returns at once if `spared`, which may be NULL, is the only one with
 *  operations under way, and they hold no buffer of the program's. */
void oriel_window_flush(oriel_window_t *window, oriel_flush_t flush, oriel_peer_t *spared);

ORIEL_INLINE void oriel_flush_gpu_copies(const oriel_window_t *window)
{
    if (ORIEL_UNLIKELY(ORIEL_LOAD(window->has_gpu_copies))) {
        oriel_accelerator_finish_copies();
    }
}

/** Under the peer's mutex, before it gets a ticket. */
void oriel_window_note_busy(oriel_peer_t *peer);

/* A window is not closed while it has references. */

ORIEL_INLINE void oriel_window_retain(oriel_window_t *window)
{
    oriel_shared_add(&window->references, 1);
}

ORIEL_INLINE void oriel_window_release(oriel_window_t *window)
{
    oriel_shared_add(&window->references, -1);
}

/** The window with that key, with one more reference; or NULL. */
oriel_window_t *oriel_window_find(uint64_t key);

/** Call `visit` for each window, under the lock of their list. */
typedef void oriel_window_visitor_t(oriel_window_t *window, void *context);
void oriel_windows_visit(oriel_window_visitor_t *visit, void *context);

/** The window's stats that only the calling thread writes. */
oriel_stats_t *oriel_window_stats_of_thread(oriel_window_t *window);

/** The sum of all threads' stats. */
oriel_stats_t oriel_window_stats(const oriel_window_t *window);

/** The same for all windows that this process has had. */
oriel_stats_t oriel_windows_stats(void);

/** Serve nothing more, as MPI_Finalize ends. It may be repeated. */
void oriel_transports_stop(void);

/** What all transports keep for the process. */
void oriel_transports_finalize(void);

/* The transports, in the order of preference. Only transport/window.c uses them by name. */
extern const oriel_transport_t oriel_shm_transport, oriel_rdma_transport, oriel_message_transport;

#endif /* ORIEL_OSC_TRANSPORT_WINDOW_H */
