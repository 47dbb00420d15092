// A forked child has its own snapshot of MPI_Alloc_mem memory, and shares shared windows.
// run: ranks=3 routes=direct
// run: ranks=1 routes=direct args=without_copy mca=mpool_oriel_fork_copy=0
// run: ranks=1 routes=direct args=address_limit stderr=does not fit[\s\S]*parent's later writes
// run: ranks=1 routes=direct args=data_limit stderr=can only read it
// run: ranks=3 routes=mailbox args=shared_window
// run: ranks=3 routes=hosts,strict full
#include "support/process.h"

#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SMALL = 40, LARGE = 16 << 20, HINTED = 3 << 20 };

/* A child cannot fail through MPI. */
#define IN_CHILD(condition) ((condition) ? (void) 0 : _exit(__LINE__ % 255 + 1))

struct child {
    pid_t pid;
    int go;
};

/* In the child it returns, with pid 0, only once the parent has called `resume`. */
static struct child fork_paused(void)
{
    int ends[2];
    char byte;
    EXPECT(pipe(ends), 0);
    pid_t pid = fork();
    AT_LEAST(pid, 0);
    if (pid == 0) {
        (void) signal(SIGSEGV, SIG_DFL);
        close(ends[1]);
        IN_CHILD(read(ends[0], &byte, 1) == 0);
    }
    close(ends[0]);
    return (struct child){pid, ends[1]};
}

/* Returns the child's status at its end. */
static int resume(struct child child)
{
    int status = -1;
    close(child.go);
    waitpid(child.pid, &status, 0);
    return status;
}

static bool is_filled(const char *block, int byte, size_t size)
{
    return block[0] == byte && memcmp(block, block + 1, size - 1) == 0;
}

static char *filled(size_t size, const char *hints)
{
    MPI_Info info;
    char *block;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpool_hints", hints);
    MPI_Alloc_mem((MPI_Aint) size, info, &block);
    MPI_Info_free(&info);
    /* Only a shared mapping can have holes punched, so this is the pool's. */
    if (size == LARGE) {
        EXPECT(madvise(block, size, MADV_REMOVE), 0);
    }
    return memset(block, 1, size);
}

static _Noreturn void keep_snapshot_over_generations(char *block, size_t size)
{
    IN_CHILD(is_filled(block, 1, size));
    memset(block, 3, size);
    struct child grandchild = fork_paused();
    if (grandchild.pid == 0) {
        IN_CHILD(is_filled(block, 3, size));
        memset(block, 4, size);
        _exit(0);
    }
    memset(block, 5, size);
    _exit(resume(grandchild) != 0 || !is_filled(block, 5, size));
}

