// Mistakes that Open MPI's own components let through. Each is an error under MPI_ERRORS_RETURN,
// and does what the program meant under the default handler. test/tools/tolerated.sh has the
// messages.
// run: ranks=3 routes=direct,message
// run: ranks=2 routes=mailbox,strict
// run: ranks=4 routes=hosts
// run: ranks=1,8 routes=direct,nocma full
// run: ranks=5 routes=strict-tight,strict-mixed full
// run: ranks=3 routes=direct,message sanitizers=asan full
#include "support/window.h"

#define MISTAKE_OF(class, call)                            \
    do {                                                   \
        MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);    \
        EXPECT(call, class);                               \
        MPI_Win_set_errhandler(win, MPI_ERRORS_ARE_FATAL); \
        EXPECT(call, MPI_SUCCESS);                         \
    } while (0)
#define MISTAKE(call) MISTAKE_OF(MPI_ERR_RMA_SYNC, call)

static struct window window;
static MPI_Win win;
static MPI_Group to_next, from_prev;
static int64_t mine, theirs; /* what this rank sends, and what it is sent */

static int put(int index)
{
    return MPI_Put(&mine, 1, WORD, window.next, word_at(&window, window.next, index), 1, WORD, win);
}

static int get(int64_t *result, MPI_Request *request)
{
    return MPI_Rget(result, 1, WORD, window.next, word_at(&window, window.next, 0), 1, WORD, win,
                    request);
}

/* With no call on the window, which might complete what the mistake should have. */
static void expect_arrived(int index)
{
    MPI_Barrier(window.comm);
    EXPECT(((volatile int64_t *) window.words)[index], theirs);
}

/* Hangs if any lock is left. */
static void expect_unlocked(void)
{
    MPI_Barrier(window.comm);
    for (int target = 0; target < window.ranks; target++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, win);
        MPI_Win_unlock(target, win);
    }
    MPI_Barrier(window.comm);
}

static void request_in(enum epoch epoch)
{
    int64_t got = 0;
    MPI_Request request;
    window.words[0] = theirs;
    epoch_open(&window, epoch);
    MISTAKE(get(&got, &request));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT(got, mine);
    MISTAKE(MPI_Raccumulate(&mine, 1, WORD, window.next, word_at(&window, window.next, 1), 1, WORD,
                            MPI_SUM, win, &request));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    epoch_close(&window, epoch);
    EXPECT(window.words[1], theirs);
}

static void request_in_fence(void)
{
    request_in(FENCE);
}

static void request_in_start(void)
{
    request_in(PSCW);
}

static void post_in_fence(void)
{
    MPI_Win_fence(0, win);
    put(0);
    MISTAKE(MPI_Win_post(MPI_GROUP_EMPTY, 0, win));
    MPI_Win_wait(win);
    MPI_Win_fence(0, win);
    expect_arrived(0);
    MPI_Win_post(MPI_GROUP_EMPTY, 0, win);
    MISTAKE(put(1));
    expect_arrived(1);
    MPI_Win_wait(win);
}

static void fence_in_start(void)
{
    MPI_Win_post(from_prev, 0, win);
    MPI_Win_start(to_next, 0, win);
    put(0);
    MISTAKE(MPI_Win_fence(MPI_MODE_NOSUCCEED, win));
    expect_arrived(0);
    MPI_Win_complete(win);
    MPI_Win_wait(win);
}

static void flush_beside_lock(void)
{
    MPI_Win_lock(MPI_LOCK_SHARED, window.next, 0, win);
    put(0);
    if (window.ranks > 1) {
        MISTAKE(MPI_Win_flush(window.rank, win));
    }
    if (window.ranks > 2) {
        MISTAKE(MPI_Win_flush_local(window.prev, win));
    }
    MPI_Win_unlock(window.next, win);
    expect_arrived(0);
}

static void lock_twice(void)
{
    MPI_Win_lock(MPI_LOCK_SHARED, window.next, 0, win);
    MISTAKE(MPI_Win_lock(MPI_LOCK_SHARED, window.next, 0, win));
    put(0);
    MPI_Win_unlock(window.next, win);
    expect_arrived(0);

    /* The second lock is a real one: no increment is lost. */
    enum { ROUNDS = 20 };
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Win_lock(MPI_LOCK_SHARED, 0, MPI_MODE_NOCHECK, win);
        MISTAKE(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win));
        int64_t count = get_word(&window, 0, 1) + 1;
        lag(&window, round);
        put_word(&window, &count, 0, 1);
        MPI_Win_unlock(0, win);
    }
    MPI_Barrier(window.comm);
    EXPECT(window.words[1], window.rank == 0 ? ROUNDS * window.ranks : 0);
}

