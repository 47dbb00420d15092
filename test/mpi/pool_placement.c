// Huge pages by hint and by parameter, with or without any on the system, and the NUMA policies.
// Peers can map such memory like the rest of the pool. The first argument names the part.
// run: ranks=2 routes=direct args=hints
// run: ranks=2 routes=direct args=huge mca=mpool_oriel_page_size=2M
// run: ranks=1 routes=direct args=ordinary mca=mpool_oriel_page_size=3M stderr=is no page size
// run: ranks=2 routes=direct args=local mca=mpool_oriel_numa=local
// run: ranks=2 routes=direct args=interleave mca=mpool_oriel_numa=interleave
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "support/route.h"
#include "support/check.h"

#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SIZE = 3 << 20, HUGE_KIB = 2048 };

typedef struct {
    bool is_pool;
    bool wants_huge_pages; /* has them, or has asked for transparent ones */
    long page_kib;
} mapping_t;

static mapping_t mapping_of(const void *memory)
{
    mapping_t mapping = {0};
    bool is_inside = false;
    char line[4096];
    FILE *maps = fopen("/proc/self/smaps", "r");
    while (maps && fgets(line, sizeof line, maps)) {
        char *rest;
        uintptr_t first = strtoull(line, &rest, 16);
        if (*rest == '-') {
            is_inside =
                first <= (uintptr_t) memory && (uintptr_t) memory < strtoull(rest + 1, NULL, 16);
            mapping.is_pool |= is_inside && strstr(line, "/memfd:oriel") != NULL;
        } else if (is_inside && strncmp(line, "KernelPageSize:", 15) == 0) {
            mapping.page_kib = strtol(line + 15, NULL, 10);
        } else if (is_inside && strncmp(line, "VmFlags:", 8) == 0) {
            mapping.wants_huge_pages = strstr(line, " ht") || strstr(line, " hg");
            fclose(maps);
            return mapping;
        }
    }
    fail("%p is not in /proc/self/smaps", memory);
}

static long read_number(const char *path)
{
    char text[32] = "";
    FILE *file = fopen(path, "r");
    if (file) {
        EXPECT(fgets(text, sizeof text, file) != NULL, true);
        fclose(file);
    }
    return strtol(text, NULL, 10);
}

static char *allocate_with(const char *hints)
{
    char *memory;
    MPI_Info info;
    describe("mpool_hints '%s'", hints);
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpool_hints", hints);
    MPI_Alloc_mem(SIZE, info, &memory);
    MPI_Info_free(&info);
    return memory;
}

/* The peer is the first to touch it. */
static void put_and_free(char *memory)
{
    char value = (char) (1 + rank);
    MPI_Win win = open_dynamic();
    MPI_Win_attach(win, memory, SIZE);
    MPI_Put(&value, 1, MPI_CHAR, next, address_on(next, memory) + SIZE - 1, 1, MPI_CHAR, win);
    settle(win);
    EXPECT(memory[SIZE - 1], 1 + prev);
    close_window(&win);
    MPI_Free_mem(memory);
}

static void expect_pages(const char *hints, bool huge)
{
    long spare = read_number("/sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages")
                 - read_number("/sys/kernel/mm/hugepages/hugepages-2048kB/resv_hugepages");
    char *memory = allocate_with(hints);
    mapping_t mapping = mapping_of(memory);
    EXPECT(mapping.is_pool, true);
    if (access("/sys/kernel/mm/transparent_hugepage", F_OK) == 0) {
        EXPECT(mapping.wants_huge_pages, huge);
    }
    if (huge && spare >= 64) {
        AT_LEAST(mapping.page_kib, HUGE_KIB);
    }
    put_and_free(memory);
}

static void hints(void)
{
    expect_pages("page_size=2M", true);
    expect_pages("page_size=2097152,mpool=oriel", true);
    expect_pages("mpool=oriel, mpool=hugepage", true);
    const char *ordinary[] = {"mpool=oriel",  "page_size=",     "page_size=3M",
                              "page_size=2X", "page_size=-2M",  "page_size= 2097152",
                              "page_size=4k", "page_size=512G", "page_size=17592186044418M"};
    for (int i = 0; i < LENGTH(ordinary); i++) {
        expect_pages(ordinary[i], false);
    }
    char *other = allocate_with("mpool=another");
    EXPECT(mapping_of(other).is_pool, route_has_shared_heap());
    MPI_Free_mem(other);
}

/* Where the kernel or a container has no NUMA calls, allocation must work all the same. */
static void expect_policy(int policy, int equivalent)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    EXPECT(sched_setaffinity(0, sizeof one, &one), 0);
    unsigned node;
    EXPECT(getcpu(NULL, &node), 0);

    char *memory = allocate_mpi(SIZE);
    int found;
    uint64_t nodes[16];
    if (syscall(SYS_get_mempolicy, &found, nodes, 8 * sizeof nodes, memory, MPOL_F_ADDR) == 0) {
        EXPECT(found == equivalent ? policy : found, policy);
        EXPECT(nodes[node / 64] >> node % 64 & 1, 1);
    }
    put_and_free(memory);
}

int main(int argc, char **argv)
{
    enum { PREFERRED_MANY = 5 }; /* what hwloc uses from Linux 5.15 on */
    start(argc, argv, MPI_THREAD_SINGLE);
    if (part("hints")) {
        hints();
    }
    if (part("huge")) {
        expect_pages("none", true);
        expect_pages("page_size=4K", false);
    }
    if (part("ordinary")) {
        expect_pages("none", false);
    }
    if (part("local")) {
        expect_policy(MPOL_PREFERRED, PREFERRED_MANY);
    }
    if (part("interleave")) {
        expect_policy(MPOL_INTERLEAVE, MPOL_INTERLEAVE);
    }
    return finish();
}
