// Windows of each flavor work on one rank, on sibling communicators from one split that create
// theirs at the same moment, and on a group that may mix same-host and other-host peers.
// run: ranks=4 routes=direct,mailbox,nocma,message,hosts
// run: ranks=4 routes=strict,strict-tight
// run: ranks=5 routes=strict,strict-tight,strict-mixed full
// run: ranks=3 routes=ucp full
#include "support/check.h"

enum { CREATE, ALLOCATE, DYNAMIC, FLAVORS };

static void exercise(MPI_Comm comm, int flavor, int64_t tag)
{
    int me, size;
    MPI_Comm_rank(comm, &me);
    MPI_Comm_size(comm, &size);
    int64_t storage[3], *words = storage;
    MPI_Aint mine = 0, base[size];
    MPI_Win win;
    if (flavor == CREATE) {
        MPI_Win_create(words, sizeof storage, 1, MPI_INFO_NULL, comm, &win);
    }
    if (flavor == ALLOCATE) {
        MPI_Win_allocate(sizeof storage, 1, MPI_INFO_NULL, comm, &words, &win);
    }
    if (flavor == DYNAMIC) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, comm, &win);
        MPI_Win_attach(win, words, sizeof storage);
        MPI_Get_address(words, &mine);
    }
    MPI_Allgather(&mine, 1, MPI_AINT, base, 1, MPI_AINT, comm);
    words[0] = words[1] = 0;
    words[2] = tag;

    int right = (me + 1) % size, left = (me + size - 1) % size;
    int64_t value = tag + me + 1, old = -1;
    MPI_Win_fence(0, win);
    MPI_Put(&value, 1, WORD, right, base[right], 1, WORD, win);
    MPI_Accumulate(&value, 1, WORD, 0, base[0] + 8, 1, WORD, MPI_SUM, win);
    MPI_Compare_and_swap(&value, &tag, &old, WORD, left, base[left] + 16, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    EXPECT(words[0], tag + left + 1);
    EXPECT(words[1], me == 0 ? size * tag + size * (size + 1) / 2 : 0);
    EXPECT(words[2], tag + right + 1);
    EXPECT(old, tag);
    if (flavor == DYNAMIC) {
        MPI_Win_detach(win, words);
    }
    MPI_Win_free(&win);
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    if (part("self")) {
        for (int flavor = 0; flavor < FLAVORS; flavor++) {
            exercise(MPI_COMM_SELF, flavor, 100 * rank);
        }
    }
    if (part("split")) {
        for (int round = 0; round < 4; round++) {
            int color = round % 2 ? rank % 2 : rank / 2;
            MPI_Comm half;
            MPI_Comm_split(MPI_COMM_WORLD, color, rank, &half);
            for (int flavor = 0; flavor < FLAVORS; flavor++) {
                exercise(half, flavor, 1000 * color + 10 * round);
            }
            MPI_Comm_free(&half);
        }
    }
    if (part("world")) {
        for (int flavor = 0; flavor < FLAVORS; flavor++) {
            exercise(MPI_COMM_WORLD, flavor, 7);
        }
    }
    return finish();
}
