/* Huge pages, and the limits of the process that Oriel can run into. */
#include <stdbool.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "ompi/tools/orielrun/probe/finding.h"
#include "ompi/tools/orielrun/probe/probes.h"

/* The pool takes a quarter of the descriptors, one for each of its segments. */
enum { KIB = 1024, ENOUGH_OPEN_FILES = 256 };

static rlim_t limit_of(int resource)
{
    struct rlimit limit = {0};
    getrlimit(resource, &limit);
    return limit.rlim_cur;
}

static void *map(size_t size, int flags)
{
    return mmap(NULL, size, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);
}

static void probe_huge_pages(void)
{
    long kib = number_in_file("/proc/meminfo", "Hugepagesize:");
    void *page = kib > 0 ? map((size_t) kib * KIB, MAP_SHARED | MAP_HUGETLB) : MAP_FAILED;
    if (page == MAP_FAILED) {
        missing("huge pages", "sysctl vm.nr_hugepages=COUNT",
                "none is free: a request for them gets ordinary pages");
        return;
    }
    munmap(page, (size_t) kib * KIB);
    found("huge pages", "%ld of %ld KiB are free",
          number_in_file("/proc/meminfo", "HugePages_Free:"), kib);
}

/* A privileged process may exceed the limit. No page is touched. */
static bool can_lock(size_t size)
{
    void *memory = map(size, MAP_PRIVATE | MAP_NORESERVE);
    if (memory == MAP_FAILED) {
        return false;
    }
    bool is_locked = mlock2(memory, size, MLOCK_ONFAULT) == 0;
    munmap(memory, size);
    return is_locked;
}

static void probe_memlock(void)
{
    rlim_t limit = limit_of(RLIMIT_MEMLOCK);
    if (limit == RLIM_INFINITY) {
        found("memlock", "unlimited");
    } else if (can_lock(limit + (size_t) getpagesize())) {
        found("memlock", "this user may exceed the limit of %llu KiB; others may not",
              (unsigned long long) limit / KIB);
    } else {
        missing("memlock",
                "ulimit -l unlimited, after '* - memlock unlimited' in /etc/security/limits.conf",
                "%llu KiB: RDMA can register no more than that", (unsigned long long) limit / KIB);
    }
}

static void probe_files(void)
{
    unsigned long long count = limit_of(RLIMIT_NOFILE), size = limit_of(RLIMIT_FSIZE);
    if (count >= ENOUGH_OPEN_FILES) {
        found("open files", "%llu", count);
    } else {
        missing("open files", "ulimit -n 1024", "%llu: the pool may run out of segments", count);
    }
    if (size == RLIM_INFINITY) {
        found("file size", "unlimited");
    } else {
        missing("file size", "ulimit -f unlimited",
                "%llu KiB: larger blocks cannot come from the pool", size / KIB);
    }
}

void probe_limits(void)
{
    probe_memlock();
    probe_files();
    probe_huge_pages();
}
