/* Keeping the host's memory hooks aware that malloc's heap shrinks.
 *
 * The host intercepts brk, which libc's sbrk calls. UCX, once loaded, replaces sbrk with one that
 * goes straight to the kernel; and a 5.0 that is built with UCX loads it into every process.
 */
#ifndef ORIEL_COMPAT_HEAP_TRIM_H
#define ORIEL_COMPAT_HEAP_TRIM_H

#include <stdbool.h>

/** Call it once the host's hooks are on. False if they would miss the heap's released pages. */
bool oriel_compat_hook_heap_trim(void);

#endif /* ORIEL_COMPAT_HEAP_TRIM_H */
