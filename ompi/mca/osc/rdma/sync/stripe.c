#include "ompi/mca/osc/rdma/sync/stripe.h"

void (*_Atomic oriel_stripe_poll)(void);

void oriel_stripe_await_others(oriel_stripes_t *stripes, unsigned index)
{
    while (atomic_load(&stripes->nic) >> index & 1) {
        oriel_stripe_release(stripes, index);
        for (unsigned attempts = 0; ORIEL_LOAD(stripes->nic) >> index & 1; attempts++) {
            void (*poll)(void) = oriel_stripe_poll;
            if (poll != NULL) {
                poll();
            }
            oriel_spin_back_off(attempts);
        }
        oriel_spin_lock(&stripes->cpu[index].lock);
    }
    for (unsigned sharer = 0; stripes->has_sharers && sharer < ORIEL_SHARERS; sharer++) {
        for (unsigned attempts = 0; stripes->sharers[sharer].stripe == index + 1; attempts++) {
            oriel_spin_back_off(attempts);
        }
    }
}

uint64_t oriel_stripes_held_by_cpus(const oriel_stripes_t *copy)
{
    uint64_t held = 0;
    for (unsigned index = 0; index < ORIEL_STRIPES; index++) {
        held |= (uint64_t) copy->cpu[index].lock.held << index;
    }
    for (unsigned sharer = 0; sharer < ORIEL_SHARERS; sharer++) {
        held |= UINT64_C(1) << copy->sharers[sharer].stripe % 64 >> 1;
    }
    return held;
}
