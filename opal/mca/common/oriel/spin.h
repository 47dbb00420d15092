/* Waiting for another thread or process, and a lock for short, rarely contended sections. */
#ifndef ORIEL_SPIN_H
#define ORIEL_SPIN_H

#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>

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

/** All zeros is unlocked. Uncontended, it costs one atomic instruction where a mutex costs two:
 *  libc's shortcut for single threads never applies under Open MPI, which starts helper threads. */
typedef struct {
    atomic_bool held;
} oriel_spin_lock_t;

/** Sequentially consistent, so that a lock of two words can be built on it. */
static inline bool oriel_spin_trylock(oriel_spin_lock_t *lock)
{
    return !atomic_exchange(&lock->held, true);
}

/** Take the lock unless it stays held for as long as one spins before yielding. */
__attribute__((always_inline)) static inline bool oriel_spin_lock_soon(oriel_spin_lock_t *lock)
{
    for (unsigned attempts = 0; attempts < ORIEL_SPINS_BEFORE_YIELD; attempts++) {
        if (!atomic_load_explicit(&lock->held, memory_order_relaxed) && oriel_spin_trylock(lock)) {
            return true;
        }
        oriel_spin_pause();
    }
    return false;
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
    atomic_store_explicit(&lock->held, false, memory_order_release);
}

#endif /* ORIEL_SPIN_H */
