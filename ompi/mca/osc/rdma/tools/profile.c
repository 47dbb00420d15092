#include "ompi/mca/osc/rdma/tools/profile.h"

#include "ompi/datatype/ompi_datatype.h"

#include "ompi/mca/osc/rdma/base/error.h"
#include "ompi/mca/osc/rdma/tools/call_site.h"

enum {
    TINY_BYTES = 256,
    STALL_NS = 1000 * 1000, /* many round trips, on any cluster's network */
};

/* Threads change `usage` and `unflushed` by oriel_shared_add. */
typedef struct oriel_profile {
    ompi_osc_base_module_t next;
    oriel_creation_t creation;
    oriel_usage_t usage;
    unsigned long unflushed; /* 1 just if there is one such operation, and it could be batched */
    uint64_t free_start_ns;  /* or 0 */
} profile_t;

typedef struct {
    profile_t *profile;
    const ompi_osc_base_module_t *next;
    uint64_t start_ns;
} call_t;

static call_t begin(const ompi_win_t *win)
{
    profile_t *profile = oriel_module_of(win)->profile;
    return (call_t){profile, &profile->next, oriel_clock_ns()};
}

static long charge(call_t call, oriel_activity_t activity)
{
    long ns = (long) (oriel_clock_ns() - call.start_ns);
    oriel_shared_add(&call.profile->usage.ns[activity], ns);
    return ns;
}

/* For a call that may need its target's help, whatever the target is doing. */
static long charge_one_sided(call_t call, oriel_activity_t activity)
{
    long ns = charge(call, activity);
    if (ns >= STALL_NS) {
        oriel_shared_add(&call.profile->usage.stalled_ns, ns);
    }
    return ns;
}

static int managed(call_t call, int error)
{
    (void) charge(call, ORIEL_MANAGING);
    return error;
}

static int synchronized(call_t call, int error)
{
    (void) charge(call, ORIEL_SYNCHRONIZING);
    return error;
}

static int locked(call_t call, int error)
{
    (void) charge_one_sided(call, ORIEL_SYNCHRONIZING);
    return error;
}

static int flushed(call_t call, int error)
{
    long ns = charge_one_sided(call, ORIEL_SYNCHRONIZING);
    long unflushed = (long) oriel_shared_load(&call.profile->unflushed);
    oriel_shared_add(&call.profile->unflushed, -unflushed);
    if (unflushed == 1) {
        oriel_shared_add(&call.profile->usage.tiny_flushes, 1);
        oriel_shared_add(&call.profile->usage.tiny_flush_ns, ns);
    }
    return error;
}

typedef struct {
    call_t call;
    const oriel_stats_t *shared, *own; /* the window's and this thread's; `own` only on oneself */
    int count;
    MPI_Datatype type;
    unsigned long earlier[ORIEL_ROUTES]; /* their operations before this one */
} operation_t;

static unsigned long operations_on(const operation_t *operation, int route)
{
    return oriel_shared_load(&operation->shared->routes[route].operations)
           + operation->own->routes[route].operations;
}

static operation_t begin_operation(const ompi_win_t *win, int rank, int count, MPI_Datatype type)
{
    oriel_window_t *window = &oriel_module_of(win)->window;
    operation_t operation = {.shared = &window->stats, .count = count, .type = type};
    if (rank == window->rank) {
        operation.own = oriel_window_stats_of_thread(window);
        for (int route = 0; route < ORIEL_ROUTES; route++) {
            operation.earlier[route] = operations_on(&operation, route);
        }
    }
    operation.call = begin(win);
    return operation;
}

/* The route is direct, unless the network does the window's atomics or osc_rdma_link forces one. */
static void count_on_self(const operation_t *operation, size_t bytes)
{
    for (int route = 0; route < ORIEL_ROUTES; route++) {
        if (operations_on(operation, route) != operation->earlier[route]) {
            oriel_traffic_t *self = &operation->call.profile->usage.self[route];
            oriel_shared_add(&self->operations, 1);
            oriel_shared_add(&self->bytes, (long) bytes);
            return;
        }
    }
}

/* `most_batched` is the size up to which batching would be good advice. */
static int end_operation(const operation_t *operation, size_t most_batched, int error)
{
    size_t bytes = 0;
    (void) charge_one_sided(operation->call, ORIEL_OPERATING);
    if (error == MPI_SUCCESS && operation->count > 0) {
        (void) ompi_datatype_type_size(operation->type, &bytes);
        bytes *= (size_t) operation->count;
    }
    if (bytes != 0 && operation->own != NULL) {
        count_on_self(operation, bytes);
    } else if (bytes != 0) {
        oriel_shared_add(&operation->call.profile->unflushed, bytes <= most_batched ? 1 : 2);
    }
    return error;
}

