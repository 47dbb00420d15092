// Derived datatypes: accumulate reaches the right elements, types whose bounds (but not data) leave
// the window are accepted, and a finished request means the origin buffer is done with.
// run: ranks=2 routes=direct,mailbox,nocma,message
// run: ranks=4 routes=hosts
// run: ranks=2 routes=strict,strict-tight
// run: ranks=5 routes=strict,strict-tight,strict-mixed full
// run: ranks=3 routes=ucp full
#include "support/check.h"

enum { N = 4096 };
static double exposed[N], local[N];
static MPI_Win win;
static MPI_Aint base;

static double initial(int owner, int i)
{
    return 10000 * (owner + 1) + i;
}

static void reset(void)
{
    settle(win);
    for (int i = 0; i < N; i++) {
        exposed[i] = initial(rank, i), local[i] = i + 1;
    }
    settle(win);
}

static void run_parts(void)
{
    MPI_Datatype single, pairs, behind, padded;
    MPI_Request request;
    MPI_Type_contiguous(1, MPI_DOUBLE, &single);
    MPI_Type_vector(N / 4, 2, 4, MPI_DOUBLE, &pairs);
    MPI_Type_create_hindexed(1, (int[]){2}, (MPI_Aint[]){-16}, MPI_DOUBLE, &behind);
    MPI_Type_create_resized(MPI_DOUBLE, 0, 8 * (N - 1), &padded);
    MPI_Datatype *all[] = {&single, &pairs, &behind, &padded};
    for (int i = 0; i < 4; i++) {
        MPI_Type_commit(all[i]);
    }

    if (part("accumulate")) {
        reset();
        MPI_Accumulate(local, N / 2, single, next, base, 1, pairs, MPI_SUM, win);
        MPI_Accumulate(&local[6], 1, single, next, base + 8 * (N - 1), 1, single, MPI_SUM, win);
        settle(win);
        for (int i = 0; i < N; i++) {
            EXPECT(exposed[i], initial(rank, i)
                                   + (i % 4 < 2    ? i / 4 * 2 + i % 4 + 1
                                      : i == N - 1 ? 7
                                                   : 0));
        }
    }
    if (part("range")) {
        reset();
        MPI_Get(local, 2, MPI_DOUBLE, next, base + 8 * N, 1, behind,
                win);                                                  /* the last two elements */
        MPI_Get(local + 2, 2, MPI_DOUBLE, next, base, 2, padded, win); /* the first and the last */
        MPI_Win_flush(next, win);
        EXPECT(local[0], initial(next, N - 2));
        EXPECT(local[1], initial(next, N - 1));
        EXPECT(local[2], initial(next, 0));
        EXPECT(local[3], initial(next, N - 1));
    }
    if (part("rget")) {
        reset();
        MPI_Rget(local, 1, pairs, next, base + 16, 1, pairs, win, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        for (int i = 0; i < N; i++) {
            EXPECT(local[i], i % 4 < 2 ? initial(next, i + 2) : i + 1);
        }
    }
    if (part("rput")) {
        reset();
        MPI_Rput(local, 1, pairs, next, base, N / 2, single, win, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        memset(local, 0, sizeof local);
        settle(win);
        for (int i = 0; i < N; i++) {
            int sent = i / 2 * 4 + i % 2 + 1;
            EXPECT(exposed[i], i < N / 2 ? sent : initial(rank, i));
        }
    }
    settle(win);
    for (int i = 0; i < 4; i++) {
        MPI_Type_free(all[i]);
    }
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    MPI_Win_create(exposed, sizeof exposed, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_lock_all(0, win);
    run_parts();
    close_window(&win);

    win = open_dynamic();
    MPI_Win_attach(win, exposed, sizeof exposed);
    base = address_on(next, exposed);
    run_parts();
    MPI_Win_detach(win, exposed);
    close_window(&win);
    return finish();
}
