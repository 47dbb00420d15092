/* What one node offers: limits, memory monitors, and the routes between its ranks. */
#include "ompi/tools/orielrun/probe/probe.h"

#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <unistd.h>

#include "opal/mca/base/mca_base_var.h"
#include "opal/mca/memory/base/base.h"
#include "opal/memoryhooks/memory.h"

#include "opal/mca/common/oriel/shmem/xpmem.h"
#include "opal/mca/common/oriel/system.h"
#include "opal/mca/rcache/oriel/monitor.h"

/* A finding is one line, with a second for the remedy. Only rank 0 prints. */
static void print(const char *subject, const char *remedy, const char *format, va_list values)
{
    if (my_rank() != 0) {
        return;
    }
    printf("%-8s %-14s ", remedy != NULL ? "missing" : "ok", subject);
    vprintf(format, values);
    printf("\n");
    if (remedy != NULL) {
        printf("%23s remedy: %s\n", "", remedy);
    }
    fflush(stdout);
}

__attribute__((format(printf, 2, 3))) static void found(const char *subject, const char *format,
                                                        ...)
{
    va_list values;
    va_start(values, format);
    print(subject, NULL, format, values);
    va_end(values);
}

__attribute__((format(printf, 3, 4))) static void missing(const char *subject, const char *remedy,
                                                          const char *format, ...)
{
    va_list values;
    va_start(values, format);
    print(subject, remedy, format, values);
    va_end(values);
}

/* The number that follows `label` at the start of a line of the file; -1 if there is none. */
static long number_in_file(const char *path, const char *label)
{
    long number = -1;
    char line[256];
    FILE *file = fopen(path, "re");
    if (file == NULL) {
        return -1;
    }
    while (number < 0 && fgets(line, sizeof line, file) != NULL) {
        if (strncmp(line, label, strlen(label)) == 0) {
            number = strtol(line + strlen(label), NULL, 10);
        }
    }
    fclose(file);
    return number;
}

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