static int moved(const operation_t *operation, int error)
{
    return end_operation(operation, TINY_BYTES, error);
}

/* A program seldom can go on without the result of an atomic operation. */
static int fetched(const operation_t *operation, int error)
{
    return end_operation(operation, 0, error);
}

static int put(const void *origin, int count, MPI_Datatype type, int rank, ptrdiff_t disp,
               int target_count, MPI_Datatype target_type, ompi_win_t *win)
{
    operation_t it = begin_operation(win, rank, target_count, target_type);
    return moved(&it, it.call.next->osc_put(origin, count, type, rank, disp, target_count,
                                            target_type, win));
}

static int rput(const void *origin, int count, MPI_Datatype type, int rank, ptrdiff_t disp,
                int target_count, MPI_Datatype target_type, ompi_win_t *win, MPI_Request *request)
{
    operation_t it = begin_operation(win, rank, target_count, target_type);
    return moved(&it, it.call.next->osc_rput(origin, count, type, rank, disp, target_count,
                                             target_type, win, request));
}

static int get(void *origin, int count, MPI_Datatype type, int rank, ptrdiff_t disp,
               int target_count, MPI_Datatype target_type, ompi_win_t *win)
{
    operation_t it = begin_operation(win, rank, target_count, target_type);
    return moved(&it, it.call.next->osc_get(origin, count, type, rank, disp, target_count,
                                            target_type, win));
}

static int rget(void *origin, int count, MPI_Datatype type, int rank, ptrdiff_t disp,
                int target_count, MPI_Datatype target_type, ompi_win_t *win, MPI_Request *request)
{
    operation_t it = begin_operation(win, rank, target_count, target_type);
    return moved(&it, it.call.next->osc_rget(origin, count, type, rank, disp, target_count,
                                             target_type, win, request));
}

static int accumulate(const void *origin, int count, MPI_Datatype type, int rank, ptrdiff_t disp,
                      int target_count, MPI_Datatype target_type, MPI_Op op, ompi_win_t *win)
{
    operation_t it = begin_operation(win, rank, target_count, target_type);
    return moved(&it, it.call.next->osc_accumulate(origin, count, type, rank, disp, target_count,
                                                   target_type, op, win));
}

static int raccumulate(const void *origin, int count, MPI_Datatype type, int rank, ptrdiff_t disp,
                       int target_count, MPI_Datatype target_type, MPI_Op op, ompi_win_t *win,
                       MPI_Request *request)
{
    operation_t it = begin_operation(win, rank, target_count, target_type);
    return moved(&it, it.call.next->osc_raccumulate(origin, count, type, rank, disp, target_count,
                                                    target_type, op, win, request));
}

static int get_accumulate(const void *origin, int count, MPI_Datatype type, void *result,
                          int result_count, MPI_Datatype result_type, int rank, ptrdiff_t disp,
                          int target_count, MPI_Datatype target_type, MPI_Op op, ompi_win_t *win)
{
    operation_t it = begin_operation(win, rank, target_count, target_type);
    return fetched(&it, it.call.next->osc_get_accumulate(origin, count, type, result, result_count,
                                                         result_type, rank, disp, target_count,
                                                         target_type, op, win));
}

static int rget_accumulate(const void *origin, int count, MPI_Datatype type, void *result,
                           int result_count, MPI_Datatype result_type, int rank, ptrdiff_t disp,
                           int target_count, MPI_Datatype target_type, MPI_Op op, ompi_win_t *win,
                           MPI_Request *request)
{
    operation_t it = begin_operation(win, rank, target_count, target_type);
    return fetched(&it, it.call.next->osc_rget_accumulate(origin, count, type, result, result_count,
                                                          result_type, rank, disp, target_count,
                                                          target_type, op, win, request));
}

static int fetch_and_op(const void *origin, void *result, MPI_Datatype type, int rank,
                        ptrdiff_t disp, MPI_Op op, ompi_win_t *win)
{
    operation_t it = begin_operation(win, rank, 1, type);
    return fetched(&it, it.call.next->osc_fetch_and_op(origin, result, type, rank, disp, op, win));
}

static int compare_and_swap(const void *origin, const void *compare, void *result,
                            MPI_Datatype type, int rank, ptrdiff_t disp, ompi_win_t *win)
{
    operation_t it = begin_operation(win, rank, 1, type);
    return fetched(
        &it, it.call.next->osc_compare_and_swap(origin, compare, result, type, rank, disp, win));
}

