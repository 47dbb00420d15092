/* Patches to Open MPI: changes to its state that none of its interfaces offers. */
#ifndef ORIEL_COMPAT_PATCHES_H
#define ORIEL_COMPAT_PATCHES_H

#include <dlfcn.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct mca_base_component_2_1_0_t;
struct mca_rcache_base_module_t;
struct mca_rcache_base_resources_t;

typedef struct mca_rcache_base_module_t *oriel_rcache_init_t(struct mca_rcache_base_resources_t *);

/** Let `init` create the caches that BTLs ask for by the name grdma, which is fixed in their
 *  source. It overwrites a pointer in that component, so `init` must never be unloaded. Call it
 *  while the rcache framework opens its components. */
void oriel_compat_replace_grdma(oriel_rcache_init_t *init);

/** Have Open MPI start this BTL after all others, so that it can see which are up. Call it from the
 *  BTL's register function. It moves the BTL to the end of the framework's list; Open MPI's walk of
 *  that list survives the move, and registers the BTL once more. */
void oriel_compat_start_btl_last(const struct mca_base_component_2_1_0_t *btl);

/* Open MPI's memory hooks patch libc's munmap, brk and the like to report released pages. */

/** From GCC 14, a sanitizer enters its versions of those functions through a row of 5-byte jumps.
 *  Open MPI takes these for libc's, and its longer patch destroys their neighbours. A sanitizer
 *  that is linked statically exports no name of its own, so the distance between two must tell.
 *  That alone would not do, as the program may have a stub or a version of either. */
static inline bool oriel_compat_hooks_would_crash(void)
{
    enum { PATCH_BYTES = 13 };
    uintptr_t distance =
        (uintptr_t) dlsym(RTLD_DEFAULT, "munmap") - (uintptr_t) dlsym(RTLD_DEFAULT, "mmap");
    return distance < PATCH_BYTES || dlsym(RTLD_DEFAULT, "__interceptor_trampoline_mmap") != NULL;
}

/** In that case, take the patcher out of the memory framework, as `--mca memory ^patcher` does.
 *  Call it before the framework can be opened, which the creation of any rcache does. */
void oriel_compat_avoid_crashing_hooks(void);

/** Whether the hooks are on, and a trial shows that no other library has patched over them. If UCX
 *  is loaded, it also patches sbrk, so that they go on seeing malloc's heap shrink. */
bool oriel_compat_hooks_work(void);

/** Call it once the hooks have been turned on. They may have displaced those of UCX, so this passes
 *  each release on to its caches, pml ucx's among them. */
void oriel_compat_share_hooks_with_ucx(void);

/** Have the hooks call `report` for each release, on the releasing thread and possibly under
 *  malloc's lock. Turns them on unless that could displace another library's. False unless they
 *  have been seen to work. Callers serialize, and always pass the same function. */
bool oriel_compat_report_unmapping(void (*report)(void));

#endif /* ORIEL_COMPAT_PATCHES_H */
