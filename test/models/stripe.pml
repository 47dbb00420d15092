/* Stripes, from sync/stripe.h and transport/rdma/round.c: no update comes between a holder's read
 * and its write, nobody waits for ever, and all words are clear at the end. Threads use the first
 * of two stripes, as processors or as sharers; a NIC takes either or both.
 *
 * breaks: NIC_IGNORES_CPU NIC_IGNORES_SHARERS CPU_IGNORES_NIC CPU_IGNORES_SHARERS NO_SECOND_LOOK
 * breaks: NO_BACK_OFF SHARER_IGNORES_CPU SHARER_IGNORES_NIC DATA_FIRST JOIN_ANY RELEASE_FIRST
 */
#include "nic.inc"

byte nic;
bool cpu, sharers[2];
byte current[2]; /* for each stripe's data, a bit for each process that has read its latest value */
byte finished;

#define nic_has_it ((nic & 1) != 0)

inline read(stripes)
{
    d_step {
        current[0] = current[0] | ((stripes) & 1) << _pid;
        current[1] = current[1] | ((stripes) >> 1) << _pid
    }
}

inline write(stripe)
{
    d_step { assert(current[stripe] >> _pid & 1); current[stripe] = 0 }
}

inline leave()
{
    d_step { finished++; assert(finished < 4 || !(nic || cpu || sharers[0] || sharers[1])) }
}

/* Waiters block where the code spins, so that a deadlock is an invalid end state. */
inline spin_lock()
{
    d_step { !cpu -> cpu = true }
}

/* oriel_stripe_try_sharing if it likes, and oriel_stripe_take otherwise. */
active [2] proctype thread()
{
    if
    :: sharers[_pid] = true;
#ifndef SHARER_IGNORES_CPU
        if
        :: cpu -> goto give_up
        :: else
        fi;
#endif
#ifndef SHARER_IGNORES_NIC
        if
        :: nic_has_it -> goto give_up
        :: else
        fi;
#endif
        current[0] = 0; /* an atomic instruction */
        sharers[_pid] = false;
        goto done;
give_up:
        sharers[_pid] = false
    :: true
    fi;
    spin_lock();
#ifndef CPU_IGNORES_NIC
    do
    :: !nic_has_it -> break
    :: else ->
#ifdef NO_BACK_OFF
        !nic_has_it
#else
        cpu = false;
        !nic_has_it;
        spin_lock();
#endif
#ifdef NO_SECOND_LOOK
        break
#endif
    od;
#endif
#ifndef CPU_IGNORES_SHARERS
    !sharers[1 - _pid];
#endif
    read(1);
    write(0);
    cpu = false;
done:
    leave()
}

/* One word of the get of oriel_stripes_t. If it is set, the gets are repeated. */
inline look_at(word)
{
    if
    :: (mask & 1) && word -> !word; goto read_all
    :: else
    fi
}

/* A round. */
active [2] proctype remote()
{
    byte mask, expected, old;
    if
    :: mask = 1
    :: mask = 2
    :: mask = 3
    fi;
    do
    :: nic_compare_swap(nic, expected, expected | mask, old);
        if
        :: d_step { old == expected -> old = 0; expected = 0 }; break
#ifdef JOIN_ANY
        :: d_step { old != expected && expected == 0 -> expected = old }
#else
        :: d_step { old != expected && expected == 0 && !(old & mask) -> expected = old }
#endif
        :: else -> d_step { !(nic & mask) -> old = 0; expected = 0 } /* lost: a later round */
        fi
    od;
read_all:
#ifdef DATA_FIRST
    read(mask);
#endif
#ifndef NIC_IGNORES_CPU
    look_at(cpu);
#endif
#ifndef NIC_IGNORES_SHARERS
    look_at(sharers[0]);
    look_at(sharers[1]);
#endif
#ifndef DATA_FIRST
    read(mask);
#endif
#ifdef RELEASE_FIRST
    nic_add(nic, -mask, old);
#endif
    if
    :: mask & 1 -> write(0)
    :: else
    fi;
    if
    :: mask & 2 -> write(1)
    :: else
    fi;
#ifndef RELEASE_FIRST
    nic_add(nic, -mask, old);
#endif
    d_step { mask = 0; old = 0 };
    leave()
}
