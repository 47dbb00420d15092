/* Stripes: the locks that make accumulates atomic. An accumulate holds the stripe of each element's
 * first byte, as the owner addresses it, and only one at a time. A holder runs no handler and waits
 * for nothing but its own memory accesses, so whoever waits for a stripe soon gets it.
 *
 * A NIC's atomics are not atomic against a processor's, so each kind has a word that only it
 * writes. Invariant: a side holds the stripe only if, after setting its own word, it read the other
 * as clear. The set is complete before that read (here both are sequentially consistent), so of two
 * that overlap at least one sees the other. The processor's side then backs off, and the NIC's
 * waits.
 */
#ifndef ORIEL_STRIPE_H
#define ORIEL_STRIPE_H

#include "ompi/mca/osc/rdma/core/compiler.h"
#include "opal/mca/common/oriel/shmem/segment.h"
#include "opal/mca/common/oriel/spin.h"

enum { ORIEL_STRIPES = 16, ORIEL_STRIPE_BYTES = 16 << 10 };

typedef struct {
    _Alignas(ORIEL_CACHE_LINE) oriel_spin_lock_t cpu;
    _Atomic uint64_t nic;
} oriel_stripe_t;

/** Called while a NIC's word is in the way, if set: a NIC in software needs this process to poll.
 */
extern void (*_Atomic oriel_stripe_poll)(void);

void oriel_stripe_back_off(oriel_stripe_t *stripe);

ORIEL_INLINE void oriel_stripe_take(oriel_stripe_t *stripe)
{
    oriel_spin_lock(&stripe->cpu);
    if (ORIEL_UNLIKELY(atomic_load(&stripe->nic) != 0)) {
        oriel_stripe_back_off(stripe);
    }
}

ORIEL_INLINE void oriel_stripe_release(oriel_stripe_t *stripe)
{
    oriel_spin_unlock(&stripe->cpu);
}

/** Take it only if that needs no waiting. */
ORIEL_INLINE bool oriel_stripe_try(oriel_stripe_t *stripe)
{
    if (ORIEL_UNLIKELY(!oriel_spin_trylock(&stripe->cpu))) {
        return false;
    }
    if (ORIEL_UNLIKELY(atomic_load(&stripe->nic) != 0)) {
        oriel_stripe_release(stripe);
        return false;
    }
    return true;
}

ORIEL_INLINE unsigned oriel_stripe_index(uint64_t address)
{
    return address / ORIEL_STRIPE_BYTES % ORIEL_STRIPES;
}

/** How many of `length` bytes at `address` belong to elements that start in the first's stripe. */
ORIEL_INLINE uint64_t oriel_stripe_share(uint64_t address, uint64_t length, uint64_t element_size)
{
    uint64_t room = ORIEL_STRIPE_BYTES - address % ORIEL_STRIPE_BYTES;
    return length <= room ? length : (room + element_size - 1) / element_size * element_size;
}

#endif /* ORIEL_STRIPE_H */
