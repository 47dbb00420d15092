#include "opal/mca/common/oriel/shmem/huge_pages.h"

#include "opal/mca/common/oriel/system.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/mempolicy.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

enum { SMALLEST_PAGE = 4096, SLACK_DIVISOR = 4 };

/* Set once. */
static pthread_once_t once = PTHREAD_ONCE_INIT;
static bool are_usual, may_fill, placement_matters;

static bool spans_numa_nodes(void)
{
    cpu_set_t cpus;
    unsigned node;
    int policy = MPOL_DEFAULT;
    if (access("/sys/devices/system/node/node1", F_OK) != 0) {
        return false;
    }
    /* OpenMP may have bound this thread already, to fewer processors than the rank has. */
    if (getenv("OMP_PROC_BIND") != NULL || getenv("OMP_PLACES") != NULL) {
        return true;
    }
    syscall(SYS_get_mempolicy, &policy, NULL, 0UL, NULL, 0UL);
    if (policy == MPOL_INTERLEAVE || syscall(SYS_getcpu, NULL, &node, NULL) != 0
        || sched_getaffinity(0, sizeof cpus, &cpus) != 0) {
        return true;
    }
    for (unsigned cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        char path[64];
        (void) snprintf(path, sizeof path, "/sys/devices/system/node/node%u/cpu%u", node, cpu);
        if (CPU_ISSET(cpu, &cpus) && access(path, F_OK) != 0) {
            return true;
        }
    }
    return false;
}

static bool setting_has(const char *path, const char *text)
{
    char setting[64] = "";
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        (void) !read(fd, setting, sizeof setting - 1);
        close(fd);
    }
    return strstr(setting, text) != NULL;
}

static void look_at_system(void)
{
#define SETTINGS "/sys/kernel/mm/transparent_hugepage/"
    int saved_errno = errno;
    placement_matters = spans_numa_nodes();
    are_usual = setting_has(SETTINGS "enabled", "[always]");
    /* An empty range fails only for unknown advice. */
    may_fill = !placement_matters && (are_usual || setting_has(SETTINGS "enabled", "[madvise]"))
               && setting_has(SETTINGS "hpage_pmd_size", "2097152")
               && syscall(SYS_madvise, NULL, 0UL, MADV_COLLAPSE) == 0;
    errno = saved_errno;
}

void oriel_huge_pages_as_usual(void *start, size_t size)
{
    pthread_once(&once, look_at_system);
    if (are_usual) {
        syscall(SYS_madvise, start, size, MADV_HUGEPAGE);
    }
}

bool oriel_placement_matters(void)
{
    pthread_once(&once, look_at_system);
    return placement_matters;
}

static char *round_up(const char *address)
{
    return (char *) (((uintptr_t) address + ORIEL_HUGE_PAGE - 1) & -ORIEL_HUGE_PAGE);
}

static char *round_down(const char *address)
{
    return (char *) ((uintptr_t) address & -ORIEL_HUGE_PAGE);
}

void *oriel_huge_pages_hint(size_t length)
{
    long wide = syscall(SYS_mmap, NULL, length + ORIEL_HUGE_PAGE, PROT_NONE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, (off_t) 0);
    if (wide == -1) {
        return NULL;
    }
    syscall(SYS_munmap, wide, length + ORIEL_HUGE_PAGE);
    return round_up((char *) wide);
}

static bool is_resident(char *huge_page)
{
    unsigned char states[ORIEL_HUGE_PAGE / SMALLEST_PAGE];
    size_t pages = ORIEL_HUGE_PAGE / oriel_page_size(), page = 0;
    if (mincore(huge_page, ORIEL_HUGE_PAGE, states) != 0) {
        return false;
    }
    while (page < pages && (states[page] & 1)) {
        page++;
    }
    return page == pages;
}

void oriel_huge_pages_collapse(char *start, size_t size)
{
    for (char *page = round_up(start); page < round_down(start + size); page += ORIEL_HUGE_PAGE) {
        if (is_resident(page)) {
            syscall(SYS_madvise, page, ORIEL_HUGE_PAGE, MADV_COLLAPSE);
        }
    }
}

bool oriel_block_is_dense(char *start, size_t size)
{
    char *page = round_up(start), *end = round_down(start + size);
    while (page < end && is_resident(page)) {
        page += ORIEL_HUGE_PAGE;
    }
    return page == end;
}

static bool is_like(const oriel_block_history_t *history, size_t size)
{
    return size <= history->size && history->size - size <= size / SLACK_DIVISOR;
}

void oriel_block_history_add(oriel_block_history_t *history, size_t size, bool is_dense)
{
    if (!is_dense || !is_like(history, size)) {
        *history = (oriel_block_history_t){.size = size};
    }
    history->count += is_dense;
}

bool oriel_block_history_take(oriel_block_history_t *history, size_t size)
{
    bool is_taken = history->count >= 2 && is_like(history, size);
    history->count -= is_taken;
    return is_taken;
}

/* The kernel collapses no range that is all hole. */
static bool put_huge_page(char *page)
{
    return syscall(SYS_madvise, page, oriel_page_size(), MADV_POPULATE_READ) == 0
           && syscall(SYS_madvise, page, ORIEL_HUGE_PAGE, MADV_COLLAPSE) == 0;
}

void oriel_huge_pages_fill(char *start, size_t size)
{
    int saved_errno = errno;
    pthread_once(&once, look_at_system);
    const char *end = round_down(start + size) - ORIEL_HUGE_PAGE;
    for (char *page = round_up(start); may_fill && page < end; page += ORIEL_HUGE_PAGE) {
        if (!put_huge_page(page)) {
            break;
        }
    }
    errno = saved_errno;
}
