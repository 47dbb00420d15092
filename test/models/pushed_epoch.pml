/* The pushed epoch of transport/rdma/state.h: an origin never uses a handle whose successor could be attached
 * when the operation began. Two owners share one stale word.
 *
 * breaks: ARM_AFTER_READING NO_WAIT_FOR_ARM NO_FENCE DISARM_AFTER_PUSH NO_WAIT_FOR_PUSH
 * breaks: DROP_ONE_OWNER
 */
#define OWNERS 2
#define DETACHES 2

byte table[OWNERS] = 1; /* the handle of the one region, or 0; each attach has a higher one */
byte released[OWNERS];  /* the last handle whose pushes have landed */
bool armed[OWNERS];
bool stale; /* the word has moved since the origin last read it */
bool arm_in_flight[OWNERS], push_in_flight[OWNERS];

active proctype network()
{
end:
    do
    :: d_step { arm_in_flight[0] -> armed[0] = true; arm_in_flight[0] = false }
    :: d_step { arm_in_flight[1] -> armed[1] = true; arm_in_flight[1] = false }
    :: d_step { push_in_flight[0] -> stale = true; push_in_flight[0] = false }
    :: d_step { push_in_flight[1] -> stale = true; push_in_flight[1] = false }
    od
}

/* oriel_exposure_detach, then oriel_exposure_attach at the same address. */
proctype owner(byte me)
{
    byte handle = 1;
    bool was_armed;
    do
    :: handle <= DETACHES ->
#ifdef NO_FENCE
        was_armed = armed[me];
        table[me] = 0;
#else
        table[me] = 0;
        was_armed = armed[me];
#endif
        if
        :: was_armed ->
#ifndef DISARM_AFTER_PUSH
            armed[me] = false;
#endif
            push_in_flight[me] = true;
#ifndef NO_WAIT_FOR_PUSH
            !push_in_flight[me];
#endif
#ifdef DISARM_AFTER_PUSH
            armed[me] = false;
#endif
        :: else
        fi;
        d_step { released[me] = handle; handle++; was_armed = false };
        table[me] = handle
    :: else -> break
    od
}

inline arm()
{
    if
    :: !is_armed[peer] ->
        d_step { arm_in_flight[peer] = true; is_armed[peer] = true };
#ifndef NO_WAIT_FOR_ARM
        !arm_in_flight[peer]
#endif
    :: else
    fi
}

/* oriel_region_cache_revalidate, and fetch on a miss. */
active proctype origin()
{
    byte cached[OWNERS], peer, known_released;
    bool is_armed[OWNERS];
    bool must_drop[OWNERS]; /* the cache's epoch is behind the word */
    do
    :: atomic {
            if
            :: peer = 0
            :: peer = 1
            fi;
            known_released = released[peer]
        };
        if
        :: stale ->
            d_step {
                stale = false;
                must_drop[peer] = true;
#ifndef DROP_ONE_OWNER
                must_drop[1 - peer] = true;
#endif
            }
        :: else
        fi;
        if
        :: d_step {
                must_drop[peer] -> must_drop[peer] = false;
                is_armed[peer] = false;
                cached[peer] = 0
            }
        :: else
        fi;
        if
        :: cached[peer] == 0 ->
#ifdef ARM_AFTER_READING
            cached[peer] = table[peer];
            arm()
#else
            arm();
            cached[peer] = table[peer]
#endif
        :: else
        fi;
        d_step { assert(cached[peer] == 0 || cached[peer] > known_released); known_released = 0 }
    od
}

init
{
    atomic { run owner(0); run owner(1) }
}
