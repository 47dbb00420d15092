// A displacement is scaled by the target's unit, which differs from rank to rank, as do the sizes.
// run: ranks=1,2,3,8 routes=direct,mailbox
// run: ranks=3 routes=nocma,message
// run: ranks=8 routes=hosts
// run: ranks=1,2,8 routes=nocma,message full
// run: ranks=2,3 routes=hosts full
// run: ranks=3 routes=strict,strict-tight
// run: ranks=3 routes=ofi full
// run: ranks=5 routes=strict,strict-tight,strict-mixed full
// run: ranks=3 routes=ucp full
#include "support/access.h"
#include "support/window.h"

enum { SPACING = 8, SLOTS = KINDS + 1 };

static int unit_of(int owner)
{
    static const int units[] = {8, 1, 3, 4096, 2, 24};
    return units[owner % LENGTH(units)];
}

static size_t offset_of(int owner, int slot)
{
    return (size_t) slot * SPACING * unit_of(owner);
}

static void exercise(MPI_Win win, MPI_Comm comm, unsigned char *memory)
{
    int me;
    int size;
    MPI_Comm_rank(comm, &me);
    MPI_Comm_size(comm, &size);
    int target = (me + 1) % size;
    size_t bytes = offset_of(me, SLOTS);
    unsigned char *expected = allocate(bytes);
    memset(memory, GUARD, bytes);
    memset(expected, GUARD, bytes);

    const int64_t after[KINDS] = {7, 100 + me, 107 + me, 107 + me, 107 + me, 7};
    for (int kind = 0; kind < KINDS; kind++) {
        store_integer(memory + offset_of(me, kind + 1), 8, 100 + me);
        store_integer(expected + offset_of(me, kind + 1), 8, after[kind]);
    }
    int64_t seven = 7;
    int64_t before = 100 + target;
    int64_t fetched[KINDS] = {0};
    MPI_Win_fence(0, win);
    for (int kind = 0; kind < KINDS; kind++) {
        struct access access =
            word_access(kind, &seven, &fetched[kind], 1, target, (MPI_Aint) (kind + 1) * SPACING);
        access.compare = &before;
        issue(&access, win, NULL);
    }
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    for (int kind = 0; kind < KINDS; kind++) {
        EXPECT(fetched[kind], kind == PUT || kind == ACCUMULATE ? 0 : before);
    }
    EXPECT_BYTES(memory, expected, bytes);
    free(expected);
}

/* The unit of a rank without memory counts for nothing, not even for its own operations. */
static void only_last_has_memory(void)
{
    enum { INDEX = 3 };
    MPI_Win win;
    int64_t *words = NULL;
    const int64_t one = 1;
    bool is_owner = rank == ranks - 1;
    size_t bytes = is_owner ? (INDEX + 1) * sizeof one : 0;
    MPI_Win_allocate((MPI_Aint) bytes, is_owner ? sizeof one : 1 + 16 * (size_t) rank,
                     MPI_INFO_NULL, MPI_COMM_WORLD, &words, &win);
    if (is_owner) {
        memset(words, 0, bytes);
    }
    MPI_Win_fence(0, win);
    MPI_Accumulate(&one, 1, WORD, ranks - 1, INDEX, 1, WORD, MPI_SUM, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    if (is_owner) {
        EXPECT(words[INDEX], ranks);
    }
    MPI_Win_free(&win);
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    MPI_Win win;
    unsigned char *memory;
    MPI_Aint bytes = (MPI_Aint) offset_of(rank, SLOTS);
    if (part("created")) {
        memory = allocate_mpi(bytes);
        MPI_Win_create(memory, bytes, unit_of(rank), MPI_INFO_NULL, MPI_COMM_WORLD, &win);
        exercise(win, MPI_COMM_WORLD, memory);
        MPI_Win_free(&win);
        MPI_Free_mem(memory);
    }
    if (part("allocated")) {
        MPI_Win_allocate(bytes, unit_of(rank), MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &win);
        exercise(win, MPI_COMM_WORLD, memory);
        MPI_Win_free(&win);
    }
    if (part("shared")) {
        MPI_Comm host = split_by_host();
        int me;
        MPI_Comm_rank(host, &me);
        MPI_Win_allocate_shared((MPI_Aint) offset_of(me, SLOTS), unit_of(me), MPI_INFO_NULL, host,
                                &memory, &win);
        exercise(win, host, memory);
        MPI_Win_free(&win);
        MPI_Comm_free(&host);
    }
    if (part("one_owner")) {
        only_last_has_memory();
    }
    return finish();
}
