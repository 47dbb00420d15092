// MPI_Alloc_mem gives aligned memory that peers can map, unless the pool is off. It uses freed
// memory again, and gives large blocks back to the system.
// run: ranks=1,2 routes=direct,mailbox
#include "support/process.h"
#include "support/route.h"
#include "support/window.h"

enum { BLOCKS = 200, LARGE = 128 << 20, SLACK_KIB = 8 << 10 };

static void off_switch(void)
{
    for (size_t bytes = 1; bytes <= LARGE; bytes *= 64) {
        void *memory = allocate_mpi(bytes);
        EXPECT(is_shared_mapping(memory), route() == ROUTE_DIRECT);
        MPI_Free_mem(memory);
    }
}

static size_t size_of_block(int i)
{
    return ((size_t) 1 << i % 20) + i / 20 * 3;
}

/* Blocks of many sizes, all live at once, keep their contents. */
static void allocate_and_free_all(void)
{
    void *blocks[BLOCKS];
    for (int i = 0; i < BLOCKS; i++) {
        blocks[i] = memset(allocate_mpi(size_of_block(i)), i, size_of_block(i));
        if (size_of_block(i) >= sizeof(max_align_t)) {
            EXPECT((uintptr_t) blocks[i] % _Alignof(max_align_t), 0);
        }
    }
    for (int i = 0; i < BLOCKS; i++) {
        int block = i * 7 % BLOCKS;
        EXPECT_FILLED(blocks[block], block, size_of_block(block));
        MPI_Free_mem(blocks[block]);
    }
}

static void reuse(void)
{
    enum { ROUNDS = 12, ROUND_KIB = 10 << 10 };
    long before = resident_kib();
    for (int round = 0; round < ROUNDS; round++) {
        allocate_and_free_all();
    }
    AT_MOST(resident_kib() - before, ROUND_KIB + SLACK_KIB);
}

/* The peer writes the block too, so neither its own pages nor those it mapped may stay behind. */
static void large_block(enum flavor flavor)
{
    enum { PIECE = 1 << 20 };
    static char piece[PIECE];
    memset(piece, 1 + rank, PIECE);
    long before = resident_kib();
    struct window window = window_open(flavor, LARGE);
    epoch_open(&window, FENCE);
    for (MPI_Aint at = 0; at < LARGE; at += 4 * PIECE) {
        MPI_Put(piece, PIECE, MPI_CHAR, next, window.base[next] + at, PIECE, MPI_CHAR, window.win);
    }
    epoch_close(&window, FENCE);
    EXPECT_FILLED(window.memory + LARGE - 4 * PIECE, 1 + prev, PIECE);
    AT_LEAST(resident_kib() - before, LARGE / 1024 - 2 * SLACK_KIB);
    window_close(&window);
    MPI_Barrier(MPI_COMM_WORLD);
    AT_MOST(resident_kib() - before, 2 * SLACK_KIB);
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    if (part("off_switch") && route_is_node()) {
        off_switch();
    }
    if (part("large")) {
        large_block(DYNAMIC);
        large_block(ALLOCATED);
    }
    if (part("reuse")) {
        reuse();
    }
    if (part("empty")) {
        EXPECT(MPI_Free_mem(allocate_mpi(0)), MPI_SUCCESS);
    }
    return finish();
}
