// Thousands of tiny heap regions can be attached with default settings, and the rest stay
// reachable when every other one is detached.
// run: ranks=2 routes=direct,mailbox,nocma,message
// run: ranks=4 routes=hosts
// run: ranks=2 routes=strict,strict-tight
// run: ranks=5 routes=strict,strict-tight,strict-mixed full
// run: ranks=3 routes=ucp full
#include "support/check.h"

enum { REGIONS = 4000 };

int main(int argc, char **argv)
{
    static int64_t *region[REGIONS], value[REGIONS];
    static MPI_Aint mine[REGIONS], theirs[REGIONS];
    start(argc, argv, MPI_THREAD_SINGLE);
    int regions = affordable(REGIONS);
    MPI_Win win = open_dynamic();
    for (int i = 0; i < regions; i++) {
        region[i] = calloc(1, i % 4 ? 16 : 5000); /* some share a page, some don't */
        MPI_Win_attach(win, region[i], 16);
        MPI_Get_address(region[i], &mine[i]);
    }
    MPI_Sendrecv(mine, regions, MPI_AINT, prev, 0, theirs, regions, MPI_AINT, next, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    settle(win);
    for (int i = 0; i < regions; i++) {
        value[i] = 10 * i + rank + 1;
        MPI_Put(&value[i], 1, WORD, next, theirs[i] + 8, 1, WORD, win);
    }
    settle(win);
    for (int i = 0; i < regions; i++) {
        EXPECT(region[i][0], 0);
        EXPECT(region[i][1], 10 * i + prev + 1);
        region[i][0] = -i - rank;
        if (i % 2 == 0) {
            MPI_Win_detach(win, region[i]);
        }
    }
    settle(win);
    for (int i = 1; i < regions; i += 2) {
        MPI_Get(&value[i], 1, WORD, next, theirs[i], 1, WORD, win);
    }
    settle(win);
    for (int i = 1; i < regions; i += 2) {
        EXPECT(value[i], -i - next);
        MPI_Win_detach(win, region[i]);
    }
    close_window(&win);
    for (int i = 0; i < regions; i++) {
        free(region[i]);
    }
    return finish();
}
