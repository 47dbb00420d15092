#include "opal/mca/common/oriel/system.h"

#include <errno.h>
#include <limits.h>
#include <linux/capability.h>
#include <linux/futex.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <unistd.h>

static uint64_t soft_limit(int resource)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) {
        return UINT64_MAX;
    }
    return limit.rlim_cur;
}

/* The number after `name` on the first line that starts so, or `otherwise`. */
static uint64_t number_in(const char *folder, const char *file, const char *name,
                          uint64_t otherwise)
{
    char line[PATH_MAX];
    FILE *stream = snprintf(line, sizeof line, "%s/%s", folder, file) < (int) sizeof line
                       ? fopen(line, "re")
                       : NULL;
    if (stream == NULL) {
        return otherwise;
    }
    uint64_t number = otherwise;
    while (fgets(line, sizeof line, stream) != NULL) {
        if (strncmp(line, name, strlen(name)) == 0) {
            char *digits = line + strlen(name), *end;
            uint64_t found = strtoull(digits, &end, 10);
            number = end != digits ? found : otherwise;
            break;
        }
    }
    (void) fclose(stream);
    return number;
}

size_t oriel_page_size(void)
{
    return (size_t) getpagesize();
}

uint64_t oriel_file_size_limit(void)
{
    return soft_limit(RLIMIT_FSIZE);
}

uint64_t oriel_open_files_limit(void)
{
    return soft_limit(RLIMIT_NOFILE);
}

bool oriel_address_space_is_limited(void)
{
    return soft_limit(RLIMIT_AS) != UINT64_MAX;
}

/* 0 unless the line has that name. */
static uint64_t field_of(const char *line, const char *name, int base)
{
    return strncmp(line, name, strlen(name)) == 0 ? strtoull(line + strlen(name), NULL, base) : 0;
}

bool oriel_exceeds_locked_limit(uint64_t bytes)
{
    FILE *status = bytes > soft_limit(RLIMIT_MEMLOCK) ? fopen("/proc/self/status", "re") : NULL;
    if (status == NULL) {
        return false;
    }
    uint64_t counted = 0, capabilities = 0;
    for (char line[256]; fgets(line, sizeof line, status) != NULL;) {
        counted += field_of(line, "VmLck:", 10) + field_of(line, "VmPin:", 10);
        capabilities |= field_of(line, "CapEff:", 16);
    }
    (void) fclose(status);
    return counted != 0 && !(capabilities >> CAP_IPC_LOCK & 1);
}

/* Root in a user namespace shows CAP_IPC_LOCK and is bound all the same. mlock makes the check that
 * pinning makes, and MLOCK_ONFAULT touches no page. */
uint64_t oriel_pin_limit(void)
{
    uint64_t limit = soft_limit(RLIMIT_MEMLOCK);
    if (limit >= UINT64_MAX - oriel_page_size()) {
        return UINT64_MAX;
    }
    size_t size = limit + oriel_page_size();
    void *memory = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        return limit;
    }
    bool is_exempt = mlock2(memory, size, MLOCK_ONFAULT) == 0;
    munmap(memory, size);
    return is_exempt ? UINT64_MAX : limit;
}

uint64_t oriel_pinned_bytes(void)
{
    return number_in("/proc/self", "status", "VmPin:", 0) << 10;
}

uint64_t oriel_memory_limit(void)
{
    struct sysinfo info;
    if (sysinfo(&info) != 0) {
        return UINT64_MAX;
    }
    return ((uint64_t) info.totalram + info.totalswap) * info.mem_unit;
}

bool oriel_overcommit_is_strict(void)
{
    return number_in("/proc/sys/vm", "overcommit_memory", "", 0) == 2;
}

typedef struct {
    const char *controllers; /* as /proc/self/cgroup has them */
    const char *mount, *limit, *usage;
    const char *file_cache[2]; /* in memory.stat; part of the usage, but given up on demand */
} cgroup_version_t;

static const cgroup_version_t cgroup_versions[] = {
    {":memory:",
     "/sys/fs/cgroup/memory",
     "memory.limit_in_bytes",
     "memory.usage_in_bytes",
     {"total_active_file ", "total_inactive_file "}},
    {"::", "/sys/fs/cgroup", "memory.max", "memory.current", {"active_file ", "inactive_file "}},
};

static bool cgroup_has_room(const cgroup_version_t *version, const char *folder, uint64_t bytes)
{
    uint64_t limit = number_in(folder, version->limit, "", UINT64_MAX);
    uint64_t wanted = number_in(folder, version->usage, "", 0) + bytes;
    return wanted <= limit
           || wanted - limit <= number_in(folder, "memory.stat", version->file_cache[0], 0)
                                    + number_in(folder, "memory.stat", version->file_cache[1], 0);
}

/* Each ancestor's limit applies too. In a container the mount itself may be the process's cgroup,
 * and the folders below it absent. */
static bool cgroups_have_room(const cgroup_version_t *version, const char *path, uint64_t bytes)
{
    char folder[PATH_MAX];
    (void) snprintf(folder, sizeof folder, "%s%.*s", version->mount, (int) strcspn(path, "\n"),
                    path);
    while (cgroup_has_room(version, folder, bytes)) {
        char *slash = strrchr(folder + strlen(version->mount), '/');
        if (slash == NULL) {
            return true;
        }
        *slash = '\0';
    }
    return false;
}

bool oriel_memory_has_room(uint64_t bytes)
{
    bool has_room = bytes / 1024 <= number_in("/proc", "meminfo", "MemAvailable:", UINT64_MAX);
    FILE *cgroups = fopen("/proc/self/cgroup", "re");
    if (cgroups == NULL) {
        return has_room;
    }
    for (char line[PATH_MAX]; has_room && fgets(line, sizeof line, cgroups) != NULL;) {
        const char *fields = line + strspn(line, "0123456789");
        for (size_t i = 0; i < sizeof cgroup_versions / sizeof *cgroup_versions; i++) {
            const cgroup_version_t *version = &cgroup_versions[i];
            size_t length = strlen(version->controllers);
            if (strncmp(fields, version->controllers, length) == 0) {
                has_room = cgroups_have_room(version, fields + length, bytes);
            }
        }
    }
    (void) fclose(cgroups);
    return has_room;
}

/* This futex call reads the word and wakes nobody. */
bool oriel_page_is_readable(uint64_t address)
{
    uint64_t word = address - address % sizeof(uint32_t);
    return syscall(SYS_futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0UL, word, 0) >= 0
           || errno != EFAULT;
}

bool oriel_memory_checker_is_active(void)
{
#if defined(__GLIBC__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
    /* An allocator rounds a block up, unless it guards the block's end (or is musl's). A checker's
     * symbols tell less: a program that has it linked in need not export them. */
    void *block = malloc(1);
    bool is_exact = malloc_usable_size(block) == 1;
    free(block);
    return is_exact;
#else
    return false;
#endif
}
