/* Uses its heap and static data as programs do, and checks that they behave as private memory does.
 * Each argument names a check; see shared_heap.sh. */
#include <mpi.h>

#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define CHECK(condition) check(condition, #condition, __LINE__)
#define MIB ((size_t) 1 << 20)
#define COUNT(array) (sizeof(array) / sizeof *(array))

static int rank;
static long initialized[4] = {11, 12, 13, 14};
static long zeroed[32 * MIB];
static long *before_init;

static void check(bool holds, const char *text, int line)
{
    if (!holds) {
        fprintf(stderr, "heap_user.c:%d: rank %d: %s\n", line, rank, text);
        _exit(1);
    }
}

/* Keeps the compiler from reasoning about a block. */
static void *opaque(void *block)
{
    CHECK(block != NULL);
    static _Thread_local void *volatile escaped; /* or clang-tidy sees a leak */
    escaped = block;
    block = escaped;
    __asm__ volatile("" : "+r"(block) : : "memory");
    return block;
}

static void *filled(size_t size, int byte)
{
    return opaque(memset(opaque(malloc(size)), byte, size));
}

static bool is_all(const char *bytes, size_t size, char byte)
{
    return bytes[0] == byte && memcmp(bytes, bytes + 1, size - 1) == 0;
}

/* In files, since pages there take memory whether or not they are mapped. */
static size_t bytes_in_segments(void)
{
    size_t bytes = 0;
    for (int fd = 0; fd < 2048; fd++) {
        struct stat status;
        if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink == 0) {
            bytes += (size_t) status.st_blocks * 512;
        }
    }
    return bytes;
}

static unsigned long direct_operations(MPI_T_pvar_session session, MPI_T_pvar_handle handle)
{
    unsigned long count;
    CHECK(MPI_T_pvar_read(session, handle, &count) == MPI_SUCCESS);
    return count;
}

/* Writes to the last element of the other rank's block, and just past it; prints the route. */
static void reach(const char *name, long *block, size_t size, bool is_dynamic)
{
    MPI_T_pvar_session session;
    MPI_T_pvar_handle handle;
    int index, count;
    CHECK(MPI_T_pvar_get_index("osc_rdma_direct_operations", MPI_T_PVAR_CLASS_COUNTER, &index)
          == MPI_SUCCESS);
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count);

    MPI_Win win;
    MPI_Aint bases[2], base = is_dynamic ? (MPI_Aint) block : 0;
    if (is_dynamic) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
        MPI_Win_attach(win, block, (MPI_Aint) size);
    } else {
        MPI_Win_create(block, (MPI_Aint) size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    }
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Allgather(&base, 1, MPI_AINT, bases, 1, MPI_AINT, MPI_COMM_WORLD);

    long value = (long) size + rank;
    MPI_Aint last = bases[!rank] + (MPI_Aint) (size - sizeof value);
    unsigned long before = direct_operations(session, handle);
    MPI_Win_lock_all(0, win);
    for (int i = 0; i < 20; i++) {
        CHECK(MPI_Put(&value, 1, MPI_LONG, !rank, last, 1, MPI_LONG, win) == MPI_SUCCESS);
    }
    CHECK(MPI_Put(&value, 1, MPI_LONG, !rank, last + 1, 1, MPI_LONG, win) == MPI_ERR_RMA_RANGE);
    MPI_Win_unlock_all(win);
    printf("%s of rank %d: %s\n", name, !rank,
           direct_operations(session, handle) == before + 20 ? "direct" : "private");
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(block[size / sizeof value - 1] == (long) size + !rank);
    MPI_Win_free(&win);
    MPI_T_pvar_session_free(&session);
}

static void reach_block(const char *name, void *block, size_t size)
{
    reach(name, opaque(block), size, true);
    reach(name, block, size, false);
    free(block);
}

static void *allocate_node(void *unused)
{
    (void) unused;
    return opaque(malloc(16));
}

