// Each rank has a user namespace of its own, as under "mpirun apptainer exec" without setuid.
// Process ids and /dev/shm are still common.
// run: ranks=4 routes=direct,hosts
#define _GNU_SOURCE
#include "support/check.h"
#include <sched.h>
#include <unistd.h>

static void write_file(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");
    if (!file || fputs(text, file) < 0 || fclose(file)) {
        perror(path);
        exit(77);
    }
}

static void map_to_itself(const char *path, unsigned id)
{
    char text[64];
    snprintf(text, sizeof text, "%u %u 1", id, id);
    write_file(path, text);
}

static void ring(int shared)
{
    MPI_Comm comm = MPI_COMM_WORLD;
    MPI_Win win;
    int64_t *word;
    int here, count;
    if (shared) {
        MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &comm);
    }
    MPI_Comm_rank(comm, &here);
    MPI_Comm_size(comm, &count);
    (shared ? MPI_Win_allocate_shared : MPI_Win_allocate)(8, 8, MPI_INFO_NULL, comm, &word, &win);
    int64_t value = 100 + (here + 1) % count;
    MPI_Win_fence(0, win);
    MPI_Put(&value, 1, WORD, (here + 1) % count, 0, 1, WORD, win);
    MPI_Win_fence(0, win);
    EXPECT(*word, 100 + here);
    if (shared) {
        EXPECT(word[-here], 100);
    }
    MPI_Win_free(&win);
    if (shared) {
        MPI_Comm_free(&comm);
    }
}

int main(int argc, char **argv)
{
    unsigned user = getuid(), group = getgid();
    if (unshare(CLONE_NEWUSER)) {
        perror("unshare");
        return 77;
    }
    write_file("/proc/self/setgroups", "deny");
    map_to_itself("/proc/self/uid_map", user);
    map_to_itself("/proc/self/gid_map", group);
    start(argc, argv, MPI_THREAD_SINGLE);
    if (part("allocate")) {
        ring(0);
    }
    if (part("shared")) {
        ring(1);
    }
    return finish();
}
