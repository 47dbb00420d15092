/* Transparent huge pages for segments, the pool's and the shared heap's.
 *
 * A fault in shared memory costs about twice one in private memory, and most systems give it no
 * huge pages at first touch. From Linux 6.1 a process can ask for them, but that allocates all of
 * each one. So they go only where every page is there already, or the program's past says that it
 * soon will be. Nothing here calls malloc, or a function that Open MPI or UCX hook.
 */
#ifndef ORIEL_HUGE_PAGES_H
#define ORIEL_HUGE_PAGES_H

#include <stdbool.h>
#include <stddef.h>

#define ORIEL_HUGE_PAGE ((size_t) 2 << 20)

/** Whether the caller may run on several NUMA nodes, or interleaves its pages, so that only first
 *  touch places them right. The process's first call into this file decides. */
bool oriel_placement_matters(void);

/** An address at which that many bytes have just been free, and a file's huge pages can be mapped
 *  whole; or NULL. */
void *oriel_huge_pages_hint(size_t length);

/** Let a new mapping have huge pages at first touch, if private memory gets them unasked. */
void oriel_huge_pages_as_usual(void *start, size_t size);

/** Put huge pages where all pages are there already, so that nothing more becomes resident. */
void oriel_huge_pages_collapse(char *start, size_t size);

/** The large blocks that were last given back to the system, if all were fully written and of about
 *  one size. It starts as zeros, and the caller serializes its use. */
typedef struct {
    size_t size;
    unsigned count;
} oriel_block_history_t;

/** Whether a block has been written all over. */
bool oriel_block_is_dense(char *start, size_t size);

void oriel_block_history_add(oriel_block_history_t *history, size_t size, bool is_dense);

/** Whether a new block is to be filled: it takes the place of one such block, of at least two. */
bool oriel_block_history_take(oriel_block_history_t *history, size_t size);

/** Fill a new block with huge pages, where the system allows and placement does not matter. The
 * last stays out, by which oriel_block_is_dense can still tell. */
void oriel_huge_pages_fill(char *start, size_t size);

#endif /* ORIEL_HUGE_PAGES_H */
