// Epoch mistakes that real programs make. None is legal MPI, but Open MPI's own components run them
// all. "PART" uses an allocated window, "shared_PART" the node's shared one.
// run: ranks=4 routes=direct,hosts
#include "support/check.h"

static MPI_Comm comm;
static MPI_Win win;
static MPI_Info hints;
static int64_t *word, got;
static int here, other;

static int begin(const char *name, int shared)
{
    static char full[64];
    int count;
    snprintf(full, sizeof full, "%s%s", shared ? "shared_" : "", name);
    if (!part(full)) {
        return 0;
    }
    if (shared) {
        MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &comm);
    } else {
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    }
    MPI_Comm_rank(comm, &here);
    MPI_Comm_size(comm, &count);
    other = (here + 1) % count;
    (shared ? MPI_Win_allocate_shared : MPI_Win_allocate)(8, 8, hints, comm, &word, &win);
    *word = 50 + here;
    got = -1;
    MPI_Barrier(comm);
    return 1;
}

static void end(void)
{
    EXPECT(got, 50 + other);
    MPI_Barrier(comm);
    MPI_Win_free(&win);
    MPI_Comm_free(&comm);
}

static void get(void)
{
    MPI_Get(&got, 1, WORD, other, 0, 1, WORD, win);
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    MPI_Info_create(&hints);
    for (int shared = 0; shared < 2; shared++) {
        if (begin("request_in_fence", shared)) {
            MPI_Request request;
            MPI_Win_fence(0, win);
            MPI_Rget(&got, 1, WORD, other, 0, 1, WORD, win, &request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            MPI_Win_fence(0, win);
            end();
        }
        if (begin("free_locked", shared)) {
            MPI_Win_lock_all(MPI_MODE_NOCHECK, win);
            get();
            MPI_Win_flush(other, win);
            end();
        }
        if (shared && begin("fence_in_lock_all", shared)) {
            MPI_Win_lock_all(MPI_MODE_NOCHECK, win);
            get();
            MPI_Win_fence(0, win);
            MPI_Win_unlock_all(win);
            end();
        }
        if (shared && begin("flush_unlocked", shared)) {
            MPI_Win_lock(MPI_LOCK_SHARED, other, 0, win);
            get();
            MPI_Win_flush(here, win);
            MPI_Win_unlock(other, win);
            MPI_Win_flush(other, win);
            end();
        }
        if (shared && begin("no_epoch", shared)) {
            get();
            MPI_Win_fence(0, win);
            end();
        }
    }
    MPI_Info_set(hints, "no_locks", "true");
    if (begin("lock_under_no_locks", 1)) {
        MPI_Win_lock_all(MPI_MODE_NOCHECK, win);
        get();
        MPI_Win_unlock_all(win);
        end();
    }
    MPI_Info_free(&hints);
    return finish();
}
