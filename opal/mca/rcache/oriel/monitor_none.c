/* The monitor of last resort: it always starts, and promises nothing. */
#include "opal/mca/rcache/oriel/monitor.h"

static bool start(void (*report)(oriel_span_t))
{
    (void) report;
    return true;
}

static bool watch(oriel_span_t pages)
{
    (void) pages;
    return false;
}

const oriel_monitor_t oriel_monitor_none = {.name = "none", .start = start, .watch = watch};
