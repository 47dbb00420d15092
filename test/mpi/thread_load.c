// Eight threads per rank attach, detach, lock, operate and flush at once, on one window and
// several.
// run: ranks=4 routes=direct,mailbox,nocma,message,hosts,strict
// run: ranks=4 routes=hosts-ucx,hosts-links,strict-tight,strict-mixed,ucp full
// run: ranks=4 routes=hosts mca=osc_rdma_progress_thread=1 full
// run: ranks=2 routes=direct,message sanitizers=tsan
// run: ranks=4 routes=direct,mailbox,nocma,message,hosts sanitizers=tsan,asan full
// run: ranks=4 routes=strict,strict-mixed sanitizers=asan full
// run: ranks=4 routes=strict,strict-mixed mca=btl_strict_thread=0 sanitizers=tsan full
// run: ranks=4 routes=hosts mca=osc_rdma_progress_thread=1 sanitizers=tsan,asan full
// TSan cannot outlive the end of btl strict's thread; support/threads.c says why.
#include "support/threads.h"
#include "support/window.h"

#include <sched.h>
#include <stdatomic.h>

enum { THREADS = 8, WINDOWS = 3, MAX_RANKS = 64, ROUNDS = 6, LOCKS_PER_THREAD = 24 };

/* The words of a rank's standing region. */
enum { UNDER_LOCK, SUMMED, WORDS };

static struct window windows[WINDOWS];
static int windows_in_use;
static MPI_Comm comms[THREADS];

/* A process may lock a target only once. Relaxed, so that TSan sees no order but Oriel's own. */
static atomic_bool is_claimed[WINDOWS][MAX_RANKS];
static _Atomic int64_t locks_taken[WINDOWS][MAX_RANKS];

/* Memory that one thread attaches for one round, as two adjacent regions. */
struct block {
    int64_t *words;
    int count;
    bool from_pool;
};

static struct block attach_block(MPI_Win win, int count, bool from_pool)
{
    size_t bytes = count * sizeof(int64_t);
    struct block block = {from_pool ? allocate_mpi(bytes) : allocate(bytes), count, from_pool};
    memset(block.words, 0, bytes);
    MPI_Win_attach(win, block.words, sizeof(int64_t));
    MPI_Win_attach(win, block.words + 1, (MPI_Aint) (bytes - sizeof(int64_t)));
    return block;
}

static void detach_block(MPI_Win win, struct block block)
{
    MPI_Win_detach(win, block.words + 1);
    MPI_Win_detach(win, block.words);
    if (block.from_pool) {
        MPI_Free_mem(block.words);
    } else {
        free(block.words);
    }
}

/* Sizes that ride in a slot, fill parcels or several messages, and are copied by both sides. */
static int words_for(int turn)
{
    const int counts[] = {4, 40, 3000, 6, affordable(40000)};
    return counts[turn % LENGTH(counts)];
}

static void flush_somehow(MPI_Win win, int target, int turn)
{
    if (turn % 3 == 0) {
        MPI_Win_flush_local_all(win);
        MPI_Win_flush_all(win);
    } else {
        MPI_Win_flush_local(target, win);
        MPI_Win_flush(target, win);
    }
}

/* Inside a passive epoch. Leaves what `fill_random` gives for `turn`, but 0 in the first word. */
static void operate(MPI_Win win, int target, MPI_Aint place, int count, int turn)
{
    size_t bytes = count * sizeof(int64_t);
    int64_t *sent = allocate(bytes);
    int64_t *fetched = allocate(bytes);
    const int64_t zero = 0;
    int64_t old = 0;
    MPI_Request request;
    MPI_Datatype every_other;
    MPI_Type_vector(count / 2, 1, 2, WORD, &every_other);
    MPI_Type_commit(&every_other);
    fill_random(sent, bytes, turn);

    MPI_Accumulate(sent, count, WORD, target, place, count, WORD, MPI_BXOR, win);
    MPI_Rget_accumulate(sent, count, WORD, fetched, count, WORD, target, place, count, WORD,
                        MPI_BXOR, win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_BYTES(fetched, sent, bytes);
    flush_somehow(win, target, turn);

    MPI_Put(sent, count, WORD, target, place, count, WORD, win);
    flush_somehow(win, target, turn + 1);
    int sampled = count < 100 ? 1 : 0;
    MPI_Get(fetched, count / 2, WORD, target, place, sampled ? 1 : count / 2,
            sampled ? every_other : WORD, win);
    MPI_Type_free(&every_other);
    flush_somehow(win, target, turn + 2);
    for (int i = 0; i < count / 2; i++) {
        EXPECT(fetched[i], sent[i << sampled]);
    }

    MPI_Compare_and_swap(&zero, &sent[0], &old, WORD, target, place, win);
    MPI_Win_flush(target, win);
    EXPECT(old, sent[0]);
    free(sent);
    free(fetched);
}

static void expect_operated_on(struct block block, int turn)
{
    size_t bytes = block.count * sizeof(int64_t);
    int64_t *wanted = allocate(bytes);
    fill_random(wanted, bytes, turn);
    wanted[0] = 0;
    EXPECT_BYTES(block.words, wanted, bytes);
    free(wanted);
}

/* Between the threads of one number on all ranks. */
static MPI_Aint pass(int thread, MPI_Aint mine, int to, int from)
{
    MPI_Aint theirs;
    MPI_Sendrecv(&mine, 1, MPI_AINT, to, 0, &theirs, 1, MPI_AINT, from, 0, comms[thread],
                 MPI_STATUS_IGNORE);
    return theirs;
}

/* A block is attached, used by another rank, checked and detached. Unless `lock` is 0, the epoch is
 * opened here. */
static void trade_blocks(int thread, MPI_Win win, int round, int lock)
{
    int turn = thread + round;
    int target = (rank + turn) % ranks;
    int origin = (rank + ranks - turn % ranks) % ranks;
    describe("thread %d, round %d", thread, round);
    struct block block = attach_block(win, words_for(turn), round % 2 == 0);
    MPI_Aint place = pass(thread, address_of(block.words), origin, target);
    if (lock != 0) {
        MPI_Win_lock(lock, target, 0, win);
    }
    operate(win, target, place, block.count, turn);
    if (lock != 0) {
        MPI_Win_unlock(target, win);
    }
    pass(thread, 0, target, origin);
    if (lock != 0) {
        MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, win);
    }
    MPI_Win_sync(win);
    expect_operated_on(block, turn);
    if (lock != 0) {
        MPI_Win_unlock(rank, win);
    }
    detach_block(win, block);
}

