#include "test/unit/support/unit.h"

#include "opal/mca/common/oriel/compat/patches.h"
#include "opal/mca/common/oriel/shmem/segment_owner.h"

#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* There is no Open MPI here, and so there are no memory hooks. */
bool oriel_compat_report_unmapping(void (*report)(void))
{
    (void) report;
    return false;
}

void check_failed(const char *condition, const char *file, int line)
{
    fprintf(stderr, "%s:%d: check failed: %s\n", file, line, condition);
    _exit(1);
}

uint64_t random_below(uint64_t *state, uint64_t bound)
{
    /* SplitMix64 */
    uint64_t value = *state += UINT64_C(0x9e3779b97f4a7c15);
    value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
    return (value ^ value >> 31) % bound;
}

pid_t start_child(void (*body)(void))
{
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        body();
        _exit(0);
    }
    return child;
}

void finish_child(pid_t child)
{
    int status;
    CHECK(waitpid(child, &status, 0) == child);
    CHECK(WIFEXITED(status) && WEXITSTATUS(status) == 0);
}

void *shared_with_children(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

oriel_proc_t *own_peer(void)
{
    oriel_proc_address_t card;
    oriel_proc_t *peer;
    CHECK(oriel_segment_own_address(&card) == 0);
    CHECK(oriel_proc_open(&card, &peer) == 0);
    return peer;
}

uint32_t segment_count(void)
{
    own_peer();
    uint32_t count = 0;
    for (uint32_t segment = 0; segment < ORIEL_SEGMENTS_MAX; segment++) {
        count += oriel_segment_root()->entries[segment].cookie != 0;
    }
    return count;
}

size_t resident_segment_bytes(void)
{
    size_t bytes = 0;
    segment_count(); /* makes the root's list resident before it is counted */
    for (uint32_t segment = 0; segment < ORIEL_SEGMENTS_MAX; segment++) {
        const oriel_segment_entry_t *entry = &oriel_segment_root()->entries[segment];
        struct stat status = {0};
        CHECK(entry->cookie == 0 || fstat(entry->fd, &status) == 0);
        bytes += (size_t) status.st_blocks * 512;
    }
    return bytes;
}
