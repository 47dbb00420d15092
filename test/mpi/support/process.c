#include "process.h"

#include <dirent.h>
#include <errno.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SKIPPED = 77 };

int count_descriptors(void)
{
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    if (!folder) {
        fail("cannot list /proc/self/fd");
    }
    while (readdir(folder)) {
        count++;
    }
    closedir(folder);
    return count;
}

bool names_a_segment(const char *text)
{
    return strstr(text, "/memfd:oriel") || strstr(text, "/shm/#");
}

int count_segment_mappings(void)
{
    int count = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    if (!maps) {
        fail("cannot read /proc/self/maps");
    }
    for (char line[512]; fgets(line, sizeof line, maps);) {
        count += names_a_segment(line);
    }
    fclose(maps);
    return count;
}

void fill_control_segment(void)
{
    enum { MOST_FILLERS = 20000 };
    int mappings = count_segment_mappings();
    for (int i = 0; i % 100 != 0 || count_segment_mappings() == mappings; i++) {
        MPI_Win filler;
        AT_MOST(i, MOST_FILLERS);
        MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_SELF, &filler);
    }
}

int refuse_call(int number)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
    };
    struct sock_fprog filter = {LENGTH(rules), rules};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0
               ? prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)
               : -1;
}

void drop_capabilities(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    EXPECT(syscall(SYS_capset, &header, none), 0);
}

/* Hosts name it differently. */
void keep_btls_from_cma(void)
{
    EXPECT(setenv("OMPI_MCA_btl_vader_single_copy_mechanism", "none", 1), 0);
    EXPECT(setenv("OMPI_MCA_smsc", "^cma", 1), 0);
}

uint64_t set_limit(int resource, uint64_t value)
{
    struct rlimit limit;
    EXPECT(getrlimit(resource, &limit), 0);
    uint64_t former = limit.rlim_cur;
    limit.rlim_cur = value < limit.rlim_max ? value : limit.rlim_max;
    EXPECT(setrlimit(resource, &limit), 0);
    return former;
}

void skip_unless(bool possible, const char *reason)
{
    if (total(possible) != ranks) {
        puts(reason);
        PMPI_Finalize();
        exit(SKIPPED);
    }
}

struct beacon beacon_open(void)
{
    struct beacon beacon;
    MPI_Aint bytes = rank == 0 ? sizeof *beacon.word : 0;
    int unit;
    MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &beacon.word, &beacon.win);
    MPI_Win_shared_query(beacon.win, 0, &bytes, &unit, &beacon.word);
    return beacon;
}

void beacon_close(struct beacon *beacon)
{
    MPI_Win_free(&beacon->win);
}

void beacon_await(const struct beacon *beacon, int64_t at_least)
{
    while (*beacon->word < at_least) {
        sched_yield();
    }
}

bool is_shared_mapping(const void *memory)
{
    char line[4096];
    FILE *maps = fopen("/proc/self/maps", "r");
    while (maps && fgets(line, sizeof line, maps)) {
        char *rest;
        uintptr_t first = strtoull(line, &rest, 16);
        uintptr_t end = strtoull(rest + 1, &rest, 16);
        if (first <= (uintptr_t) memory && (uintptr_t) memory < end) {
            fclose(maps);
            return rest[strlen(" rwx")] == 's';
        }
    }
    fail("%p is not in /proc/self/maps", memory);
}
