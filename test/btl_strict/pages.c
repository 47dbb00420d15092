#include "test/btl_strict/pages.h"

#include "test/btl_strict/fatal.h"

enum { BLOCK_BYTES = STRICT_PAGE * STRICT_BLOCK_PAGES };

/* The block's row, or the vacant one where it belongs. */
static size_t row_of(const strict_pages_t *pages, uint64_t block)
{
    size_t row = (block * UINT64_C(0x9e3779b97f4a7c15) >> 32) % STRICT_BLOCKS;
    for (size_t probes = 0; probes < STRICT_BLOCKS; probes++) {
        uint64_t found = pages->blocks[row];
        if (found == 0 || found == block + 1) {
            return row;
        }
        row = (row + 1) % STRICT_BLOCKS;
    }
    strict_fatal("cannot watch more than %d blocks of %d bytes", STRICT_BLOCKS, BLOCK_BYTES);
}

/* The end of the part of [page, end) that lies in one block. */
static uint64_t run_end(uint64_t page, uint64_t end)
{
    uint64_t next = (page / STRICT_BLOCK_PAGES + 1) * STRICT_BLOCK_PAGES;
    return next < end ? next : end;
}

static uint64_t page_at_or_after(uintptr_t address)
{
    return (address + STRICT_PAGE - 1) / STRICT_PAGE;
}

uint64_t strict_pages_watch(strict_pages_t *pages, uintptr_t base, size_t size)
{
    for (uint64_t block = base / BLOCK_BYTES; block <= (base + size - 1) / BLOCK_BYTES; block++) {
        pages->blocks[row_of(pages, block)] = block + 1;
    }
    return pages->clock;
}

void strict_pages_release(strict_pages_t *pages, uintptr_t base, size_t size)
{
    uint64_t time = ++pages->clock;
    uint64_t end = page_at_or_after(base + size);
    /* A break that shrinks into a page keeps that page. */
    for (uint64_t first = page_at_or_after(base); first < end; first = run_end(first, end)) {
        uint64_t block = first / STRICT_BLOCK_PAGES;
        size_t row = row_of(pages, block);
        if (pages->blocks[row] != block + 1) {
            continue;
        }
        for (uint64_t page = first; page < run_end(first, end); page++) {
            atomic_store_explicit(&pages->released_at[row][page % STRICT_BLOCK_PAGES], time,
                                  memory_order_relaxed);
        }
    }
}

bool strict_pages_released_since(const strict_pages_t *pages, uintptr_t base, size_t size,
                                 uint64_t time)
{
    uint64_t end = page_at_or_after(base + size);
    for (uint64_t first = base / STRICT_PAGE; first < end; first = run_end(first, end)) {
        size_t row = row_of(pages, first / STRICT_BLOCK_PAGES);
        for (uint64_t page = first; page < run_end(first, end); page++) {
            if (pages->released_at[row][page % STRICT_BLOCK_PAGES] > time) {
                return true;
            }
        }
    }
    return false;
}
