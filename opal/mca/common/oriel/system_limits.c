#include "opal/mca/common/oriel/system_limits.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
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
    int fd = open("/proc/sys/vm/overcommit_memory", O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        return false;
    }
    char mode;
    bool strict = read(fd, &mode, 1) == 1 && mode == '2';
    close(fd);
    return strict;
}
