/* A ring of transport/rdma/ring.c, which passes from one origin to another: whichever side applies
 * a fragment, each is applied once and in its origin's order, no reply lands in a buffer that has
 * been freed, and no origin needs the target. Requests that the code orders are steps in that
 * order.
 *
 * breaks: NO_SECOND_LOOK TURN_BEFORE_CANCEL ODD_TURN_ENDS NO_PUT_BACK TAG_FIRST REUSE_EARLY
 * breaks: NUMBER_FROM_TURN HEAD_BEFORE_TAKING NO_DRAINING
 */
#define SLOTS 2
#define NUMBERS 5
/* The first origin has fragments 0 to 2, and the second has fragment 3. */
#define origin_of(frag) ((frag) == 3)
#define max(a, b) ((a) > (b) -> (a) : (b))

bool is_owned;
byte turn, cancelled, tags[SLOTS], slots[SLOTS];
byte next_to_apply[2] = {0, 3};
byte buffers, replies, replies_in_flight; /* a bit for each fragment */

inline apply(frag)
{
    d_step { assert(next_to_apply[origin_of(frag)] == frag); next_to_apply[origin_of(frag)]++ }
}

inline collect()
{
    d_step {
        oldest < next && (replies >> done & 1) -> assert(next_to_apply[_pid] > done);
        replies = replies & ~(1 << done);
        buffers = buffers & ~(1 << done);
        done++;
        oldest++
    }
}

/* The two words of one get. */
inline read_head()
{
    if
    :: next = turn / 2; oldest = cancelled
    :: oldest = cancelled; next = turn / 2
    fi
}

#ifdef REUSE_EARLY
#define has_room true
#else
#define has_room (next - oldest < SLOTS)
#endif

/* The fragments from `done` on are in the ring, with the numbers from `oldest` to `next`. */
active [2] proctype origin()
{
    byte done = 3 * _pid, last = 3 + _pid, oldest, next, served;
    bool holds;
    do
    :: done < last && oldest == next -> apply(done); done++ /* a round of round.c */
#ifdef HEAD_BEFORE_TAKING
    :: done < last && !holds -> read_head();
        d_step { !is_owned -> is_owned = true; holds = true };
#else
    :: d_step { done < last && !is_owned -> is_owned = true; holds = true };
        read_head();
#endif
#ifdef NUMBER_FROM_TURN
        oldest = next
#else
        d_step { next = max(next, oldest); oldest = next }
#endif
    :: d_step {
            holds && done + next - oldest < last && has_room && next < NUMBERS ->
            buffers = buffers | 1 << (done + next - oldest)
        };
#ifdef TAG_FIRST
        tags[next % SLOTS] = next + 1;
        slots[next % SLOTS] = done + next - oldest;
        next++
#else
        slots[next % SLOTS] = done + next - oldest;
        d_step { tags[next % SLOTS] = next + 1; next++ }
#endif
    :: collect()
    :: oldest < next ->
#ifndef TURN_BEFORE_CANCEL
        cancelled = next;
#endif
#ifdef ODD_TURN_ENDS
        served = turn / 2;
#else
        d_step { turn % 2 == 0 -> served = turn / 2 };
#endif
#ifdef TURN_BEFORE_CANCEL
        cancelled = next;
#endif
        d_step {
            served = max(served, oldest);
            assert(served <= next);
            buffers = buffers & ~(((1 << (next - served)) - 1) << (done + served - oldest))
        };
#ifndef NO_DRAINING
        do
        :: oldest < served -> collect()
        :: else -> break
        od;
#endif
        atomic { oldest = next; served = 0 }
    :: d_step { holds && oldest == next -> is_owned = false; holds = false; oldest = 0; next = 0 }
    :: done == last && !holds -> break
    od;
    assert(next_to_apply[_pid] == last)
}

/* serve_next. Between two calls it may stay out of MPI for ever. */
active proctype target()
{
    byte number, before, frag;
end:
    do
    :: d_step {
            tags[max(turn / 2, cancelled) % SLOTS] == max(turn / 2, cancelled) + 1 ->
            number = max(turn / 2, cancelled)
        };
        frag = slots[number % SLOTS]; /* the header, which says where the reply goes */
        d_step { before = turn; turn = 2 * number + 1 };
        if
#ifdef NO_SECOND_LOOK
        :: true ->
#else
        :: cancelled <= number ->
#endif
            assert(slots[number % SLOTS] == frag);
            apply(frag);
            turn = 2 * number + 2;
            replies_in_flight = replies_in_flight | 1 << frag
        :: else ->
#ifndef NO_PUT_BACK
            turn = before
#endif
        fi;
        d_step { number = 0; before = 0; frag = 0 }
    :: break
    od
}

inline land(frag)
{
    d_step {
        replies_in_flight >> frag & 1 -> assert(buffers >> frag & 1);
        replies_in_flight = replies_in_flight & ~(1 << frag);
        replies = replies | 1 << frag
    }
}

active proctype network()
{
end:
    do
    :: land(0)
    :: land(1)
    :: land(2)
    :: land(3)
    od
}
