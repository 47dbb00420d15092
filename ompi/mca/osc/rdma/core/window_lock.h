/* The lock behind MPI_Win_lock: one word per rank and window, shared by every kind of origin.
 *
 * The word counts shared holders or marks one exclusive holder, never both. WANTED is a hint that
 * an exclusive waiter keeps setting; a shared waiter heeds it for a bounded time only, because with
 * lazy acquisition a strictly fair lock deadlocks correct programs. Taking acquires; releasing
 * releases.
 */
#ifndef ORIEL_WINDOW_LOCK_H
#define ORIEL_WINDOW_LOCK_H

#include <stdatomic.h>
#include <stdbool.h>

#include "ompi/mca/osc/rdma/core/clock.h"

typedef _Atomic uint32_t oriel_window_lock_t;

enum {
    ORIEL_LOCK_EXCLUSIVE_BIT = 1,
    ORIEL_LOCK_WANTED_BIT = 2,
    ORIEL_LOCK_ONE_SHARER = 4,
    ORIEL_LOCK_HEAD_START_NS = 500 * 1000,
};

typedef struct {
    bool exclusive;
    uint64_t yielding_until; /* 0 until it first gives way to an exclusive waiter */
} oriel_lock_claim_t;

ORIEL_INLINE bool oriel_lock_claim_gives_way(oriel_lock_claim_t *claim)
{
    uint64_t now = oriel_clock_ns();
    if (claim->yielding_until == 0) {
        claim->yielding_until = now + ORIEL_LOCK_HEAD_START_NS;
    }
    return now < claim->yielding_until;
}

/** One attempt. A claim that fails must be tried again until it succeeds. */
ORIEL_INLINE bool oriel_window_lock_try(oriel_window_lock_t *lock, oriel_lock_claim_t *claim)
{
    uint32_t word = atomic_load_explicit(lock, memory_order_relaxed);
    uint32_t next = ORIEL_LOCK_EXCLUSIVE_BIT;
    if (word & ORIEL_LOCK_EXCLUSIVE_BIT) {
        return false;
    }
    if (!claim->exclusive) {
        if ((word & ORIEL_LOCK_WANTED_BIT) && oriel_lock_claim_gives_way(claim)) {
            return false;
        }
        /* A waiter that is still trying sets the hint again. */
        next = (word & ~(uint32_t) ORIEL_LOCK_WANTED_BIT) + ORIEL_LOCK_ONE_SHARER;
    } else if (word >= ORIEL_LOCK_ONE_SHARER) {
        if (!(word & ORIEL_LOCK_WANTED_BIT)) {
            atomic_fetch_or_explicit(lock, ORIEL_LOCK_WANTED_BIT, memory_order_relaxed);
        }
        return false;
    }
    return atomic_compare_exchange_strong_explicit(lock, &word, next, memory_order_acquire,
                                                   memory_order_relaxed);
}

ORIEL_INLINE void oriel_window_lock_release(oriel_window_lock_t *lock, bool exclusive)
{
    if (exclusive) {
        atomic_store_explicit(lock, 0, memory_order_release);
    } else {
        atomic_fetch_sub_explicit(lock, ORIEL_LOCK_ONE_SHARER, memory_order_release);
    }
}

#endif /* ORIEL_WINDOW_LOCK_H */