static void overlap_lock_all(void)
{
    for (int assertion = 0; assertion <= MPI_MODE_NOCHECK; assertion += MPI_MODE_NOCHECK) {
        mine += 100, theirs += 100;
        MPI_Win_lock_all(assertion, win);
        MISTAKE(MPI_Win_lock(MPI_LOCK_SHARED, window.next, 0, win));
        put(0);
        MPI_Win_unlock(window.next, win);
        expect_arrived(0);
        put(1);
        MPI_Win_unlock_all(win);
        expect_arrived(1);
        expect_unlocked();

        MPI_Win_lock(MPI_LOCK_SHARED, window.next, 0, win);
        MISTAKE(MPI_Win_lock_all(assertion, win));
        put(2);
        MPI_Win_unlock_all(win);
        expect_arrived(2);
        put(3);
        MPI_Win_unlock(window.next, win);
        expect_arrived(3);
    }
}

static void other_types(void)
{
    double old = -1;
    const double zero = 0;
    const double half = 0.5;
    int64_t fetched = -1;
    MPI_Datatype derived;
    MPI_Type_contiguous(1, WORD, &derived);
    MPI_Type_commit(&derived);
    MPI_Win_lock_all(0, win);
    MPI_Aint at = word_at(&window, window.next, 0);
    MISTAKE_OF(MPI_ERR_TYPE,
               MPI_Compare_and_swap(&half, &zero, &old, MPI_DOUBLE, window.next, at, win));
    MISTAKE_OF(MPI_ERR_TYPE,
               MPI_Fetch_and_op(&mine, &fetched, derived, window.next, at + 8, MPI_SUM, win));
    MPI_Win_flush(window.next, win);
    EXPECT(old == 0 && fetched == 0, true);
    int64_t twice = 2 * mine;
    MISTAKE_OF(MPI_ERR_TYPE,
               MPI_Compare_and_swap(&twice, &mine, &fetched, derived, window.next, at + 8, win));
    MPI_Win_unlock_all(win);
    window_settle(&window);
    EXPECT(fetched, mine);
    EXPECT_BYTES(window.words, &half, sizeof half);
    EXPECT(window.words[1], 2 * theirs);
    MPI_Type_free(&derived);
}

static void set_no_locks(const char *value)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "no_locks", value);
    MPI_Win_set_info(win, info);
    MPI_Info_free(&info);
}

static void under_no_locks(void)
{
    set_no_locks("true");
    MISTAKE(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, window.next, 0, win));
    put(0);
    MPI_Win_unlock(window.next, win);
    expect_arrived(0);
    MISTAKE(MPI_Win_lock_all(0, win));
    put(1);
    MPI_Win_unlock_all(win);
    expect_arrived(1);
    set_no_locks("false");
}

static void no_epoch(void)
{
    int64_t got = 0;
    MPI_Request request;
    MISTAKE(put(0));
    expect_arrived(0);
    MISTAKE(get(&got, &request));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT(got, mine);
    MISTAKE(MPI_Win_flush(window.next, win));
    MISTAKE(MPI_Win_flush_local(window.next, win));
    MISTAKE(MPI_Win_flush_all(win));
    MISTAKE(MPI_Win_flush_local_all(win));
    if (window.ranks > 1) {
        MPI_Win_lock(MPI_LOCK_SHARED, window.rank, 0, win);
        MISTAKE(put(1));
        expect_arrived(1);
        MISTAKE(MPI_Win_flush(window.next, win));
        MPI_Win_unlock(window.rank, win);
    }
    MPI_Win_start(MPI_GROUP_EMPTY, 0, win);
    MISTAKE(put(2));
    expect_arrived(2);
    MPI_Win_complete(win);
}

static void active_under_lock(void)
{
    MPI_Win_lock_all(0, win);
    put(0);
    MISTAKE(MPI_Win_fence(0, win));
    EXPECT(window.words[0], theirs);
    lag(&window, 0);
    window.words[1] = -1; /* the put must follow the post, and so this */
    MPI_Win_post(from_prev, 0, win);
    MISTAKE(MPI_Win_start(to_next, 0, win));
    put(1);
    MPI_Win_complete(win);
    MPI_Win_wait(win);
    EXPECT(window.words[1], theirs);
    MPI_Win_unlock_all(win);
}

static void inside_active(void)
{
    MPI_Win_fence(0, win);
    put(0);
    MISTAKE(MPI_Win_lock_all(0, win));
    expect_arrived(0);
    MPI_Win_unlock_all(win);

    MPI_Win_fence(0, win);
    put(1);
    MISTAKE(MPI_Win_post(from_prev, 0, win));
    MISTAKE(MPI_Win_start(to_next, 0, win));
    expect_arrived(1);
    MISTAKE(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, window.next, 0, win));
    put(2);
    MPI_Win_unlock(window.next, win);
    MPI_Win_complete(win);
    MPI_Win_wait(win);
    EXPECT(window.words[2], theirs);
}

