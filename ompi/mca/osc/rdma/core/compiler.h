/* What the fast paths ask of the compiler. */
#ifndef ORIEL_COMPILER_H
#define ORIEL_COMPILER_H

#include <stdatomic.h>
#include <stdint.h>

#define ORIEL_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define ORIEL_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define ORIEL_INLINE static inline __attribute__((always_inline))
#define ORIEL_NOINLINE __attribute__((noinline))
#define ORIEL_HIDDEN __attribute__((visibility("hidden"))) /* reached without the offset table */
#define ORIEL_PRINTF(text, first) __attribute__((cold, format(printf, text, first)))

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

/** Earlier stores become visible before later loads, as when two ranks each put and then get. */
ORIEL_INLINE void oriel_full_fence(void)
{
#ifndef __SANITIZE_THREAD__ /* which cannot follow fences */
    atomic_thread_fence(memory_order_seq_cst);
#endif
}

#endif /* ORIEL_COMPILER_H */
