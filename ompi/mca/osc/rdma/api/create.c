/* Making a window of any flavor. If one rank fails, all do, and none keeps anything. */
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "ompi/communicator/communicator.h"

#include "ompi/mca/osc/rdma/api/calls.h"
#include "ompi/mca/osc/rdma/api/gpu.h"
#include "ompi/mca/osc/rdma/api/info.h"
#include "ompi/mca/osc/rdma/core/settings.h"
#include "ompi/mca/osc/rdma/link/roster.h"
#include "opal/mca/common/oriel/alloc/heap.h"
#include "opal/mca/common/oriel/system.h"

/* One table for all windows: osc/monitoring sends every window through the first one's. */
static const ompi_osc_base_module_t calls = {
    .osc_win_shared_query = oriel_shared_query,
    .osc_win_attach = oriel_attach,
    .osc_win_detach = oriel_detach,
    .osc_free = oriel_free,
    .osc_put = oriel_put,
    .osc_get = oriel_get,
    .osc_accumulate = oriel_accumulate,
    .osc_compare_and_swap = oriel_compare_and_swap,
    .osc_fetch_and_op = oriel_fetch_and_op,
    .osc_get_accumulate = oriel_get_accumulate,
    .osc_rput = oriel_rput,
    .osc_rget = oriel_rget,
    .osc_raccumulate = oriel_raccumulate,
    .osc_rget_accumulate = oriel_rget_accumulate,
    .osc_fence = oriel_fence,
    .osc_start = oriel_start,
    .osc_complete = oriel_complete,
    .osc_post = oriel_post,
    .osc_wait = oriel_wait,
    .osc_test = oriel_test,
    .osc_lock = oriel_lock,
    .osc_unlock = oriel_unlock,
    .osc_lock_all = oriel_lock_all,
    .osc_unlock_all = oriel_unlock_all,
    .osc_sync = oriel_sync,
    .osc_flush = oriel_flush,
    .osc_flush_all = oriel_flush_all,
    .osc_flush_local = oriel_flush_local,
    .osc_flush_local_all = oriel_flush_local_all,
};

typedef struct {
    oriel_module_t *module;
    oriel_roster_t roster;
    opal_info_t *info;
    bool in_one_piece; /* a shared window whose parts follow each other in one rank's pool */
    void *memory;
} plan_t;

/* A large block is cleared by giving its pages back, which leaves their placement to first touch.
 */
static void clear_heap_memory(unsigned char *memory, size_t size)
{
    size_t pages = size / oriel_page_size() * oriel_page_size();
    if (pages < 16 * oriel_page_size() || madvise(memory, pages, MADV_DONTNEED) != 0) {
        pages = 0;
    }
    memset(memory + pages, 0, size - pages);
}

static size_t bytes_to_allocate(const plan_t *plan)
{
    const oriel_window_t *window = &plan->module->window;
    if (!plan->in_one_piece) {
        return plan->roster.ranks[window->rank].size;
    }
    size_t total = 0;
    for (int rank = 0; window->rank == plan->roster.holder && rank < window->size; rank++) {
        if (__builtin_add_overflow(total, plan->roster.ranks[rank].size, &total)) {
            return SIZE_MAX;
        }
    }
    return total;
}

/* Programs rely on the zeros that other implementations' fresh mappings give them. */
static int allocate_memory(plan_t *plan)
{
    oriel_module_t *module = plan->module;
    bool shared = plan->roster.win->w_flavor == MPI_WIN_FLAVOR_SHARED;
    size_t size = bytes_to_allocate(plan);
    size_t alignment = oriel_info_alignment(
        plan->info, shared || size >= oriel_page_size() ? oriel_page_size() : ORIEL_CACHE_LINE);
    if (alignment < oriel_settings.minimum_memory_alignment) {
        alignment = oriel_settings.minimum_memory_alignment;
    }
    if (size == 0) {
        return MPI_SUCCESS;
    }
    if ((shared || oriel_pool_enabled)
        && (module->pool_memory = oriel_heap_alloc(&oriel_window_pool, size, alignment)) != NULL) {
        plan->memory = module->pool_memory;
        oriel_heap_clear(&oriel_window_pool, plan->memory, size);
    } else if (!shared && posix_memalign(&module->heap_memory, alignment, size) == 0) {
        plan->memory = module->heap_memory;
        clear_heap_memory(plan->memory, size);
    } else {
        return oriel_fail(module->window.win, MPI_ERR_NO_MEM,
                          "There are not %zu bytes of memory for the window.", size);
    }
    return MPI_SUCCESS;
}

