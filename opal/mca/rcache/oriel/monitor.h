/* Memory monitors: they report pages that a mapping loses, so that no registration outlives them.
 *
 * A report may come from any thread and from inside free(); its receiver must not allocate, free or
 * unmap. At most one monitor runs in a process.
 */
#ifndef ORIEL_MONITOR_H
#define ORIEL_MONITOR_H

#include "opal/mca/rcache/oriel/span.h"

typedef struct {
    const char *name;
    /** Returns whether it works here. */
    bool (*start)(void (*report)(oriel_span_t released));
    /** Returns whether the release of any of these mapped pages will be reported. */
    bool (*watch)(oriel_span_t pages);

    /* The rest may be NULL. */

    /** Wait for the reports of all releases so far, if they can lag behind. */
    void (*catch_up)(void);
    void (*stop)(void);
    /** Instead of `stop`, in a forked child. */
    void (*abandon)(void);
} oriel_monitor_t;

extern const oriel_monitor_t oriel_monitor_hooks;
extern const oriel_monitor_t oriel_monitor_userfaultfd;
extern const oriel_monitor_t oriel_monitor_none;

#endif /* ORIEL_MONITOR_H */
