/* What only a real verbs stack shows of windows. Two ranks on two hosts; rank 0 is the target. The
 * arguments name the parts, and test/tools/verbs_memory.sh has what each needs. Some also run on
 * btl ucp, from test/ucp/on_verbs. */
#include "support/route.h"
#include "support/verbs.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { KIB = 1 << 10, MIB = 1 << 20, MTU = 4 * KIB, ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS };

static MPI_Win win;
static size_t moved; /* bytes that the part at hand has sent by RDMA */

static long pinned_kib(void)
{
    char line[256];
    long kib = -1;
    FILE *file = fopen("/proc/self/status", "r");
    while (file != NULL && fgets(line, sizeof line, file) != NULL) {
        kib = strncmp(line, "VmPin:", 6) == 0 ? strtol(line + 6, NULL, 10) : kib;
    }
    EXPECT(file != NULL && fclose(file) == 0 && kib >= 0, true);
    return kib;
}

static char *map(void *at, size_t bytes)
{
    char *memory = mmap(at, bytes, PROT_READ | PROT_WRITE, ANONYMOUS | (at ? MAP_FIXED : 0), -1, 0);
    EXPECT(memory != MAP_FAILED, true);
    return memory;
}

static void expect_samples(const char *memory, size_t bytes, char value)
{
    for (size_t i = 0; i < bytes; i += 512) {
        EXPECT(memory[i], value);
    }
}

static MPI_Aint attach(void *memory, size_t bytes)
{
    if (rank == 0) {
        MPI_Win_attach(win, memory, (MPI_Aint) bytes);
    }
    return address_on(0, memory);
}

static void detach(void *memory)
{
    if (rank == 0) {
        MPI_Win_detach(win, memory);
    }
}

/* Rank 1 gets rank 0's `memory` into its own, and puts it back changed. */
static void exchange(char *memory, size_t bytes, char value)
{
    memset(memory, rank == 0 ? value : 0, bytes);
    MPI_Aint base = attach(memory, bytes);
    if (rank == 1) {
        MPI_Get(memory, (int) bytes, MPI_BYTE, 0, base, (int) bytes, MPI_BYTE, win);
        MPI_Win_flush(0, win);
        expect_samples(memory, bytes, value);
        memset(memory, value + 1, bytes);
        MPI_Put(memory, (int) bytes, MPI_BYTE, 0, base, (int) bytes, MPI_BYTE, win);
    }
    settle(win);
    expect_samples(memory, bytes, (char) (value + 1));
    detach(memory);
    moved += 2 * bytes;
}

static bool has_service_thread(void)
{
    bool found = false;
    DIR *threads = opendir("/proc/self/task");
    for (struct dirent *entry; threads != NULL && (entry = readdir(threads)) != NULL;) {
        char path[300], name[16] = "";
        snprintf(path, sizeof path, "%s/comm", entry->d_name);
        int fd = openat(dirfd(threads), path, O_RDONLY);
        found |= read(fd, name, sizeof name - 1) > 0 && strcmp(name, "oriel-verbs\n") == 0;
        close(fd);
    }
    EXPECT(threads != NULL && closedir(threads) == 0, true);
    return found;
}

/* Neither messages nor a window within a node start the BTL. This part must come first. */
static void idle(void)
{
    int64_t *word;
    MPI_Win own;
    char *message = allocate(MIB);
    long packets = verbs_packets();
    MPI_Sendrecv_replace(message, MIB, MPI_BYTE, next, 0, prev, 0, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
    MPI_Win_allocate(8, 8, MPI_INFO_NULL, MPI_COMM_SELF, &word, &own);
    EXPECT(pinned_kib(), 0);
    EXPECT(has_service_thread(), false);
    EXPECT(verbs_packets(), packets);
    MPI_Win_free(&own);
    free(message);
}

static void access_in_every_way(MPI_Aint base)
{
    enum { WORDS = 4096 };
    static int64_t local[WORDS];
    int64_t one = 1, two = 2, old = -1;
    MPI_Aint data = base + 2 * (MPI_Aint) sizeof one, counter = base + (MPI_Aint) sizeof one;
    for (int i = 0; i < WORDS; i++) {
        local[i] = i;
    }
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    MPI_Put(local, WORDS, WORD, 0, data, WORDS, WORD, win);
    MPI_Win_flush(0, win);
    MPI_Accumulate(local, WORDS, WORD, 0, data, WORDS, WORD, MPI_SUM, win);
    MPI_Fetch_and_op(&one, &old, WORD, 0, counter, MPI_SUM, win);
    MPI_Win_flush(0, win);
    EXPECT(old, 0);
    MPI_Compare_and_swap(&two, &one, &old, WORD, 0, counter, win);
    MPI_Get(local, WORDS, WORD, 0, data, WORDS, WORD, win);
    MPI_Win_unlock(0, win);
    EXPECT(old, 1);
    EXPECT(local[WORDS - 1], 2 * (WORDS - 1));
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
    MPI_Put(&one, 1, WORD, 0, base, 1, WORD, win);
    MPI_Win_unlock(0, win);
    moved += 3 * sizeof local;
}

/* The target leaves MPI before the first access, and returns only when it sees the last. */
static void serve_while_computing(volatile int64_t *words, MPI_Aint base)
{
    char sign[256];
    snprintf(sign, sizeof sign, "%s/computing", getenv("TMPDIR"));
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        EXPECT(close(creat(sign, 0600)), 0);
        while (words[0] == 0) {
            usleep(1000);
        }
        EXPECT(words[1], 2);
    } else {
        while (unlink(sign) != 0) {
            usleep(1000);
        }
        access_in_every_way(base);
    }
}

