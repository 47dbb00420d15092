// An origin takes a strided put back from a late target in slices: few enough if the target stays
// away, and so small at first that one that returns gets the rest. The blocks that the origin
// writes itself are counted in its system calls.
// run: ranks=2 routes=mailbox
#define _GNU_SOURCE
#include "support/side_channel.h"
#include "support/window.h"

#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum { ORIGIN, TARGET, ROWS = 4096, PITCH = 16, PATIENCE_SECONDS = 20 };
enum { MOST_CALLS = 32, LARGEST_FIRST_SLICE = 64 };
enum { TARGET_IS_AWAY, RETURN, TARGET_POLLS, FLUSHED };

struct writes {
    long calls, blocks, first_blocks;
};

static struct window window;
static MPI_Datatype column;
static struct writes writes;
static bool is_counting, target_returns;

/* The target is exactly as late as the origin's patience, however the two are scheduled. */
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
ssize_t process_vm_writev(pid_t pid, const struct iovec *local, unsigned long local_count,
                          const struct iovec *remote, unsigned long remote_count,
                          unsigned long flags)
{
    if (is_counting) {
        writes.first_blocks = writes.calls++ == 0 ? (long) remote_count : writes.first_blocks;
        writes.blocks += (long) remote_count;
    }
    if (is_counting && target_returns) {
        side[RETURN] = 1;
        for (int64_t polls = side[TARGET_POLLS]; side[TARGET_POLLS] < polls + 2;) {
        }
    }
    return syscall(SYS_process_vm_writev, pid, local, local_count, remote, remote_count, flags);
}

static void put_column(int64_t step)
{
    static int64_t values[ROWS];
    for (int row = 0; row < ROWS; row++) {
        values[row] = step + row;
    }
    side_await_in_mpi(TARGET_IS_AWAY, 1, "the target to leave");
    is_counting = true;
    MPI_Put(values, ROWS, WORD, TARGET, window.base[TARGET], 1, column, window.win);
    MPI_Win_flush(TARGET, window.win);
    is_counting = false;
    side[FLUSHED] = side[RETURN] = 1;
}

static void be_late(int64_t step)
{
    side[TARGET_IS_AWAY] = 1;
    side_await(RETURN, 1, "the origin to lose patience");
    for (; !side[FLUSHED]; side[TARGET_POLLS]++) {
        drive_progress();
    }
    MPI_Win_sync(window.win);
    for (int row = 0; row < ROWS; row++) {
        EXPECT(window.words[row * PITCH], step + row);
    }
}

/* Returns the origin's counts, on both ranks. */
static struct writes run_step(bool returns)
{
    static int64_t step;
    step++;
    writes = (struct writes){0};
    target_returns = returns;
    side_reset();
    if (rank == ORIGIN) {
        put_column(step);
    } else {
        be_late(step);
    }
    MPI_Bcast(&writes, sizeof writes, MPI_BYTE, ORIGIN, MPI_COMM_WORLD);
    return writes;
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    side_open();
    MPI_Type_vector(ROWS, 1, PITCH, WORD, &column);
    MPI_Type_commit(&column);
    window = window_open(CREATED, sizeof(int64_t[ROWS][PITCH]));
    epoch_open(&window, LOCK_ALL);

    if (part("stays_away")) {
        struct writes alone = run_step(false);
        EXPECT(alone.blocks, ROWS);
        AT_MOST(alone.calls, MOST_CALLS);
        AT_MOST(alone.first_blocks, LARGEST_FIRST_SLICE);
    }
    /* A target that has lost its core looks absent, so one good step is enough. */
    if (part("returns")) {
        for (double deadline = MPI_Wtime() + PATIENCE_SECONDS;;) {
            struct writes shared = run_step(true);
            AT_LEAST(shared.blocks, 1);
            if (shared.blocks <= ROWS / 8) {
                break;
            }
            if (MPI_Wtime() > deadline) {
                fail("the origin still writes %ld of %d blocks", shared.blocks, ROWS);
            }
        }
    }

    epoch_close(&window, LOCK_ALL);
    window_close(&window);
    MPI_Type_free(&column);
    side_close();
    return finish();
}
