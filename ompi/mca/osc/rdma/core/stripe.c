#include "ompi/mca/osc/rdma/core/stripe.h"

void (*_Atomic oriel_stripe_poll)(void);

void oriel_stripe_back_off(oriel_stripe_t *stripe)
{
    do {
        oriel_spin_unlock(&stripe->cpu);
        for (unsigned attempts = 0; atomic_load_explicit(&stripe->nic, memory_order_relaxed) != 0;
             attempts++) {
            void (*poll)(void) = oriel_stripe_poll;
            if (poll != NULL) {
                poll();
            }
            oriel_spin_back_off(attempts);
        }
        oriel_spin_lock(&stripe->cpu);
    } while (atomic_load(&stripe->nic) != 0);
}
