// Each rank keeps attaching and publishing list nodes while its neighbor walks the list: a node
// is reachable as soon as its address is, with no other synchronization.
// run: ranks=3 routes=direct,shared-heap,mailbox,nocma,message
// run: ranks=4 routes=hosts
// run: ranks=3 routes=strict,strict-tight
// run: ranks=3 routes=strict-mixed
// run: ranks=3 routes=ofi full
// run: ranks=5 routes=strict,strict-tight,strict-mixed full
// run: ranks=3 routes=ucp full
#include "support/check.h"

enum { NODES = 50, ROUNDS = 3, SPACING = 8192 };
struct node {
    int64_t link, value;
};

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    char *arena = malloc((NODES + 1) * SPACING);
    MPI_Win win = open_dynamic();
    for (int round = 0; round < ROUNDS; round++) {
        /* Each new node lies below all earlier ones. */
        struct node *tail = (struct node *) (arena + NODES * SPACING);
        *tail = (struct node){0, 0};
        MPI_Win_attach(win, tail, sizeof *tail);
        MPI_Aint cursor = address_on(next, tail);
        settle(win);
        for (int made = 0, walked = 0; made < NODES || walked < NODES;) {
            int64_t link, value = -1;
            if (made < NODES) {
                struct node *fresh = (struct node *) ((char *) tail - SPACING);
                MPI_Aint from, to;
                *fresh = (struct node){0, 10000 * round + 100 * rank + made++};
                MPI_Win_attach(win, fresh, sizeof *fresh);
                MPI_Win_sync(win);
                MPI_Get_address(tail, &from);
                MPI_Get_address(fresh, &to);
                link = to;
                MPI_Accumulate(&link, 1, WORD, rank, from, 1, WORD, MPI_REPLACE, win);
                MPI_Win_flush(rank, win);
                tail = fresh;
            }
            if (walked == NODES) {
                continue;
            }
            MPI_Fetch_and_op(NULL, &link, WORD, next, cursor, MPI_NO_OP, win);
            MPI_Win_flush(next, win);
            if (link) {
                MPI_Request request;
                cursor = link;
                MPI_Rget(&value, 1, WORD, next, cursor + 8, 1, WORD, win, &request);
                MPI_Wait(&request, MPI_STATUS_IGNORE);
                EXPECT(value, 10000 * round + 100 * next + walked);
                walked++;
            }
        }
        settle(win);
        for (int i = 0; i <= NODES; i++) {
            MPI_Win_detach(win, arena + i * SPACING);
        }
    }
    close_window(&win);
    free(arena);
    return finish();
}
