/* Which way GPU memory goes, and that nothing stale or unfinished is left on it. */
// run: ranks=2 routes=direct,message,strict-fallback
// run: ranks=2 routes=strict mca=btl_strict_gpu=1
// run: ranks=2 routes=direct mca=osc_rdma_gpu=0 args=turned-off
// run: ranks=2 routes=direct args=stub
// run: ranks=2 routes=direct mca=osc_rdma_audit=1 full
// run: ranks=2 routes=message mca=osc_rdma_progress_thread=1 args=threads
#include "../../opal/mca/common/oriel/accelerator/gpu.h"
#include "support/gpu_window.h"
#include "support/route.h"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

enum { PAGE = 4096, MAPPINGS_KEPT = 64 };

static MPI_Win win;

/* Collective: rank 0 writes a word of rank 1's and reads it back, and rank 1 finds it there. */
static void exchange_word(const void *word, int64_t value)
{
    MPI_Aint there = address_on(1, word);
    int64_t fetched = 0;
    if (rank == 0) {
        MPI_Put(&value, 1, WORD, 1, there, 1, WORD, win);
        MPI_Win_flush(1, win);
        MPI_Get(&fetched, 1, WORD, 1, there, 1, WORD, win);
        MPI_Win_flush(1, win);
        EXPECT(fetched, value);
    }
    settle(win);
    if (rank == 1) {
        EXPECT(gpu_word(word), value);
    }
}

/* Collective. Only rank 1 gets memory. */
static void *attach_new(enum place place, size_t bytes)
{
    void *memory = rank == 1 ? gpu_allocate(place, bytes) : NULL;
    if (rank == 1) {
        MPI_Win_attach(win, memory, (MPI_Aint) bytes);
    }
    return memory;
}

static void detach_and_free(void *memory)
{
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1) {
        MPI_Win_detach(win, memory);
        gpu_free(memory);
    }
}

static void expect_mappings_since(long before, long count)
{
    EXPECT(counter_read(GPU_MAPPINGS) - before, rank == 0 && route_is_node() ? count : 0);
}

/* The word that operations test to see whether they may take the fast path. */
static bool is_on_fast_path(void)
{
    void *common = dlopen("liboriel_common.so", RTLD_LAZY | RTLD_NOLOAD);
    const oriel_gpu_watch_t *watch = common != NULL ? dlsym(common, "oriel_gpu_watch") : NULL;
    if (watch == NULL) {
        fail("there is no oriel_gpu_watch: %s", dlerror());
    }
    return *watch->loads == watch->loads_without_driver;
}

/* Any new library costs one slow operation. It must not be kept from being unloaded. */
static void other_library(void)
{
    static const char name[] = "libBrokenLocale.so.1";
    void *host = attach_new(ON_HOST, PAGE);
    exchange_word(host, 1);
    void *library = dlopen(name, RTLD_LAZY);
    EXPECT(library != NULL && !is_on_fast_path(), true);
    exchange_word(host, 2);
    EXPECT(rank != 0 || is_on_fast_path(), true);
    dlclose(library);
    EXPECT(dlopen(name, RTLD_LAZY | RTLD_NOLOAD) == NULL, true);
    detach_and_free(host);
}

static void stays_on_fast_path(void)
{
    void *host = attach_new(ON_HOST, PAGE);
    exchange_word(host, 1);
    EXPECT(rank != 0 || is_on_fast_path(), true);
    detach_and_free(host);
}

/* Rank 1 loads its driver inside the epoch; rank 0 follows later, between two puts. */
static void late_drivers(void)
{
    int64_t *host = attach_new(ON_HOST, PAGE);
    MPI_Aint there = address_on(1, host);
    exchange_word(host, 1);
    void *memory = attach_new(GPU_PLAIN, PAGE);
    exchange_word(memory, 2);
    if (rank == 0) {
        const int64_t values[] = {3, 4};
        /* A machine with a GPU may have had it loaded by some part of the host. */
        EXPECT(gpu_is_standin() && gpu_driver_is_loaded(), false);
        MPI_Put(&values[0], 1, WORD, 1, there, 1, WORD, win);
        void *mine = gpu_allocate(GPU_PLAIN, sizeof(int64_t));
        /* Nothing waits for this copy, which programs take to be complete. */
        CUDA(cuMemcpyHtoD_v2((uintptr_t) mine, &values[1], sizeof(int64_t)));
        MPI_Put(mine, 1, WORD, 1, there + 8, 1, WORD, win);
        MPI_Win_flush(1, win);
        gpu_free(mine);
    }
    settle(win);
    EXPECT(rank == 1 ? host[0] * 10 + host[1] : 34, 34);
    exchange_word(memory, 5);
    detach_and_free(memory);
    detach_and_free(host);
}

