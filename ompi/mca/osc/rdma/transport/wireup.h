/* Wireup: how the ranks of a new window find each other, and agree that it can be made.
 *
 * This is the only traffic on the user's communicator; a window keeps none. Each step is entered by
 * every rank, with the error that it has met so far, and gives all ranks the same answer.
 *
 * A rank exchanges addresses only with the *members*: all ranks of a window that is small, lies on
 * one node or spans jobs, and otherwise those on its own node. Of the others it gets the *facts*,
 * which are maxima over all ranks. So what it needs does not grow with the number of nodes.
 */
#ifndef ORIEL_OSC_TRANSPORT_WIREUP_H
#define ORIEL_OSC_TRANSPORT_WIREUP_H

#include "ompi/mca/osc/rdma/transport/window.h"

/* Where all ranks must have one value, the maximum of its complement is the next fact. */
typedef enum {
    ORIEL_FACT_HAS_FAILED,
    ORIEL_FACT_IS_ALONE, /* a rank has given up shared memory */
    ORIEL_LATE_FACTS,    /* those above are exchanged again, with the memories */
    ORIEL_FACT_KEY = ORIEL_LATE_FACTS,
    ORIEL_FACT_ASKS_FOR_MESSAGES,
    ORIEL_FACT_ASKS_FOR_RDMA,
    ORIEL_FACT_HAS_REMOTE_PEERS, /* as far as the launcher has told it */
    ORIEL_FACT_THREAD_MULTIPLE,
    ORIEL_FACT_DECLINES_NATIVE_ATOMICS,
    ORIEL_FACT_DECLINES_OWN_PAGES, /* alloc_shared_noncontig */
    ORIEL_FACT_DEVICE,             /* see oriel_wireup_device */
    ORIEL_FACT_EAGER_RANKS,
    ORIEL_FACT_NODE,
    ORIEL_FACT_JOB = ORIEL_FACT_NODE + 2,
    ORIEL_FACT_DISP_UNIT = ORIEL_FACT_JOB + 2, /* of the ranks that have memory */
    ORIEL_FACT_PROC_VIEW = ORIEL_FACT_DISP_UNIT + 2,
    ORIEL_FACTS = ORIEL_FACT_PROC_VIEW + 2,
} oriel_fact_t;

/** What a member tells the others before it allocates anything. */
typedef struct {
    int64_t facts[ORIEL_FACTS];
    oriel_proc_address_t address;
    uint64_t size;
    int rank, disp_unit;
} oriel_member_t;

/** What it tells them afterwards. */
typedef struct {
    int64_t facts[ORIEL_LATE_FACTS];
    oriel_ref_t control;
    uint64_t base;
    uint32_t segment;
} oriel_member_memory_t;

/* Up to this size the lists need no allocation, on whose success the ranks would have to agree. */
enum { ORIEL_SMALL_WINDOW = 64 };

typedef struct oriel_wireup {
    struct ompi_win_t *win;
    struct ompi_communicator_t *comm;
    bool needs_one_node; /* a shared window */
    int64_t facts[ORIEL_FACTS];
    oriel_member_t *members, *self; /* in rank order */
    oriel_member_memory_t *memories;
    int member_count;
    int holder;        /* the lowest rank on this node that has memory, or 0 */
    bool in_one_piece; /* a shared window, all of whose memory the holder allocates */
    bool is_alone;
    bool needs_network; /* not all ranks reach each other by shared memory */
    int unshared_error; /* met since the last step */
    struct {
        oriel_member_t members[ORIEL_SMALL_WINDOW];
        oriel_member_memory_t memories[ORIEL_SMALL_WINDOW];
    } small;
} oriel_wireup_t;

/** Exchange addresses and set up the window's local peers, so far without their memory. The caller
 *  has set the first three fields and zeroed those up to `small`, and has filled in `mine` as far
 *  as the program's arguments go. `window` is NULL for a rank that has an `error`. */
int oriel_wireup_begin(oriel_wireup_t *wireup, oriel_window_t *window, oriel_member_t *mine,
                       int error);

/** The bytes of memory that this rank allocates or gives. */
uint64_t oriel_wireup_own_bytes(const oriel_wireup_t *wireup);

/** Publish this rank's control block and memory, map those of the local peers, and get the
 *  transports ready. Unless it returns an error, oriel_wireup_agree must follow. */
int oriel_wireup_publish(oriel_wireup_t *wireup, oriel_window_t *window, oriel_control_t *control,
                         void *memory, int *error);

/** If any rank has an error, which it has reported, the others report its cause and return it too.
 */
int oriel_wireup_agree(const oriel_wireup_t *wireup, int error);

/** Whether `condition` holds on all ranks. */
bool oriel_wireup_all(const oriel_wireup_t *wireup, bool condition);

/** Given this rank's item in items[0], fill in those of the ranks that lie `stride`, 2 `stride` and
 *  so on ahead of it, round the window, up to `count` in all. False if a message fails. */
bool oriel_wireup_gather_ahead(const oriel_wireup_t *wireup, void *items, size_t item_bytes,
                               int count, int64_t stride);

void oriel_wireup_destroy(oriel_wireup_t *wireup);

/** This process's kind of RDMA device, as a positive number that is equal for two that can talk; or
 *  0. The rdma transport defines it. */
int64_t oriel_wireup_device(bool has_remote_peers);

#endif /* ORIEL_OSC_TRANSPORT_WIREUP_H */
