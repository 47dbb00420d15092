// A large block takes its own size of address space, in its owner and in a rank that accesses it,
// and both get that back when it is freed. So under `ulimit -v` the program can use the room again.
// run: ranks=2 routes=direct
// run: ranks=2 routes=direct args=unlimited
#include "support/process.h"
#include "support/route.h"
#include "support/window.h"

#include <sys/resource.h>
#include <unistd.h>

enum { MIB = 1 << 20, BLOCK_MIB = 1100, SLACK_MIB = 24, ROUNDS = 1100 };

static const MPI_Aint block_bytes = (MPI_Aint) BLOCK_MIB * MIB;
static long before;

static long mapped_mib(void)
{
    char text[64] = "";
    FILE *sizes = fopen("/proc/self/statm", "r");
    EXPECT(sizes != NULL && fgets(text, sizeof text, sizes) != NULL, true);
    fclose(sizes);
    return strtol(text, NULL, 10) * getpagesize() / MIB;
}

static void expect_blocks(int count)
{
    AT_LEAST(mapped_mib() - before, count * BLOCK_MIB - SLACK_MIB);
    AT_MOST(mapped_mib() - before, count * BLOCK_MIB + SLACK_MIB);
}

/* Rank 1 writes the last word of rank 0's `bytes`. */
static void write_last_word(MPI_Win win, MPI_Aint base, MPI_Aint bytes, int64_t *block,
                            int64_t value)
{
    MPI_Win_fence(0, win);
    if (rank == 1) {
        MPI_Put(&value, 1, WORD, 0, base + bytes - 8, 1, WORD, win);
    }
    MPI_Win_fence(0, win);
    if (rank == 0) {
        EXPECT(block[bytes / 8 - 1], value);
    }
}

static void attach_and_free(MPI_Win win, MPI_Aint bytes, int64_t value)
{
    int64_t *block = allocate_mpi(rank == 0 ? (size_t) bytes : 8);
    MPI_Win_attach(win, block, rank == 0 ? bytes : 8);
    write_last_word(win, address_on(0, block), bytes, block, value);
    if (bytes == block_bytes) {
        expect_blocks(1);
        MPI_Barrier(MPI_COMM_WORLD); /* or rank 1 may unmap it while it is still in the fence */
    }
    MPI_Win_detach(win, block);
    MPI_Free_mem(block);
}

/* More rounds than there are numbers for segments, so that each is used again. */
static void dynamic_window(void)
{
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    for (int round = 0; round < ROUNDS; round++) {
        attach_and_free(win, round % 100 == 0 ? block_bytes : (130 + round % 7) * (MPI_Aint) MIB,
                        round + 1);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Iprobe(0, 0, MPI_COMM_WORLD, &(int){0}, MPI_STATUS_IGNORE);
    expect_blocks(0);
    MPI_Win_free(&win);
}

/* No MPI call comes between the free and the check. */
static void allocated_window(bool shared)
{
    MPI_Win win;
    int64_t *block;
    (shared ? MPI_Win_allocate_shared : MPI_Win_allocate)(
        rank == 0 ? block_bytes : 0, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &block, &win);
    write_last_word(win, 0, block_bytes, block, 1);
    expect_blocks(1);
    MPI_Win_free(&win);
    expect_blocks(0);
}

/* The first window's end must leave the second its mapping. */
static void two_created_windows(bool is_limited)
{
    MPI_Win wins[2];
    int64_t *block = allocate_mpi(rank == 0 ? (size_t) block_bytes : 8);
    for (int i = 0; i < 2; i++) {
        MPI_Win_create(block, rank == 0 ? block_bytes : 0, 1, MPI_INFO_NULL, MPI_COMM_WORLD,
                       &wins[i]);
        write_last_word(wins[i], 0, block_bytes, block, i + 1);
    }
    MPI_Win_free(&wins[0]);
    write_last_word(wins[1], 0, block_bytes, block, 3);
    expect_blocks(1);
    MPI_Win_free(&wins[1]);
    MPI_Free_mem(block);
    if (!is_limited) {
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Iprobe(0, 0, MPI_COMM_WORLD, &(int){0}, MPI_STATUS_IGNORE);
    }
    expect_blocks(0);
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    bool is_limited = argc == 1 || !part("unlimited");
    before = mapped_mib();
    if (is_limited) {
        set_limit(RLIMIT_AS, (uint64_t) (before + BLOCK_MIB + 2L * SLACK_MIB) * MIB);
    }
    dynamic_window();
    allocated_window(false);
    allocated_window(true);
    two_created_windows(is_limited);
    free(allocate((size_t) block_bytes));
    EXPECT(counter_read(MAILBOX_BATCHES), 0);
    return finish();
}