static void reuse_addresses(void)
{
    long before = counter_read(GPU_MAPPINGS);
    const void *first = NULL;
    for (int round = 0; round < 4; round++) {
        size_t bytes = (size_t) PAGE << round % 2;
        void *memory = attach_new(GPU_PLAIN, bytes);
        first = round == 0 ? memory : first;
        EXPECT(memory == first || !gpu_is_standin(), true);
        exchange_word(memory, 10 + round);
        exchange_word((char *) memory + 8, 20 + round);
        detach_and_free(memory);
    }
    expect_mappings_since(before, 4);
}

/* Collective: rank 0 makes progress after what rank 1 has done so far. */
static void expect_open_handles(int count)
{
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0, found = 0; i < 10; i++) {
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    }
    EXPECT(gpu_standin_mappings(), rank == 0 ? count : 0);
    MPI_Barrier(MPI_COMM_WORLD);
}

/* A mapping lasts while any region of its allocation is attached, and no longer. */
static void mappings_end(void)
{
    expect_open_handles(0);
    long before = counter_read(GPU_MAPPINGS);
    void *neighbor = attach_new(GPU_PLAIN, PAGE);
    char *memory = gpu_allocate(GPU_PLAIN, PAGE);
    char *last = memory + PAGE - 8;
    MPI_Win_attach(win, memory, 8);
    MPI_Win_attach(win, last, 8);
    exchange_word(neighbor, 1);
    exchange_word(memory, 2);
    MPI_Win_detach(win, memory);
    expect_open_handles(2);
    exchange_word(last, 3);
    expect_mappings_since(before, 2);
    MPI_Win_detach(win, last);
    expect_open_handles(1);
    detach_and_free(neighbor);
    expect_open_handles(0);

    /* One that the driver will not describe is of no use. */
    setenv(STANDIN_HIDES_MAPPINGS, "1", 1);
    MPI_Win_attach(win, memory, 8);
    exchange_word(memory, 4);
    expect_open_handles(0);
    unsetenv(STANDIN_HIDES_MAPPINGS);
    MPI_Win_detach(win, memory);
    gpu_free(memory);
}

