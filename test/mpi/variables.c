// The MPI_T variables are exact, also with threads, and outlast the windows that they counted.
// run: ranks=2 routes=direct,mailbox,message,strict
// run: ranks=2 routes=direct,mailbox args=threads
// run: ranks=2 routes=direct args=sampler
// run: ranks=2 routes=message,strict args=threads full
// run: ranks=2 routes=hosts,ucp full
#include "support/access.h"
#include "support/route.h"
#include "support/window.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

enum { WORDS = 512, BYTES = 8 * WORDS, THREADS = 3, ROUNDS = 20000, REGIONS = 20 };

static MPI_T_pvar_session session;

/* One of class counter starts at 0. `win` is NULL for a variable that is bound to no object. */
static MPI_T_pvar_handle open_variable(const char *name, int class, MPI_Win *win)
{
    int index;
    int count;
    int binding;
    MPI_T_pvar_handle handle;
    describe("%s", name);
    EXPECT(MPI_T_pvar_get_index(name, class, &index), MPI_SUCCESS);
    MPI_T_pvar_get_info(index, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, &binding, NULL, NULL,
                        NULL);
    EXPECT(binding, win != NULL ? MPI_T_BIND_MPI_WIN : MPI_T_BIND_NO_OBJECT);
    EXPECT(MPI_T_pvar_handle_alloc(session, index, win, &handle, &count), MPI_SUCCESS);
    describe("counting");
    return handle;
}

static MPI_T_pvar_handle counter(const char *name)
{
    return open_variable(name, MPI_T_PVAR_CLASS_COUNTER, NULL);
}

static MPI_T_pvar_handle level(const char *name)
{
    return open_variable(name, MPI_T_PVAR_CLASS_LEVEL, NULL);
}

static long value(MPI_T_pvar_handle handle)
{
    unsigned long read;
    EXPECT(MPI_T_pvar_read(session, handle, &read), MPI_SUCCESS);
    return (long) read;
}

enum { DIRECT, MAILBOX, MESSAGE, RDMA, ROUTES };

struct traffic {
    MPI_T_pvar_handle operations[ROUTES], bytes[ROUTES];
};

static struct traffic open_traffic(void)
{
    static const char *const names[ROUTES] = {"direct", "mailbox", "message", "rdma"};
    struct traffic traffic;
    for (int i = 0; i < ROUTES; i++) {
        char name[64];
        (void) snprintf(name, sizeof name, "osc_rdma_%s_operations", names[i]);
        traffic.operations[i] = counter(name);
        (void) snprintf(name, sizeof name, "osc_rdma_%s_bytes", names[i]);
        traffic.bytes[i] = counter(name);
    }
    return traffic;
}

static void expect_traffic(const struct traffic *traffic, long operations, long bytes)
{
    int taken = route() == ROUTE_DIRECT ? DIRECT : MAILBOX;
    if (!route_is_node()) {
        taken = route_is_nic() ? RDMA : MESSAGE;
    }
    for (int i = 0; i < ROUTES; i++) {
        EXPECT(value(traffic->operations[i]), i == taken ? operations : 0);
        EXPECT(value(traffic->bytes[i]), i == taken ? bytes : 0);
    }
}

