#include "opal/mca/common/oriel/alloc/memory_checker.h"

#include <malloc.h>
#include <stdlib.h>

bool oriel_memory_checker_is_active(void)
{
#if defined(__GLIBC__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
    /* An allocator rounds a block up, unless it guards the block's end (or is musl's). A checker's
     * symbols tell less: a program that has it linked in need not export them. */
    void *block = malloc(1);
    bool is_exact = malloc_usable_size(block) == 1;
    free(block);
    return is_exact;
#else
    return false;
#endif
}
