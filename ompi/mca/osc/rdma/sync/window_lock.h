/* The lock behind MPI_Win_lock: one for each rank of a window, shared by every kind of origin.
 *
 * Processors and NICs each have a word, since their atomics do not mix. A word counts shared
 * holders, or marks an exclusive one. Invariant: a side holds the lock only if, after entering its
 * own word, it read no conflicting holder in the other.
 *
 * Fairness rests on two marks, on which no exclusion depends. A waiter that has been kept out for a
 * while becomes the HEAD of its kind, if there is none, and closes the GATE, at which all others
 * wait. A strictly fair lock would deadlock a program whose shared holder waits for another reader.
 * So behind shared holders the head opens the gate between closures, each twice as long as the
 * last, and gets the lock in the first that outlasts a hold. A gate whose head seems to be away is
 * ignored.
 */
#ifndef ORIEL_OSC_SYNC_WINDOW_LOCK_H
#define ORIEL_OSC_SYNC_WINDOW_LOCK_H

#include "ompi/mca/osc/rdma/base/compiler.h"

typedef struct {
    _Atomic uint64_t cpu, cpu_marks;
    _Atomic uint64_t nic; /* with the NICs' marks */
} oriel_window_lock_t;

enum {
    ORIEL_LOCK_EXCLUSIVE_BIT = 1,
    ORIEL_LOCK_HEAD = 2,
    ORIEL_LOCK_GATE = 4,
    ORIEL_LOCK_MARKS = ORIEL_LOCK_HEAD | ORIEL_LOCK_GATE,
    ORIEL_LOCK_ONE_SHARER = 8,
};

/** One origin's attempts on one lock. All zeros at first. */
typedef struct {
    bool exclusive;
    bool gate_was_unattended;   /* closed while nobody held the lock */
    uint8_t marks;              /* those that it has set */
    uint64_t kept_out_since_ns; /* by holders; 0 if it has not been */
    uint64_t at_gate_since_ns;  /* likewise by the gate */
    uint64_t ignores_gate_until_ns;
} oriel_lock_claim_t;

/* In these two, `state` is the bitwise or of the lock's words, without the claim's own entry. */

/** Whether the claim may take the lock now. */
bool oriel_lock_admits(oriel_lock_claim_t *claim, uint64_t state);

/** The marks that a claim should have while it waits. `own_marks` are those of its kind. */
uint8_t oriel_lock_marks_for(oriel_lock_claim_t *claim, uint64_t state, uint64_t own_marks);

/** Once the claim has the lock, and has cleared its marks. */
ORIEL_INLINE void oriel_lock_claim_end(oriel_lock_claim_t *claim)
{
    claim->marks = 0;
    claim->kept_out_since_ns = claim->at_gate_since_ns = 0;
}

ORIEL_INLINE uint64_t oriel_lock_entry(bool exclusive)
{
    return exclusive ? ORIEL_LOCK_EXCLUSIVE_BIT : ORIEL_LOCK_ONE_SHARER;
}

ORIEL_INLINE bool oriel_lock_conflicts(uint64_t state, bool exclusive)
{
    return state & (exclusive ? ~(uint64_t) ORIEL_LOCK_MARKS : ORIEL_LOCK_EXCLUSIVE_BIT);
}

/* The rest is the processors' side. transport/rdma/sync.c has the NICs'. */

ORIEL_INLINE void oriel_window_lock_release(oriel_window_lock_t *lock, bool exclusive)
{
    if (exclusive) {
        ORIEL_STORE(lock->cpu, 0);
    } else {
        atomic_fetch_sub_explicit(&lock->cpu, ORIEL_LOCK_ONE_SHARER, memory_order_release);
    }
}

/** Enter the processors' word if it is still `word`, and then look at the NICs'. */
ORIEL_INLINE bool oriel_window_lock_enter(oriel_window_lock_t *lock, uint64_t word, bool exclusive)
{
    if (ORIEL_UNLIKELY(!atomic_compare_exchange_strong(&lock->cpu, &word,
                                                       word + oriel_lock_entry(exclusive)))) {
        return false;
    }
    if (ORIEL_UNLIKELY(oriel_lock_conflicts(atomic_load(&lock->nic), exclusive))) {
        oriel_window_lock_release(lock, exclusive);
        return false;
    }
    return true;
}

/** One attempt, which fails if anybody holds the lock or has marked it. */
ORIEL_INLINE bool oriel_window_lock_take_if_free(oriel_window_lock_t *lock, bool exclusive)
{
    return (ORIEL_LOAD(lock->nic) | ORIEL_LOAD(lock->cpu_marks)) == 0
           && oriel_window_lock_enter(lock, 0, exclusive);
}

/** One attempt. A claim that has failed must be repeated until it succeeds. */
bool oriel_window_lock_try(oriel_window_lock_t *lock, oriel_lock_claim_t *claim);

#endif /* ORIEL_OSC_SYNC_WINDOW_LOCK_H */
