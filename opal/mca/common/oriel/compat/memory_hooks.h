/* Open MPI's memory hooks, which patch libc's munmap, brk and the like to report released pages. */
#ifndef ORIEL_COMPAT_MEMORY_HOOKS_H
#define ORIEL_COMPAT_MEMORY_HOOKS_H

#include <stdbool.h>

/** Keep the hooks aware that malloc's heap shrinks. Call it once they are on; false on failure.
 *
 *  They intercept brk, which libc's sbrk calls. UCX, once loaded, replaces sbrk with one that goes
 *  straight to the kernel, and a 5.0 that is built with UCX loads it into every process. This
 *  patches sbrk once more, so that it calls brk again. */
bool oriel_compat_hook_heap_trim(void);

/** Whether the hooks are on, and a trial shows that no other library has patched over them. */
bool oriel_compat_hooks_work(void);

/** Call it once the hooks have been turned on. They may have displaced those of UCX, so this passes
 *  each release on to its caches, pml ucx's among them. */
void oriel_compat_share_hooks_with_ucx(void);

/** Have the hooks call `report` for each release, on the releasing thread and possibly under
 *  malloc's lock. Turns them on unless that could displace another library's. False unless they
 *  have been seen to work. Callers serialize, and always pass the same function. */
bool oriel_compat_report_unmapping(void (*report)(void));

#endif /* ORIEL_COMPAT_MEMORY_HOOKS_H */
