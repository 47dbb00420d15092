// A target overwrites its window as soon as its MPI_Win_wait returns, yet the origin's large get
// has the old data. Small socket buffers keep the reply in the target's window for long.
// run: ranks=2 routes=hosts-small-buffers
// run: ranks=2 routes=ofi-message full
#include "support/check.h"

enum { ORIGIN, TARGET };
enum { WORDS = 100000, ROUNDS = 8 };

static int64_t memory[WORDS], got[WORDS];

static void overwrite(int round)
{
    for (int i = WORDS - 1; i >= 0; i--) {
        memory[i] = round + 1;
    }
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    EXPECT(ranks, 2);
    MPI_Group world;
    MPI_Group other;
    MPI_Win win;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 1, &next, &other);
    MPI_Win_create(memory, sizeof memory, sizeof *memory, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    for (int round = 0; round < ROUNDS; round++) {
        if (rank == TARGET) {
            MPI_Win_post(other, 0, win);
            MPI_Win_wait(win);
            overwrite(round);
        } else {
            MPI_Win_start(other, 0, win);
            MPI_Get(got, WORDS, WORD, TARGET, 0, WORDS, WORD, win);
            MPI_Win_complete(win);
            for (int i = 0; i < WORDS; i++) {
                EXPECT(got[i], round);
            }
        }
    }
    MPI_Win_free(&win);
    MPI_Group_free(&other);
    MPI_Group_free(&world);
    return finish();
}