static void windows(void)
{
    void *block;
    pthread_t thread;
    CHECK(initialized[0] == 11 && initialized[2] == 13);
    reach("initialized", initialized, sizeof initialized, false);
    reach("zeroed", zeroed, sizeof zeroed, true);
    reach_block("early", before_init, 64);
    reach_block("node", malloc(16), 16);
    reach_block("calloc", calloc(1000, 8), 8000);
    reach_block("realloc", realloc(malloc(8), 20 * MIB), 20 * MIB);
    CHECK(posix_memalign(&block, 4 * MIB, 9 * MIB) == 0 && (uintptr_t) block % (4 * MIB) == 0);
    reach_block("aligned", block, 9 * MIB);
    CHECK(pthread_create(&thread, NULL, allocate_node, NULL) == 0);
    pthread_join(thread, &block);
    reach_block("thread", block, 16);
    /* Each takes the number of a segment that the other rank had mapped. */
    for (size_t size = 300 * MIB; size < 303 * MIB; size += MIB) {
        reach_block("array", malloc(size), size);
    }
}

static void many_gib(void)
{
    reach_block("array", malloc(5000 * MIB), 5000 * MIB);
}

static void node(void)
{
    reach_block("node", malloc(16), 16);
}

static void wait_for(pid_t child)
{
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

static void fork_once(void)
{
    size_t sizes[] = {16, 100000, 9 * MIB, MIB};
    char *blocks[] = {filled(sizes[0], 1), filled(sizes[1], 1), filled(sizes[2], 1),
                      memset(zeroed, 1, sizes[3])};
    int go[2];
    CHECK(pipe(go) == 0);
    pid_t child = fork();
    for (size_t i = 0; child != 0 && i < COUNT(blocks); i++) {
        memset(opaque(blocks[i]), 2, sizes[i]);
    }
    if (child == 0) {
        CHECK(read(go[0], &(char){0}, 1) == 1);
        for (size_t i = 0; i < COUNT(blocks); i++) {
            CHECK(is_all(blocks[i], sizes[i], 1));
            memset(opaque(blocks[i]), 3, sizes[i]);
            free(filled(4 * sizes[i], 4));
        }
        free(blocks[2]);
        if ((child = fork()) == 0) {
            _exit(!is_all(blocks[1], sizes[1], 3));
        }
        wait_for(child);
        malloc_trim(0);
        _exit(0);
    }
    CHECK(write(go[1], "", 1) == 1);
    wait_for(child);
    for (size_t i = 0; i < COUNT(blocks); i++) {
        CHECK(is_all(opaque(blocks[i]), sizes[i], 2));
        free(i < 3 ? blocks[i] : NULL);
    }
    close(go[0]);
    close(go[1]);
}

static _Atomic bool stops;

static void *churn(void *unused)
{
    for (size_t i = 0; !stops; i++) {
        size_t size = i % 5000 == 0 ? 8 * MIB : 1 + i * 37 % 3000;
        char *block = filled(size, (char) i);
        CHECK(is_all(block, size, (char) i));
        free(block);
    }
    return unused;
}

static void *fork_in_thread(void *unused)
{
    fork_once();
    return unused;
}

static void forks(void)
{
    pthread_t threads[2];
    CHECK(pthread_create(&threads[0], NULL, churn, NULL) == 0);
    fork_once();

    ucontext_t here, coroutine;
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = malloc(MIB), .ss_size = MIB};
    coroutine.uc_link = &here;
    makecontext(&coroutine, fork_once, 0);
    swapcontext(&here, &coroutine);

    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    CHECK(pthread_attr_setstack(&attributes, coroutine.uc_stack.ss_sp, MIB) == 0);
    CHECK(pthread_create(&threads[1], &attributes, fork_in_thread, NULL) == 0);
    pthread_join(threads[1], NULL);
    stops = true;
    pthread_join(threads[0], NULL);
    free(coroutine.uc_stack.ss_sp);
}

static void protections(void)
{
    size_t page = (size_t) getpagesize();
    char *guard = memset(opaque(valloc(page)), 5, page);
    int ends[2];
    CHECK(mprotect(guard, page, PROT_NONE) == 0 && pipe(ends) == 0);
    pid_t child = fork();
    if (child == 0) {
        CHECK(write(ends[1], guard, 1) == -1 && errno == EFAULT);
        _exit(mprotect(guard, page, PROT_READ) != 0 || !is_all(guard, page, 5));
    }
    wait_for(child);
    CHECK(mprotect(guard, page, PROT_READ | PROT_WRITE) == 0);
    CHECK(madvise(guard, page, MADV_DONTNEED) == 0 && is_all(guard, page, 0));
    free(guard);
}

static void closed_files(void)
{
    for (int fd = 512; fd < 1024; fd++) {
        close(fd);
    }
    fork_once();
}

