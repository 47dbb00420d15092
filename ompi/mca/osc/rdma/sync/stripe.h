/* Stripes: the locks that make accumulates atomic.
 *
 * A rank's address space is dealt out to its stripes in turn, 16 KiB at a time. An accumulate holds
 * the stripe of each element's first byte. A holder waits for nothing but its own memory accesses,
 * and a processor holds one stripe at a time, so whoever waits for a stripe soon gets it.
 *
 * A stripe has three kinds of holder, and each kind writes only its own words:
 * - A processor takes the stripe's `cpu` lock.
 * - A NIC sets the stripe's bit in `nic`, since its atomics are not atomic against a processor's.
 *   It takes all the stripes that it needs with one compare-and-swap.
 * - A thread that changes one aligned word with an atomic instruction names the stripe in a word of
 *   `sharers`. Any number of them share a stripe, and no cache line.
 *
 * Invariant: a side holds the stripe only if, after setting its own word, it read those of the
 * other kinds as clear. The set is complete before that read (here both are sequentially
 * consistent), so of two that overlap at least one sees the other. A sharer then gives up, a
 * processor backs off for a NIC and waits for a sharer, and a NIC waits.
 */
#ifndef ORIEL_OSC_SYNC_STRIPE_H
#define ORIEL_OSC_SYNC_STRIPE_H

#include "ompi/mca/osc/rdma/base/compiler.h"
#include "opal/mca/common/oriel/shmem/segment.h"
#include "opal/mca/common/oriel/spin.h"

/* Their number is prime, so that addresses a power of two apart have different stripes. */
enum { ORIEL_STRIPES = 17, ORIEL_STRIPE_BYTES = 16 << 10, ORIEL_SHARERS = 16 };

/** All zeros is free. */
typedef struct {
    _Alignas(ORIEL_CACHE_LINE) _Atomic uint64_t nic;
    bool has_sharers; /* fixed before the window is used */
    struct {
        _Alignas(ORIEL_CACHE_LINE) oriel_spin_lock_t lock;
    } cpu[ORIEL_STRIPES];
    struct {
        _Alignas(ORIEL_CACHE_LINE) _Atomic uint8_t stripe; /* its index + 1, or 0 */
    } sharers[ORIEL_SHARERS];
} oriel_stripes_t;

/** Called while a NIC is in the way, if set: a NIC in software needs this process to poll. */
extern void (*_Atomic oriel_stripe_poll)(void);

ORIEL_INLINE unsigned oriel_stripe_index(uint64_t address)
{
    return (uint32_t) (address / ORIEL_STRIPE_BYTES) % ORIEL_STRIPES;
}

/** How many of `length` bytes at `address` belong to elements that start in the first's stripe. */
ORIEL_INLINE uint64_t oriel_stripe_share(uint64_t address, uint64_t length, uint64_t element_size)
{
    uint64_t room = ORIEL_STRIPE_BYTES - address % ORIEL_STRIPE_BYTES;
    return length <= room ? length : (room + element_size - 1) / element_size * element_size;
}

/** With the `cpu` lock held: return once neither a NIC nor a sharer has the stripe. */
void oriel_stripe_await_others(oriel_stripes_t *stripes, unsigned index);

ORIEL_INLINE bool oriel_stripe_may_have_others(oriel_stripes_t *stripes)
{
    return ORIEL_UNLIKELY((atomic_load(&stripes->nic) | stripes->has_sharers) != 0);
}

ORIEL_INLINE void oriel_stripe_take(oriel_stripes_t *stripes, unsigned index)
{
    oriel_spin_lock(&stripes->cpu[index].lock);
    if (oriel_stripe_may_have_others(stripes)) {
        oriel_stripe_await_others(stripes, index);
    }
}

ORIEL_INLINE void oriel_stripe_release(oriel_stripes_t *stripes, unsigned index)
{
    oriel_spin_unlock(&stripes->cpu[index].lock);
}

/** Take it only if that needs no call. */
ORIEL_INLINE bool oriel_stripe_try(oriel_stripes_t *stripes, unsigned index)
{
    if (ORIEL_UNLIKELY(!oriel_spin_trylock(&stripes->cpu[index].lock))) {
        return false;
    }
    if (oriel_stripe_may_have_others(stripes)) {
        oriel_stripe_release(stripes, index);
        return false;
    }
    return true;
}

ORIEL_INLINE void oriel_stripe_stop_sharing(oriel_stripes_t *stripes, unsigned sharer)
{
    ORIEL_STORE(stripes->sharers[sharer].stripe, 0);
}

/** Share it, as that `sharer`, only if that needs no waiting. */
ORIEL_INLINE bool oriel_stripe_try_sharing(oriel_stripes_t *stripes, unsigned index,
                                           unsigned sharer)
{
    if (ORIEL_UNLIKELY(!atomic_compare_exchange_strong(&stripes->sharers[sharer].stripe,
                                                       &(uint8_t){0}, (uint8_t) (index + 1)))) {
        return false;
    }
    if (ORIEL_UNLIKELY(atomic_load(&stripes->cpu[index].lock.held)
                       || (atomic_load(&stripes->nic) >> index & 1))) {
        oriel_stripe_stop_sharing(stripes, sharer);
        return false;
    }
    return true;
}

/** A bit for each stripe that a processor or a sharer has, in a copy that a NIC has read. */
uint64_t oriel_stripes_held_by_cpus(const oriel_stripes_t *copy);

#endif /* ORIEL_OSC_SYNC_STRIPE_H */