static int allocate(plan_t *plan)
{
    oriel_module_t *module = plan->module;
    size_t control_bytes = oriel_control_bytes(module->window.neighbor_count);
    module->control = oriel_heap_alloc(&oriel_control_arena, control_bytes, ORIEL_CACHE_LINE);
    if (module->control != NULL) {
        memset(module->control, 0, control_bytes);
    }
    if (module->control == NULL || !oriel_window_open(&module->window)
        || (module->window.dynamic
            && (module->window.table = oriel_table_create(&module->control->table)) == NULL)) {
        return oriel_fail(module->window.win, MPI_ERR_NO_MEM,
                          "There is no memory for a new window: %s.", strerror(errno));
    }
    if (plan->roster.win->w_flavor == MPI_WIN_FLAVOR_CREATE) {
        if (!oriel_window_hold(&module->window, oriel_address(plan->memory))) {
            return oriel_fail(module->window.win, MPI_ERR_NO_MEM,
                              "There is no memory for a new window.");
        }
        return oriel_gpu_take_memory(module, plan->memory, bytes_to_allocate(plan));
    }
    bool allocates = plan->roster.win->w_flavor == MPI_WIN_FLAVOR_ALLOCATE
                     || plan->roster.win->w_flavor == MPI_WIN_FLAVOR_SHARED;
    return allocates ? allocate_memory(plan) : MPI_SUCCESS;
}

/* Where a neighbor's part of a window that is not dynamic lies here; NULL if it cannot be mapped.
 */
static void *address_here(const oriel_window_t *window, oriel_neighbor_t *neighbor)
{
    const oriel_region_t *memory = &neighbor->memory;
    if (neighbor->holder == window->self->peer) {
        return oriel_pointer(memory->base);
    }
    const oriel_mapping_t *mapping =
        memory->descriptor != 0
            ? oriel_proc_use(neighbor->holder, memory->descriptor, &neighbor->usage)
            : NULL;
    return mapping != NULL ? mapping->start + (memory->base - mapping->owner_start) : NULL;
}

static int map_shared_memory(const oriel_window_t *window)
{
    for (int i = 0; i < window->neighbor_count; i++) {
        oriel_neighbor_t *neighbor = &window->neighbors[i];
        if (neighbor->memory.length != 0 && address_here(window, neighbor) == NULL) {
            return oriel_fail(window->win, MPI_ERR_RMA_SHARED,
                              "The memory of rank %d cannot be mapped; see ulimit -v and -n.",
                              neighbor->rank);
        }
    }
    return MPI_SUCCESS;
}

static int prepare_links(oriel_window_t *window)
{
    int error =
        window->win->w_flavor == MPI_WIN_FLAVOR_SHARED ? map_shared_memory(window) : MPI_SUCCESS;
    if (error == MPI_SUCCESS) {
        error = oriel_window_listen(window);
    }
    return error == MPI_SUCCESS ? oriel_barrier_prepare(window) : error;
}

/* The lowest rank with memory on this node. MPI_PROC_NULL stands for it in a query, and a window in
 * one piece must be aligned as that rank asks and in its addresses, so it allocates the piece. */
static void find_first_with_memory(plan_t *plan)
{
    const oriel_window_t *window = &plan->module->window;
    const oriel_introduction_t *ranks = plan->roster.ranks;
    for (int rank = window->size - 1; rank >= 0; rank--) {
        if (ranks[rank].size != 0 && ranks[rank].node == ranks[window->rank].node) {
            plan->roster.holder = plan->module->first_with_memory = rank;
        }
    }
}