static void each_operation_counts_once(enum flavor flavor)
{
    struct traffic traffic = open_traffic();
    struct window window = window_open(flavor, BYTES);
    int64_t origin[4] = {0};
    int64_t result[4];
    MPI_Aint place = window.base[next];
    MPI_Datatype strided;
    MPI_Type_vector(4, 1, 2, WORD, &strided);
    MPI_Type_commit(&strided);
    epoch_open(&window, LOCK_ALL);
    for (enum kind kind = 0; kind < KINDS; kind++) {
        struct access access = word_access(kind, origin, result, 1, next, place);
        issue(&access, window.win, NULL);
        MPI_Win_flush(next, window.win);
        if (kind < FETCH_AND_OP) {
            MPI_Request request;
            issue(&access, window.win, &request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            MPI_Win_flush(next, window.win);
        }
    }
    expect_traffic(&traffic, 10, 80);
    MPI_Put(origin, 4, WORD, next, place + 64, 1, strided, window.win);
    MPI_Get_accumulate(origin, 1, WORD, result, 4, WORD, next, place, 4, WORD, MPI_SUM, window.win);
    MPI_Put(origin, 0, WORD, next, place, 0, WORD, window.win);
    MPI_Put(origin, 1, WORD, MPI_PROC_NULL, place, 1, WORD, window.win);
    epoch_close(&window, LOCK_ALL);
    window_close(&window);
    expect_traffic(&traffic, 12, 80 + 32 + 32);
    MPI_Type_free(&strided);
}

static void put_and_flush(MPI_Win win, MPI_Aint place)
{
    const int64_t one = 1;
    MPI_Put(&one, 1, WORD, next, place, 1, WORD, win);
    MPI_Win_flush(next, win);
}

static void regions_and_tables(void)
{
    MPI_T_pvar_handle now = level("osc_rdma_regions");
    MPI_T_pvar_handle peak = level("osc_rdma_regions_peak");
    int64_t *words = allocate_mpi(BYTES);
    MPI_Aint place = address_on(next, words);
    MPI_Win win = open_dynamic();
    for (long i = 0; i < REGIONS; i++) {
        MPI_Win_attach(win, &words[2 * i], sizeof *words);
    }
    EXPECT(value(now), REGIONS);
    settle(win);

    /* By messages it is the target that looks, and that is this rank for the other one. */
    MPI_T_pvar_handle lookups = counter("osc_rdma_table_lookups");
    MPI_T_pvar_handle misses = counter("osc_rdma_table_misses");
    MPI_T_pvar_handle changes = counter("osc_rdma_epoch_changes");
    settle(win);
    for (long i = 0; i < 2L * REGIONS; i++) {
        put_and_flush(win, place + 16 * (i / 2));
    }
    settle(win);
    EXPECT(value(lookups), REGIONS);
    AT_LEAST(value(misses), route_is_nic());
    AT_MOST(value(misses), route_is_nic() ? REGIONS : 0);
    EXPECT(value(changes), 0);
    MPI_Win_detach(win, words);
    settle(win);
    put_and_flush(win, place + 16L * (REGIONS - 1));
    settle(win);
    EXPECT(value(changes), 1);
    EXPECT(value(lookups), REGIONS + 1);
    EXPECT(value(now), REGIONS - 1);
    close_window(&win);
    EXPECT(value(now), 0);
    EXPECT(value(peak), REGIONS);
    MPI_Free_mem(words);
}

/* One operation on two regions, of which only one can be mapped. */
static void mixed_memory(void)
{
    struct traffic traffic = open_traffic();
    const int64_t values[3] = {1, 2, 3};
    int64_t *mapped = allocate_mpi(BYTES);
    int64_t private[BYTES / sizeof(int64_t)];
    MPI_Aint places[] = {address_on(next, mapped), address_on(next, private)};
    MPI_Datatype both;
    MPI_Type_create_hindexed(2, (int[]){1, 2}, places, WORD, &both);
    MPI_Type_commit(&both);
    MPI_Win win = open_dynamic();
    MPI_Win_attach(win, mapped, BYTES);
    MPI_Win_attach(win, private, BYTES);
    settle(win);
    MPI_Put(values, 3, WORD, next, 0, 1, both, win);
    close_window(&win);
    EXPECT(value(traffic.operations[DIRECT]), 0);
    EXPECT(value(traffic.operations[MAILBOX]), 1);
    EXPECT(value(traffic.bytes[DIRECT]), 8);
    EXPECT(value(traffic.bytes[MAILBOX]), 16);
    MPI_Type_free(&both);
    MPI_Free_mem(mapped);
}

static void pool(void)
{
    enum { LARGE = 8 << 20, SMALL = 64 };
    MPI_T_pvar_handle allocations = counter("mpool_oriel_allocations");
    MPI_T_pvar_handle failures = counter("mpool_oriel_failures");
    MPI_T_pvar_handle bytes = level("mpool_oriel_bytes");
    MPI_T_pvar_handle peak = level("mpool_oriel_bytes_peak");
    long before = value(bytes);
    void *large = allocate_mpi(LARGE);
    void *small = allocate_mpi(SMALL);
    EXPECT(value(bytes), before + LARGE + SMALL);
    MPI_Free_mem(large);
    MPI_Free_mem(small);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    EXPECT(MPI_Alloc_mem((MPI_Aint) 1 << 60, MPI_INFO_NULL, &large) == MPI_SUCCESS, false);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    EXPECT(value(bytes), before);
    EXPECT(value(peak), before + LARGE + SMALL);
    EXPECT(value(allocations), 2);
    EXPECT(value(failures), 1);
}

/* btl strict refuses one operation in ten. */
static void retries_belong_to_their_window(void)
{
    struct window windows[] = {window_open(ALLOCATED, BYTES), window_open(ALLOCATED, BYTES)};
    MPI_T_pvar_handle puts[2];
    MPI_T_pvar_handle gets[2];
    for (int i = 0; i < 2; i++) {
        MPI_Win *win = &windows[i].win;
        /* Taking the lock needs a get, which may be refused too. */
        epoch_open(&windows[i], LOCK_ALL);
        EXPECT(get_word(&windows[i], next, 1), 0);
        puts[i] = open_variable("osc_rdma_put_retry_count", MPI_T_PVAR_CLASS_COUNTER, win);
        gets[i] = open_variable("osc_rdma_get_retry_count", MPI_T_PVAR_CLASS_COUNTER, win);
    }
    for (int i = 0; i < 300; i++) {
        put_and_flush(windows[0].win, windows[0].base[next]);
        EXPECT(get_word(&windows[1], next, 0), 0);
    }
    if (route() != ROUTE_UCP) {
        EXPECT(value(puts[0]) > 0, route() == ROUTE_STRICT);
        EXPECT(value(gets[1]) > 0, route() == ROUTE_STRICT);
    }
    EXPECT(value(gets[0]) + value(puts[1]), 0);
    for (int i = 0; i < 2; i++) {
        MPI_T_pvar_handle_free(session, &puts[i]);
        MPI_T_pvar_handle_free(session, &gets[i]);
        epoch_close(&windows[i], LOCK_ALL);
        window_close(&windows[i]);
    }
}

static void *add_ones(void *argument)
{
    static const int64_t one = 1;
    const struct window *window = argument;
    for (int i = 0; i < (route_is_nic() ? ROUNDS / 20 : ROUNDS); i++) {
        MPI_Accumulate(&one, 1, WORD, next, window->base[next], 1, WORD, MPI_SUM, window->win);
    }
    return NULL;
}

static void threads(void)
{
    struct traffic traffic = open_traffic();
    struct window window = window_open(DYNAMIC, BYTES);
    pthread_t adders[THREADS];
    epoch_open(&window, LOCK_ALL);
    for (int i = 0; i < THREADS; i++) {
        EXPECT(pthread_create(&adders[i], NULL, add_ones, &window), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(adders[i], NULL);
    }
    epoch_close(&window, LOCK_ALL);
    AT_LEAST(window.words[0], THREADS);
    expect_traffic(&traffic, window.words[0], 8 * window.words[0]);
    window_close(&window);
}

static atomic_bool sampling;

static void *sample(void *operations)
{
    for (long before = 0, samples = 1; sampling; samples++) {
        long now = value(operations);
        AT_LEAST(now, before);
        before = now;
        if (samples % 64 == 0) {
            usleep(1);
        }
    }
    return NULL;
}

/* A tool's thread may read while a program that has no threads makes and frees windows. */
static void sampler(void)
{
    enum { WINDOWS = 256, TURNS = 20 * WINDOWS };
    MPI_Win wins[WINDOWS];
    MPI_T_pvar_handle operations = counter("osc_rdma_direct_operations");
    pthread_t thread;
    sampling = true;
    EXPECT(pthread_create(&thread, NULL, sample, operations), 0);
    for (int turn = 0; turn < TURNS + WINDOWS; turn++) {
        MPI_Win *win = &wins[turn % WINDOWS];
        void *memory;
        if (turn >= WINDOWS) {
            MPI_Win_free(win);
        }
        if (turn < TURNS) {
            MPI_Win_allocate(sizeof turn, 1, MPI_INFO_NULL, MPI_COMM_SELF, &memory, win);
            MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, *win);
            MPI_Put(&turn, 1, MPI_INT, 0, 0, 1, MPI_INT, *win);
            MPI_Win_unlock(0, *win);
        }
    }
    sampling = false;
    pthread_join(thread, NULL);
    EXPECT(value(operations), TURNS);
}

int main(int argc, char **argv)
{
    int thread_level = argc > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
    start(argc, argv,
          argc > 1 && strcmp(argv[1], "sampler") == 0 ? MPI_THREAD_SINGLE : thread_level);
    MPI_T_init_thread(thread_level, &thread_level);
    MPI_T_pvar_session_create(&session);
    if (argc > 1 && part("threads")) {
        threads();
    } else if (argc > 1 && part("sampler")) {
        sampler();
    } else {
        each_operation_counts_once(ALLOCATED);
        each_operation_counts_once(DYNAMIC);
        regions_and_tables();
        retries_belong_to_their_window();
    }
    if (argc == 1 && route() == ROUTE_DIRECT) {
        mixed_memory();
        pool();
    }
    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
    return finish();
}
