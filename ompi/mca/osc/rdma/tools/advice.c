#include "ompi/mca/osc/rdma/tools/advice.h"

#include <stdio.h>

#include "ompi/mca/osc/rdma/region/lookup.h"
#include "ompi/mca/osc/rdma/base/settings.h"
#include "opal/mca/common/oriel/alloc/heap.h"

enum { FEWEST_OPERATIONS = 16, FEWEST_BYTES = 64 << 10, LARGE_SHARE = 50, CHURN_SHARE = 10 };
enum { WAITING_SHARE = 10, NS_PER_BYTE = 1 };
enum { FEWEST_STALLED_NS = 50 * 1000 * 1000 }; /* the scheduler alone causes shorter stalls */

static void say(oriel_advice_t *advice, unsigned share, const char *of, const char *finding,
                const char *remedy)
{
    (void) snprintf(advice->lines[advice->count++], ORIEL_ADVICE_BYTES, "%u%% of the %s %s: %s",
                    share, of, finding, remedy);
}

static void on_route(oriel_advice_t *advice, const oriel_row_t *row, oriel_route_t route,
                     const char *finding, const char *remedy)
{
    oriel_traffic_t all = oriel_row_traffic(row);
    oriel_traffic_t part = oriel_row_to_others(row, route);
    unsigned bytes = oriel_percent(part.bytes, all.bytes);
    unsigned operations = oriel_percent(part.operations, all.operations);
    if (bytes >= LARGE_SHARE) {
        say(advice, bytes, "bytes", finding, remedy);
    } else if (operations >= LARGE_SHARE) {
        say(advice, operations, "operations", finding, remedy);
    }
}

static const char *const heap_remedies[] = {
    [ORIEL_HEAP_SHARED] = "the shared heap has no stacks, mmap or libraries' data; use malloc",
    [ORIEL_HEAP_NOT_PRELOADED] = "use orielrun --shared-heap, or MPI_Alloc_mem",
    [ORIEL_HEAP_NOT_LINKED] = "the shared heap is only for Python and programs that link libmpi",
    [ORIEL_HEAP_OWN_MALLOC] = "the shared heap is off, since the program brings its own malloc",
    [ORIEL_HEAP_CHECKER] = "the shared heap is off under a sanitizer or valgrind",
    [ORIEL_HEAP_CANNOT_START] = "the shared heap could not start; it needs glibc 2.34",
    [ORIEL_HEAP_STRICT_OVERCOMMIT] = "the shared heap is off, since vm.overcommit_memory is 2",
    [ORIEL_HEAP_FORKED] = "the shared heap is off in a forked child",
    [ORIEL_HEAP_OUT_OF_SEGMENTS] = "the shared heap ran out of segments; raise ulimit -n and -f",
};

static void on_slow_routes(oriel_advice_t *advice, const oriel_row_t *row)
{
    const char *finding = "went to private memory on the same node";
    const char *remedy = "the pool was full; raise ulimit -n and -f";
    if (row->was_at_xpmem_limit) {
        remedy = "XPMEM attachments ran out; raise osc_rdma_xpmem_limit";
    } else if (row->has_users_memory && row->heap != ORIEL_HEAP_NOT_PRELOADED) {
        remedy = heap_remedies[row->heap];
    } else if (!oriel_pool_enabled) {
        remedy = "the pool is off; set mpool_oriel_enable to 1 and use MPI_Alloc_mem";
    } else if (row->has_users_memory) {
        finding = "went to malloc memory on the same node";
        remedy = heap_remedies[row->heap];
    }
    on_route(advice, row, ORIEL_ROUTE_MAILBOX, finding, remedy);
    if (oriel_settings.transport == ORIEL_TRANSPORT_MESSAGE) {
        on_route(advice, row, ORIEL_ROUTE_MESSAGE, "went by messages",
                 "leave osc_rdma_link at auto to use shared memory and RDMA");
    }
}

static unsigned share_of_operations(const oriel_row_t *row, oriel_event_t event)
{
    unsigned long operations = oriel_row_traffic(row).operations;
    return row->stats.events[event] < FEWEST_OPERATIONS
               ? 0
               : oriel_percent(oriel_min(row->stats.events[event], operations), operations);
}

