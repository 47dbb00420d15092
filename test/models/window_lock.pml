/* The window lock, from sync/window_lock.c and transport/rdma/sync.c: an exclusive holder is alone,
 * each kind has one head at most, and the words are clear once all have left. Whatever the code
 * decides by the clock may go either way here, so the model says nothing of how long a wait is.
 *
 * breaks: NO_SECOND_LOOK NIC_IGNORES_CPU NO_UNDO CPU_KEEPS_MARKS NIC_KEEPS_MARKS SWAP_DROPS_MARKS
 * breaks: CPU_STORES_MARKS NIC_ADDS_MARKS
 */
#define EXCLUSIVE 1
#define HEAD 2
#define GATE 4
#define MARKS 6
#define SHARER 8
#define entry (exclusive -> EXCLUSIVE : SHARER)
#define conflicts(state) (((state) & (exclusive -> ~MARKS : EXCLUSIVE)) != 0)
/* oriel_lock_admits may return false; unless there is a conflict, it may also return true. */
#define may_refuse(state) (conflicts(state) || (((state) & GATE) && !(marks & HEAD)))

byte cpu, cpu_marks, nic;
byte writers, readers, finished;
byte cpu_heads, nic_heads;

inline hold()
{
    d_step {
        writers = writers + exclusive;
        readers = readers + !exclusive;
        assert(writers == 0 || writers + readers == 1)
    };
    d_step { writers = writers - exclusive; readers = readers - !exclusive }
}

inline become_head(heads)
{
    heads++;
    assert(heads == 1)
}

inline release_cpu()
{
    cpu = (exclusive -> 0 : cpu - SHARER)
}

inline leave()
{
    d_step { finished++; assert(finished < 3 || (cpu | cpu_marks | nic) == 0) }
}

/* oriel_window_lock_try, until it succeeds. */
proctype processor(bool exclusive)
{
    byte word, others, marks, wanted;
again:
    atomic { word = cpu; others = 0; wanted = 0 };
    others = cpu_marks;
    atomic {
        if
        :: may_refuse(word | others | nic) -> goto again
        :: conflicts(word | nic) && (marks || !others) ->
            if
            :: wanted = MARKS
            :: wanted = HEAD
            fi;
            word = 0;
            others = 0
        :: !conflicts(word | nic) -> others = 0
        fi
    };
    atomic {
        if
#ifdef CPU_STORES_MARKS
        :: wanted ->
#else
        :: wanted && cpu_marks == marks ->
#endif
            if
            :: !marks -> become_head(cpu_heads)
            :: else
            fi;
            cpu_marks = wanted;
            marks = wanted;
            goto again
        :: !wanted && cpu == word -> cpu = word + entry; word = 0
        :: else -> goto again
        fi
    };
#ifndef NO_SECOND_LOOK
    if
    :: conflicts(nic) -> release_cpu(); goto again
    :: else
    fi;
#endif
#ifndef CPU_KEEPS_MARKS
    if
    :: d_step { marks -> cpu_marks = 0; marks = 0; cpu_heads-- }
    :: else
    fi;
#endif
    hold();
    release_cpu();
    leave()
}

/* Only NICs write this word, so each of their atomics is one step. */
inline add(amount)
{
    nic = nic + (amount)
}

/* start_lock and start_unlock. */
proctype remote(bool exclusive)
{
    byte word, cpus, marks;
    bool has_unlocked;
attempt:
    atomic {
        if
        :: !exclusive -> word = nic; add(SHARER)
        :: exclusive && nic == (word & MARKS) ->
            word = nic;
#ifdef SWAP_DROPS_MARKS
            nic = EXCLUSIVE
#else
            nic = word | EXCLUSIVE
#endif
        :: else -> word = 0; goto look
        fi
    };
    atomic {
#ifndef NIC_IGNORES_CPU
        cpus = cpu | cpu_marks;
#endif
        if
        :: !conflicts(word | cpus) -> word = 0; cpus = 0; goto granted
        :: may_refuse(word | cpus) -> word = 0; cpus = 0
        fi
    };
#ifndef NO_UNDO
    add(-entry);
#endif
look: /* Nothing rests on the processors' words as they are read here, so they may be any. */
    word = nic;
    atomic {
        if
        :: !conflicts(word) -> word = word & MARKS; goto attempt
#ifdef NIC_ADDS_MARKS
        :: !marks && !(word & MARKS) ->
#else
        :: !marks && !(word & MARKS) && nic == word ->
#endif
            add(MARKS);
            marks = MARKS;
            become_head(nic_heads)
        :: marks -> add((marks ^ GATE) - marks); marks = marks ^ GATE
        :: true
        fi;
        word = 0;
        goto look
    };
granted: /* The marks may go after the lock does: nothing orders the two adds. */
    if
    :: hold(); add(-entry); has_unlocked = true
    :: true
    fi;
#ifndef NIC_KEEPS_MARKS
    d_step { add(-marks); nic_heads = nic_heads - (marks != 0); marks = 0 };
#endif
    if
    :: !has_unlocked -> hold(); add(-entry)
    :: else
    fi;
    leave()
}

inline choose()
{
    if
    :: exclusive = true
    :: exclusive = false
    fi
}

/* Two of one kind and one of the other: two of each have millions of states. */
init
{
    bool exclusive;
    atomic {
        choose();
        run processor(exclusive);
        choose();
        run remote(exclusive);
        choose();
        if
        :: run processor(exclusive)
        :: run remote(exclusive)
        fi;
        exclusive = false
    }
}
