// Ranks in surroundings such as containers make: no memfd_create, a tiny /dev/shm, namespaces of
// their own, no /proc. And another user gets at no segment.
// run: ranks=3 routes=direct args=no_memfd
// run: ranks=2 routes=direct args=small_shm
// run: ranks=2 routes=direct args=small_shm_no_memfd stderr=not [0-9]+ bytes of memory
// btl/vader itself cannot tell two processes with one id apart.
// run: ranks=3 routes=direct mca=btl=self,tcp mca=btl_tcp_if_include=lo args=own_pids
// run: ranks=3 routes=direct args=own_users
// run: ranks=2 routes=direct args=no_proc
// run: ranks=2 routes=direct args=own_network_and_shm
// run: ranks=2 routes=direct args=own_network_and_session
// run: ranks=2 routes=message mca=osc_rdma_link=auto args=no_socket stderr=cannot be opened through its socket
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
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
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

static bool write_file(const char *path, const char *text)
{
    int fd = open(path, O_WRONLY);
    return fd >= 0 && write(fd, text, strlen(text)) > 0 && close(fd) == 0;
}

static bool take_own_users(void)
{
    char users[64], groups[64];
    snprintf(users, sizeof users, "%d %d 1", (int) getuid(), (int) getuid());
    snprintf(groups, sizeof groups, "%d %d 1", (int) getgid(), (int) getgid());
    return unshare(CLONE_NEWUSER) == 0 && write_file("/proc/self/setgroups", "deny")
           && write_file("/proc/self/uid_map", users) && write_file("/proc/self/gid_map", groups);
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

/* Private memory makes every rank call on its neighbors, which must tell the callers apart. */
static void expect_all_routes(void)
{
    expect_all_mapped(SMALL);
    expect_all_mapped(LARGE);
    int64_t sum = 0, one = 1;
    MPI_Win win;
    MPI_Win_create(&sum, sizeof sum, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_fence(0, win);
    for (int target = 0; target < ranks; target++) {
        MPI_Accumulate(&one, 1, WORD, target, 0, 1, WORD, MPI_SUM, win);
    }
    MPI_Win_fence(0, win);
    EXPECT(sum, ranks);
    AT_LEAST(counter_read(MAILBOX_BATCHES), 1);
    MPI_Win_free(&win);
}

/* Rank 1 leaves the network, and hides `folder`, so that only the other directory is in common. */
static void leave_network(const char *folder)
{
    skip_unless(rank == 0 || (unshare(CLONE_NEWNET) == 0 && mount_privately("tmpfs", folder, NULL)),
                needs_root);
    EXPECT(prctl(PR_SET_DUMPABLE, 0), 0);
    expect_all_routes();
}

/* With the right name, and even the cookie, which a child can read in the root's header. */
static bool socket_gives_descriptor(const char *name, uint64_t cookie)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = strlen(name);
    memcpy(address.sun_path + 1, name + 1, length - 1);
    int connection = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    return connect(connection, (struct sockaddr *) &address,
                   (socklen_t) (offsetof(struct sockaddr_un, sun_path) + length))
               == 0
           && send(connection, &cookie, sizeof cookie, MSG_NOSIGNAL) > 0
           && recv(connection, &(char){0}, 1, 0) > 0;
}

static void expect_socket_closed_to_others(int segment)
{
    struct sockaddr_un own = {0};
    uint64_t header[3];
    int status;
    for (int fd = 0; strncmp(own.sun_path + 1, "oriel.", strlen("oriel.")) != 0; fd++) {
        AT_MOST(fd, MOST_DESCRIPTORS);
        own = (struct sockaddr_un){0};
        getsockname(fd, (struct sockaddr *) &own, &(socklen_t){sizeof own});
    }
    own.sun_path[0] = '@';
    EXPECT(pread(segment, header, sizeof header, 0), sizeof header);
    if (fork() == 0) {
        _exit(!(socket_gives_descriptor(own.sun_path, header[2])
                && !socket_gives_descriptor(own.sun_path, header[2] + 2) && setuid(NOBODY) == 0
                && !socket_gives_descriptor(own.sun_path, header[2])));
    }
    AT_LEAST(wait(&status), 1);
    EXPECT(status, 0);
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
    int copy = dup(fd); /* a child loses Oriel's own descriptors of the pool */
    snprintf(inherited, sizeof inherited, "/proc/self/fd/%d", copy);
    if (fork() == 0) {
        bool opens_for_owner = open_error(as_peer) == 0 && open_error(inherited) == 0;
        bool is_other = setgroups(0, NULL) == 0 && setgid(NOBODY) == 0 && setuid(NOBODY) == 0;
        _exit(!(opens_for_owner && is_other && open_error(as_peer) == EACCES
                && open_error(inherited) == EACCES));
    }
    close(copy);
    AT_LEAST(wait(&status), 1);
    EXPECT(status, 0);
}

/* Rank 1 has its segments in /dev/shm. */
static void other_user(void)
{
    int segments = 0;
    umask(0);
    EXPECT(rank == 1 ? refuse_call(SYS_memfd_create) : 0, 0);
    /* While the root is made, so that both ways to it are open. */
    EXPECT(prctl(PR_SET_DUMPABLE, 0), 0);
    struct window window = window_open(DYNAMIC, SMALL);
    EXPECT(prctl(PR_SET_DUMPABLE, 1), 0);
    exercise(&window);
    for (int fd = 0; fd < MOST_DESCRIPTORS; fd++) {
        char path[64], target[256] = "";
        snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
        if (readlink(path, target, sizeof target - 1) > 0 && names_a_segment(target)) {
            describe("%s", target);
            EXPECT(strstr(target, " (deleted)") != NULL, true);
            expect_closed_to_others(fd);
            expect_socket_closed_to_others(fd);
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
    bool has_own_users = argc > 1 && strcmp(argv[1], "own_users") == 0 && take_own_users();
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
        expect_all_routes();
    } else if (part("own_users")) {
        skip_unless(has_own_users, needs_root);
        expect_all_routes();
    } else if (part("no_proc")) {
        skip_unless(rank == 0 || mount_privately("tmpfs", "/proc", NULL), needs_root);
        expect_all_routes();
    } else if (part("own_network_and_shm")) {
        leave_network("/dev/shm");
    } else if (part("own_network_and_session")) {
        leave_network(getenv("PMIX_SERVER_TMPDIR"));
    } else if (part("no_socket")) {
        EXPECT(prctl(PR_SET_DUMPABLE, 0), 0);
        EXPECT(rank == 1 ? refuse_call(SYS_bind) : 0, 0);
        expect_no_shared_window(SMALL, MPI_ERR_RMA_SHARED);
        exercise_flavors(SHARED, SMALL);
    } else if (part("other_user")) {
        skip_unless(geteuid() == 0, needs_root);
        other_user();
    }
    return finish();
}
