// Private memory takes the direct route by XPMEM: the real one where there is /dev/xpmem, or else a
// stand-in. With "older", the kernel cannot be asked about a single mapping, as before Linux 6.11.
// run: ranks=2 routes=direct mca=osc_base_verbose=40 stderr=are offered by XPMEM
// run: ranks=2 routes=direct args=older
// run: ranks=2 routes=direct args=limit mca=osc_rdma_xpmem_limit=2 mca=osc_rdma_report=1 stderr=raise osc_rdma_xpmem_limit
// run: ranks=2 routes=direct args=threads
// run: ranks=4 routes=direct args=unequal mca=osc_base_verbose=20 stderr=XPMEM is not used
#include "support/errors.h"
#include "support/process.h"
#include "support/route.h"
#include "support/threads.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WORDS = 8, BYTES = WORDS * sizeof(int64_t), PAGE = 4096, THREADS = 3 };
enum { APART = 64 << 20 }; /* too far to share an attachment */

static long variable(const char *name, int class)
{
    MPI_T_pvar_session session;
    MPI_T_pvar_handle handle;
    unsigned long value;
    int index, count;
    EXPECT(MPI_T_pvar_get_index(name, class, &index), MPI_SUCCESS);
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count);
    EXPECT(MPI_T_pvar_read(session, handle, &value), MPI_SUCCESS);
    MPI_T_pvar_handle_free(session, &handle);
    MPI_T_pvar_session_free(&session);
    return (long) value;
}

static long attachments(void)
{
    return variable("osc_rdma_xpmem_attachments", MPI_T_PVAR_CLASS_LEVEL);
}

/* Collective. */
static void await_attachments(long count)
{
    MPI_Barrier(MPI_COMM_WORLD);
    for (double end = MPI_Wtime() + 30; attachments() != count && MPI_Wtime() < end;) {
        MPI_Iprobe(next, 0, MPI_COMM_WORLD, &(int){0}, MPI_STATUS_IGNORE);
    }
    EXPECT(attachments(), count);
    MPI_Barrier(MPI_COMM_WORLD);
}

