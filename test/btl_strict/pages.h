/* When each registered page of a process last lost its contents.
 *
 * A real device keeps using the pages that it pinned, so an access through a registration older
 * than that moment would silently miss the program's memory. Only the owner writes the record;
 * peers read it through shared memory. All zeros is empty.
 */
#ifndef STRICT_PAGES_H
#define STRICT_PAGES_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { STRICT_PAGE = 4096, STRICT_BLOCK_PAGES = 512, STRICT_BLOCKS = 1 << 16 };

typedef struct {
    _Atomic uint64_t clock; /* counts releases */
    /* A hash table of the blocks that were ever registered: block number + 1, or 0 if vacant. */
    _Atomic uint64_t blocks[STRICT_BLOCKS];
    _Atomic uint64_t released_at[STRICT_BLOCKS][STRICT_BLOCK_PAGES];
} strict_pages_t;

/** Record releases in this non-empty range from now on. Returns the time. One caller at a time. */
uint64_t strict_pages_watch(strict_pages_t *pages, uintptr_t base, size_t size);

/** Takes no lock and allocates nothing, so it may run inside malloc. */
void strict_pages_release(strict_pages_t *pages, uintptr_t base, size_t size);

/** Whether any page of this non-empty, watched range was released after `time`. */
bool strict_pages_released_since(const strict_pages_t *pages, uintptr_t base, size_t size,
                                 uint64_t time);

#endif /* STRICT_PAGES_H */
