#include "opal/mca/common/oriel/system_limits.h"

#include <fcntl.h>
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
