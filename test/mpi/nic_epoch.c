// An origin never uses the handle of a region that has been detached, whether or not it has a
// subscriber slot, and finds its region while the owner changes the table around it.
// btl strict ends the job if a handle's pages have been unmapped.
// run: ranks=3 routes=strict,strict-tight,strict-mixed
// run: ranks=3 routes=strict mca=osc_rdma_subscribers=0
// run: ranks=3 routes=strict mca=osc_rdma_subscribers=1
// run: ranks=6 routes=strict,strict-tight,strict-mixed mca=osc_rdma_subscribers=2 full
// run: ranks=2 routes=strict mca=btl_strict_refuse_percent=90 args=under_lock
// run: ranks=3 routes=ucp full
#include "support/errors.h"

#include <sys/mman.h>
#include <unistd.h>

enum { OWNER, BYTES = 8192, ROUNDS = 150, CELLS = 16 };

static int64_t *map_pages(void *place)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | (place ? MAP_FIXED : 0);
    void *pages = mmap(place, BYTES, PROT_READ | PROT_WRITE, flags, -1, 0);
    EXPECT(pages != MAP_FAILED, true);
    return pages;
}

static int64_t get_at(MPI_Win win, MPI_Aint address)
{
    int64_t value = -1;
    MPI_Get(&value, 1, WORD, OWNER, address, 1, WORD, win);
    MPI_Win_flush(OWNER, win);
    return value;
}

/* Origins sit out some rounds, so that a detach also finds them disarmed. */
static bool takes_part(int origin, int64_t round)
{
    return origin != OWNER && (round + origin) % 5 > 1;
}

static void new_pages_at_one_address(void)
{
    MPI_Win win = open_dynamic();
    int64_t *words = map_pages(NULL);
    MPI_Aint base = address_on(OWNER, words);
    MPI_Aint mine = base + rank * (MPI_Aint) sizeof *words;
    for (int64_t round = 1; round <= ROUNDS; round++) {
        describe("round %d", (int) round);
        if (rank == OWNER) {
            map_pages(words)[0] = round;
            MPI_Win_attach(win, words, BYTES);
        }
        settle(win);
        if (takes_part(rank, round)) {
            MPI_Put(&round, 1, WORD, OWNER, mine, 1, WORD, win);
            EXPECT(get_at(win, base), round);
        }
        settle(win);
        for (int origin = 1; rank == OWNER && origin < ranks; origin++) {
            EXPECT(words[origin], takes_part(origin, round) ? round : 0);
        }
        if (rank == OWNER) {
            MPI_Win_detach(win, words);
        }
    }
    MPI_Barrier(MPI_COMM_WORLD);
    errors_catch(win);
    EXPECT_ERROR(MPI_Put(words, 1, WORD, OWNER, mine, 1, WORD, win), MPI_ERR_RMA_RANGE);
    close_window(&win);
    munmap(words, BYTES);
}

/* The even cells stay. The odd ones come and go, which shifts the rows of the one leaf and empties
 * the readers' caches, until the readers are done. */
static void churn_in_one_leaf(void)
{
    static int64_t cells[CELLS];
    MPI_Request readers_done;
    MPI_Win win = open_dynamic();
    for (int i = 0; i < CELLS; i += 2) {
        cells[i] = 1000 * rank + i;
        MPI_Win_attach(win, &cells[i], sizeof *cells);
    }
    MPI_Aint base = address_on(OWNER, cells);
    for (int round = 0; rank != OWNER && round < ROUNDS; round++) {
        int cell = 2 * round % CELLS;
        EXPECT(get_at(win, base + cell * (MPI_Aint) sizeof *cells), cell);
    }
    MPI_Ibarrier(MPI_COMM_WORLD, &readers_done);
    for (int done = 0; !done; MPI_Test(&readers_done, &done, MPI_STATUS_IGNORE)) {
        for (int i = 1; rank == OWNER && i < CELLS; i += 2) {
            MPI_Win_attach(win, &cells[i], sizeof *cells);
        }
        for (int i = 1; rank == OWNER && i < CELLS; i += 2) {
            MPI_Win_detach(win, &cells[i]);
        }
    }
    close_window(&win);
}

/* A get is read along with its lock, so it is under way while the owner holds that. */
static void new_pages_under_own_lock(void)
{
    MPI_Win win;
    MPI_Request readers_done = MPI_REQUEST_NULL;
    int64_t *words = map_pages(NULL);
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    words[0] = 1;
    MPI_Win_attach(win, words, BYTES);
    MPI_Aint base = address_on(OWNER, words);
    for (int64_t round = 0, value = 0, last = 1; rank != OWNER && round < ROUNDS; round++) {
        MPI_Win_lock(MPI_LOCK_SHARED, OWNER, 0, win);
        MPI_Get(&value, 1, WORD, OWNER, base, 1, WORD, win);
        MPI_Win_unlock(OWNER, win);
        AT_MOST(last, value);
        last = value;
    }
    MPI_Ibarrier(MPI_COMM_WORLD, &readers_done);
    for (int done = 0; !done; MPI_Test(&readers_done, &done, MPI_STATUS_IGNORE)) {
        if (rank == OWNER) {
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, OWNER, 0, win);
            int64_t value = words[0];
            MPI_Win_detach(win, words);
            map_pages(words)[0] = value + 1;
            MPI_Win_attach(win, words, BYTES);
            MPI_Win_unlock(OWNER, win);
            usleep(value % 8 * 100);
        }
    }
    MPI_Win_free(&win);
    munmap(words, BYTES);
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    if (part("new_pages")) {
        new_pages_at_one_address();
    }
    if (part("churn")) {
        churn_in_one_leaf();
    }
    if (part("under_lock")) {
        new_pages_under_own_lock();
    }
    return finish();
}
