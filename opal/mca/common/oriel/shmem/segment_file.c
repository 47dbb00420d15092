/* The files behind segments; see segment_owner.h. */
#include "opal/mca/common/oriel/shmem/segment_owner.h"
#include "opal/mca/common/oriel/system.h"
#include "opal/mca/common/oriel/shmem/segment.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#ifndef MFD_NOEXEC_SEAL
#define MFD_NOEXEC_SEAL 8U
#endif

static int give_up(int fd)
{
    int error = errno;
    close(fd);
    errno = error;
    return -1;
}

/* Takes over a new, empty file, or -1. */
static int prepare(int fd, size_t length)
{
    if (fd >= 0 && fd <= STDERR_FILENO) {
        /* In place of a closed standard stream, it would receive the program's output. */
        int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        give_up(fd);
        fd = moved;
    }
    if (fd >= 0 && (fchmod(fd, S_IRUSR | S_IWUSR) != 0 || ftruncate(fd, (off_t) length) != 0)) {
        return give_up(fd);
    }
    return fd;
}

static int open_memfd(unsigned flags)
{
    /* Hardened kernels insist on this seal, and old ones do not know it. */
    int fd = memfd_create(ORIEL_MEMFD_NAME, flags | MFD_NOEXEC_SEAL);
    return fd < 0 && errno == EINVAL ? memfd_create(ORIEL_MEMFD_NAME, flags) : fd;
}

int oriel_file_create(size_t length, size_t huge_page_size)
{
    unsigned flags = MFD_CLOEXEC | MFD_ALLOW_SEALING;
    if (huge_page_size != 0) {
        flags |= MFD_HUGETLB | (unsigned) __builtin_ctzll(huge_page_size) << MAP_HUGE_SHIFT;
    }
    int fd = prepare(open_memfd(flags), length);
    if (fd >= 0 && fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
        return give_up(fd);
    }
    return fd;
}

int oriel_file_create_unnamed(size_t length)
{
    /* With O_EXCL it can never be given a name. */
    return prepare(open("/dev/shm", O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR),
                   length);
}

bool oriel_file_link_is_ours(const char *target)
{
    /* /dev/shm may be a link to /run/shm. */
    return strcmp(target, "/memfd:" ORIEL_MEMFD_NAME " (deleted)") == 0
           || fnmatch("/*/shm/#[0-9]* (deleted)", target, FNM_PATHNAME) == 0;
}

bool oriel_file_keeps_its_length(int fd)
{
    /* A file in /dev/shm is sealed against seals from the start. */
    int seals = fcntl(fd, F_GET_SEALS);
    return seals >= 0 && ((seals & F_SEAL_SHRINK) || seals == F_SEAL_SEAL);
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