/* Defines timed_NAME, which passes its call on to osc_NAME, and the result to `end`. */
#define TIMED(name, end, parameters, arguments)            \
    static int timed_##name parameters                     \
    {                                                      \
        call_t call = begin(win);                          \
        return end(call, call.next->osc_##name arguments); \
    }

/* clang-format off */
TIMED(win_attach, managed, (ompi_win_t *win, void *base, size_t size), (win, base, size))
TIMED(win_detach, managed, (ompi_win_t *win, const void *base), (win, base))
TIMED(fence, synchronized, (int mode, ompi_win_t *win), (mode, win))
TIMED(post, synchronized, (ompi_group_t *group, int mode, ompi_win_t *win), (group, mode, win))
TIMED(start, synchronized, (ompi_group_t *group, int mode, ompi_win_t *win), (group, mode, win))
TIMED(complete, synchronized, (ompi_win_t *win), (win))
TIMED(wait, synchronized, (ompi_win_t *win), (win))
TIMED(test, synchronized, (ompi_win_t *win, int *flag), (win, flag))
TIMED(sync, synchronized, (ompi_win_t *win), (win))
TIMED(lock, locked, (int type, int rank, int mode, ompi_win_t *win), (type, rank, mode, win))
TIMED(lock_all, locked, (int mode, ompi_win_t *win), (mode, win))
TIMED(unlock, flushed, (int rank, ompi_win_t *win), (rank, win))
TIMED(unlock_all, flushed, (ompi_win_t *win), (win))
TIMED(flush, flushed, (int rank, ompi_win_t *win), (rank, win))
TIMED(flush_all, flushed, (ompi_win_t *win), (win))
TIMED(flush_local, flushed, (int rank, ompi_win_t *win), (rank, win))
TIMED(flush_local_all, flushed, (ompi_win_t *win), (win))
/* clang-format on */

/* The report reads the profile during this call, after the ranks have met. */
static int free_window(ompi_win_t *win)
{
    call_t call = begin(win);
    call.profile->free_start_ns = call.start_ns;
    int error = call.next->osc_free(win);
    if (error != MPI_SUCCESS) {
        call.profile->free_start_ns = 0;
        return managed(call, error);
    }
    free(call.profile);
    return MPI_SUCCESS;
}

static void interpose(ompi_osc_base_module_t *calls)
{
    calls->osc_put = put;
    calls->osc_rput = rput;
    calls->osc_get = get;
    calls->osc_rget = rget;
    calls->osc_accumulate = accumulate;
    calls->osc_raccumulate = raccumulate;
    calls->osc_get_accumulate = get_accumulate;
    calls->osc_rget_accumulate = rget_accumulate;
    calls->osc_fetch_and_op = fetch_and_op;
    calls->osc_compare_and_swap = compare_and_swap;
    calls->osc_win_attach = timed_win_attach;
    calls->osc_win_detach = timed_win_detach;
    calls->osc_fence = timed_fence;
    calls->osc_post = timed_post;
    calls->osc_start = timed_start;
    calls->osc_complete = timed_complete;
    calls->osc_wait = timed_wait;
    calls->osc_test = timed_test;
    calls->osc_sync = timed_sync;
    calls->osc_lock = timed_lock;
    calls->osc_lock_all = timed_lock_all;
    calls->osc_unlock = timed_unlock;
    calls->osc_unlock_all = timed_unlock_all;
    calls->osc_flush = timed_flush;
    calls->osc_flush_all = timed_flush_all;
    calls->osc_flush_local = timed_flush_local;
    calls->osc_flush_local_all = timed_flush_local_all;
    calls->osc_free = free_window;
}

void oriel_profile_open(oriel_module_t *module, size_t size, uint64_t start_ns)
{
    profile_t *profile = oriel_must_malloc(sizeof *profile);
    *profile = (profile_t){.next = module->super,
                           .creation = {.flavor = module->window.win->w_flavor,
                                        .least_bytes = size,
                                        .most_bytes = size},
                           .usage.ns[ORIEL_MANAGING] = oriel_clock_ns() - start_ns};
    oriel_call_site_describe(oriel_call_site(), profile->creation.site,
                             sizeof profile->creation.site);
    module->profile = profile;
    interpose(&module->super);
}

void oriel_profile_read(const oriel_module_t *module, oriel_row_t *row)
{
    const profile_t *profile = module->profile;
    row->creation = profile->creation;
    row->usage = profile->usage;
    if (profile->free_start_ns != 0) {
        row->usage.ns[ORIEL_MANAGING] += oriel_clock_ns() - profile->free_start_ns;
    }
}
