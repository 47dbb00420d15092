// Memory that a device cannot register is refused without emptying the registration cache, and
// memory that it registers only for reading is not written.
// run: ranks=2 routes=strict mca=btl_strict_max_registered_bytes=20M
// run: ranks=2 routes=strict mca=osc_rdma_acc_single_intrinsic=1 args=read_only stderr=read-only
#include "support/errors.h"
#include "support/process.h"
#include "support/route.h"

#include <sys/mman.h>
#include <sys/resource.h>

enum { PAGE = 4096, PAGE_WORDS = PAGE / 8, CACHED = 50, TOO_LARGE = 24 << 20, PRESET = 7 };

static void *map(size_t bytes, int protection)
{
    char *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(pages != MAP_FAILED, true);
    pages[0] = 0; /* btl strict looks only at resident pages */
    EXPECT(mprotect(pages, bytes, protection), 0);
    return pages;
}

/* A refusal, tried again and then for reading, may cost one entry each time. */
static void attach_beside_cache(MPI_Win win, void *memory, MPI_Aint bytes, int class)
{
    static char pages[CACHED][2 * PAGE];
    for (int i = 0; i < CACHED; i++) {
        MPI_Win_attach(win, pages[i], 1);
        MPI_Win_detach(win, pages[i]);
    }
    long live = counter_read(STRICT_REGISTRATIONS_LIVE);
    AT_LEAST(live, CACHED);
    errors_allow(class);
    EXPECT(MPI_Win_attach(win, memory, bytes), class);
    AT_LEAST(counter_read(STRICT_REGISTRATIONS_LIVE), live - 3);
}

static void hopeless(void)
{
    MPI_Win win = open_dynamic();
    errors_catch(win);
    attach_beside_cache(win, map(PAGE, PROT_NONE), PAGE, MPI_ERR_RMA_ATTACH);
    attach_beside_cache(win, map(PAGE, PROT_READ), PAGE, MPI_SUCCESS);
    char *holed = map(3 * PAGE, PROT_READ | PROT_WRITE);
    EXPECT(munmap(holed + PAGE, PAGE), 0);
    attach_beside_cache(win, holed, 3 * PAGE, MPI_ERR_RMA_ATTACH);

    /* btl strict pins nothing, so the test gives the limit something to count. */
    char *large = map(TOO_LARGE, PROT_READ | PROT_WRITE);
    EXPECT(mlock(large, PAGE), 0);
    set_limit(RLIMIT_MEMLOCK, 20 << 20);
    drop_capabilities();
    attach_beside_cache(win, large, TOO_LARGE, MPI_ERR_RMA_ATTACH);
    close_window(&win);
}

static void expect_only_reads(MPI_Win win, MPI_Aint place, int count)
{
    int64_t ones[2] = {1, 1};
    errors_catch(win);
    MPI_Win_lock_all(0, win);
    for (enum kind kind = 0; kind < (count == 1 ? KINDS : FETCH_AND_OP); kind++) {
        int64_t seen[2] = {0};
        struct access access = word_access(kind, ones, seen, count, next, place);
        describe("kind %d, count %d", kind, count);
        if (kind == GET) {
            issue(&access, win, NULL);
        } else {
            EXPECT_ERROR(issue(&access, win, NULL), MPI_ERR_RMA_RANGE);
        }
        MPI_Win_flush(next, win);
        EXPECT(seen[count - 1], kind == GET ? PRESET : 0);
    }
    MPI_Win_unlock_all(win);
}

/* The first page can be written, and the second cannot. */
static void read_only(MPI_Info info)
{
    MPI_Win win;
    int64_t *words = map(2 * PAGE, PROT_READ | PROT_WRITE);
    int64_t *constant = words + PAGE_WORDS;
    *constant = PRESET;
    EXPECT(mprotect(constant, PAGE, PROT_READ), 0);
    MPI_Win_create(constant, PAGE, 1, info, MPI_COMM_WORLD, &win);
    expect_only_reads(win, 0, 1);
    MPI_Win_free(&win);

    MPI_Win_create_dynamic(info, MPI_COMM_WORLD, &win);
    MPI_Win_attach(win, words, PAGE);
    MPI_Win_attach(win, constant, PAGE);
    MPI_Aint theirs = address_on(next, constant);
    expect_only_reads(win, theirs, 1);
    expect_only_reads(win, theirs - 8, 2);
    MPI_Win_free(&win);
    EXPECT_FILLED(words, 0, PAGE);
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    if (part("hopeless")) {
        hopeless();
    }
    if (part("read_only")) {
        MPI_Info elementwise;
        MPI_Info_create(&elementwise);
        MPI_Info_set(elementwise, "mpi_accumulate_granularity", "8");
        read_only(MPI_INFO_NULL);
        read_only(elementwise);
        MPI_Info_free(&elementwise);
    }
    return finish();
}
