/* Small tools for all of the component: hints to the compiler, addresses as integers, the clock. */
#ifndef ORIEL_OSC_BASE_COMPILER_H
#define ORIEL_OSC_BASE_COMPILER_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#define ORIEL_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define ORIEL_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define ORIEL_INLINE static inline __attribute__((always_inline))
#define ORIEL_NOINLINE __attribute__((noinline))
#define ORIEL_HIDDEN __attribute__((visibility("hidden"))) /* reached without the offset table */
#define ORIEL_PRINTF(text, first) __attribute__((cold, format(printf, text, first)))

/* Plain assignment to an atomic variable is a full fence, which few stores need. */
#define ORIEL_LOAD(variable) atomic_load_explicit(&(variable), memory_order_acquire)
#define ORIEL_STORE(variable, value) atomic_store_explicit(&(variable), value, memory_order_release)

/* Addresses travel as integers: most are another process's, and MPI_BOTTOM is a null pointer. */
ORIEL_INLINE unsigned char *oriel_pointer(uint64_t address)
{
    return (unsigned char *) (uintptr_t) address;
}

ORIEL_INLINE uint64_t oriel_address(const void *pointer)
{
    return (uint64_t) (uintptr_t) pointer;
}

ORIEL_INLINE uint64_t oriel_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

ORIEL_INLINE uint64_t oriel_max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/** `unit` is a power of two. */
ORIEL_INLINE uint64_t oriel_round_up(uint64_t value, uint64_t unit)
{
    return (value + unit - 1) & -unit;
}

ORIEL_INLINE bool oriel_range_holds(uint64_t base, uint64_t length, uint64_t address,
                                    uint64_t bytes)
{
    return ORIEL_LIKELY(address - base < length)
           && ORIEL_LIKELY(bytes <= length - (address - base));
}

/** Earlier stores become visible before later loads, as when two ranks each put and then get. */
ORIEL_INLINE void oriel_full_fence(void)
{
#ifndef __SANITIZE_THREAD__ /* which cannot follow fences */
    atomic_thread_fence(memory_order_seq_cst);
#endif
}

/** Open MPI does not install the headers of its own timers. */
static inline uint64_t oriel_clock_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t) now.tv_sec * 1000000000U + (uint64_t) now.tv_nsec;
}

/** Add a name to a hash (FNV-1a), which starts as 0, so that ranks can compare it as a number. */
static inline uint64_t oriel_hash_text(uint64_t hash, const char *text)
{
    for (hash ^= UINT64_C(0xcbf29ce484222325); *text != '\0'; text++) {
        hash = (hash ^ (unsigned char) *text) * UINT64_C(0x100000001b3);
    }
    return hash;
}

#endif /* ORIEL_OSC_BASE_COMPILER_H */