static void computing(void)
{
    enum { BYTES = 64 * KIB };
    int64_t *words = allocate(BYTES);
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    EXPECT(has_service_thread(), true);
    serve_while_computing(words, attach(words, BYTES));
    MPI_Win_free(&win);
    free(words);

    MPI_Win_allocate(BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &words, &win);
    memset(words, 0, BYTES);
    serve_while_computing(words, 0);
    MPI_Win_free(&win);
}

enum way { MUNMAP, FIXED, MADVISE, FREE, FREE_MEM, SYSTEM_CALL };
enum { REMAPPED = 256 * KIB, PAST_RETENTION = 160 * MIB };

/* Gives the pages back and has new ones, where possible at the same address. */
static char *renew(enum way way, char *memory)
{
    switch (way) {
    case MUNMAP:
        EXPECT(munmap(memory, REMAPPED), 0);
        return map(memory, REMAPPED);
    case FIXED:
        return map(memory, REMAPPED);
    case MADVISE:
        EXPECT(madvise(memory, REMAPPED, MADV_DONTNEED), 0);
        return memory;
    case FREE:
        free(memory);
        return allocate(PAST_RETENTION);
    case FREE_MEM:
        MPI_Free_mem(memory);
        MPI_Alloc_mem(PAST_RETENTION, MPI_INFO_NULL, &memory);
        return memory;
    default:
        EXPECT(syscall(SYS_munmap, memory, REMAPPED), 0);
        return (char *) syscall(SYS_mmap, memory, REMAPPED, PROT_READ | PROT_WRITE,
                                ANONYMOUS | MAP_FIXED, -1, 0);
    }
}

static void remap_up_to(enum way last)
{
    for (enum way way = MUNMAP; way <= last; way++) {
        describe("way %d", way);
        char *memory = way == FREE ? allocate(PAST_RETENTION) : map(NULL, REMAPPED);
        if (way == FREE_MEM) {
            MPI_Alloc_mem(PAST_RETENTION, MPI_INFO_NULL, &memory);
        }
        for (char value = 1; value < 30; value += 10) {
            exchange(memory, REMAPPED, value);
            memory = renew(way, memory);
        }
    }
}

static void remap(void)
{
    remap_up_to(FREE_MEM);
}

static void raw_remap(void)
{
    remap_up_to(SYSTEM_CALL);
}

/* For a PML with a registration cache of its own, which must still hear of releases. */
static void sends(void)
{
    char *memory = map(NULL, MIB);
    for (char value = 1; value <= 3; value++) {
        memset(memory, rank == 0 ? value : 0, MIB);
        MPI_Bcast(memory, MIB, MPI_BYTE, 0, MPI_COMM_WORLD);
        expect_samples(memory, MIB, value);
        EXPECT(munmap(memory, MIB), 0);
        map(memory, MIB);
        moved += MIB;
    }
}

/* The parent writes to attached pages while a child shares them, and the device must follow. */
static void forked(void)
{
    enum { BYTES = 64 * KIB };
    int gate[2], status = -1;
    char *memory = map(NULL, BYTES), *local = map(NULL, BYTES);
    memset(memory, 1, BYTES);
    MPI_Aint base = attach(memory, BYTES);
    EXPECT(pipe(gate), 0);
    pid_t child = fork();
    if (child == 0) {
        _exit(read(gate[0], local, 1) == 1 && memory[0] == 1 ? 0 : 1);
    }
    memset(memory, 2, BYTES);
    settle(win);
    if (rank == 1) {
        MPI_Get(local, BYTES, MPI_BYTE, 0, base, BYTES, MPI_BYTE, win);
        MPI_Win_flush(0, win);
        expect_samples(local, BYTES, 2);
    }
    settle(win);
    EXPECT(write(gate[1], "", 1), 1);
    EXPECT(waitpid(child, &status, 0) == child && status == 0, true);
    detach(memory);
    moved += BYTES;
    exchange(memory, BYTES, 3);
}

