/* The lock behind MPI_Win_lock, one per rank and window, shared by every kind of origin.
 *
 * Like a stripe it has a word for processors and one for NICs, and a side holds it only if, after
 * entering its own word, it read no conflicting holder in the other. A word counts shared holders
 * or marks an exclusive one. WANTED is a hint that an exclusive waiter keeps setting; a shared
 * waiter heeds it for a bounded time only, because with lazy acquisition a strictly fair lock
 * deadlocks correct programs. link/nic/locks.c has the NICs' side.
 */
#ifndef ORIEL_WINDOW_LOCK_H
#define ORIEL_WINDOW_LOCK_H

#include <stdatomic.h>
#include <stdbool.h>

#include "ompi/mca/osc/rdma/core/clock.h"

typedef struct {
    _Atomic uint64_t cpu, nic;
} oriel_window_lock_t;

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

ORIEL_INLINE bool oriel_lock_conflicts(uint64_t word, const oriel_lock_claim_t *claim)
{
    return word & (claim->exclusive ? ~(uint64_t) ORIEL_LOCK_WANTED_BIT : ORIEL_LOCK_EXCLUSIVE_BIT);
}

ORIEL_INLINE bool oriel_lock_gives_way(uint64_t word, oriel_lock_claim_t *claim)
{
    if (claim->exclusive || !(word & ORIEL_LOCK_WANTED_BIT)) {
        return false;
    }
    uint64_t now = oriel_clock_ns();
    if (claim->yielding_until == 0) {
        claim->yielding_until = now + ORIEL_LOCK_HEAD_START_NS;
    }
    return now < claim->yielding_until;
}

ORIEL_INLINE void oriel_window_lock_release(oriel_window_lock_t *lock, bool exclusive)
{
    if (exclusive) {
        atomic_store_explicit(&lock->cpu, 0, memory_order_release);
    } else {
        atomic_fetch_sub_explicit(&lock->cpu, ORIEL_LOCK_ONE_SHARER, memory_order_release);
    }
}

/** Change the processors' word from `word` to `next`, and then look at the NICs'. */
ORIEL_INLINE bool oriel_window_lock_enter(oriel_window_lock_t *lock, uint64_t word, uint64_t next,
                                          const oriel_lock_claim_t *claim)
{
    if (ORIEL_UNLIKELY(!atomic_compare_exchange_strong(&lock->cpu, &word, next))) {
        return false;
    }
    if (ORIEL_UNLIKELY(oriel_lock_conflicts(atomic_load(&lock->nic), claim))) {
        oriel_window_lock_release(lock, claim->exclusive);
        return false;
    }
    return true;
}

/** One attempt by a processor, which fails if anybody holds or wants the lock. */
ORIEL_INLINE bool oriel_window_lock_take_if_free(oriel_window_lock_t *lock, bool exclusive)
{
    return atomic_load_explicit(&lock->nic, memory_order_relaxed) == 0
           && oriel_window_lock_enter(lock, 0,
                                      exclusive ? ORIEL_LOCK_EXCLUSIVE_BIT : ORIEL_LOCK_ONE_SHARER,
                                      &(oriel_lock_claim_t){.exclusive = exclusive});
}

/** One attempt by a processor. */
ORIEL_INLINE bool oriel_window_lock_try(oriel_window_lock_t *lock, oriel_lock_claim_t *claim)
{
    uint64_t word = atomic_load_explicit(&lock->cpu, memory_order_relaxed);
    uint64_t both = word | atomic_load_explicit(&lock->nic, memory_order_relaxed);
    if (oriel_lock_conflicts(both, claim) || oriel_lock_gives_way(both, claim)) {
        if (claim->exclusive && both >= ORIEL_LOCK_ONE_SHARER && !(word & ORIEL_LOCK_WANTED_BIT)) {
            atomic_fetch_or_explicit(&lock->cpu, ORIEL_LOCK_WANTED_BIT, memory_order_relaxed);
        }
        return false;
    }
    /* This clears the hint, which a waiter that is still trying sets again. */
    uint64_t next = claim->exclusive
                        ? ORIEL_LOCK_EXCLUSIVE_BIT
                        : (word & ~(uint64_t) ORIEL_LOCK_WANTED_BIT) + ORIEL_LOCK_ONE_SHARER;
    return oriel_window_lock_enter(lock, word, next, claim);
}

#endif /* ORIEL_WINDOW_LOCK_H */
