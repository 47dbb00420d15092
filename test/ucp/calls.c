// calls PART...: drives btl ucp without the osc. Of two ranks, 0 is the origin and 1 the target.
// The parts remap, evict and read_only need an adapter; see test/ucp/on_verbs.
#include "ompi_config.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "ompi/communicator/communicator.h"
#include "opal/mca/btl/base/base.h"

#include "opal/mca/common/oriel/compat/btl.h"
#include "opal/mca/common/oriel/system.h"

#define CHECK(condition) ((condition) ? (void) 0 : fail(#condition, __LINE__))

enum { ORIGIN, TARGET };
enum { BYTES = 512 << 10, THREADS = 4, ATOMICS = 300 };

typedef mca_btl_base_registration_handle_t handle_t;

typedef struct {
    uint64_t address;
    unsigned char handle[MCA_BTL_REG_HANDLE_MAX_SIZE];
} remote_t;

static int rank;
static mca_btl_base_module_t *btl;
static struct mca_btl_base_endpoint_t *endpoints[2];

static void fail(const char *condition, int line)
{
    fprintf(stderr, "rank %d, line %d: not true: %s\n", rank, line, condition);
    MPI_Abort(MPI_COMM_WORLD, 1);
    abort();
}

static void find_btl(void)
{
    mca_btl_base_selected_module_t *item = NULL;
    OPAL_LIST_FOREACH(item, &mca_btl_base_modules_initialized, mca_btl_base_selected_module_t)
    {
        btl = oriel_btl_is(item->btl_module, "ucp") ? item->btl_module : btl;
    }
    CHECK(btl != NULL);
    opal_proc_t *procs[] = {&ompi_comm_peer_lookup(MPI_COMM_WORLD, ORIGIN)->super,
                            &ompi_comm_peer_lookup(MPI_COMM_WORLD, TARGET)->super};
    CHECK(btl->btl_add_procs(btl, 2, procs, endpoints, NULL) == OPAL_SUCCESS);
}