static void share_epochs(int thread)
{
    for (int round = 0; round < ROUNDS; round++) {
        trade_blocks(thread, windows[(thread + round) % windows_in_use].win, round, 0);
        for (int i = 0; i < windows_in_use; i++) {
            fetch_word(&windows[i], MPI_SUM, 1, (rank + round) % ranks, SUMMED);
        }
    }
}

static void load_shared_epochs(int window_count)
{
    windows_in_use = window_count;
    for (int i = 0; i < windows_in_use; i++) {
        windows[i] = window_open(DYNAMIC, WORDS * sizeof(int64_t));
        epoch_open(&windows[i], LOCK_ALL);
    }
    in_threads(THREADS, share_epochs);
    for (int i = 0; i < windows_in_use; i++) {
        epoch_close(&windows[i], LOCK_ALL);
        EXPECT(windows[i].words[SUMMED], THREADS * ROUNDS);
        window_close(&windows[i]);
    }
}

/* A thread that finds its target claimed goes on attaching and detaching. */
static void lock_targets(int thread)
{
    uint64_t state = rank * THREADS + thread;
    for (int locks = 0; locks < affordable(LOCKS_PER_THREAD);) {
        int index = random_below(&state, windows_in_use);
        int target = random_below(&state, ranks);
        const struct window *window = &windows[index];
        struct block block = attach_block(window->win, 4, locks % 2 == 0);
        if (atomic_exchange_explicit(&is_claimed[index][target], true, memory_order_relaxed)) {
            sched_yield();
        } else {
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window->win);
            int64_t value = get_word(window, target, UNDER_LOCK) + 1;
            put_word(window, &value, target, UNDER_LOCK);
            MPI_Win_unlock(target, window->win);
            atomic_store_explicit(&is_claimed[index][target], false, memory_order_relaxed);
            atomic_fetch_add_explicit(&locks_taken[index][target], 1, memory_order_relaxed);
            locks++;
        }
        detach_block(window->win, block);
    }
}

static void load_locks(int window_count)
{
    windows_in_use = window_count;
    for (int i = 0; i < windows_in_use; i++) {
        windows[i] = window_open(DYNAMIC, WORDS * sizeof(int64_t));
        window_settle(&windows[i]); /* TSan cannot see that a barrier orders the first stores */
    }
    in_threads(THREADS, lock_targets);
    for (int i = 0; i < windows_in_use; i++) {
        window_settle(&windows[i]);
        for (int target = 0; target < ranks; target++) {
            int64_t locks = total(atomic_exchange(&locks_taken[i][target], 0));
            if (target == rank) {
                EXPECT(windows[i].words[UNDER_LOCK], locks);
            }
        }
        window_close(&windows[i]);
    }
}

/* Windows come and go while other threads use theirs. */
static void use_own_windows(int thread)
{
    for (int round = 0; round < ROUNDS / 2; round++) {
        MPI_Win win;
        MPI_Win_create_dynamic(MPI_INFO_NULL, comms[thread], &win);
        trade_blocks(thread, win, round, round % 2 ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE);
        MPI_Win_free(&win);
    }
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_MULTIPLE);
    for (int i = 0; i < THREADS; i++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
    }
    /* First, so that the threads race to set up all that the component makes on first use. */
    if (part("own_windows")) {
        in_threads(THREADS, use_own_windows);
    }
    if (part("epochs")) {
        load_shared_epochs(1);
        load_shared_epochs(WINDOWS);
    }
    if (part("locks")) {
        load_locks(1);
        load_locks(WINDOWS);
    }
    for (int i = 0; i < THREADS; i++) {
        MPI_Comm_free(&comms[i]);
    }
    return finish();
}