/* Three times the limit in all, one buffer at a time. */
static void evict(void)
{
    struct rlimit limit;
    EXPECT(getrlimit(RLIMIT_MEMLOCK, &limit), 0);
    AT_MOST(limit.rlim_cur / MIB, 32);
    int limit_mib = (int) (limit.rlim_cur / MIB);
    struct verbs_counter evictions = verbs_counter_open("rcache_oriel_evictions");
    for (int i = 0; i < 3 * limit_mib; i++) {
        exchange(map(NULL, MIB), MIB, (char) i);
        AT_MOST(pinned_kib(), (limit_mib - 1) * KIB);
    }
    /* On UCX 1.13 an origin copies, and registers nothing. */
    AT_LEAST(verbs_counter_close(&evictions), rank == 0 || route_is_verbs() ? 2 * limit_mib : 0);
}

/* Rounded to chunks of 2 MiB, these blocks would leave no room for the buffer. */
static void pool(void)
{
    enum { BLOCKS = 3, SMALL = 4 * KIB, LARGE = 3000 * KIB };
    char *blocks[BLOCKS];
    for (int i = 0; i < BLOCKS; i++) {
        MPI_Alloc_mem(LARGE, MPI_INFO_NULL, &blocks[i]);
        attach(blocks[i] + LARGE - SMALL, SMALL);
    }
    exchange(blocks[0], LARGE - SMALL, 1);
    exchange(map(NULL, 5 * MIB), 5 * MIB, 2);
    for (int i = 0; i < BLOCKS; i++) {
        detach(blocks[i] + LARGE - SMALL);
        MPI_Free_mem(blocks[i]);
    }
}

/* A constant buffer of twice the limit, put piece by piece. */
static void read_only_origin(void)
{
    enum { PIECE = 256 * KIB, BYTES = 16 * MIB };
    char *memory = map(NULL, BYTES);
    MPI_Aint base = attach(memory, PIECE);
    if (rank == 1) {
        memset(memory, 1, BYTES);
        EXPECT(mprotect(memory, BYTES, PROT_READ), 0);
        for (size_t done = 0; done < BYTES; done += PIECE) {
            MPI_Put(memory + done, PIECE, MPI_BYTE, 0, base, PIECE, MPI_BYTE, win);
        }
    }
    settle(win);
    expect_samples(memory, PIECE, 1);
    detach(memory);
    moved += BYTES;
}

/* The refusal of write access must not cost the cache its contents, at a target or at an origin.
 * UCX pins only for writing, so on btl ucp the get goes by messages. */
static void read_only_target(void)
{
    enum { BYTES = 256 * KIB };
    route_may_fall_back = !route_is_verbs();
    exchange(map(NULL, BYTES), BYTES, 1);
    struct verbs_counter evictions = verbs_counter_open("rcache_oriel_evictions");
    char *memory = map(NULL, BYTES);
    if (rank == 0) {
        memset(memory, 7, BYTES);
        EXPECT(mprotect(memory, BYTES, PROT_READ), 0);
    }
    MPI_Aint base = attach(memory, BYTES);
    if (rank == 1) {
        MPI_Get(memory, BYTES, MPI_BYTE, 0, base, BYTES, MPI_BYTE, win);
    }
    settle(win);
    expect_samples(memory, BYTES, 7);
    detach(memory);
    moved += route_is_verbs() ? BYTES : 0;

    char *writable = map(NULL, BYTES);
    base = attach(writable, BYTES);
    if (rank == 1) {
        EXPECT(mprotect(memory, BYTES, PROT_READ), 0);
        MPI_Put(memory, BYTES, MPI_BYTE, 0, base, BYTES, MPI_BYTE, win);
    }
    settle(win);
    expect_samples(rank == 0 ? writable : memory, BYTES, 7);
    detach(writable);
    EXPECT(verbs_counter_close(&evictions), 0);
    moved += BYTES;
}

/* Where the BTL cannot start. A second window must not warn again. */
static void by_messages(void)
{
    exchange(map(NULL, MIB), MIB, 1);
    close_window(&win);
    win = open_dynamic();
    exchange(map(NULL, MIB), MIB, 2);
    EXPECT(pinned_kib(), 0);
    moved = 0;
}

static void run(const char *name)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } parts[] = {{"idle", idle},
                 {"computing", computing},
                 {"sends", sends},
                 {"remap", remap},
                 {"raw_remap", raw_remap},
                 {"fork", forked},
                 {"evict", evict},
                 {"pool", pool},
                 {"read_only_origin", read_only_origin},
                 {"read_only_target", read_only_target},
                 {"by_messages", by_messages}};
    int i = 0;
    while (strcmp(parts[i].name, name) != 0) {
        AT_MOST(++i, LENGTH(parts) - 1);
    }
    part(name);
    long packets = verbs_packets();
    MPI_Barrier(MPI_COMM_WORLD);
    moved = 0;
    win = parts[i].run != idle && parts[i].run != computing ? open_dynamic() : MPI_WIN_NULL;
    parts[i].run();
    if (win != MPI_WIN_NULL) {
        close_window(&win);
    }
    AT_LEAST(verbs_packets() - packets, moved / MTU);
}

int main(int argc, char **argv)
{
    start(1, argv, MPI_THREAD_SINGLE);
    EXPECT(ranks, 2);
    for (int i = 1; i < argc; i++) {
        run(argv[i]);
    }
    return finish();
}