static char *map(size_t size)
{
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

static handle_t *try_register(void *memory, size_t size, uint32_t access)
{
    return btl->btl_register_mem(btl, MCA_BTL_ENDPOINT_ANY, memory, size, access);
}

/* Collective: registers each rank's memory, and tells both ranks of both. */
static handle_t *expose(void *memory, size_t size, remote_t remotes[2])
{
    handle_t *handle = try_register(memory, size, MCA_BTL_REG_FLAG_ACCESS_ANY);
    CHECK(handle != NULL);
    remote_t mine = {.address = (uintptr_t) memory};
    memcpy(mine.handle, handle, btl->btl_registration_handle_size);
    MPI_Allgather(&mine, sizeof mine, MPI_BYTE, remotes, sizeof mine, MPI_BYTE, MPI_COMM_WORLD);
    return handle;
}

static void count_down(mca_btl_base_module_t *module, struct mca_btl_base_endpoint_t *endpoint,
                       void *local, handle_t *handle, void *pending, void *data, int status)
{
    (void) module, (void) endpoint, (void) local, (void) handle, (void) data;
    CHECK(status == OPAL_SUCCESS);
    --*(atomic_int *) pending;
}

/* For a loop that posts until the BTL has room. */
static bool must_retry(int status)
{
    CHECK(status == OPAL_SUCCESS || status == OPAL_ERR_OUT_OF_RESOURCE);
    if (status != OPAL_SUCCESS) {
        opal_progress();
    }
    return status != OPAL_SUCCESS;
}

static void start_put(void *local, handle_t *handle, size_t size, int peer, remote_t remotes[2],
                      atomic_int *pending)
{
    ++*pending;
    while (must_retry(btl->btl_put(btl, endpoints[peer], local, remotes[peer].address, handle,
                                   (handle_t *) remotes[peer].handle, size, 0, MCA_BTL_NO_ORDER,
                                   count_down, pending, NULL))) {
    }
}

static void flush(int peer, const atomic_int *pending)
{
    CHECK(btl->btl_flush(btl, endpoints[peer]) == OPAL_SUCCESS);
    while (*pending > 0) {
        opal_progress();
    }
}

/* The origin's bytes must arrive in the pages that the target has now. */
static void put_and_check(char *memory, char value)
{
    remote_t remotes[2];
    atomic_int pending = 0;
    memset(memory, rank == ORIGIN ? value : 0, BYTES);
    handle_t *handle = expose(memory, BYTES, remotes);
    if (rank == ORIGIN) {
        start_put(memory, handle, BYTES, TARGET, remotes, &pending);
        flush(TARGET, &pending);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(memory[0] == value && memcmp(memory, memory + 1, BYTES - 1) == 0);
    btl->btl_deregister_mem(btl, handle);
}

static remote_t counters[2];
static atomic_int times_fetched[THREADS * ATOMICS];

/* The compare-and-swaps never match, and share a result buffer. */
static void *add_many(void *unused)
{
    uint64_t fetched[ATOMICS], ignored = 0;
    atomic_int pending = 2 * ATOMICS;
    handle_t *key = (handle_t *) counters[TARGET].handle;
    for (int i = 0; i < ATOMICS; i++) {
        while (must_retry(btl->btl_atomic_fop(
            btl, endpoints[TARGET], &fetched[i], counters[TARGET].address, NULL, key,
            MCA_BTL_ATOMIC_ADD, 1, 0, MCA_BTL_NO_ORDER, count_down, &pending, NULL))) {
        }
        while (must_retry(btl->btl_atomic_cswap(btl, endpoints[TARGET], &ignored,
                                                counters[TARGET].address, NULL, key, UINT64_MAX, 0,
                                                0, MCA_BTL_NO_ORDER, count_down, &pending, NULL))) {
        }
    }
    flush(TARGET, &pending);
    for (int i = 0; i < ATOMICS; i++) {
        CHECK(fetched[i] < (uint64_t) THREADS * ATOMICS && times_fetched[fetched[i]]++ == 0);
    }
    return unused;
}

static void threads(void)
{
    uint64_t *counter = (uint64_t *) map(sizeof *counter);
    handle_t *handle = expose(counter, sizeof *counter, counters);
    pthread_t ids[THREADS];
    for (int i = 0; i < THREADS && rank == ORIGIN; i++) {
        CHECK(pthread_create(&ids[i], NULL, add_many, NULL) == 0);
    }
    for (int i = 0; i < THREADS && rank == ORIGIN; i++) {
        pthread_join(ids[i], NULL);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(rank == ORIGIN || *counter == (uint64_t) THREADS * ATOMICS);
    btl->btl_deregister_mem(btl, handle);
}

/* The target stays out of MPI until the origin has flushed another endpoint, its own. */
static void absent(void)
{
    char path[64] = "/tmp/oriel-absent-XXXXXX";
    CHECK(rank != TARGET || close(mkstemp(path)) == 0);
    MPI_Bcast(path, sizeof path, MPI_CHAR, TARGET, MPI_COMM_WORLD);
    char *memory = map(2);
    memory[1] = 7;
    remote_t remotes[2];
    handle_t *handle = expose(memory, 2, remotes);
    if (rank == ORIGIN) {
        atomic_int to_target = 0, to_self = 0;
        usleep(100000);
        start_put(memory + 1, handle, 1, TARGET, remotes, &to_target);
        start_put(memory + 1, handle, 1, ORIGIN, remotes, &to_self);
        flush(ORIGIN, &to_self);
        CHECK(memory[0] == 7 && unlink(path) == 0);
        flush(TARGET, &to_target);
    }
    for (int waits = 0; access(path, F_OK) == 0; waits++) {
        CHECK(waits < 3000 || unlink(path) != 0);
        usleep(10000);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(memory[0] == 7);
    btl->btl_deregister_mem(btl, handle);
}

/* By system call, which no hook in libc sees. */
static void remap(void)
{
    char *memory = map(BYTES);
    for (char round = 1; round <= 3; round++) {
        put_and_check(memory, round);
        CHECK(syscall(SYS_munmap, memory, BYTES) == 0);
        CHECK(syscall(SYS_mmap, memory, BYTES, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0)
              == (long) memory);
    }
}

/* More than ulimit -l in turn, and then at once. */
static void evict(void)
{
    uint64_t limit = oriel_pin_limit();
    CHECK(limit < 100 * (uint64_t) BYTES);
    for (uint64_t i = 0; i <= limit / BYTES; i++) {
        put_and_check(map(BYTES), (char) (i + 1));
    }
    CHECK(try_register(map(limit), limit, MCA_BTL_REG_FLAG_ACCESS_ANY) == NULL && errno == ENOMEM);
    put_and_check(map(BYTES), 1);
}

/* The refusal must cost the cache nothing. */
static void read_only(void)
{
    put_and_check(map(BYTES), 1);
    char *memory = map(4096);
    CHECK(mprotect(memory, 4096, PROT_READ) == 0);
    uint64_t pinned = oriel_pinned_bytes();
    CHECK(try_register(memory, 4096, MCA_BTL_REG_FLAG_REMOTE_READ) == NULL && errno == EFAULT);
    CHECK(oriel_pinned_bytes() >= pinned);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } parts[] = {{"threads", threads},
                 {"absent", absent},
                 {"remap", remap},
                 {"evict", evict},
                 {"read_only", read_only}};
    int provided = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    find_btl();
    for (int word = 1; word < argc; word++) {
        size_t i = 0;
        while (strcmp(parts[i].name, argv[word]) != 0) {
            CHECK(++i < sizeof parts / sizeof *parts);
        }
        parts[i].run();
        if (rank == ORIGIN) {
            printf("%s passed\n", argv[word]);
            fflush(stdout);
        }
    }
    return MPI_Finalize();
}
