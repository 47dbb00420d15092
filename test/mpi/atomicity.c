// Bulk, strided and single accumulates from all ranks on the same elements lose no update and
// show no half-written element, also where an element straddles a boundary of 4 to 64 KiB.
// run: ranks=2,3,8 routes=direct,mailbox
// run: ranks=3 routes=nocma,message
// run: ranks=8 routes=hosts
// run: ranks=4 routes=hosts-ucx,hosts-links
// run: ranks=2,8 routes=nocma,message full
// run: ranks=3 routes=hosts mca=osc_rdma_progress_thread=1
// run: ranks=4 routes=message,hosts-ucx mca=osc_rdma_progress_thread=1 full
// run: ranks=3 routes=strict,strict-tight
// run: ranks=3 routes=strict-mixed
// run: ranks=5 routes=strict,strict-tight,strict-mixed full
// run: ranks=3 routes=ucp full
#include "support/window.h"

enum {
    PAGE = 4096,
    ALIGNMENT = 64 << 10,
    PER_PAGE = PAGE / 8,
    PAGES = 17,
    WORDS = PAGES * PER_PAGE,
    ROUNDS = 150
};

/* Both halves of an element count alike, so a torn one has halves that differ. */
static const int64_t one = (INT64_C(1) << 32) + 1;

static void expect_whole(int64_t value)
{
    EXPECT(value >> 32, value & UINT32_MAX);
}

static void add_singly(MPI_Win win, MPI_Aint base, int64_t last[PAGES])
{
    int64_t old[PAGES];
    for (int page = 0; page < PAGES; page++) {
        MPI_Fetch_and_op(&one, &old[page], WORD, 0, base + page * PAGE, MPI_SUM, win);
    }
    MPI_Win_flush(0, win);
    for (int page = 0; page < PAGES; page++) {
        expect_whole(old[page]);
        AT_LEAST(old[page], last[page]);
        last[page] = old[page] + one;
    }
}

/* The first element of each page's worth starts `before` bytes ahead of the page's boundary. */
static void contend(const struct window *window, int before)
{
    static int64_t ones[WORDS];
    static int64_t old[WORDS];
    int64_t last[PAGES] = {0};
    MPI_Aint memory = address_on(0, window->memory);
    MPI_Aint offset = 2 * ALIGNMENT - memory % ALIGNMENT - before;
    MPI_Aint base = window->base[0] + offset;
    MPI_Datatype hot;
    MPI_Type_vector(PAGES, 1, PER_PAGE, WORD, &hot);
    MPI_Type_commit(&hot);
    for (int i = 0; i < WORDS; i++) {
        ones[i] = one;
    }
    memset(window->memory, 0, window->bytes);

    int rounds = affordable(ROUNDS);
    epoch_open(window, LOCK_ALL);
    for (int round = rank; round < rank + rounds; round++) {
        if (round % 3 == 0) {
            MPI_Accumulate(ones, WORDS, WORD, 0, base, WORDS, WORD, MPI_SUM, window->win);
        } else if (round % 3 == 1) {
            MPI_Get_accumulate(ones, WORDS, WORD, old, WORDS, WORD, 0, base, WORDS, WORD, MPI_SUM,
                               window->win);
            MPI_Win_flush_local(0, window->win);
            for (int i = 0; i < WORDS; i += PER_PAGE / 8) {
                expect_whole(old[i]);
            }
        } else {
            MPI_Accumulate(ones, PAGES, WORD, 0, base, 1, hot, MPI_SUM, window->win);
        }
        add_singly(window->win, base, last);
    }
    epoch_close(window, LOCK_ALL);
    MPI_Type_free(&hot);

    if (rank == 0) {
        memcpy(old, window->memory + offset, sizeof old);
        for (int i = 0; i < WORDS; i++) {
            EXPECT(old[i], one * ranks * (i % PER_PAGE == 0 ? 2 * rounds : 2 * rounds / 3));
        }
        EXPECT_FILLED(window->memory, 0, offset);
        EXPECT_FILLED(window->memory + offset + sizeof old, 0, window->bytes - offset - sizeof old);
    }
}

/* Each rank counts in a byte of its own, so an update wider than its element would undo another's.
 */
static void neighboring_bytes(const struct window *window)
{
    const int adds = affordable(20000);
    static const uint8_t step = 1;
    memset(window->memory, 0, ranks);
    epoch_open(window, LOCK_ALL);
    for (int i = 0; i < adds; i++) {
        MPI_Accumulate(&step, 1, MPI_UINT8_T, 0, window->base[0] + rank, 1, MPI_UINT8_T, MPI_SUM,
                       window->win);
    }
    epoch_close(window, LOCK_ALL);
    if (rank == 0) {
        EXPECT_FILLED(window->memory, adds % 256, ranks);
    }
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    struct window window = window_open(DYNAMIC, 2 * ALIGNMENT + PAGES * PAGE);
    if (part("aligned")) {
        contend(&window, 0);
    }
    if (part("straddling")) {
        contend(&window, 4);
    }
    if (part("bytes")) {
        neighboring_bytes(&window);
    }
    window_close(&window);
    return finish();
}
