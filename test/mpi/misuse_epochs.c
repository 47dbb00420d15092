// A call in the wrong epoch gives MPI_ERR_RMA_SYNC, writes nothing and leaves the window usable.
// run: ranks=3 routes=direct,mailbox,nocma,message
// run: ranks=4 routes=hosts
// run: ranks=1,2,8 routes=direct,mailbox,nocma,message full
// run: ranks=8 routes=hosts full
// run: ranks=1 routes=direct
// run: ranks=2 routes=strict,strict-tight
// run: ranks=5 routes=strict,strict-tight,strict-mixed full
// run: ranks=3 routes=ucp full
#include "support/errors.h"

#define REFUSED(call) EXPECT_ERROR(call, MPI_ERR_RMA_SYNC)

static struct window window;
static MPI_Win win;
static MPI_Group everyone;

static void refuse_operations(int target, bool by_request)
{
    for (enum kind kind = 0; kind < (by_request ? FETCH_AND_OP : KINDS); kind++) {
        int64_t one = 1;
        int64_t result = -1;
        MPI_Request request;
        struct access access = word_access(kind, &one, &result, 1, target, window.base[target]);
        REFUSED(issue(&access, win, by_request ? &request : NULL));
        EXPECT(result, -1);
    }
}

static void refuse_target(int target)
{
    refuse_operations(target, true);
    REFUSED(MPI_Win_unlock(target, win));
    REFUSED(MPI_Win_flush(target, win));
    REFUSED(MPI_Win_flush_local(target, win));
}

static void refuse_passive_calls(void)
{
    refuse_target(window.next);
    REFUSED(MPI_Win_unlock_all(win));
    REFUSED(MPI_Win_flush_all(win));
    REFUSED(MPI_Win_flush_local_all(win));
}

static void refuse_locks(void)
{
    REFUSED(MPI_Win_lock(MPI_LOCK_SHARED, window.next, 0, win));
    REFUSED(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, window.next, 0, win));
    REFUSED(MPI_Win_lock_all(0, win));
}

static void refuse_active_ends(void)
{
    int done;
    REFUSED(MPI_Win_complete(win));
    REFUSED(MPI_Win_wait(win));
    REFUSED(MPI_Win_test(win, &done));
}

static void refuse_free(void)
{
    MPI_Fint handle = MPI_Win_c2f(win);
    MPI_Info info;
    int keys[2];
    for (int i = 0; i < 2; i++) {
        if (i == 1) {
            REFUSED(MPI_Win_free(&win));
        }
        MPI_Win_get_info(win, &info);
        MPI_Info_get_nkeys(info, &keys[i]);
        MPI_Info_free(&info);
    }
    EXPECT(keys[1], keys[0]);
    EXPECT(win == window.win, true);
    EXPECT(MPI_Win_f2c(handle) == win, true);
}

static void outside(void)
{
    refuse_operations(window.next, false);
    refuse_passive_calls();
    refuse_active_ends();
}

static void after_each_epoch(void)
{
    for (enum epoch epoch = 0; epoch < EPOCHS; epoch++) {
        epoch_open(&window, epoch);
        epoch_close(&window, epoch);
        outside();
    }
    /* The lock shows that the fence opened no epoch. */
    MPI_Win_fence(0, win);
    window_settle(&window);
    outside();
}

static void inside_lock(void)
{
    for (enum epoch epoch = LOCK_ALL; epoch < EPOCHS; epoch++) {
        epoch_open(&window, epoch);
        refuse_locks();
        refuse_active_ends();
        refuse_free();
        REFUSED(MPI_Win_fence(0, win));
        REFUSED(MPI_Win_start(everyone, 0, win));
        REFUSED(epoch == LOCK_ALL ? MPI_Win_unlock(window.next, win) : MPI_Win_unlock_all(win));
        if (epoch == LOCK_EXCLUSIVE && window.ranks > 1) {
            refuse_operations(window.rank, false);
            refuse_target(window.rank);
        }
        EXPECT(get_word(&window, window.next, 0), 0);
        epoch_close(&window, epoch);
    }
}

static void inside_fence(void)
{
    int64_t zero = 0;
    epoch_open(&window, FENCE);
    put_word(&window, &zero, window.next, 0);
    refuse_locks();
    refuse_passive_calls();
    refuse_active_ends();
    refuse_free();
    epoch_close(&window, FENCE);
}

static void inside_pscw(void)
{
    MPI_Group origin = window_group(&window, 1, &window.prev);
    MPI_Group target = window_group(&window, 1, &window.next);
    MPI_Win_post(origin, 0, win);
    REFUSED(MPI_Win_post(origin, 0, win));
    REFUSED(MPI_Win_complete(win));
    REFUSED(MPI_Win_fence(0, win));
    refuse_operations(window.next, false);
    refuse_free();

    MPI_Win_start(target, 0, win);
    REFUSED(MPI_Win_start(target, 0, win));
    REFUSED(MPI_Win_fence(0, win));
    refuse_locks();
    refuse_passive_calls();
    refuse_free();
    if (window.ranks > 1) {
        refuse_operations(window.rank, false);
    }
    MPI_Win_complete(win);
    MPI_Win_wait(win);
    MPI_Group_free(&origin);
    MPI_Group_free(&target);
}

static void under_no_locks(void)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "no_locks", "true");
    window = window_open_with(CREATED, 8, info);
    MPI_Info_free(&info);
    win = window.win;
    errors_catch(win);
    refuse_locks();
    int64_t value = 5;
    epoch_open(&window, FENCE);
    put_word(&window, &value, next, 0);
    epoch_close(&window, FENCE);
    EXPECT(window.words[0], value);
    window_close(&window);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } parts[] = {
        {"outside", outside},    {"after", after_each_epoch}, {"lock", inside_lock},
        {"fence", inside_fence}, {"pscw", inside_pscw},
    };
    start(argc, argv, MPI_THREAD_SINGLE);
    for (enum flavor flavor = 0; flavor < FLAVORS; flavor++) {
        window = window_open(flavor, 8);
        win = window.win;
        errors_catch(win);
        MPI_Win_get_group(win, &everyone);
        for (int i = 0; i < LENGTH(parts); i++) {
            if (part(parts[i].name)) {
                describe("flavor %d", flavor);
                parts[i].run();
                expect_unharmed(&window);
            }
        }
        MPI_Group_free(&everyone);
        window_close(&window);
    }
    if (part("no_locks")) {
        under_no_locks();
    }
    return finish();
}
