/* Invalidation, from transport/rdma/state.h, region_cache.c and registered.c: an origin never uses
 * a handle that had been released when its operation began. Two origins compete for one slot, so it
 * is reused, and one of them may be denied.
 *
 * breaks: READ_BEFORE_CLAIM NO_FENCE NO_WAIT NO_COUNT TAKE_ANY_SLOT READY_AT_ONCE FREE_TOO_EARLY
 * breaks: GENERATION_FIRST NO_GENERATION_CHECK
 */
#define DETACHES 2
#define OPERATIONS (_pid == 0 -> 3 : 1)

/* A claim has its origin's number + 1 in two bits, then this bit, and above it a count. */
#define READY 4
#define name (_pid + 1)

mtype = { LAPSED, SUBSCRIBED, DENIED };

byte table = 1; /* the handle of the one region, or 0 */
byte generation;
byte released; /* the last handle that has been */
byte claims, invalidated, address;
byte in_flight[2];
bool has_moved[2]; /* an origin's word, since its last drop */

/* oriel_regions_revalidate, and oriel_regions_fetch on a miss. */
active [2] proctype origin()
{
    mtype subscription = LAPSED;
    byte left = OPERATIONS, cached, known_released, known_generation;
    byte claim, expected, other;
    bool is_stale, has_searched;
    do
    :: d_step { left > 0 -> left--; known_released = released };
        if
        :: d_step { subscription != DENIED -> is_stale = has_moved[_pid] }
#ifdef NO_GENERATION_CHECK
        :: subscription == DENIED
#else
        :: d_step { subscription == DENIED -> is_stale = generation != known_generation }
#endif
        :: _pid == 0 -> is_stale = true /* another owner shares the word, or the cache is full */
        fi;
        if
        :: d_step {
                is_stale -> is_stale = false;
                has_moved[_pid] = false;
                subscription = LAPSED;
                known_generation = 0;
                cached = 0
            }
        :: else
        fi;
        if
        :: cached != 0 -> goto use
        :: cached == 0 && subscription != LAPSED -> goto fetch
        :: else -> expected = claim
        fi;
#ifdef READ_BEFORE_CLAIM
        cached = table;
#endif
swap:
        atomic {
#ifdef NO_COUNT
            claim = name;
#else
            claim = (expected / 8 + 1) * 8 + name;
#endif
#ifdef READY_AT_ONCE
            claim = claim | READY;
#else
            claim = claim | (expected % 4 == name -> READY : 0);
#endif
            if
            :: claims == expected -> claims = claim; subscription = SUBSCRIBED
            :: else -> claim = 0
            fi;
            other = expected % 4 != name;
            expected = 0
        };
        if
        :: subscription == SUBSCRIBED && other ->
            address = name;
            d_step { claims = claims + (READY & ~claim); claim = claim | READY }
        :: subscription == SUBSCRIBED && !other
        :: subscription == LAPSED && !has_searched ->
            if /* the two words of one get */
            :: expected = claims; other = invalidated
            :: other = invalidated; expected = claims
            fi;
            if
#ifdef TAKE_ANY_SLOT
            :: true ->
#else
            :: expected == other ->
#endif
                d_step { has_searched = true; other = 0 };
                goto swap
            :: else -> d_step { subscription = DENIED; known_generation = generation }
            fi
        :: else -> d_step { subscription = DENIED; known_generation = generation }
        fi;
#ifdef READ_BEFORE_CLAIM
        goto use;
#endif
fetch:
        atomic { cached = table; has_searched = false; expected = 0; other = 0 };
use:
        atomic { assert(cached == 0 || cached > known_released); known_released = 0 }
    :: d_step { left == 0 -> subscription = LAPSED; claim = 0; cached = 0; known_generation = 0 };
        break
    od
}

/* oriel_rdma_detach, then oriel_rdma_attach at the same address. */
active proctype owner()
{
    byte handle = 1, claim;
    do
    :: generation < DETACHES ->
#ifdef NO_FENCE
        claim = claims;
#endif
#ifdef GENERATION_FIRST
        generation++;
        table = 0;
#else
        table = 0;
        generation++;
#endif
#ifndef NO_FENCE
        claim = claims;
#endif
        if
        :: (claim & READY) && claim != invalidated ->
#ifdef FREE_TOO_EARLY
            invalidated = claim;
#endif
            d_step { assert(address == claim % 4); in_flight[address - 1]++ };
            d_step { invalidated = claim; claim = 0 }
        :: else -> claim = 0
        fi;
        if
#ifdef NO_WAIT
        :: d_step { released = handle; handle++ }
#else
        :: d_step { in_flight[0] + in_flight[1] == 0 -> released = handle; handle++ }
#endif
        :: true /* the same handle again need not wait */
        fi;
        table = handle
    :: else -> break
    od
}

active proctype network()
{
end:
    do
    :: d_step { in_flight[0] > 0 -> in_flight[0]--; has_moved[0] = true }
    :: d_step { in_flight[1] > 0 -> in_flight[1]--; has_moved[1] = true }
    od
}