static void probe_memlock(void)
{
    rlim_t limit = limit_of(RLIMIT_MEMLOCK);
    if (limit == RLIM_INFINITY) {
        found("memlock", "unlimited");
    } else if (oriel_pin_limit() == UINT64_MAX) {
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

static oriel_span_t page;
static atomic_bool page_was_reported;

static void note_release(oriel_span_t released)
{
    if (oriel_span_covers(released, page)) {
        page_was_reported = true;
    }
}

static void note_hook_release(void *start, size_t length, void *data, bool from_allocator)
{
    (void) data, (void) from_allocator;
    note_release((oriel_span_t){(uintptr_t) start, (uintptr_t) start + length});
}

static bool sees_munmap(const oriel_monitor_t *monitor)
{
    size_t size = (size_t) getpagesize();
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        return false;
    }
    page = (oriel_span_t){(uintptr_t) memory, (uintptr_t) memory + size};
    bool started = monitor->start(note_release);
    bool is_watched = started && monitor->watch(page);
    page_was_reported = false;
    munmap(memory, size);
    if (started && monitor->catch_up != NULL) {
        monitor->catch_up();
    }
    if (started && monitor->stop != NULL) {
        monitor->stop();
    }
    return is_watched && page_was_reported;
}

static void probe_monitor(const oriel_monitor_t *monitor, const char *remedy)
{
    if (sees_munmap(monitor)) {
        found(monitor->name, "this monitor sees memory go, so registrations can be cached");
    } else {
        missing(monitor->name, remedy, "this monitor does not work; RDMA is faster with either");
    }
}

static void probe_monitors(void)
{
    probe_monitor(&oriel_monitor_userfaultfd,
                  "Linux 5.11, or 5.7 and sysctl vm.unprivileged_userfaultfd=1; in a container, "
                  "allow the userfaultfd call");

    /* Open MPI does this for the first cache that a BTL asks for. */
    (void) mca_base_framework_open(&opal_memory_base_framework, 0);
    opal_mem_hooks_register_release(note_hook_release, NULL);
    probe_monitor(
        &oriel_monitor_hooks,
        "leave --mca memory and --mca patcher unset, and let programs write to their code");
    opal_mem_hooks_unregister_release(note_hook_release);
}

static bool is_turned_off(const char *parameter)
{
    int index = 0;
    const bool *value = NULL;
    return mca_base_var_find_by_name(parameter, &index) == OPAL_SUCCESS
           && mca_base_var_get_value(index, &value, NULL, NULL) == OPAL_SUCCESS && value != NULL
           && !*value;
}

static void probe_direct(MPI_Win window)
{
    MPI_Aint size = 0;
    int unit = 0;
    void *base = NULL;
    MPI_Win_shared_query(window, 1, &size, &unit, (void *) &base);
    if (size > 0) {
        found("direct", "ranks on a node map each other's MPI_Alloc_mem and allocated windows");
    } else {
        missing(
            "direct",
            "leave mpool, mpool_oriel_enable and osc_rdma_link unset; run a node's ranks as one "
            "user, and in containers let them share /dev/shm or the network namespace",
            "ranks on a node cannot map each other's memory");
    }
}

static const char *cma_remedy(void)
{
    return number_in_file("/proc/sys/kernel/yama/ptrace_scope", "") > 0
               ? "sysctl kernel.yama.ptrace_scope=0; in a container, also allow process_vm_readv "
                 "and process_vm_writev"
               : "allow process_vm_readv and process_vm_writev (Docker: --cap-add SYS_PTRACE)";
}

/* Between two ranks, since Yama treats a child differently, and Open MPI asks it for leave. */
static void probe_cma(void)
{
    struct {
        pid_t process;
        void *address;
    } peer = {getpid(), &peer};
    MPI_Bcast(&peer, sizeof peer, MPI_BYTE, 1, MPI_COMM_WORLD);
    pid_t copy = 0;
    struct iovec here = {&copy, sizeof copy}, there = {peer.address, sizeof copy};
    bool works = process_vm_readv(peer.process, &here, 1, &there, 1, 0) > 0 && copy == peer.process
                 && process_vm_writev(peer.process, &here, 1, &there, 1, 0) > 0;
    const char *cause = strerror(errno);
    MPI_Barrier(MPI_COMM_WORLD);

    const char *cost = "other memory on a node is reached only while its owner is in MPI";
    if (!works) {
        missing("CMA", cma_remedy(), "%s: %s", cause, cost);
    } else if (is_turned_off("osc_rdma_cma")) {
        missing("CMA", "--mca osc_rdma_cma 1", "turned off: %s", cost);
    } else {
        found("CMA", "other memory on a node is reached without its owner's help");
    }
}

static void probe_xpmem(void)
{
    const char *cost = "malloc memory on a node is mapped only with orielrun --shared-heap";
    if (is_turned_off("osc_rdma_xpmem")) {
        missing("XPMEM", "--mca osc_rdma_xpmem 1", "turned off: %s", cost);
    } else if (oriel_xpmem_obstacle() != NULL) {
        missing("XPMEM",
                "load the xpmem module, let users open /dev/xpmem, have its library in the search "
                "path, and ulimit -v unlimited",
                "%s: %s", oriel_xpmem_obstacle(), cost);
    } else {
        found("XPMEM", "ranks on a node map the private memory in each other's windows");
    }
}

static void probe_node_routes(MPI_Win window)
{
    if (ranks_share_a_node()) {
        probe_direct(window);
        probe_cma();
        probe_xpmem();
    } else {
        missing("direct, CMA", "give a host two slots: --host NAME:2",
                "not tried, since the two ranks are on different nodes");
    }
}

static void probe_messages(void)
{
    btl_names_t up = btl_names(NULL);
    if (btl_names(sends_off_node).text[0] != '\0') {
        found("messages", "other nodes can be reached; the BTLs are %s", up.text);
    } else {
        missing("messages", "have tcp in --mca btl, and an interface for it other than loopback",
                "no other node can be reached; the BTLs are %s", up.text);
    }
}

void probe_machine(MPI_Win window)
{
    if (!is_oriel_window(window)) {
        missing("orielrun",
                "remove what sets osc, osc_rdma_priority or osc_rdma_link: an option, an OMPI_MCA_ "
                "variable or a parameter file",
                window != MPI_WIN_NULL ? "another component serves the windows"
                                       : "no window can be made");
        return;
    }
    found("orielrun", "selects Oriel");
    if (my_rank() == 0) {
        probe_memlock();
        probe_files();
        probe_huge_pages();
        probe_monitors();
    }
    probe_node_routes(window);
    probe_messages();
}
