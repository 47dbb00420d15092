/* Asking the kernel what this process may do with its own pages. */
#ifndef ORIEL_PAGE_ACCESS_H
#define ORIEL_PAGE_ACCESS_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/mman.h>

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

#endif /* ORIEL_PAGE_ACCESS_H */
