// Under low resource limits a window works, or fails on every rank and can be made once they rise.
// run: ranks=2 routes=direct args=descriptors stderr=Too many open files
// run: ranks=2 routes=direct args=address_space stderr=memory
// run: ranks=2 routes=nocma args=parcels stderr=could not map them
// run: ranks=2 routes=nocma args=channel aborts stderr=operations cannot be mapped
#include "support/errors.h"
#include "support/exercise.h"
#include "support/process.h"
#include "support/route.h"

#include <sys/resource.h>
#include <unistd.h>

enum { ORIGIN, TARGET };
enum { SMALL = 4096, LARGE = 64 << 20, STEP = 256 << 10, WORDS = 1 << 15 };

static uint64_t descriptors_and(int spare)
{
    int lowest_free = dup(STDERR_FILENO);
    close(lowest_free);
    return (uint64_t) lowest_free + spare;
}

/* The host needs a little for itself. */
static uint64_t address_space_and(int steps)
{
    char line[256];
    FILE *file = fopen("/proc/self/statm", "r");
    if (!file || !fgets(line, sizeof line, file)) {
        fail("cannot read /proc/self/statm");
    }
    fclose(file);
    return strtoull(line, NULL, 10) * sysconf(_SC_PAGESIZE) + (uint64_t) (steps + 2) * STEP;
}

static bool can_make_window(void)
{
    MPI_Win win;
    int error = MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    if (total(error != MPI_SUCCESS) != 0) {
        EXPECT(error, MPI_ERR_WIN);
        return false;
    }
    MPI_Win_free(&win);
    return true;
}

/* The limit is one rank's, and rises from nothing until a window can be made. */
static void raise_slowly(int resource, uint64_t (*limit_for)(int steps))
{
    int steps = 0;
    total(0); /* connects the ranks */
    uint64_t former = set_limit(resource, UINT64_MAX);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (bool is_made = false; !is_made; steps++) {
        describe("%d steps above what is in use", steps);
        AT_MOST(steps, 100);
        set_limit(resource, former);
        if (rank == ORIGIN) {
            set_limit(resource, limit_for(steps));
        }
        is_made = can_make_window();
    }
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    AT_LEAST(steps, 2);
    set_limit(resource, former);
    set_limit(resource, limit_for(2)); /* room for the test's own buffers */
    exercise_flavors(SHARED, SMALL);
    set_limit(resource, former);
    exercise_flavors(FLAVORS, SMALL);
}

/* Pool memory that an origin cannot map is reached as private memory is. */
static void pool_out_of_reach(int resource, uint64_t (*limit_for)(int steps))
{
    struct window window = window_open(DYNAMIC, LARGE);
    long batches = counter_read(MAILBOX_BATCHES);
    uint64_t former = set_limit(resource, rank == ORIGIN ? limit_for(0) : UINT64_MAX);
    exercise(&window);
    set_limit(resource, former);
    AT_LEAST(counter_read(MAILBOX_BATCHES) - batches, rank == ORIGIN);
    window_close(&window);
}

/* The operations are lost, with an error at their origin; but the fence behind them ends. */
static void batches_out_of_reach(bool has_channel)
{
    static const int64_t zeros[WORDS];
    struct window window = window_open(DYNAMIC, sizeof zeros);
    errors_catch(window.win);
    if (has_channel) {
        exercise(&window);
        memset(window.memory, 0, window.bytes);
    }
    if (rank == ORIGIN) {
        fill_control_segment();
    }
    uint64_t former = set_limit(RLIMIT_NOFILE, rank == TARGET ? descriptors_and(0) : UINT64_MAX);
    MPI_Win_fence(0, window.win);
    if (rank == ORIGIN) {
        MPI_Put(zeros, WORDS, WORD, TARGET, window.base[TARGET], WORDS, WORD, window.win);
        EXPECT_ERROR(MPI_Win_fence(MPI_MODE_NOSUCCEED, window.win), MPI_ERR_NO_MEM);
    } else {
        MPI_Win_fence(MPI_MODE_NOSUCCEED, window.win);
    }
    set_limit(RLIMIT_NOFILE, former);
    expect_unharmed(&window);
    window_close(&window);
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    route_may_fall_back = true;
    /* Without a device nothing is locked. */
    set_limit(RLIMIT_MEMLOCK, 0);
    drop_capabilities();
    if (part("descriptors")) {
        raise_slowly(RLIMIT_NOFILE, descriptors_and);
        pool_out_of_reach(RLIMIT_NOFILE, descriptors_and);
    } else if (part("address_space")) {
        raise_slowly(RLIMIT_AS, address_space_and);
        pool_out_of_reach(RLIMIT_AS, address_space_and);
    } else if (part("parcels")) {
        batches_out_of_reach(true);
    } else if (part("channel")) {
        batches_out_of_reach(false);
    }
    return finish();
}
