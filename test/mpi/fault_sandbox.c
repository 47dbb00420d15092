// Ranks in surroundings such as containers make: no memfd_create, a tiny /dev/shm, process ids of
// their own, no /proc. And another user gets at no segment.
// run: ranks=3 routes=direct args=no_memfd
// run: ranks=2 routes=direct args=small_shm
// run: ranks=2 routes=direct args=small_shm_no_memfd stderr=not [0-9]+ bytes of memory
// btl/vader itself cannot tell two processes with one id apart.
// run: ranks=3 routes=message mca=osc_rdma_link=auto mca=btl=self,tcp mca=btl_tcp_if_include=lo args=own_pids stderr=cannot be opened through /proc
// run: ranks=2 routes=message mca=osc_rdma_link=auto args=no_proc
// run: ranks=2 routes=direct args=other_user
#define _GNU_SOURCE
#include "support/exercise.h"
#include "support/process.h"
#include "support/route.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SMALL = 4096, LARGE = 8 << 20, NOBODY = 65534, MOST_DESCRIPTORS = 256 };

static const char needs_root[] = "namespaces and other users need root";

/* Only this thread sees the mount. */
static bool mount_privately(const char *type, const char *folder, const char *options)
{
    return unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0
           && mount(type, folder, type, 0, options) == 0;
}

/* Returns in a child that is process 1 of its namespace, as a twin on another rank may be. */
static bool take_own_pids(void)
{
    int status = 0;
    if (unshare(CLONE_NEWPID) != 0) {
        return false;
    }
    if (fork() == 0) {
        return prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && mount_privately("proc", "/proc", NULL);
    }
    exit(wait(&status) > 0 && WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE);
}

static void expect_no_shared_window(MPI_Aint bytes, int class)
{
    MPI_Win win;
    void *memory;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    EXPECT(MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &win), class);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
}

static void expect_all_mapped(size_t bytes)
{
    exercise_flavors(FLAVORS, bytes);
    EXPECT(counter_read(MAILBOX_BATCHES), 0);
}

/* What does not fit is private memory, which a shared window cannot use. */
static void overflow_shm(void)
{
    EXPECT(refuse_call(SYS_memfd_create), 0);
    expect_all_mapped(SMALL);
    exercise_flavors(SHARED, LARGE);
    AT_LEAST(counter_read(MAILBOX_BATCHES), 1);
    expect_no_shared_window(LARGE, MPI_ERR_NO_MEM);
    exercise_flavors(FLAVORS, SMALL);
}

static int open_error(const char *path)
{
    int fd = open(path, O_RDONLY);
    return fd < 0 ? errno : close(fd);
}

/* A child tries the ways to one of its parent's segments: as a peer would, and with the name that
 * it has inherited, which only the file's own mode protects. Mapping needs an open file. */
static void expect_closed_to_others(int fd)
{
    char as_peer[64], inherited[64];
    int status;
    snprintf(as_peer, sizeof as_peer, "/proc/%d/fd/%d", getpid(), fd);
    snprintf(inherited, sizeof inherited, "/proc/self/fd/%d", fd);
    if (fork() == 0) {
        bool opens_for_owner = open_error(as_peer) == 0 && open_error(inherited) == 0;
        bool is_other = setgroups(0, NULL) == 0 && setgid(NOBODY) == 0 && setuid(NOBODY) == 0;
        _exit(!(opens_for_owner && is_other && open_error(as_peer) == EACCES
                && open_error(inherited) == EACCES));
    }
    AT_LEAST(wait(&status), 1);
    EXPECT(status, 0);
}

/* Rank 1 has its segments in /dev/shm. */
static void other_user(void)
{
    int segments = 0;
    umask(0);
    EXPECT(rank == 1 ? refuse_call(SYS_memfd_create) : 0, 0);
    struct window window = window_open(DYNAMIC, SMALL);
    exercise(&window);
    for (int fd = 0; fd < MOST_DESCRIPTORS; fd++) {
        char path[64], target[256] = "";
        snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
        if (readlink(path, target, sizeof target - 1) > 0 && names_a_segment(target)) {
            describe("%s", target);
            EXPECT(strstr(target, " (deleted)") != NULL, true);
            expect_closed_to_others(fd);
            segments++;
        }
    }
    AT_LEAST(segments, 3); /* the root, the control arena and the pool */
    window_close(&window);
}

int main(int argc, char **argv)
{
    const char *world_rank = getenv("OMPI_COMM_WORLD_RANK");
    bool leaves =
        argc > 1 && strcmp(argv[1], "own_pids") == 0 && world_rank && strcmp(world_rank, "0") != 0;
    bool has_left = leaves && take_own_pids();
    keep_btls_from_cma();
    start(argc, argv, MPI_THREAD_SINGLE);
    if (part("no_memfd")) {
        EXPECT(rank != 2 ? refuse_call(SYS_memfd_create) : 0, 0);
        expect_all_mapped(SMALL);
        expect_all_mapped(LARGE);
    } else if (part("small_shm")) {
        skip_unless(mount_privately("tmpfs", "/dev/shm", "size=1M"), needs_root);
        expect_all_mapped(LARGE);
    } else if (part("small_shm_no_memfd")) {
        skip_unless(mount_privately("tmpfs", "/dev/shm", "size=1M"), needs_root);
        overflow_shm();
    } else if (part("own_pids")) {
        skip_unless(has_left == (rank != 0), needs_root);
        expect_no_shared_window(SMALL, MPI_ERR_RMA_SHARED);
        exercise_flavors(SHARED, SMALL);
    } else if (part("no_proc")) {
        skip_unless(rank == 0 || mount_privately("tmpfs", "/proc", NULL), needs_root);
        expect_no_shared_window(SMALL, MPI_ERR_RMA_SHARED);
        exercise_flavors(SHARED, SMALL);
    } else if (part("other_user")) {
        skip_unless(geteuid() == 0, needs_root);
        other_user();
    }
    return finish();
}
