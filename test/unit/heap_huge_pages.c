/* Heaps of huge pages, on a pretended system: its memfd_create gives ordinary pages for huge ones,
 * as long as it is told to have any. */
#include "test/unit/support/unit.h"

#include "opal/mca/common/oriel/alloc/heap.h"
#include "opal/mca/common/oriel/shmem/segment_owner.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { HUGE_BITS = 21 };

static int huge_files_left, huge_files_made;

int memfd_create(const char *name, unsigned flags)
{
    if (flags & MFD_HUGETLB) {
        CHECK(flags >> MAP_HUGE_SHIFT == HUGE_BITS);
        if (huge_files_left == 0) {
            errno = ENOMEM;
            return -1;
        }
        flags &= ~(MFD_HUGETLB | (unsigned) HUGE_BITS << MAP_HUGE_SHIFT);
        int fd = (int) syscall(SYS_memfd_create, name, flags);
        huge_files_left -= fd >= 0;
        huge_files_made += fd >= 0;
        return fd;
    }
    return (int) syscall(SYS_memfd_create, name, flags);
}

static size_t length_of_segment_with(const void *block)
{
    return oriel_segment_header(oriel_ref_segment(oriel_segment_ref(block, 1)))->length;
}

int main(void)
{
    static oriel_heap_t *heap;
    heap = oriel_heap_create();
    CHECK(heap != NULL);
    oriel_heap_set_retention(heap, 0);
    oriel_heap_set_huge_pages(heap, (size_t) 1 << HUGE_BITS);

    /* Segments are whole huge pages, and no more of them than needed. */
    huge_files_left = 2;
    char *small = oriel_heap_alloc(heap, 64, 0), *large = oriel_heap_alloc(heap, 19 * MIB, 0);
    CHECK(small != NULL && large != NULL && huge_files_made == 2);
    CHECK(length_of_segment_with(small) == 4 * MIB && length_of_segment_with(large) == 20 * MIB);

    /* They get no holes, and go back to the system only with their segment. */
    memset(large, 1, 19 * MIB);
    oriel_heap_clear(heap, large, 19 * MIB);
    CHECK(resident_segment_bytes() >= 19 * MIB && large[9 * MIB] == 0);
    oriel_heap_free(heap, large);
    size_t resident = resident_segment_bytes();
    CHECK(resident < MIB);

    /* When they run out, ordinary pages follow, and those go back to the system. */
    char *ordinary = oriel_heap_alloc(heap, 8 * MIB, 0);
    CHECK(ordinary != NULL);
    memset(ordinary, 1, 8 * MIB);
    oriel_heap_free(heap, ordinary);
    CHECK(resident_segment_bytes() < resident + 4 * MIB);
    return 0;
}
