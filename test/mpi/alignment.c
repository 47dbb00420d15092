// mpi_minimum_memory_alignment aligns the memory of each rank that MPI says it applies to.
// run: ranks=3 routes=direct,mailbox
#include "support/check.h"

/* The largest exceeds what a mapping of another rank's memory would have. */
static const long alignments[] = {16, 256, 8192, 1L << 23};

static MPI_Info asking_for(long alignment)
{
    char text[32];
    MPI_Info info;
    (void) snprintf(text, sizeof text, " %ld ", alignment);
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_minimum_memory_alignment", text);
    return info;
}

static void expect_aligned_and_free(const void *memory, long alignment, MPI_Info *info,
                                    MPI_Win *win)
{
    EXPECT((uintptr_t) memory % alignment, 0);
    MPI_Win_free(win);
    MPI_Info_free(info);
}

static void windows(long alignment)
{
    void *memory;
    MPI_Win win;
    MPI_Info info = asking_for(alignment);
    MPI_Win_allocate(3, 1, info, MPI_COMM_WORLD, &memory, &win);
    expect_aligned_and_free(memory, alignment, &info, &win);

    info = asking_for(alignment);
    MPI_Info_set(info, "alloc_shared_noncontig", "true");
    MPI_Win_allocate_shared(3, 1, info, MPI_COMM_WORLD, &memory, &win);
    expect_aligned_and_free(memory, alignment, &info, &win);

    /* In one piece, only the first rank with memory has a say. */
    for (int first = 0; first < ranks; first++) {
        long mine = rank == first ? alignment : 1;
        info = asking_for(mine);
        MPI_Win_allocate_shared(rank < first ? 0 : 3, 1, info, MPI_COMM_WORLD, &memory, &win);
        expect_aligned_and_free(memory, mine, &info, &win);
    }
}

/* Open MPI passes the key on from the release that has MPI 4's sessions. */
static void blocks(long alignment)
{
#ifndef MPI_SESSION_NULL
    alignment = _Alignof(max_align_t);
#endif
    void *memory[3];
    MPI_Info info = asking_for(alignment);
    for (int i = 0; i < LENGTH(memory); i++) {
        MPI_Alloc_mem(24, info, &memory[i]);
        EXPECT((uintptr_t) memory[i] % alignment, 0);
    }
    for (int i = 0; i < LENGTH(memory); i++) {
        MPI_Free_mem(memory[i]);
    }
    MPI_Info_free(&info);
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    for (int i = 0; i < LENGTH(alignments); i++) {
        describe("alignment %ld", alignments[i]);
        windows(alignments[i]);
        blocks(alignments[i]);
    }
    return finish();
}
