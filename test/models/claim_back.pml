/* The ring of common/oriel/shmem/ring.h under transport/shm/outbox.c and inbox.c: whichever side
 * claims a fragment, each of its parts is applied once and in order, and all are collected.
 *
 * breaks: PLAIN_CLAIM CLAIM_UNPOSTED FINISH_EARLY NO_UNCLAIM REUSE_EARLY
 * breaks: SLICE_NOT_NOTED NOTED_LATE SLICE_KEPT
 */
#define SLOTS 2
#define FRAGS 4
#define PARTS 2

byte request_tag[SLOTS], request[SLOTS], reply_tag[SLOTS], reply[SLOTS];
byte turn;
byte applied; /* the channel's: the parts of the next fragment that are done */
byte parts_in_all;
bool has_cma = true;

#ifdef CLAIM_UNPOSTED
#define is_posted(number) true
#else
#define is_posted(number) (request_tag[(number) % SLOTS] == (number) + 1)
#endif
#define can_claim(word) ((word) % 2 == 0 && is_posted((word) / 2))

/* oriel_ring_claim, whose loads are where an idle side waits. */
inline claim(wants)
{
    d_step { (wants) && can_claim(turn) -> seen = turn };
    d_step {
#ifdef PLAIN_CLAIM
        won = true;
#else
        won = turn == seen;
#endif
        turn = (won -> seen + 1 : turn);
        number = seen / 2
    }
}

inline apply(end)
{
    d_step {
        assert(request[number % SLOTS] == number + 1 && parts_in_all == PARTS * number + applied);
        parts_in_all = PARTS * number + (end)
    }
}

inline apply_and_finish()
{
#ifdef FINISH_EARLY
    turn = 2 * number + 2;
#endif
    apply(PARTS);
#ifndef SLICE_KEPT
    applied = 0;
#endif
    reply[number % SLOTS] = number + 1;
    reply_tag[number % SLOTS] = number + 1;
#ifndef FINISH_EARLY
    turn = 2 * number + 2
#endif
}

#ifdef REUSE_EARLY
#define has_room (posted - turn / 2 < SLOTS)
#else
#define has_room (posted - collected < SLOTS)
#endif

active proctype origin()
{
    byte posted, collected, seen, number;
    bool won;
    do
    :: posted < FRAGS && has_room ->
        request[posted % SLOTS] = posted + 1;
        request_tag[posted % SLOTS] = posted + 1;
        posted++
    :: collected < posted && reply_tag[collected % SLOTS] == collected + 1 ->
        assert(reply[collected % SLOTS] == collected + 1 && parts_in_all / PARTS > collected);
        collected++
    :: claim(collected < posted && has_cma);
        if
        :: !won
        :: won -> apply_and_finish()
        :: won && applied == 0 -> /* a slice */
            apply(1);
#if !defined(SLICE_NOT_NOTED) && !defined(NOTED_LATE)
            applied = 1;
#endif
            turn = 2 * number;
#ifdef NOTED_LATE
            applied = 1
#endif
        :: won -> /* CMA is denied */
            has_cma = false;
#ifndef NO_UNCLAIM
            turn = 2 * number
#endif
        fi
    :: collected == FRAGS -> break
    od;
    assert(parts_in_all == PARTS * FRAGS)
}

/* It may stay out of MPI for as long as the origin can do without it. */
active proctype target()
{
    byte seen, number;
    bool won;
end:
    do
    :: claim(true);
        if
        :: won -> apply_and_finish()
        :: else
        fi
    :: has_cma ->
end_away:
        !has_cma
    od
}
