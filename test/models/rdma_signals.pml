/* Signals over RDMA, from transport/rdma/sync.c: each is heard, none before the puts that it
 * follows, and a count never falls. In a small window each source adds to a word of its own, as a
 * barrier does; in a large one they swap into any word, and two threads empty those.
 *
 * breaks: PLAIN_PUT UNFENCED RELATIVE_COUNT NO_MAXIMUM NO_MUTEX NO_RETRY
 */
#include "nic.inc"

#define SIGNALS (2 - _pid)
#define WORDS 2
#define source_of(value) ((value) / 4)
#define count_of(value) ((value) % 4)

bool has_word_for_each, has_begun;
byte words[WORDS];
byte landed[2]; /* one put precedes each signal */
byte heard[2];
bool mutex;

/* send_epoch_signal */
active [2] proctype source()
{
    byte count, word, old;
    has_begun;
    do
    :: d_step { count < SIGNALS -> count++ };
#ifndef UNFENCED
        landed[_pid] = count;
#endif
        if
        :: has_word_for_each ->
            nic_add(words[_pid], 1, old);
            assert(words[_pid] == count && count <= landed[_pid])
        :: else ->
#ifdef PLAIN_PUT
            words[word] = 4 * _pid + count
#else
            do
            :: nic_compare_swap(words[word], 0, 4 * _pid + count, old);
                if
#ifndef NO_RETRY
                :: d_step { old != 0 -> word = (word + 1) % WORDS; old = 0 }
#endif
                :: else -> break
                fi
            od
#endif
        fi;
        atomic { landed[_pid] = count; old = 0 }
    :: else -> break
    od
}

/* oriel_rdma_take_signals, for one word. */
active [2] proctype receiver()
{
    byte word, value, before;
end:
    do
    :: atomic {
            has_begun && !has_word_for_each && !mutex && (words[0] || words[1]) ->
#ifndef NO_MUTEX
            mutex = true;
#endif
            if
            :: words[0] -> word = 0
            :: words[1] -> word = 1
            fi;
            value = words[word]
        };
        d_step {
            before = heard[source_of(value)];
#if defined(RELATIVE_COUNT)
            heard[source_of(value)]++;
#elif defined(NO_MAXIMUM)
            heard[source_of(value)] = count_of(value);
#else
            heard[source_of(value)] = (count_of(value) > before -> count_of(value) : before);
#endif
            assert(before <= heard[source_of(value)]);
            assert(heard[source_of(value)] <= landed[source_of(value)]);
            before = 0;
            value = 0
        };
        words[word] = 0;
        d_step { mutex = false; word = 0 }
    od
}

active proctype window()
{
    atomic {
        if
        :: has_word_for_each = true
        :: true
        fi;
        has_begun = true
    };
    timeout;
    assert(has_word_for_each || (heard[0] == 2 && heard[1] == 1))
}