/* Messages, and RDMA in software, wait for the target to call MPI. A call also takes long if it
 * moves much data, which no thread would change. */
static void on_stalls(oriel_advice_t *advice, const oriel_row_t *row, unsigned long run_ns)
{
    oriel_traffic_t messages = oriel_row_to_others(row, ORIEL_ROUTE_MESSAGE);
    bool needs_target =
        messages.operations != 0 || row->stats.events[ORIEL_EMULATED_OPERATIONS] != 0;
    unsigned long moving_ns =
        (messages.bytes + oriel_row_to_others(row, ORIEL_ROUTE_RDMA).bytes) * NS_PER_BYTE;
    unsigned long stalled_ns = row->usage.stalled_ns - oriel_min(moving_ns, row->usage.stalled_ns);
    unsigned share = oriel_percent(stalled_ns, run_ns);
    if (needs_target && stalled_ns >= FEWEST_STALLED_NS && share >= WAITING_SHARE
        && !oriel_settings.progress_thread) {
        say(advice, share, "time", "went to long waits for targets",
            "if they compute between MPI calls, use orielrun --progress-thread");
    }
}

/* On mapped memory a flush costs no round trip. */
static void on_tiny_flushes(oriel_advice_t *advice, const oriel_row_t *row, unsigned long run_ns)
{
    unsigned long to_others = oriel_row_traffic(row).operations - oriel_row_to_self(row).operations;
    unsigned direct =
        oriel_percent(oriel_row_to_others(row, ORIEL_ROUTE_DIRECT).operations, to_others);
    unsigned share = oriel_percent(row->usage.tiny_flush_ns, run_ns);
    if (row->usage.tiny_flushes >= FEWEST_OPERATIONS && direct < LARGE_SHARE
        && share >= WAITING_SHARE) {
        say(advice, share, "time", "went to flushing tiny operations one by one",
            "issue many before each flush or unlock");
    }
}

/* With regions, the time may have gone to attaching them. */
static void on_windows(oriel_advice_t *advice, const oriel_row_t *row, unsigned long run_ns)
{
    unsigned share = oriel_percent(row->usage.ns[ORIEL_MANAGING], run_ns);
    if (row->windows >= FEWEST_OPERATIONS && row->stats.regions.peak == 0
        && share >= WAITING_SHARE) {
        say(advice, share, "time", "went to making and freeing windows",
            "keep them and reuse them");
    }
}

static void on_regions(oriel_advice_t *advice, const oriel_row_t *row)
{
    unsigned changes = share_of_operations(row, ORIEL_GENERATION_CHANGES);
    unsigned lookups = share_of_operations(row, ORIEL_TABLE_LOOKUPS);
    if (changes >= CHURN_SHARE) {
        say(advice, changes, "operations", "followed a detach, and had to find their region again",
            "keep memory attached and reuse it");
    } else if (lookups >= LARGE_SHARE && row->stats.regions.peak > ORIEL_OLDER_REGIONS) {
        say(advice, lookups, "operations", "had to search a region table",
            "attach fewer, larger regions");
    }
}

static void on_atomics(oriel_advice_t *advice, const oriel_row_t *row)
{
    unsigned locked = share_of_operations(row, ORIEL_LOCKED_ELEMENTS);
    if (locked >= LARGE_SHARE && !oriel_settings.acc_single_intrinsic
        && oriel_settings.network_max_amo != 0) {
        say(advice, locked, "operations", "took a lock over RDMA to update one element",
            "if no accumulate is longer, set the info key acc_single_intrinsic");
    }
}

oriel_advice_t oriel_advise(const oriel_row_t *row, unsigned long run_ns)
{
    oriel_advice_t advice = {0};
    oriel_traffic_t all = oriel_row_traffic(row);
    if (all.operations >= FEWEST_OPERATIONS || all.bytes >= FEWEST_BYTES) {
        on_slow_routes(&advice, row);
        on_stalls(&advice, row, run_ns);
        on_tiny_flushes(&advice, row, run_ns);
        on_windows(&advice, row, run_ns);
        on_regions(&advice, row);
        on_atomics(&advice, row);
    }
    return advice;
}
