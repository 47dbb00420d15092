/* Targets and links: one rank of one window, and the way in which it is reached.
 *
 * A link knows its transport and no epochs. What it cannot finish at once it puts in batches, which
 * are numbered from 1 per target and complete in order; draining and requests rest on those
 * numbers alone. Callers hold the process lock, and any function here that waits drops it.
 */
#ifndef ORIEL_LINK_TARGET_H
#define ORIEL_LINK_TARGET_H

#include "ompi/mca/osc/rdma/core/batch.h"
#include "ompi/mca/osc/rdma/core/memory.h"
#include "ompi/mca/osc/rdma/core/progress.h"
#include "ompi/mca/osc/rdma/core/request.h"
#include "ompi/mca/osc/rdma/core/transfer.h"
#include "opal/mca/common/oriel/accelerator/gpu.h"

typedef struct oriel_target oriel_target_t;

typedef enum { ORIEL_LOCALLY, ORIEL_AT_TARGET } oriel_completion_t;

typedef struct {
    /** Put, get or accumulate. May wait. Returns an MPI error class, having reported it. */
    int (*transfer)(oriel_target_t *target, const oriel_transfer_t *transfer);
    /** A put or get whose own buffer is, in some part, in that allocation. False if the link needs
     *  host memory for it; else `error` is as above. NULL if it always does. */
    bool (*move_gpu)(oriel_target_t *target, const oriel_transfer_t *transfer,
                     const oriel_gpu_allocation_t *near, int *error);
    /** Take the window lock before any later operation. May wait. */
    void (*lock)(oriel_target_t *target, bool exclusive);
    /** Release it after all earlier operations; certainly by the end of the next drain. May wait.
     */
    void (*unlock)(oriel_target_t *target, bool exclusive);
    /** Publish `sent[signal]` after all earlier operations, without a further call. May wait. */
    void (*signal)(oriel_target_t *target, oriel_signal_t signal);
    /** Let no later operation take effect before the target has sent `count` posts. May wait.
     * Nobody else looks for posts, so a link that holds operations back at the target need not send
     * them. */
    void (*follow_post)(oriel_target_t *target, uint32_t count);
    /** See to it that all batches get that far without a further call. Keeps the process lock. */
    void (*push)(oriel_target_t *target, oriel_completion_t completion);
    void (*close)(oriel_target_t *target);
    bool on_network; /* its answers come through the host's progress */
} oriel_link_t;

/** The epochs' own record of a target, which no link reads. */
typedef struct {
    uint64_t admitted;         /* the access epoch in which operations need no further check */
    uint64_t started;          /* the last one that MPI_Win_start opened to this target */
    uint32_t posts, completes; /* how many it owes in all */
    uint8_t lock;
    oriel_target_t *next_locked;
    struct {
        uint64_t batch; /* that asks for the lock */
        const void *thread;
        oriel_target_t *next;
    } request;
} oriel_standing_t;

struct oriel_target {
    uint64_t base; /* the address of displacement 0 */
    int64_t disp_unit;
    oriel_control_t *control; /* NULL if it is not mapped here */
    uint64_t issued, completed;
    oriel_standing_t standing;
    oriel_memory_t memory;
    /* Set by a link whose origin checks ranges: records for private memory may be appended to this
     * batch without the link, while fewer than `open_until` of its bytes are used. */
    oriel_batch_t *open_batch;
    uint32_t open_until;

    uint64_t borrowed;   /* the last batch that writes or still reads a buffer of the user's */
    uint64_t borrowings; /* how often that has been set */
    uint64_t pushed;
    oriel_request_t *first_request, *last_request;
    oriel_target_t *next_busy;
    bool is_busy;

    int rank;
    const oriel_link_t *link;
    struct oriel_window *window;
    uint32_t sent[ORIEL_SIGNALS];
    const oriel_signals_t *heard;
    oriel_target_t *detour; /* the same rank by messages, for GPU memory that RDMA cannot reach */
};

ORIEL_INLINE uint64_t oriel_target_goal(const oriel_target_t *target, oriel_completion_t completion)
{
    return completion == ORIEL_LOCALLY ? target->borrowed : target->issued;
}

void oriel_target_drain_batches(oriel_target_t *target, oriel_completion_t completion);

/** Complete every operation issued so far. */
ORIEL_INLINE void oriel_target_drain(oriel_target_t *target, oriel_completion_t completion)
{
    if (target->completed != target->issued) {
        oriel_target_drain_batches(target, completion);
    }
}

/** link->lock, without the call where a lock that is mapped here is free. */
ORIEL_INLINE void oriel_target_lock(oriel_target_t *target, bool exclusive)
{
    if (ORIEL_UNLIKELY(target->control == NULL
                       || !oriel_window_lock_take_if_free(&target->control->lock, exclusive))) {
        target->link->lock(target, exclusive);
    }
}

/** link->unlock, likewise. */
ORIEL_INLINE void oriel_target_unlock(oriel_target_t *target, bool exclusive)
{
    if (ORIEL_LIKELY(target->control != NULL && target->completed == target->issued)) {
        oriel_window_lock_release(&target->control->lock, exclusive);
    } else {
        target->link->unlock(target, exclusive);
    }
}

/** Complete `request` once batch `borrowed`, which is not complete yet, is. */
void oriel_target_notify(oriel_target_t *target, oriel_request_t *request);

ORIEL_INLINE void oriel_target_signal(oriel_target_t *target, oriel_signal_t signal)
{
    target->sent[signal]++;
    target->link->signal(target, signal);
}

/** Whether the target has sent at least `count` such signals, modulo 2^32. */
ORIEL_INLINE bool oriel_target_has_sent(const oriel_target_t *target, oriel_signal_t signal,
                                        uint32_t count)
{
    uint32_t heard = atomic_load_explicit(&target->heard->count[signal], memory_order_acquire);
    return heard - count <= INT32_MAX;
}

/** Wait until it has. */
void oriel_target_await(const oriel_target_t *target, oriel_signal_t signal, uint32_t count);

/* For links. */

/** Report a range that is outside, or could not be checked, and return the error class. */
int oriel_target_refuse(oriel_target_t *target, const oriel_reach_t *reach);

/** follow_post for a link whose posts are signals like any other. */
void oriel_target_await_post(oriel_target_t *target, uint32_t count);

/** The newest batch uses a buffer of the user's until it completes. */
ORIEL_INLINE void oriel_target_borrow(oriel_target_t *target)
{
    target->borrowed = target->issued;
    target->borrowings++;
}

void oriel_target_begin_batch(oriel_target_t *target);
void oriel_target_end_batch(oriel_target_t *target);

#endif /* ORIEL_LINK_TARGET_H */
