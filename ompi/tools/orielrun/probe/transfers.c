/* One route's trial: rank 0 accesses memory that rank 1 has attached to a dynamic window.
 *
 * It tells these keys: "step" before each part, so that a hang can be placed; "wrong" for wrong
 * data; "passive" (always, connected or never); "latency", "bandwidth"; and at the end "route", the
 * one that Oriel's counters show for every operation, or "mixed".
 */
#include "ompi/tools/orielrun/probe/probe.h"

#include <inttypes.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { ORIGIN, TARGET };
enum { DATA_BYTES = 1 << 20, REMAPS = 3, TRANSFERS_PER_FLUSH = 8 };

/* Both ranks have one. The origin's is its buffer. */
typedef struct {
    int64_t counter, flag;
    unsigned char data[DATA_BYTES];
} memory_t;

static MPI_Win window;
static memory_t *memory;
static MPI_Aint target_address;
static int64_t expected_counter;

#define AT(member) (target_address + (MPI_Aint) offsetof(memory_t, member))

/* Not MPI_Wtime, since a computing target must stay out of MPI. */
static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double) time.tv_sec + 1e-9 * (double) time.tv_nsec;
}

static void step(const char *name)
{
    if (my_rank() == ORIGIN) {
        tell("step %s", name);
    }
}

/* Each call after the first puts other pages at the same addresses, which a stale registration
 * would miss. */
static void map_and_attach(void)
{
    memory = mmap(memory, sizeof *memory, PROT_READ | PROT_WRITE,
                  MAP_PRIVATE | MAP_ANONYMOUS | (memory != NULL ? MAP_FIXED : 0), -1, 0);
    if (memory == MAP_FAILED) {
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    }
    expected_counter = 0;
    if (my_rank() == TARGET) {
        MPI_Win_attach(window, memory, sizeof *memory);
        MPI_Get_address(memory, &target_address);
    }
    MPI_Bcast(&target_address, 1, MPI_AINT, TARGET, MPI_COMM_WORLD);
}

static void detach(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
    if (my_rank() == TARGET) {
        MPI_Win_detach(window, memory);
    }
}

static void check_counter(const char *operation, int64_t fetched)
{
    if (fetched != expected_counter) {
        tell("wrong %s fetched %" PRId64 " instead of %" PRId64, operation, fetched,
             expected_counter);
    }
    expected_counter = fetched + 1;
}

static void fetch_and_add(void)
{
    int64_t one = 1, fetched = -1;
    MPI_Fetch_and_op(&one, &fetched, MPI_INT64_T, TARGET, AT(counter), MPI_SUM, window);
    MPI_Win_flush(TARGET, window);
    check_counter("MPI_Fetch_and_op", fetched);
}

static void compare_and_swap(void)
{
    int64_t next = expected_counter + 1, fetched = -1;
    MPI_Compare_and_swap(&next, &expected_counter, &fetched, MPI_INT64_T, TARGET, AT(counter),
                         window);
    MPI_Win_flush(TARGET, window);
    check_counter("MPI_Compare_and_swap", fetched);
}

static void put(int size)
{
    MPI_Put(memory->data, size, MPI_BYTE, TARGET, AT(data), size, MPI_BYTE, window);
}

static void get(int size)
{
    MPI_Get(memory->data, size, MPI_BYTE, TARGET, AT(data), size, MPI_BYTE, window);
}

/* The origin raises the flag only after a whole epoch has completed. The target watches for it
 * without calling MPI, so the answer needs no common clock, and comes at once if it is yes. */
static bool serves_computing_target(int64_t flag, double patience)
{
    int is_served = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    if (my_rank() == TARGET) {
        for (double end = now() + patience; !is_served && now() < end; usleep(1000)) {
            is_served = *(volatile int64_t *) &memory->flag == flag;
        }
    } else {
        usleep(20000); /* for the target to leave the barrier */
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, TARGET, 0, window);
        put(4096);
        MPI_Win_flush(TARGET, window);
        get(4096);
        fetch_and_add();
        MPI_Win_unlock(TARGET, window);
        MPI_Win_lock(MPI_LOCK_SHARED, TARGET, 0, window);
        MPI_Put(&flag, 1, MPI_INT64_T, TARGET, AT(flag), 1, MPI_INT64_T, window);
        MPI_Win_unlock(TARGET, window);
    }
    MPI_Allreduce(MPI_IN_PLACE, &is_served, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD);
    return is_served;
}

static void try_computing_target(void)
{
    step("the first access");
    const char *answer = "always";
    if (!serves_computing_target(1, 1.0)) {
        answer = serves_computing_target(2, 1.5) ? "connected" : "never";
    }
    if (my_rank() == ORIGIN) {
        tell("passive %s", answer);
    }
}

/* Its period is no power of two, so that data from a wrong page or fragment differs. */
static unsigned char pattern(int index, int seed)
{
    return (unsigned char) (index % 251 + seed);
}

static void fill(int seed)
{
    for (int i = 0; i < DATA_BYTES; i++) {
        memory->data[i] = pattern(i, seed);
    }
}

/* The first `size` bytes must have come from the other rank, and the rest be as they were. */
static void check_data(const char *operation, int size, int their_seed, int my_seed)
{
    for (int i = 0; i < DATA_BYTES; i++) {
        if (memory->data[i] != pattern(i, i < size ? their_seed : my_seed)) {
            tell("wrong after %s of %d bytes, byte %d is wrong", operation, size, i);
            return;
        }
    }
}