/* The origin's own buffers come and go at one address too, which no memory monitor sees. */
static void reuse_buffers(void)
{
    void *memory = attach_new(GPU_PLAIN, PAGE);
    MPI_Aint there = address_on(1, memory);
    for (int64_t round = 1; round <= 3; round++) {
        void *mine = gpu_allocate(GPU_PLAIN, PAGE);
        long staged = counter_read(GPU_STAGED_BYTES);
        long misses = 0;
        gpu_write(mine, &round, sizeof round);
        for (int i = 0; rank == 0 && i < 3; i++) {
            MPI_Put(mine, PAGE, MPI_BYTE, 1, there, PAGE, MPI_BYTE, win);
            MPI_Win_flush(1, win);
            if (route_is_nic()) {
                EXPECT(i == 0 || counter_read(RCACHE_MISSES) == misses, true);
                misses = counter_read(RCACHE_MISSES);
            }
        }
        EXPECT(counter_read(GPU_STAGED_BYTES) - staged,
               rank == 0 && !route_is_node() && !route_is_nic() ? 3 * PAGE : 0);
        settle(win);
        EXPECT(rank == 1 ? gpu_word(memory) : round, round);
        gpu_free(mine);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    detach_and_free(memory);
}

/* More allocations than mappings are kept, with copies under way when the first are closed. */
static void many_allocations(void)
{
    enum { COUNT = MAPPINGS_KEPT + 6 };
    void *memory[COUNT];
    MPI_Aint there[COUNT];
    int64_t values[COUNT];
    long before = counter_read(GPU_MAPPINGS);
    for (int i = 0; i < COUNT; i++) {
        memory[i] = attach_new(GPU_PLAIN, (size_t) 2 << 20);
        there[i] = address_of(memory[i]);
        values[i] = 100 + i;
    }
    MPI_Bcast(there, COUNT, MPI_AINT, 1, MPI_COMM_WORLD);
    for (int i = 0; rank == 0 && i < COUNT; i++) {
        MPI_Put(&values[i], 1, WORD, 1, there[i], 1, WORD, win);
    }
    settle(win);
    for (int i = 0; rank == 1 && i < COUNT; i++) {
        EXPECT(gpu_word(memory[i]), values[i]);
    }
    exchange_word(memory[COUNT - 1], 1);
    expect_mappings_since(before, COUNT);
    exchange_word(memory[0], 2);
    expect_mappings_since(before, COUNT + 1);
    for (int i = 0; i < COUNT; i++) {
        detach_and_free(memory[i]);
    }
}

static void reset_origin(void)
{
    void *memory = attach_new(GPU_PLAIN, PAGE);
    exchange_word(memory, 1);
    if (rank == 0) {
        gpu_reset();
    }
    exchange_word(memory, 2);
    detach_and_free(memory);
}

/* The target makes no MPI call until the value has come. */
static void passive_target(void)
{
    void *memory = attach_new(GPU_PLAIN, PAGE);
    MPI_Aint there = address_on(1, memory);
    const int64_t one = 1;
    if (rank == 0) {
        MPI_Put(&one, 1, WORD, 1, there, 1, WORD, win);
        MPI_Win_flush(1, win);
        MPI_Accumulate(&one, 1, WORD, 1, there, 1, WORD, MPI_SUM, win);
        MPI_Win_flush(1, win);
    }
    while (rank == 1 && gpu_word(memory) != 2) {
        usleep(1000);
    }
    detach_and_free(memory);
}

/* The target is away for long, so that host memory would be reached by CMA. */
static void no_peer_access(void)
{
    long before = counter_read(GPU_MAPPINGS);
    void *memory = attach_new(GPU_PLAIN, PAGE);
    MPI_Aint there = address_on(1, memory);
    const int64_t one = 1;
    setenv(STANDIN_NO_PEER_ACCESS, "1", 1);
    if (rank == 0) {
        MPI_Accumulate(&one, 1, WORD, 1, there, 1, WORD, MPI_SUM, win);
    } else {
        usleep(50 * 1000);
    }
    settle(win);
    unsetenv(STANDIN_NO_PEER_ACCESS);
    EXPECT(rank == 1 ? gpu_word(memory) : 1, 1);
    expect_mappings_since(before, 0);
    detach_and_free(memory);
}

static void strided_copies(void)
{
    enum { ROWS = 1000, BYTES = ROWS * 3 * sizeof(int64_t), FEW = 20 };
    MPI_Datatype column;
    MPI_Type_vector(ROWS, 1, 3, WORD, &column);
    MPI_Type_commit(&column);
    void *memory = attach_new(GPU_PLAIN, BYTES);
    MPI_Aint there = address_on(1, memory);
    int64_t *mine = gpu_allocate(GPU_PLAIN, BYTES);
    int64_t values[3 * ROWS] = {0};
    int64_t sums[3 * ROWS] = {0};
    for (int i = 0; i < 3 * ROWS; i += 3) {
        values[i] = i + 1;
        sums[i] = 2 * values[i];
    }
    gpu_write(mine, values, BYTES);
    MPI_Barrier(MPI_COMM_WORLD);
    long before = counter_read(GPU_COPIES);
    if (rank == 0) {
        MPI_Put(mine, 1, column, 1, there, 1, column, win);
        MPI_Win_flush(1, win);
        MPI_Accumulate(mine, 1, column, 1, there, 1, column, MPI_SUM, win);
        MPI_Win_flush(1, win);
        MPI_Get(mine, 1, column, 1, there, 1, column, win);
    }
    settle(win);
    AT_MOST(counter_read(GPU_COPIES) - before, FEW);
    EXPECT_ON_GPU(rank == 0 ? mine : memory, sums, BYTES);
    MPI_Type_free(&column);
    gpu_free(mine);
    detach_and_free(memory);
}

/* Absolute addresses, each in a region and a kind of memory of its own; the last block straddles
 * two adjacent regions. */
static MPI_Datatype type_across(void *const *memory, int count)
{
    MPI_Aint addresses[PLACES];
    MPI_Datatype type;
    for (int i = 0; i < count; i++) {
        addresses[i] = address_of(memory[i]);
    }
    MPI_Type_create_hindexed_block(count, 2, addresses, WORD, &type);
    MPI_Type_commit(&type);
    return type;
}

static void mixed_memory(void)
{
    const enum place places[] = {ON_HOST, GPU_PLAIN, GPU_POOLED, GPU_PLAIN};
    enum { COUNT = LENGTH(places), LAST = COUNT - 1, BYTES = 2 * sizeof(int64_t) };
    void *mine[COUNT];
    void *exposed[COUNT];
    void *theirs[COUNT];
    for (int i = 0; i < COUNT; i++) {
        mine[i] = gpu_allocate(places[i], BYTES);
        gpu_write(mine[i], (int64_t[]){i + 1, i + 11}, BYTES);
        exposed[i] = gpu_allocate(places[i], BYTES);
        MPI_Win_attach(win, exposed[i], i == LAST ? 4 : BYTES);
    }
    MPI_Win_attach(win, (char *) exposed[LAST] + 4, BYTES - 4);
    MPI_Sendrecv(exposed, sizeof exposed, MPI_BYTE, prev, 0, theirs, sizeof theirs, MPI_BYTE, next,
                 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Datatype here = type_across(mine, COUNT);
    MPI_Datatype there = type_across(theirs, COUNT);
    MPI_Put(MPI_BOTTOM, 1, here, next, 0, 1, there, win);
    MPI_Win_flush(next, win);
    MPI_Accumulate(MPI_BOTTOM, 1, here, next, 0, 1, there, MPI_SUM, win);
    MPI_Win_flush(next, win);
    MPI_Get(MPI_BOTTOM, 1, here, next, 0, 1, there, win);
    settle(win);
    MPI_Win_detach(win, (char *) exposed[LAST] + 4);
    for (int i = 0; i < COUNT; i++) {
        const int64_t sums[] = {2L * (i + 1), 2L * (i + 11)};
        EXPECT_ON_GPU(mine[i], sums, BYTES);
        EXPECT_ON_GPU(exposed[i], sums, BYTES);
        MPI_Win_detach(win, exposed[i]);
        gpu_free(mine[i]);
        gpu_free(exposed[i]);
    }
    MPI_Type_free(&here);
    MPI_Type_free(&there);
}

enum { THREADS = 3, ADDITIONS = 30, WORDS = 3000 };
static struct {
    void *ones;
    MPI_Aint there;
} addition;

/* This thread never has a context, and serves the other rank's operations as well. */
static void *add_from_thread(void *unused)
{
    for (int i = 0; i < ADDITIONS; i++) {
        MPI_Accumulate(addition.ones, WORDS, WORD, next, addition.there, WORDS, WORD, MPI_SUM, win);
        MPI_Win_flush(next, win);
    }
    return unused;
}

static void threads_without_context(enum place place)
{
    static int64_t words[WORDS];
    pthread_t threads[THREADS];
    void *memory = gpu_allocate(place, sizeof words);
    MPI_Win_attach(win, memory, sizeof words);
    for (int i = 0; i < WORDS; i++) {
        words[i] = 1;
    }
    addition.ones = gpu_allocate(GPU_PLAIN, sizeof words);
    gpu_write(addition.ones, words, sizeof words);
    addition.there = address_on(next, memory);
    for (int i = 0; i < THREADS; i++) {
        EXPECT(pthread_create(&threads[i], NULL, add_from_thread, NULL), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
    }
    settle(win);
    for (int i = 0; i < WORDS; i++) {
        words[i] = (int64_t) THREADS * ADDITIONS;
    }
    EXPECT_ON_GPU(memory, words, sizeof words);
    MPI_Win_detach(win, memory);
    gpu_free(memory);
    gpu_free(addition.ones);
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_MULTIPLE);
    win = open_dynamic();
    if (!gpu_driver_is_loaded() && part("library")) {
        other_library();
    }
    if (part("late")) {
        late_drivers();
    }
    if (argc > 1 && part("stub") && gpu_is_standin()) {
        setenv(STANDIN_IS_STUB, "1", 1);
        gpu_load();
        stays_on_fast_path();
        unsetenv(STANDIN_IS_STUB);
    }
    (void) cuda();
    if (argc > 1 && part("turned-off")) {
        stays_on_fast_path();
    }
    if (part("reuse")) {
        reuse_addresses();
        reuse_buffers();
    }
    if (route_is_node() && gpu_is_standin() && part("unmap")) {
        mappings_end();
    }
    if (part("many")) {
        many_allocations();
    }
    if (part("reset")) {
        reset_origin();
    }
    if ((route_is_node() || route_is_nic()) && part("passive")) {
        passive_target();
    }
    if (route_is_node() && gpu_is_standin() && part("no-peer-access")) {
        no_peer_access();
    }
    if (part("strided")) {
        strided_copies();
    }
    if (part("mixed")) {
        mixed_memory();
    }
    if (part("threads")) {
        threads_without_context(GPU_PLAIN);
        threads_without_context(GPU_POOLED);
    }
    if (route() == ROUTE_HOSTS) {
        /* The epochs went by RDMA, and only the GPU's bytes by messages. */
        AT_LEAST(counter_read(NIC_OPERATIONS), 1);
    }
    close_window(&win);
    return finish();
}
