/* The window lock, from sync/window_lock.h and transport/rdma/lock.c: an exclusive holder is alone, and
 * the words are clear once all have left. The head start may end at any time.
 *
 * breaks: NO_SECOND_LOOK NIC_IGNORES_CPU NO_UNDO
 */
#include "nic.inc"

#define EXCLUSIVE 1
#define WANTED 2
#define SHARER 4
#define conflicts(word) (((word) & (exclusive -> ~WANTED : EXCLUSIVE)) != 0)
#define needs_hint(word) (conflicts(word) && !((word) & (EXCLUSIVE | WANTED)))
#define may_give_way(word) (!exclusive && ((word) & WANTED))

byte cpu, nic;
byte writers, readers, finished;

inline choose()
{
    if
    :: exclusive = true
    :: exclusive = false
    fi
}

inline hold()
{
    d_step {
        writers = writers + exclusive;
        readers = readers + !exclusive;
        assert(writers == 0 || writers + readers == 1)
    };
    d_step { writers = writers - exclusive; readers = readers - !exclusive }
}

inline release_cpu()
{
    cpu = (exclusive -> 0 : cpu - SHARER)
}

inline leave()
{
    d_step { finished++; assert(finished < 3 || (cpu == 0 && nic == 0)) }
}

/* oriel_window_lock_try, until it succeeds. */
proctype processor()
{
    bool exclusive;
    byte word, both;
    choose();
again:
    word = cpu;
    both = word | nic;
    if
    :: conflicts(both) || may_give_way(both) ->
        d_step {
            cpu = (exclusive && both >= SHARER && !(word & WANTED) -> cpu | WANTED : cpu);
            word = 0;
            both = 0
        };
        goto again
    :: atomic {
            !conflicts(both) ->
            both = 0;
            if
            :: cpu == word -> cpu = (exclusive -> EXCLUSIVE : (word & ~WANTED) + SHARER); word = 0
            :: else -> word = 0; goto again
            fi
        }
    fi;
#ifndef NO_SECOND_LOOK
    if
    :: conflicts(nic) -> release_cpu(); goto again
    :: else
    fi;
#endif
    hold();
    release_cpu();
    leave()
}

/* processors_allow. A read that finds a conflict may be repeated. */
inline go_if_processors_allow()
{
#ifdef NIC_IGNORES_CPU
    goto taken
#else
    do
    :: !conflicts(cpu) -> goto taken
    :: conflicts(cpu) || may_give_way(cpu) -> break
    od
#endif
}

/* try_shared and try_exclusive, until one succeeds. */
proctype remote()
{
    bool exclusive;
    byte word, expected;
    choose();
    do
    :: !exclusive && (conflicts(word) || may_give_way(word)) -> nic_add(nic, 0, word)
    :: !exclusive && !conflicts(word) ->
        nic_add(nic, SHARER, word);
        assert(word < 2 * SHARER);
        if
        :: !conflicts(word) -> go_if_processors_allow()
        :: conflicts(word) || may_give_way(word)
        fi;
#ifndef NO_UNDO
        nic_add(nic, -SHARER, word)
#endif
    :: d_step { exclusive && needs_hint(word) -> expected = word };
        nic_compare_swap(nic, expected, expected | WANTED, word);
        expected = 0
    :: d_step { exclusive && !needs_hint(word) -> expected = word & WANTED };
        nic_compare_swap(nic, expected, EXCLUSIVE, word);
        if
        :: d_step { word == expected -> expected = 0; word = 0 };
            go_if_processors_allow();
            nic_add(nic, WANTED - EXCLUSIVE, word);
            word = WANTED
        :: else -> expected = 0
        fi
    od;
taken:
    word = 0;
    hold();
    if /* no conditional expression: spin 6.5 drops a minus sign after its arrow */
    :: exclusive -> nic_add(nic, -EXCLUSIVE, word)
    :: else -> nic_add(nic, -SHARER, word)
    fi;
    word = 0;
    leave()
}

/* Two of one kind and one of the other: two of each have millions of states. */
init
{
    atomic {
        run processor();
        run remote();
        if
        :: run processor()
        :: run remote()
        fi
    }
}