static void check_transfer(bool is_put, int size)
{
    static int round;
    round += 2;
    int rank = my_rank();
    fill(round + rank);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == ORIGIN) {
        MPI_Win_lock(MPI_LOCK_SHARED, TARGET, 0, window);
        (is_put ? put : get)(size);
        fetch_and_add();
        compare_and_swap();
        MPI_Win_unlock(TARGET, window);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == (is_put ? TARGET : ORIGIN)) {
        check_data(is_put ? "MPI_Put" : "MPI_Get", size, round + !rank, round + rank);
    }
}

static void check_transfers(void)
{
    static const int sizes[] = {1, 61, 4096, 65537, DATA_BYTES};
    step("puts, gets and atomics");
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        check_transfer(true, sizes[i]);
        check_transfer(false, sizes[i]);
    }
    step("transfers to memory that was mapped anew");
    for (int i = 0; i < REMAPS; i++) {
        detach();
        map_and_attach();
        check_transfer(true, DATA_BYTES);
        check_transfer(false, DATA_BYTES);
    }
}

static void small_put(void)
{
    put(sizeof(int64_t));
    MPI_Win_flush(TARGET, window);
}

static void small_get(void)
{
    get(sizeof(int64_t));
    MPI_Win_flush(TARGET, window);
}

static void large_transfers(void (*transfer)(int size))
{
    for (int i = 0; i < TRANSFERS_PER_FLUSH; i++) {
        transfer(DATA_BYTES);
    }
    MPI_Win_flush(TARGET, window);
}

static void large_puts(void)
{
    large_transfers(put);
}

static void large_gets(void)
{
    large_transfers(get);
}

/* The mean over a tenth of a second, or of one call if that takes longer. */
static double seconds_for(void (*operation)(void))
{
    double start = now(), elapsed = 0;
    long count = 0;
    for (; elapsed < 0.1; count++) {
        operation();
        elapsed = now() - start;
    }
    return elapsed / (double) count;
}

static void measure(void)
{
    step("the measurements");
    MPI_Barrier(MPI_COMM_WORLD);
    if (my_rank() != ORIGIN) {
        return;
    }
    const double megabytes = 1e-6 * TRANSFERS_PER_FLUSH * DATA_BYTES;
    MPI_Win_lock(MPI_LOCK_SHARED, TARGET, 0, window);
    fetch_and_add(); /* takes the lock */
    double put_time = seconds_for(small_put), get_time = seconds_for(small_get);
    tell("latency put %.1f us, get %.1f us, fetch-and-add %.1f us", 1e6 * put_time, 1e6 * get_time,
         1e6 * seconds_for(fetch_and_add));
    put_time = seconds_for(large_puts);
    get_time = seconds_for(large_gets);
    tell("bandwidth put %.1f MB/s, get %.1f MB/s", megabytes / put_time, megabytes / get_time);
    MPI_Win_unlock(TARGET, window);
}

static const char *const routes[] = {"direct", "mailbox", "message", "rdma"};
enum { ROUTES = sizeof routes / sizeof *routes };

/* A handle counts from its creation. */
static void open_counters(MPI_T_pvar_session session, MPI_T_pvar_handle handles[ROUTES])
{
    for (int i = 0; i < ROUTES; i++) {
        char name[64];
        int index = 0, count = 0;
        snprintf(name, sizeof name, "osc_rdma_%s_operations", routes[i]);
        if (MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_COUNTER, &index) != MPI_SUCCESS
            || MPI_T_pvar_handle_alloc(session, index, NULL, &handles[i], &count) != MPI_SUCCESS) {
            handles[i] = MPI_T_PVAR_HANDLE_NULL;
        }
    }
}

static void tell_route(MPI_T_pvar_session session, MPI_T_pvar_handle handles[ROUTES])
{
    const char *route = NULL;
    for (int i = 0; i < ROUTES; i++) {
        unsigned long operations = 0;
        if (handles[i] != MPI_T_PVAR_HANDLE_NULL) {
            MPI_T_pvar_read(session, handles[i], &operations);
            MPI_T_pvar_handle_free(session, &handles[i]);
        }
        if (operations > 0) {
            route = route == NULL ? routes[i] : "mixed";
        }
    }
    if (my_rank() == ORIGIN) {
        tell("route %s", route != NULL ? route : "none");
    }
}

static void run_trial(bool is_thorough)
{
    int provided = 0;
    MPI_T_pvar_session session;
    MPI_T_pvar_handle handles[ROUTES];
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    MPI_T_pvar_session_create(&session);
    open_counters(session, handles);
    step("MPI_Win_attach");
    map_and_attach();
    try_computing_target();
    if (is_thorough) {
        check_transfers();
        measure();
    }
    step("MPI_Win_detach");
    detach();
    tell_route(session, handles);
    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
}

void probe_transfers(bool is_thorough)
{
    tell("rdma%d %s", my_rank(), btl_names(does_rdma_off_node).text);
    step("MPI_Win_create_dynamic");
    int error = MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    if (error != MPI_SUCCESS) {
        tell("refused no window can be made");
        return;
    }
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    if (is_oriel_window(window)) {
        run_trial(is_thorough);
    } else {
        tell("refused another component serves the windows");
    }
    step("MPI_Win_free or MPI_Finalize");
    MPI_Win_free(&window);
}