/* The collective part, once all ranks have been introduced. */
static int build(plan_t *plan)
{
    oriel_window_t *window = &plan->module->window;
    for (int rank = 0; rank < window->size && plan->roster.win->w_flavor == MPI_WIN_FLAVOR_SHARED;
         rank++) {
        plan->in_one_piece |= !plan->roster.ranks[rank].wants_own_pages;
    }
    find_first_with_memory(plan);
    oriel_enter();
    int error = allocate(plan);
    oriel_leave();
    return oriel_roster_publish(&plan->roster, window, plan->module->control, plan->memory,
                                plan->in_one_piece, prepare_links, error);
}

int oriel_create(ompi_win_t *win, void **base, size_t size, int disp_unit,
                 struct ompi_communicator_t *comm, opal_info_t *info, int flavor, int *model)
{
    plan_t plan = {
        .module = malloc(sizeof *plan.module),
        .roster = {.win = win, .comm = comm, .needs_one_node = flavor == MPI_WIN_FLAVOR_SHARED},
        .info = info,

        .memory = flavor == MPI_WIN_FLAVOR_CREATE ? *base : NULL};
    oriel_module_t *module = plan.module;
    opal_info_t *report = module != NULL ? oriel_info_prepare() : NULL;
    if (report == NULL) {
        free(module);
        oriel_enter();
        int error = oriel_fail(win, MPI_ERR_NO_MEM, "There is no memory for a new window.");
        oriel_leave();
        return oriel_roster_decline(&plan.roster, error);
    }
    *module = (oriel_module_t){
        .super = calls,
        .epoch = 1,
        .window = {.win = win,
                   .rank = ompi_comm_rank(comm),
                   .size = ompi_comm_size(comm),
                   .dynamic = flavor == MPI_WIN_FLAVOR_DYNAMIC,
                   .being_made = true},
        .loads_and_stores = flavor == MPI_WIN_FLAVOR_SHARED,
    };
    oriel_introduction_t mine = {
        .size = size,
        .disp_unit = disp_unit,
        .wants_native_atomics =
            oriel_settings.network_max_amo != 0
            && (oriel_info_flag(info, "acc_single_intrinsic", oriel_settings.acc_single_intrinsic)
                || oriel_info_is_elementwise(info)),
        .wants_own_pages = oriel_info_flag(info, "alloc_shared_noncontig", false)};
    int error = oriel_roster_introduce(&plan.roster, &module->window, mine);
    if (error == MPI_SUCCESS) {
        error = build(&plan);
    }
    oriel_roster_destroy(&plan.roster);
    if (error != MPI_SUCCESS) {
        OBJ_RELEASE(report);
        oriel_enter();
        oriel_module_destroy(module);
        oriel_leave();
        return error;
    }
    if (flavor == MPI_WIN_FLAVOR_ALLOCATE || flavor == MPI_WIN_FLAVOR_SHARED) {
        *base = address_here(&module->window, module->window.self);
    }
    *model = MPI_WIN_UNIFIED;
    win->w_osc_module = &module->super;
    oriel_info_subscribe(win, info, report, mine.wants_own_pages && !plan.in_one_piece);
    oriel_free_watch(win);
    oriel_enter();
    module->window.being_made = false;
    oriel_leave();
    return OMPI_SUCCESS;
}

/* As in MPI 4.1, allocated and created windows answer too, with size 0 for what is out of reach. */
int oriel_shared_query(ompi_win_t *win, int rank, size_t *size, int *disp_unit, void *baseptr)
{
    oriel_module_t *module = oriel_module_of(win);
    const oriel_window_t *window = &module->window;
    int error = MPI_SUCCESS;
    *size = 0;
    oriel_enter();
    if (window->dynamic) {
        error = oriel_fail(win, MPI_ERR_RMA_FLAVOR,
                           "MPI_Win_shared_query does not take a dynamic window.");
    } else {
        rank = rank == MPI_PROC_NULL ? module->first_with_memory : rank;
        oriel_neighbor_t *neighbor = oriel_window_neighbor(window, rank);
        void *address = neighbor != NULL ? address_here(window, neighbor) : NULL;
        *size = address != NULL ? neighbor->memory.length : 0;
        *disp_unit = oriel_window_disp_unit(window, rank);
        memcpy(baseptr, &address, sizeof address);
        module->loads_and_stores |= *size != 0 && neighbor != window->self;
    }
    oriel_leave();
    return error;
}
