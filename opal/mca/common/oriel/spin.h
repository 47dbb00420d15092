/* Waiting for another thread or process, and a lock for short, rarely contended sections. */
#ifndef ORIEL_SPIN_H
#define ORIEL_SPIN_H

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "opal/mca/common/oriel/debug.h"

enum { ORIEL_SPINS_BEFORE_YIELD = 256 };

static inline void oriel_spin_pause(void)
{
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/** Wait a moment. After many attempts the other side is probably descheduled: give it the core. */
static inline void oriel_spin_back_off(unsigned attempts)
{
    if (attempts < ORIEL_SPINS_BEFORE_YIELD) {
        oriel_spin_pause();
    } else {
        sched_yield();
    }
}

/** A spin lock of one byte, which may lie in shared memory. All zeros is unlocked. Uncontended, it
 *  costs one atomic instruction where a mutex costs two: libc's shortcut for single threads never
 *  applies under Open MPI, which starts helper threads. */
typedef struct {
    _Atomic uint8_t held; /* the holder's tag, or 0 */
} oriel_spin_lock_t;

/** The calling thread's tag: with ORIEL_ENABLE_DEBUG a hash of the thread, from 1 to 251; else 1.
 */
static inline uint8_t oriel_spin_tag(void)
{
    return ORIEL_ENABLE_DEBUG ? (uint8_t) ((uintptr_t) pthread_self() % 251 + 1) : 1;
}

/** For assertions: true if the caller holds the lock, and seldom if another thread does. */
static inline bool oriel_spin_is_mine(const oriel_spin_lock_t *lock)
{
    return atomic_load_explicit(&lock->held, memory_order_relaxed) == oriel_spin_tag();
}

/** Sequentially consistent, so that a lock of two words can be built on it. */
static inline bool oriel_spin_trylock(oriel_spin_lock_t *lock)
{
    uint8_t unlocked = 0;
    return ORIEL_ENABLE_DEBUG
               ? atomic_compare_exchange_strong(&lock->held, &unlocked, oriel_spin_tag())
               : atomic_exchange(&lock->held, 1) == 0;
}

/* Out of line, so that the callers' fast paths save no registers for it. */
__attribute__((noinline, cold, unused)) static void
oriel_spin_lock_contended(oriel_spin_lock_t *lock)
{
    unsigned attempts = 0;
    while (atomic_load_explicit(&lock->held, memory_order_relaxed) || !oriel_spin_trylock(lock)) {
        oriel_spin_back_off(attempts++);
    }
}

static inline void oriel_spin_lock(oriel_spin_lock_t *lock)
{
    if (!oriel_spin_trylock(lock)) {
        oriel_spin_lock_contended(lock);
    }
}

static inline void oriel_spin_unlock(oriel_spin_lock_t *lock)
{
    atomic_store_explicit(&lock->held, 0, memory_order_release);
}

#endif /* ORIEL_SPIN_H */