static void other_unlock(void)
{
    MPI_Win_lock_all(0, win);
    put(0);
    for (int target = 0; target < window.ranks; target++) {
        MISTAKE(MPI_Win_unlock(target, win));
    }
    expect_arrived(0);
    expect_unlocked();
    for (int target = 0; target < window.ranks; target++) {
        MPI_Win_lock(MPI_LOCK_SHARED, target, 0, win);
    }
    put(1);
    MISTAKE(MPI_Win_unlock_all(win));
    expect_arrived(1);
}

static void open_window(enum flavor flavor)
{
    window = window_open(flavor, 4 * sizeof(int64_t));
    win = window.win;
    to_next = window_group(&window, 1, &window.next);
    from_prev = window_group(&window, 1, &window.prev);
    mine = 1 + window.rank;
    theirs = 1 + window.prev;
}

static void close_and_forget(void)
{
    MPI_Group_free(&to_next);
    MPI_Group_free(&from_prev);
    window_close(&window);
}

/* The memory outlives this window, which shows that its last operations arrived. */
static void free_in(enum epoch epoch, MPI_Group everyone)
{
    int64_t *word = allocate_mpi(sizeof *word);
    int64_t *private_word = allocate(sizeof *word);
    int64_t *memory = epoch % 2 == 0 ? word : private_word;
    *memory = 0;
    mine = 1 + rank;
    MPI_Win_create(memory, sizeof *memory, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    int target = next;
    if (epoch == FENCE) {
        MPI_Win_fence(0, win);
    } else if (epoch == PSCW) {
        MPI_Win_post(everyone, 0, win);
        MPI_Win_start(everyone, 0, win);
    } else if (epoch == LOCK_ALL) {
        MPI_Win_lock_all(0, win);
    } else if (epoch == LOCK_SHARED) {
        MPI_Win_lock(MPI_LOCK_SHARED, next, 0, win);
    } else {
        /* Each rank gets it only from the free of the one before. */
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target = 0, 0, win);
    }
    MPI_Accumulate(&mine, 1, WORD, target, 0, 1, WORD, MPI_SUM, win);
    if (epoch == PSCW && rank == 0) {
        MPI_Win_complete(win);
        MPI_Win_wait(win); /* for the others' frees */
        MPI_Win_free(&win);
    } else {
        MISTAKE(MPI_Win_free(&win));
    }
    EXPECT(win == MPI_WIN_NULL, true);
    EXPECT(*memory, epoch != LOCK_EXCLUSIVE ? 1 + prev : rank == 0 ? ranks * (ranks + 1) / 2 : 0);
    MPI_Free_mem(word);
    free(private_word);
}

int main(int argc, char **argv)
{
    enum where { ANYWHERE, UNLESS_SHARED, UNDER_OSC_SM };
    static const struct {
        const char *name;
        void (*run)(void);
        enum where where;
    } parts[] = {
        {"request_in_fence", request_in_fence, ANYWHERE},
        {"request_in_start", request_in_start, ANYWHERE},
        {"post_in_fence", post_in_fence, ANYWHERE},
        {"fence_in_start", fence_in_start, ANYWHERE},
        {"flush_beside_lock", flush_beside_lock, ANYWHERE},
        {"other_types", other_types, ANYWHERE},
        {"no_locks", under_no_locks, ANYWHERE},
        {"lock_twice", lock_twice, UNLESS_SHARED},
        {"overlap_lock_all", overlap_lock_all, UNLESS_SHARED},
        {"no_epoch", no_epoch, UNDER_OSC_SM},
        {"active_under_lock", active_under_lock, UNDER_OSC_SM},
        {"inside_active", inside_active, UNDER_OSC_SM},
        {"other_unlock", other_unlock, UNDER_OSC_SM},
    };
    int host_ranks = 0;
    start(argc, argv, MPI_THREAD_SINGLE);
    MPI_Comm host = split_by_host();
    MPI_Comm_size(host, &host_ranks);
    MPI_Comm_free(&host);
    for (enum flavor flavor = 0; flavor < FLAVORS; flavor++) {
        bool suits_sm = flavor == SHARED || (flavor == ALLOCATED && host_ranks == ranks);
        for (int i = 0; i < LENGTH(parts); i++) {
            if (part(parts[i].name) && (parts[i].where != UNDER_OSC_SM || suits_sm)
                && (parts[i].where != UNLESS_SHARED || flavor != SHARED)) {
                describe("flavor %d", flavor);
                open_window(flavor);
                parts[i].run();
                expect_unlocked();
                close_and_forget();
            }
        }
    }
    MPI_Group everyone;
    MPI_Comm_group(MPI_COMM_WORLD, &everyone);
    for (enum epoch epoch = 0; epoch < EPOCHS && part("free"); epoch++) {
        describe("epoch %d", epoch);
        free_in(epoch, everyone);
    }
    MPI_Group_free(&everyone);
    return finish();
}
