#include "opal/mca/common/oriel/segment_file.h"
#include "opal/mca/common/oriel/segment_layout.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#ifndef MFD_NOEXEC_SEAL
#define MFD_NOEXEC_SEAL 8U
#endif
#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

static int open_memfd(unsigned flags)
{
    /* Hardened kernels insist on this seal, and old ones do not know it. */
    int fd = memfd_create(ORIEL_MEMFD_NAME, flags | MFD_NOEXEC_SEAL);
    if (fd < 0 && errno == EINVAL) {
        fd = memfd_create(ORIEL_MEMFD_NAME, flags);
    }
    if (fd < 0 || fd > STDERR_FILENO) {
        return fd;
    }
    /* In place of a closed standard stream, it would receive the program's output. */
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(fd);
    return moved;
}

int oriel_file_create(size_t length, size_t huge_page_size)
{
    unsigned flags = MFD_CLOEXEC | MFD_ALLOW_SEALING;
    if (huge_page_size != 0) {
        flags |= MFD_HUGETLB | (unsigned) __builtin_ctzll(huge_page_size) << MAP_HUGE_SHIFT;
    }
    int fd = open_memfd(flags);
    if (fd >= 0
        && (fchmod(fd, S_IRUSR | S_IWUSR) != 0 || ftruncate(fd, (off_t) length) != 0
            || fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)) {
        int error = errno;
        close(fd);
        errno = error;
        return -1;
    }
    return fd;
}

int oriel_file_commit(int fd, uint64_t offset, uint64_t size)
{
    while (fallocate(fd, 0, (off_t) offset, (off_t) size) != 0) {
        if (errno != EINTR) {
            return ENOMEM;
        }
    }
    return 0;
}

int oriel_file_populate(void *pages, size_t size)
{
    /* Linux before 5.14 cannot tell. */
    return madvise(pages, size, MADV_POPULATE_WRITE) == 0 || errno == EINVAL ? 0 : ENOMEM;
}

bool oriel_file_punch(int fd, uint64_t offset, void *pages, size_t size)
{
    /* Other libraries' registration caches intercept madvise, but it refuses locked memory. */
    int mode = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
    return madvise(pages, size, MADV_REMOVE) == 0
           || fallocate(fd, mode, (off_t) offset, (off_t) size) == 0;
}
