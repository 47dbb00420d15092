// Where point-to-point reaches a peer but no BTL does, every rank is refused the window and the
// user is told why. Windows within a host still work.
// run: ranks=3 routes=hosts-ucx mca=btl=self,vader stderr=No BTL reaches rank
#include "support/check.h"

int main(int argc, char **argv)
{
    MPI_Win win;
    int64_t *word;
    start(argc, argv, MPI_THREAD_SINGLE);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    EXPECT(MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win) != MPI_SUCCESS, true);
    EXPECT(MPI_Win_allocate(8, 8, MPI_INFO_NULL, MPI_COMM_WORLD, &word, &win) != MPI_SUCCESS, true);

    const int64_t one = 1;
    int host_rank;
    int host_ranks;
    MPI_Comm host = split_by_host();
    MPI_Comm_rank(host, &host_rank);
    MPI_Comm_size(host, &host_ranks);
    EXPECT(MPI_Win_allocate(8, 8, MPI_INFO_NULL, host, &word, &win), MPI_SUCCESS);
    *word = 0;
    MPI_Win_fence(0, win);
    MPI_Accumulate(&one, 1, WORD, 0, 0, 1, WORD, MPI_SUM, win);
    MPI_Win_fence(0, win);
    EXPECT(*word, host_rank == 0 ? host_ranks : 0);
    MPI_Win_free(&win);
    MPI_Comm_free(&host);
    return finish();
}
