// What the nic link registers and gives back, and what it does at the device's limit.
// Each part needs its own parameters.
// run: ranks=2 routes=strict args=limit mca=btl_strict_max_registered_bytes=20M stderr=ulimit -l
// run: ranks=2 routes=strict args=create mca=btl_strict_max_registered_bytes=20M stderr=ulimit -l
// run: ranks=2 routes=strict,strict-tight args=bounce mca=btl_strict_max_registered_bytes=20M
// run: ranks=2 routes=strict args=pool
// run: ranks=2 routes=strict args=release mca=rcache_oriel_max_count=0
// run: ranks=2 routes=strict,ofi args=read_only
#include "support/errors.h"
#include "support/route.h"

#include <sys/mman.h>

/* One LARGE buffer fits within the limit, and two do not. */
enum { PAGE = 4096, SMALL = 1 << 20, LARGE = 12 << 20, TOO_LARGE = 24 << 20, BLOCKS = 500 };

static void attach_past_limit(void)
{
    int64_t word = 1;
    struct window window = window_open(DYNAMIC, PAGE);
    char *memory = allocate(TOO_LARGE);
    errors_catch(window.win);
    EXPECT_ERROR(MPI_Win_attach(window.win, memory, TOO_LARGE), MPI_ERR_RMA_ATTACH);
    MPI_Aint theirs = address_on(next, memory);
    epoch_open(&window, LOCK_ALL);
    EXPECT_ERROR(MPI_Put(&word, 1, WORD, next, theirs, 1, WORD, window.win), MPI_ERR_RMA_RANGE);
    epoch_close(&window, LOCK_ALL);
    expect_unharmed(&window);

    /* The second fits only once the first has been evicted. */
    for (size_t offset = 0; offset < TOO_LARGE; offset += LARGE) {
        MPI_Win_attach(window.win, memory + offset, LARGE);
        epoch_open(&window, FENCE);
        MPI_Put(&word, 1, WORD, next, theirs + (MPI_Aint) offset, 1, WORD, window.win);
        epoch_close(&window, FENCE);
        EXPECT_BYTES(memory + offset, &word, sizeof word);
        MPI_Win_detach(window.win, memory + offset);
    }
    window_close(&window);
    free(memory);
}

static void create_past_limit(void)
{
    MPI_Win win;
    char *memory = allocate(TOO_LARGE);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    int error = MPI_Win_create(memory, rank == 1 ? TOO_LARGE : PAGE, 1, MPI_INFO_NULL,
                               MPI_COMM_WORLD, &win);
    EXPECT(error != MPI_SUCCESS, true);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    free(memory);
    struct window window = window_open(CREATED, PAGE);
    expect_unharmed(&window);
    window_close(&window);
}

/* Returns the bytes that bounced, of a put and a get. */
static long round_trip(const struct window *window, int bytes)
{
    unsigned char *buffer = aligned_alloc(PAGE, bytes);
    unsigned char *expected = allocate(bytes);
    long before = counter_read(BOUNCED_BYTES);
    long attempts = counter_read(STRICT_REGISTRATIONS);
    fill_random(expected, bytes, bytes);
    memcpy(buffer, expected, bytes);
    MPI_Put(buffer, bytes, MPI_BYTE, next, window->base[next], bytes, MPI_BYTE, window->win);
    settle(window->win);
    EXPECT_BYTES(window->memory, expected, bytes);
    memset(buffer, 0, bytes);
    MPI_Get(buffer, bytes, MPI_BYTE, next, window->base[next], bytes, MPI_BYTE, window->win);
    settle(window->win);
    EXPECT_BYTES(buffer, expected, bytes);
    /* A refusal is slow on a real device, so it must not be sought again for every piece. */
    AT_MOST(counter_read(STRICT_REGISTRATIONS) - attempts, 20);
    free(buffer);
    free(expected);
    return counter_read(BOUNCED_BYTES) - before;
}

static void bounce(void)
{
    struct window window = window_open(CREATED, LARGE);
    epoch_open(&window, LOCK_ALL);
    EXPECT(round_trip(&window, SMALL), 0);
    EXPECT(round_trip(&window, LARGE), 2 * LARGE);
    epoch_close(&window, LOCK_ALL);
    window_close(&window);
}

/* Each block has pages of its own, so only the pool's chunks can save registrations. */
static void pool(void)
{
    static void *blocks[BLOCKS];
    MPI_Win win = open_dynamic();
    long before = counter_read(STRICT_REGISTRATIONS);
    for (int i = 0; i < BLOCKS; i++) {
        blocks[i] = allocate_mpi(PAGE);
        MPI_Win_attach(win, blocks[i], PAGE);
    }
    AT_MOST(counter_read(STRICT_REGISTRATIONS) - before, BLOCKS / 50);
    close_window(&win);
    for (int i = 0; i < BLOCKS; i++) {
        MPI_Free_mem(blocks[i]);
    }
}

static void use_and_free(enum flavor flavor)
{
    struct window window = window_open(flavor, SMALL);
    char(*pages)[2 * PAGE] = allocate(BLOCKS * sizeof *pages);
    /* Some are attached twice, and all stay attached. */
    for (int i = 0; flavor == DYNAMIC && i < BLOCKS + 10; i++) {
        MPI_Win_attach(window.win, pages[i % BLOCKS], 1);
    }
    AT_LEAST(counter_read(STRICT_REGISTRATIONS_LIVE), flavor == DYNAMIC ? BLOCKS : 2);
    epoch_open(&window, LOCK_ALL);
    round_trip(&window, SMALL);
    epoch_close(&window, LOCK_ALL);
    window_close(&window);
    free(pages);
}

/* The cache keeps nothing here, so only the bounce area outlives a window. */
static void release(void)
{
    long before = counter_read(STRICT_REGISTRATIONS_LIVE);
    for (enum flavor flavor = 0; flavor < SHARED; flavor++) {
        use_and_free(flavor);
        EXPECT(counter_read(STRICT_REGISTRATIONS_LIVE), before + 1);
    }
}

static void read_only(void)
{
    int64_t seen[2] = {0};
    int64_t *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    page[0] = 70 + rank;
    /* btl ofi pins only for writing, so there the region is reached by messages. */
    route_may_fall_back = route() == ROUTE_OFI;
    EXPECT(mprotect(page, PAGE, PROT_READ), 0);
    MPI_Win win = open_dynamic();
    MPI_Win_attach(win, page, PAGE);
    MPI_Aint theirs = address_on(next, page);
    MPI_Get(&seen[0], 1, WORD, next, theirs, 1, WORD, win);
    MPI_Fetch_and_op(NULL, &seen[1], WORD, next, theirs, MPI_NO_OP, win);
    close_window(&win);
    struct window writable = window_open(DYNAMIC, PAGE);
    expect_unharmed(&writable);
    window_close(&writable);
    EXPECT(seen[0], 70 + next);
    EXPECT(seen[1], 70 + next);
    munmap(page, PAGE);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } parts[] = {
        {"limit", attach_past_limit}, {"create", create_past_limit},
        {"bounce", bounce},           {"pool", pool},
        {"release", release},         {"read_only", read_only},
    };
    start(argc, argv, MPI_THREAD_SINGLE);
    for (int i = 0; i < LENGTH(parts); i++) {
        if (part(parts[i].name)) {
            parts[i].run();
        }
    }
    return finish();
}
