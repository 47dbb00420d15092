/* Asking the kernel what this process may do with its own pages. */
#ifndef ORIEL_PAGE_ACCESS_H
#define ORIEL_PAGE_ACCESS_H

#include <errno.h>
#include <linux/futex.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#define MADV_POPULATE_WRITE 23
#endif

/** Whether all are mapped and allow that access, which faults them in. Before Linux 5.14, only
 *  whether they are mapped. */
static inline bool oriel_pages_allow(void *first_page, size_t length, bool writes)
{
    if (madvise(first_page, length, writes ? MADV_POPULATE_WRITE : MADV_POPULATE_READ) == 0) {
        return true;
    }
    /* An empty range fails only for unknown advice. msync does nothing, but fails where no memory
     * is. */
    return madvise(NULL, 0, MADV_POPULATE_READ) != 0 && msync(first_page, length, MS_ASYNC) == 0;
}

/** Whether the CPU can read that address, on any kernel: this futex call reads it and wakes nobody.
 */
static inline bool oriel_page_is_readable(uint64_t address)
{
    uint64_t word = address - address % sizeof(uint32_t);
    return syscall(SYS_futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0UL, word, 0) >= 0
           || errno != EFAULT;
}

#endif /* ORIEL_PAGE_ACCESS_H */