static char *map(void *address, size_t bytes, int flags)
{
    flags |= MAP_ANONYMOUS | MAP_NORESERVE | (address != NULL ? MAP_FIXED : 0);
    char *memory = mmap(address, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
    EXPECT(memory != MAP_FAILED, true);
    return memory;
}

/* Collective: the address of the next rank's. */
static MPI_Aint attach(MPI_Win win, const void *memory, size_t bytes)
{
    MPI_Aint mine = address_of(memory), theirs;
    MPI_Win_attach(win, (void *) memory, (MPI_Aint) bytes);
    MPI_Sendrecv(&mine, 1, MPI_AINT, prev, 0, &theirs, 1, MPI_AINT, next, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    return theirs;
}

/* Collective: each kind of operation on the next rank's words. Returns whether all were direct. */
static bool goes_direct(MPI_Win win, int64_t *own, MPI_Aint theirs)
{
    enum { OPERATIONS = 5 };
    const int64_t values[WORDS] = {1, 2, 3, 4, 5, 6, 7, rank};
    int64_t got[WORDS], fetched, swapped;
    for (int i = 0; i < WORDS; i++) {
        own[i] = 100 * rank + i;
    }
    settle(win);
    long before = counter_read(DIRECT_OPERATIONS);
    MPI_Get(got, WORDS, WORD, next, theirs, WORDS, WORD, win);
    MPI_Win_flush(next, win);
    MPI_Put(values, WORDS, WORD, next, theirs, WORDS, WORD, win);
    MPI_Win_flush(next, win);
    MPI_Accumulate(values, WORDS, WORD, next, theirs, WORDS, WORD, MPI_SUM, win);
    MPI_Fetch_and_op(&values[4], &fetched, WORD, next, theirs, MPI_SUM, win);
    MPI_Compare_and_swap(&values[2], &values[6], &swapped, WORD, next, theirs, win);
    long direct = counter_read(DIRECT_OPERATIONS) - before;
    settle(win);
    EXPECT(got[WORDS - 1], 100 * next + WORDS - 1);
    EXPECT(fetched, 2);
    EXPECT(swapped, 7);
    EXPECT_BYTES(own, ((int64_t[]){3, 4, 6, 8, 10, 12, 14, 2 * prev}), BYTES);
    EXPECT(direct == 0 || direct == OPERATIONS, true);
    return direct == OPERATIONS;
}

static bool goes_direct_when_attached(MPI_Win win, void *memory)
{
    bool is_direct = goes_direct(win, memory, attach(win, memory, BYTES));
    MPI_Win_detach(win, memory);
    return is_direct;
}

static void any_private_memory(void)
{
    static int64_t in_data[WORDS] = {1};
    static _Thread_local int64_t of_thread[WORDS];
    int64_t on_stack[WORDS];
    char *mapped = map(NULL, 2 * PAGE, MAP_PRIVATE);
    void *kinds[] = {allocate(BYTES), in_data, of_thread, on_stack, mapped + PAGE - BYTES / 2};
    EXPECT(madvise(mapped, PAGE, MADV_DONTDUMP), 0); /* makes two mappings of it */
    for (int i = 0; i < LENGTH(kinds); i++) {
        describe("memory of kind %d", i);
        MPI_Win win = open_dynamic();
        EXPECT(goes_direct_when_attached(win, kinds[i]), true);
        close_window(&win);

        MPI_Win_create(kinds[i], BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
        errors_catch(win);
        MPI_Win_lock_all(0, win);
        EXPECT(goes_direct(win, kinds[i], 0), true);
        EXPECT_ERROR(MPI_Put("", 1, MPI_BYTE, next, BYTES, 1, MPI_BYTE, win), MPI_ERR_RMA_RANGE);
        EXPECT(attachments(), 1);
        close_window(&win);
        EXPECT(attachments(), 0);
    }
    free(kinds[0]);
}

/* Each is first private and writable, and mapped as such. */
static void other_memory(void)
{
    char *memory = map(NULL, 3 * PAGE, MAP_PRIVATE), byte = 0;
    MPI_Win win = open_dynamic();
    EXPECT(goes_direct_when_attached(win, memory), true);

    describe("read-only memory");
    memory[PAGE] = 42;
    EXPECT(mprotect(memory + PAGE, PAGE, PROT_READ), 0);
    MPI_Aint theirs = attach(win, memory, 3 * PAGE);
    long before = counter_read(DIRECT_OPERATIONS);
    MPI_Get(&byte, 1, MPI_BYTE, next, theirs + PAGE, 1, MPI_BYTE, win);
    settle(win);
    EXPECT(byte, 42);
    EXPECT(counter_read(DIRECT_OPERATIONS), before);
    MPI_Win_detach(win, memory);

    describe("a shared mapping");
    EXPECT(goes_direct_when_attached(win, map(memory, PAGE, MAP_SHARED)), false);
    close_window(&win);
}

static void lifetimes(void)
{
    describe("neighbours share an attachment, which goes with the last");
    char *memory = map(NULL, APART + PAGE, MAP_PRIVATE);
    MPI_Win win = open_dynamic();
    errors_catch(win);
    void *first = memory, *second = memory + BYTES, *far = memory + APART;
    MPI_Aint theirs = attach(win, first, BYTES);
    EXPECT(goes_direct(win, first, theirs), true);
    EXPECT(goes_direct(win, second, attach(win, second, BYTES)), true);
    EXPECT(goes_direct(win, far, attach(win, far, BYTES)), true);
    await_attachments(2);
    MPI_Win_detach(win, first);
    MPI_Win_detach(win, far);
    await_attachments(1);
    EXPECT_ERROR(MPI_Put("", 1, MPI_BYTE, next, theirs, 1, MPI_BYTE, win), MPI_ERR_RMA_RANGE);
    EXPECT(goes_direct(win, second, theirs + BYTES), true);

    describe("new memory at the same address");
    MPI_Win_detach(win, second);
    map(memory, PAGE, MAP_PRIVATE);
    EXPECT(goes_direct_when_attached(win, second), true);
    await_attachments(0);
    close_window(&win);
}

/* The child keeps what it had, and the parent's pages stay the ones that are reached. */
static void forked_child(void)
{
    describe("a fork");
    int64_t *words = (int64_t *) map(NULL, PAGE, MAP_PRIVATE);
    int ends[2], status;
    MPI_Win win = open_dynamic();
    MPI_Aint theirs = attach(win, words, BYTES);
    EXPECT(goes_direct(win, words, theirs), true);
    words[0] = -1;
    EXPECT(pipe(ends), 0);
    pid_t child = fork();
    if (child == 0) {
        _exit(read(ends[0], &status, 1) == 1 && words[0] == -1 ? 0 : 1);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Put(&(int64_t){5}, 1, WORD, next, theirs, 1, WORD, win);
    settle(win);
    EXPECT(words[0], 5);
    EXPECT(write(ends[1], "", 1), 1);
    EXPECT(waitpid(child, &status, 0), child);
    EXPECT(status, 0);
    EXPECT(goes_direct(win, words, theirs), true);
    close_window(&win);
}

static void limit(void)
{
    enum { LIMIT = 2, REGIONS = 8 };
    char *memory = map(NULL, (size_t) REGIONS * APART, MAP_PRIVATE);
    MPI_Aint theirs[REGIONS];
    MPI_Win win = open_dynamic();
    for (int i = 0; i < REGIONS; i++) {
        void *region = memory + (size_t) i * APART;
        theirs[i] = attach(win, region, BYTES);
        EXPECT(goes_direct(win, region, theirs[i]), i < LIMIT);
    }
    await_attachments(LIMIT);
    MPI_Win_detach(win, memory);
    await_attachments(LIMIT - 1);
    describe("a region keeps its route, and a new one takes the room");
    for (int i = 1; i < REGIONS; i++) {
        EXPECT(goes_direct(win, (void *) (memory + (size_t) i * APART), theirs[i]), i < LIMIT);
    }
    EXPECT(goes_direct_when_attached(win, memory), true);
    close_window(&win);
}

static MPI_Win shared_win;
static MPI_Aint shared_base;
static _Atomic bool has_churned;
static int64_t additions[THREADS];

/* Thread 0 has attachments come and go, while the others keep using theirs. */
static void add_or_churn(int thread)
{
    enum { ROUNDS = 20 };
    if (thread == 0) {
        char *memory = map(NULL, 2 * (size_t) APART, MAP_PRIVATE);
        for (int round = 0; round < ROUNDS; round++) {
            MPI_Aint theirs = attach(shared_win, memory + APART, BYTES);
            MPI_Accumulate(&(int64_t){1}, 1, WORD, next, theirs, 1, WORD, MPI_SUM, shared_win);
            settle(shared_win);
            EXPECT(*(int64_t *) (memory + APART), round + 1);
            MPI_Win_detach(shared_win, memory + APART);
            await_attachments(1);
        }
        has_churned = true;
    }
    while (!has_churned) {
        int64_t old;
        MPI_Fetch_and_op(&(int64_t){1}, &old, WORD, next, shared_base + thread * PAGE, MPI_SUM,
                         shared_win);
        MPI_Win_flush(next, shared_win);
        EXPECT(old, additions[thread]++);
        usleep(100);
    }
}

static void threads(void)
{
    shared_win = open_dynamic();
    char *memory = map(NULL, THREADS * PAGE, MAP_PRIVATE);
    shared_base = attach(shared_win, memory, THREADS * PAGE);
    EXPECT(goes_direct(shared_win, (int64_t *) memory, shared_base), true);
    in_threads(THREADS, add_or_churn);
    EXPECT(counter_read(MAILBOX_OPERATIONS), 0);
    close_window(&shared_win);
}

/* Ranks 0 and 1 have it, 2 has turned it off, and 3 may not spend its address space. */
static void unequal(void)
{
    int64_t words[WORDS];
    MPI_Win win = open_dynamic();
    EXPECT(goes_direct_when_attached(win, words), rank == 0);
    close_window(&win);
}

static void load_library(void)
{
    char program[PATH_MAX] = "", path[PATH_MAX + NAME_MAX];
    AT_LEAST(readlink("/proc/self/exe", program, sizeof program - 1), 1);
    snprintf(path, sizeof path, "%s/../xpmem/libxpmem.so.0", dirname(program));
    if (access("/dev/xpmem", F_OK) != 0 && dlopen(path, RTLD_NOW) == NULL) {
        fail("%s", dlerror());
    }
}

static bool can_run(void)
{
#ifdef __x86_64__
    return true;
#else
    return access("/dev/xpmem", F_OK) == 0;
#endif
}

int main(int argc, char **argv)
{
    /* Without random addresses, the stack lies at the very end of the address space. */
    if (argc == 1 && !(personality(0xffffffff) & ADDR_NO_RANDOMIZE)
        && personality(ADDR_NO_RANDOMIZE) != -1) {
        execv("/proc/self/exe", argv);
    }
    const char *name = argc > 1 ? argv[1] : "", *world_rank = getenv("OMPI_COMM_WORLD_RANK");
    setenv("OMPI_MCA_osc_rdma_xpmem", world_rank && strcmp(world_rank, "2") == 0 ? "0" : "1", 1);
    start(argc, argv, strcmp(name, "threads") == 0 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    skip_unless(can_run(), "the stand-in needs x86-64");
    load_library();
    if (rank == 3) {
        set_limit(RLIMIT_AS, UINT64_C(1) << 46);
    }
    if (argc == 1 || part("older")) {
        /* The real library needs that call. */
        skip_unless(argc == 1 || (access("/dev/xpmem", F_OK) != 0 && refuse_call(SYS_ioctl) == 0),
                    "cannot refuse ioctl");
        any_private_memory();
        other_memory();
        lifetimes();
        forked_child();
    } else if (part("limit")) {
        limit();
    } else if (part("threads")) {
        threads();
    } else if (part("unequal")) {
        unequal();
    }
    return finish();
}
