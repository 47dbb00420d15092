/* A stripe, from sync/stripe.h and transport/rdma/lock.c: one holder at a time, and no deadlock.
 *
 * breaks: CPU_IGNORES_NIC NO_SECOND_LOOK NIC_IGNORES_CPU NO_BACK_OFF ONE_WORD
 */
#include "nic.inc"

#ifdef ONE_WORD
#define nic cpu
#define CPU_IGNORES_NIC
#define NIC_IGNORES_CPU
byte cpu;
#else
byte cpu, nic;
#endif
byte holders;

inline hold()
{
    d_step { holders++; assert(holders == 1) };
    holders--
}

inline spin_lock()
{
    d_step { cpu == 0 -> cpu = 1 }
}

active [2] proctype processor()
{
    do
    :: spin_lock();
#ifndef CPU_IGNORES_NIC
        do
        :: nic == 0 -> break
        :: else ->
#ifndef NO_BACK_OFF
            cpu = 0;
            nic == 0;
            spin_lock();
#else
            nic == 0;
#endif
#ifdef NO_SECOND_LOOK
            break
#endif
        od;
#endif
        hold();
        cpu = 0
    od
}

/* Waiters block where the code spins, so that a deadlock is an invalid end state. */
active [2] proctype remote()
{
    byte old;
    do
    :: nic_compare_swap(nic, 0, 1, old);
        if
        :: old != 0 -> nic == 0
        :: else ->
#ifndef NIC_IGNORES_CPU
            cpu == 0;
#endif
            hold();
            nic_add(nic, -1, old)
        fi;
        old = 0
    od
}
