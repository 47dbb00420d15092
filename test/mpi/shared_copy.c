// On the mailbox route, origin and target each copy a part of a large put or get. The parts must
// meet exactly, whether or not the target is in MPI to take its own. A long series of copies tries
// the other methods too.
// run: ranks=2,3 routes=mailbox
// run: ranks=2 routes=nocma,strict-tight
#include "support/window.h"

enum { MIB = 1 << 20, BYTES = 10 * MIB, SKEW = 3 };

/* The others wait in the barrier, where they serve, or first sleep for a moment. */
static void transfer(const struct window *window, bool put, int bytes, int round)
{
    unsigned char *buffer = allocate(bytes + 1);
    unsigned char *data = allocate(bytes);
    fill_random(data, bytes, round);
    memset(window->memory, 0, SKEW + bytes + 1);
    memcpy(put ? buffer : window->memory + SKEW, data, bytes);
    describe("put %d, %d bytes", put, bytes);
    settle(window->win);
    lag(window, round);
    if (rank != 0 && !put) {
        MPI_Get(buffer, bytes, MPI_BYTE, 0, window->base[0] + SKEW, bytes, MPI_BYTE, window->win);
        MPI_Win_flush_local(0, window->win);
        EXPECT_BYTES(buffer, data, bytes);
        EXPECT(buffer[bytes], 0);
    } else if (rank == 1) {
        MPI_Put(buffer, bytes, MPI_BYTE, 0, window->base[0] + SKEW, bytes, MPI_BYTE, window->win);
        MPI_Win_flush_local(0, window->win);
        memset(buffer, 0, bytes);
    }
    settle(window->win);
    if (rank == 0) {
        EXPECT_FILLED(window->memory, 0, SKEW);
        EXPECT_BYTES(window->memory + SKEW, data, bytes);
        EXPECT(window->memory[SKEW + bytes], 0);
    }
    free(buffer);
    free(data);
}

static void series(const struct window *window, int bytes)
{
    enum { COPIES = 48 };
    unsigned char *data = allocate(bytes);
    unsigned char *buffer = allocate(bytes);
    MPI_Aint at = window->base[0] + SKEW;
    settle(window->win);
    for (int copy = 0; rank == 1 && copy < COPIES; copy++) {
        describe("copy %d of %d bytes", copy, bytes);
        fill_random(data, bytes, copy);
        MPI_Put(data, bytes, MPI_BYTE, 0, at, bytes, MPI_BYTE, window->win);
        MPI_Win_flush(0, window->win);
        MPI_Get(buffer, bytes, MPI_BYTE, 0, at, bytes, MPI_BYTE, window->win);
        MPI_Win_flush_local(0, window->win);
        EXPECT_BYTES(buffer, data, bytes);
    }
    settle(window->win);
    free(buffer);
    free(data);
}

int main(int argc, char **argv)
{
    static const int sizes[] = {MIB / 4, MIB + 1, 4 * MIB - 1, 4 * MIB, 9 * MIB + 5};
    start(argc, argv, MPI_THREAD_SINGLE);
    struct window window = window_open(DYNAMIC, BYTES);
    epoch_open(&window, LOCK_ALL);
    for (int round = 0; round < 2 * LENGTH(sizes); round++) {
        transfer(&window, true, sizes[round / 2], round);
        transfer(&window, false, sizes[round / 2], round);
    }
    series(&window, MIB / 128 + 1);
    series(&window, MIB / 32 + 5);
    series(&window, MIB / 4);
    epoch_close(&window, LOCK_ALL);
    window_close(&window);
    return finish();
}