/* After the fork a peer overwrites the block, which goes on reaching the parent. */
static void snapshot(size_t size, const char *hints)
{
    MPI_Win win;
    char *block = filled(size, hints), *twos = memset(allocate(size), 2, size);
    describe("a block of %zu bytes with hints '%s'", size, hints);
    MPI_Win_create(block, (MPI_Aint) size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    struct child child = fork_paused();
    if (child.pid == 0) {
        keep_snapshot_over_generations(block, size);
    }
    MPI_Win_fence(0, win);
    MPI_Put(twos, (int) size, MPI_CHAR, next, 0, (int) size, MPI_CHAR, win);
    MPI_Win_fence(0, win);
    EXPECT(resume(child), 0);
    EXPECT_FILLED(block, 2, size);
    MPI_Win_free(&win);
    MPI_Free_mem(block);
    free(twos);
}

static void snapshot_outlives_the_block(void)
{
    char *block = filled(LARGE, "mpool=oriel");
    struct child child = fork_paused();
    if (child.pid == 0) {
        _exit(!is_filled(block, 1, LARGE));
    }
    EXPECT(madvise(block, LARGE, MADV_REMOVE), 0);
    MPI_Free_mem(block);
    EXPECT(resume(child), 0);
}

static long page_faults(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt;
}

static void programs_start_without_copy(void)
{
    char *block = filled(LARGE, "mpool=oriel");
    long pages = LARGE / getpagesize(), before = page_faults();
    pid_t pid;
    int status;
    /* NOLINTNEXTLINE(cert-env33-c): it is the subject. */
    EXPECT(system("true"), 0);
    EXPECT(posix_spawnp(&pid, "true", NULL, NULL, (char *[]){"true", NULL}, (char *[]){NULL}), 0);
    EXPECT(waitpid(pid, &status, 0), pid);
    AT_MOST(page_faults() - before, pages / 2);

    /* The count does show a copy. */
    struct child child = fork_paused();
    if (child.pid == 0) {
        _exit(0);
    }
    EXPECT(resume(child), 0);
    AT_LEAST(page_faults() - before, pages);
    MPI_Free_mem(block);
}

static uint64_t address_space(void)
{
    char pages[64] = "";
    FILE *statm = fopen("/proc/self/statm", "r");
    EXPECT(statm != NULL && fgets(pages, sizeof pages, statm) != NULL && fclose(statm) == 0, true);
    return strtoull(pages, NULL, 10) * (uint64_t) getpagesize();
}

static void writes_stay_private(bool limits_address_space)
{
    char *block = filled(LARGE, "mpool=oriel");
    uint64_t former = limits_address_space ? set_limit(RLIMIT_AS, address_space() + LARGE / 2) : 0;
    struct child child = fork_paused();
    if (child.pid == 0) {
        memset(block, 3, LARGE / 2);
        _exit(!is_filled(block, 3, LARGE / 2) || block[LARGE - 1] != 2);
    }
    if (limits_address_space) {
        set_limit(RLIMIT_AS, former);
    }
    block[LARGE - 1] = 2;
    EXPECT(resume(child), 0);
    EXPECT_FILLED(block, 1, LARGE - 1);
    MPI_Free_mem(block);
}

/* The child may have no more private memory at all. */
static void writes_are_refused(void)
{
    char *block = filled(LARGE, "mpool=oriel");
    set_limit(RLIMIT_CORE, 0);
    uint64_t former = set_limit(RLIMIT_DATA, 1);
    struct child child = fork_paused();
    if (child.pid == 0) {
        IN_CHILD(is_filled(block, 1, LARGE));
        *(volatile char *) block = 3;
        _exit(0);
    }
    set_limit(RLIMIT_DATA, former);
    EXPECT(WTERMSIG(resume(child)), SIGSEGV);
    EXPECT_FILLED(block, 1, LARGE);
    MPI_Free_mem(block);
}

/* In each rank's part, word 0 is that rank's and word 1 + R is for the child of rank R. */
static void shared_window(const char *noncontiguous)
{
    MPI_Comm host = split_by_host();
    MPI_Info info;
    MPI_Win win;
    MPI_Aint bytes;
    int here, size, unit;
    MPI_Comm_rank(host, &here);
    MPI_Comm_size(host, &size);
    MPI_Info_create(&info);
    MPI_Info_set(info, "alloc_shared_noncontig", noncontiguous);
    int64_t *mine, *parts[size];
    MPI_Win_allocate_shared((MPI_Aint) sizeof *mine * (1 + size), 1, info, host, &mine, &win);
    for (int owner = 0; owner < size; owner++) {
        MPI_Win_shared_query(win, owner, &bytes, &unit, &parts[owner]);
    }
    struct child child = fork_paused();
    if (child.pid == 0) {
        for (int owner = 0; owner < size; owner++) {
            parts[owner][1 + here] = parts[owner][0] + here;
        }
        _exit(0);
    }
    mine[0] = 100 * (int64_t) (1 + here);
    MPI_Win_fence(0, win);
    EXPECT(resume(child), 0);
    MPI_Win_fence(0, win);
    for (int writer = 0; writer < size; writer++) {
        EXPECT(mine[1 + writer], 100 * (1 + here) + writer);
    }
    MPI_Win_free(&win);
    MPI_Info_free(&info);
    MPI_Comm_free(&host);
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    if (part("snapshot")) {
        snapshot(SMALL, "mpool=oriel");
        snapshot(LARGE, "mpool=oriel");
        snapshot(HINTED, "page_size=2M");
        snapshot_outlives_the_block();
        programs_start_without_copy();
    }
    if (part("shared_window")) {
        shared_window("false");
        shared_window("true");
    }
    /* These need a launch of their own. */
    if (argc > 1 && (part("without_copy") || part("address_limit"))) {
        writes_stay_private(part("address_limit"));
    }
    if (argc > 1 && part("data_limit")) {
        writes_are_refused();
    }
    return finish();
}