static void memory(void)
{
    size_t before = bytes_in_segments();
    CHECK(before < 64 * MIB);
    char *sparse = opaque(calloc(1, 1024 * MIB));
    sparse[1000 * MIB] = 7;
    sparse = opaque(realloc(sparse, 2048 * MIB));
    CHECK(sparse[1000 * MIB] == 7 && bytes_in_segments() < before + 8 * MIB);
    free(sparse);

    for (size_t size = 200; size <= 200 * MIB; size *= 1024) {
        size_t count = 200 * MIB / size;
        void **blocks = opaque(calloc(count, sizeof *blocks));
        for (size_t i = 0; i < count; i++) {
            blocks[i] = filled(size, 1);
        }
        CHECK(bytes_in_segments() > 190 * MIB);
        for (size_t i = 0; i < count; i++) {
            free(blocks[i]);
        }
        free(blocks);
        CHECK(bytes_in_segments() < before + 80 * MIB);
    }
    for (size_t size = 8; size <= 32 * MIB; size *= 4) {
        free(filled(size, 1));
        free(filled(size, 1));
        char *block = opaque(calloc(1, size));
        CHECK((uintptr_t) block % 16 == 0 && is_all(block, size, 0));
        free(block);
    }
    CHECK(malloc(SIZE_MAX / 4) == NULL && errno == ENOMEM);
}

/* Blocks too large to keep. One that follows two full ones may be filled, but the next is not. */
static void habits(void)
{
    const size_t size = 270 * MIB;
    free(filled(size, 1));
    free(filled(size, 1));
    size_t before = bytes_in_segments();
    char *block = opaque(calloc(1, size));
    CHECK(is_all(block, 8 * MIB, 0));
    free(block);
    block = opaque(malloc(size));
    CHECK(bytes_in_segments() < before + 8 * MIB);
    free(block);
}

static void address_space(void)
{
    char line[64];
    FILE *sizes = fopen("/proc/self/statm", "re");
    CHECK(sizes != NULL && fgets(line, sizeof line, sizes) != NULL && fclose(sizes) == 0);
    struct rlimit before, limit;
    getrlimit(RLIMIT_AS, &before);
    limit = (struct rlimit){strtoul(line, NULL, 10) * getpagesize() + 1024 * MIB, before.rlim_max};
    CHECK(setrlimit(RLIMIT_AS, &limit) == 0);
    for (size_t size = 700 * MIB; size < 900 * MIB; size += 64 * MIB) {
        void *block = opaque(malloc(size));
        CHECK(malloc(size) == NULL && errno == ENOMEM);
        fork_once();
        free(block);
    }
    setrlimit(RLIMIT_AS, &before);
}

/* Too many large blocks for a segment each, and then too little room in a file for any. */
static void scarcity(void)
{
    void *blocks[300];
    for (size_t i = 0; i < COUNT(blocks); i++) {
        blocks[i] = opaque(malloc(8 * MIB));
    }
    reach("last", blocks[COUNT(blocks) - 1], 8 * MIB, true);
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000 * MIB, 1000 * MIB}) == 0);
    reach_block("beyond", malloc(2000 * MIB), 2000 * MIB);
}

static void children(void)
{
    /* NOLINTNEXTLINE(cert-env33-c): that is the check. */
    CHECK(system("echo \"preloads: ${LD_PRELOAD-none}\"; ! grep shared_heap /proc/self/maps") == 0);
    char command[64];
    (void) snprintf(command, sizeof command, "! grep shared_heap /proc/%d/maps", (int) getppid());
    CHECK(system(command) == 0); /* NOLINT(cert-env33-c) */
}

static void crash(void)
{
    before_init[0] = 4711;
    initialized[0] = 4712;
    opaque(before_init);
    abort();
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } checks[] = {{"windows", windows},
                  {"many-gib", many_gib},
                  {"habits", habits},
                  {"node", node},
                  {"forks", forks},
                  {"memory", memory},
                  {"protections", protections},
                  {"scarcity", scarcity},
                  {"closed-files", closed_files},
                  {"children", children},
                  {"address-space", address_space}};
    before_init = malloc(64);
    if (argc == 2 && strcmp(argv[1], "crash") == 0) {
        crash();
    }
    int level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
    MPI_T_init_thread(level, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    setlinebuf(stdout);
    for (int i = 1; i < argc; i++) {
        size_t found = 0;
        while (strcmp(checks[found].name, argv[i]) != 0) {
            CHECK(++found < COUNT(checks));
        }
        checks[found].run();
    }
    MPI_T_finalize();
    return MPI_Finalize();
}
