/* The monitor that rests on the host's interception of libc.
 *
 * The host turns that on before it creates the first module of any cache, and then reports to each
 * module's rcache_invalidate_range by itself, on the releasing thread. With `--mca memory ^patcher`
 * libc is not patched, and the next monitor is taken.
 */
#include "opal/mca/common/oriel/compat/patches.h"
#include "opal/mca/rcache/oriel/monitor.h"

#include <link.h>

static bool start(void (*report)(oriel_span_t))
{
    (void) report;
    return oriel_compat_hooks_work();
}

/* The program itself has no name here, and is never unloaded. */
static int overlaps_library(struct dl_phdr_info *object, size_t size, void *context)
{
    const oriel_span_t *pages = context;
    (void) size;
    for (int i = 0; object->dlpi_name[0] != '\0' && i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && start < pages->end
            && pages->start < start + segment->p_memsz) {
            return 1;
        }
    }
    return 0;
}

/* dlclose unmaps a library's data by the dynamic linker's own system calls, which no hook sees. */
static bool watch(oriel_span_t pages)
{
    return dl_iterate_phdr(overlaps_library, &pages) == 0;
}

const oriel_monitor_t oriel_monitor_hooks = {.name = "hooks", .start = start, .watch = watch};
