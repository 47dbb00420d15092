/* The monitor that rests on the host's interception of libc.
 *
 * The host turns that on before it creates the first module of any cache, and then reports to each
 * module's rcache_invalidate_range by itself, on the releasing thread.
 */
#include "opal/mca/common/oriel/compat/patches.h"
#include "opal/mca/rcache/oriel/monitor.h"

static bool start(void (*report)(oriel_span_t))
{
    (void) report;
    return oriel_compat_hooks_work();
}

static bool watch(oriel_span_t pages)
{
    (void) pages;
    return true;
}

const oriel_monitor_t oriel_monitor_hooks = {.name = "hooks", .start = start, .watch = watch};
