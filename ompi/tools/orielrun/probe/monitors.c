/* Whether the registration cache's monitors start here, and see a page go. */
#include "opal_config.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "opal/mca/memory/base/base.h"
#include "opal/memoryhooks/memory.h"

#include "ompi/tools/orielrun/probe/finding.h"
#include "ompi/tools/orielrun/probe/probes.h"
#include "opal/mca/rcache/oriel/monitor.h"

static oriel_span_t page;
static atomic_bool page_was_reported;

static void note_release(oriel_span_t released)
{
    if (oriel_span_covers(released, page)) {
        page_was_reported = true;
    }
}

static void note_hosts_release(void *start, size_t length, void *data, bool from_allocator)
{
    (void) data, (void) from_allocator;
    note_release((oriel_span_t){(uintptr_t) start, (uintptr_t) start + length});
}

static bool sees_munmap(const oriel_monitor_t *monitor)
{
    size_t size = (size_t) getpagesize();
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        return false;
    }
    page = (oriel_span_t){(uintptr_t) memory, (uintptr_t) memory + size};
    bool started = monitor->start(note_release);
    bool is_watched = started && monitor->watch(page);
    page_was_reported = false;
    munmap(memory, size);
    if (started && monitor->catch_up != NULL) {
        monitor->catch_up();
    }
    if (started && monitor->stop != NULL) {
        monitor->stop();
    }
    return is_watched && page_was_reported;
}

static void probe_monitor(const oriel_monitor_t *monitor, const char *remedy)
{
    if (sees_munmap(monitor)) {
        found(monitor->name, "this monitor sees memory go, so registrations can be cached");
    } else {
        missing(monitor->name, remedy, "this monitor does not work; RDMA is faster with either");
    }
}

void probe_monitors(void)
{
    probe_monitor(&oriel_monitor_userfaultfd,
                  "Linux 5.11, or 5.7 and sysctl vm.unprivileged_userfaultfd=1; in a container, "
                  "allow the userfaultfd call");

    /* The host does this for the first cache that a BTL asks for. */
    (void) mca_base_framework_open(&opal_memory_base_framework, 0);
    opal_mem_hooks_register_release(note_hosts_release, NULL);
    probe_monitor(
        &oriel_monitor_hooks,
        "leave --mca memory and --mca patcher unset, and let programs write to their code");
    opal_mem_hooks_unregister_release(note_hosts_release);
}
