/* Making and freeing a window of any flavor. If one rank fails to make it, all do, and none keeps
 * anything. */
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "ompi/communicator/communicator.h"

#include "ompi/mca/osc/rdma/api/epoch.h"
#include "ompi/mca/osc/rdma/api/info.h"
#include "ompi/mca/osc/rdma/compat/refused_free.h"
#include "ompi/mca/osc/rdma/compat/startup.h"
#include "ompi/mca/osc/rdma/transport/wireup.h"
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

void (*oriel_free_observer)(oriel_window_t *window);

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

/* Programs rely on the zeros that other implementations' fresh mappings give them. */
static int allocate_memory(oriel_module_t *module, opal_info_t *info, size_t size, void **memory)
{
    bool shared = module->window.win->w_flavor == MPI_WIN_FLAVOR_SHARED;
    size_t alignment = oriel_info_alignment(
        info, shared || size >= oriel_page_size() ? oriel_page_size() : ORIEL_CACHE_LINE);
    if (alignment < oriel_settings.minimum_memory_alignment) {
        alignment = oriel_settings.minimum_memory_alignment;
    }
    if (size == 0) {
        return MPI_SUCCESS;
    }
    if ((shared || oriel_pool_enabled)
        && (module->pool_memory = oriel_heap_alloc(&oriel_window_pool, size, alignment)) != NULL) {
        *memory = module->pool_memory;
        oriel_heap_clear(&oriel_window_pool, *memory, size);
    } else if (!shared && posix_memalign(&module->heap_memory, alignment, size) == 0) {
        *memory = module->heap_memory;
        clear_heap_memory(*memory, size);
    } else {
        return oriel_fail(module->window.win, MPI_ERR_NO_MEM,
                          "There are not %zu bytes of memory for the window.", size);
    }
    return MPI_SUCCESS;
}

/* `memory` is the program's for MPI_Win_create, and else NULL. */
static int allocate(oriel_module_t *module, const oriel_wireup_t *wireup, opal_info_t *info,
                    void **memory)
{
    int flavor = wireup->win->w_flavor;
    size_t control_bytes = oriel_control_bytes(module->window.local_count);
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
    module->control->stripes.has_sharers = wireup->facts[ORIEL_FACT_THREAD_MULTIPLE];
    oriel_region_t region = {.base = oriel_address(*memory),
                             .length = oriel_wireup_own_bytes(wireup)};
    if (flavor != MPI_WIN_FLAVOR_CREATE) {
        return flavor != MPI_WIN_FLAVOR_DYNAMIC
                   ? allocate_memory(module, info, region.length, memory)
                   : MPI_SUCCESS;
    }
    if (!oriel_window_hold(&module->window, region.base)) {
        return oriel_fail(wireup->win, MPI_ERR_NO_MEM, "There is no memory for a new window.");
    }
    int error =
        region.length != 0 ? oriel_accelerator_describe(&module->window, &region) : MPI_SUCCESS;
    module->window.is_on_gpu = oriel_region_is_on_gpu(&region);
    oriel_accelerator_export(&module->window, module->control, region);
    return error;
}

/* Where a local peer's part of a window that is not dynamic lies here; NULL if it cannot be mapped.
 */
static void *address_here(const oriel_window_t *window, oriel_local_peer_t *local)
{
    const oriel_region_t *memory = &local->memory;
    oriel_segment_map_t *segments = &local->segments;
    if (segments->owner == window->self->proc) {
        return oriel_pointer(memory->base);
    }
    const oriel_mapping_t *mapping =
        memory->descriptor != 0
            ? oriel_proc_use(segments->owner, memory->descriptor, &segments->used)
            : NULL;
    return mapping != NULL ? mapping->start + (memory->base - mapping->owner_start) : NULL;
}

static int map_shared_memory(const oriel_window_t *window)
{
    for (int i = 0; i < window->local_count; i++) {
        oriel_local_peer_t *local = &window->local_peers[i];
        if (local->memory.length != 0 && address_here(window, local) == NULL) {
            return oriel_fail(window->win, MPI_ERR_RMA_SHARED,
                              "The memory of rank %d cannot be mapped; see ulimit -v and -n.",
                              local->rank);
        }
    }
    return MPI_SUCCESS;
}

/* The collective part, once all ranks have exchanged addresses. */
static int build(oriel_module_t *module, oriel_wireup_t *wireup, opal_info_t *info, void *memory)
{
    oriel_window_t *window = &module->window;
    int error = wireup->unshared_error;
    module->first_with_memory = wireup->holder;
    if (error == MPI_SUCCESS) {
        error = allocate(module, wireup, info, &memory);
    }
    int agreed = oriel_wireup_publish(wireup, window, module->control, memory, &error);
    if (agreed != MPI_SUCCESS) {
        return agreed;
    }
    if (error == MPI_SUCCESS && wireup->needs_one_node) {
        error = map_shared_memory(window);
    }
    return oriel_wireup_agree(wireup, error == MPI_SUCCESS ? oriel_barrier_prepare(window) : error);
}

/* Release whatever the module has, without a word to its peers. */
static void destroy(oriel_module_t *module)
{
    oriel_partners_clear(&module->started);
    oriel_partners_clear(&module->posted);
    free(module->lock_modes);
    oriel_accelerator_close(&module->window);
    oriel_window_close(&module->window);

    oriel_table_destroy(module->empty_table);
    oriel_heap_free(&oriel_control_arena, module->empty_head);
    oriel_heap_free(&oriel_control_arena, module->control);
    oriel_heap_free(&oriel_window_pool, module->pool_memory);
    free(module->heap_memory);
    free(module);
}

static oriel_member_t describe_self(size_t size, int disp_unit, opal_info_t *info)
{
    bool wants_native_atomics =
        oriel_settings.network_max_amo != 0
        && (oriel_info_flag(info, "acc_single_intrinsic", oriel_settings.acc_single_intrinsic)
            || oriel_info_is_elementwise(info));
    return (oriel_member_t){.size = size,
                            .disp_unit = disp_unit,
                            .facts = {[ORIEL_FACT_DECLINES_NATIVE_ATOMICS] = !wants_native_atomics,
                                      [ORIEL_FACT_DECLINES_OWN_PAGES] =
                                          !oriel_info_flag(info, "alloc_shared_noncontig", false)}};
}

int oriel_create(ompi_win_t *win, void **base, size_t size, int disp_unit,
                 struct ompi_communicator_t *comm, opal_info_t *info, int flavor, int *model)
{
    oriel_wireup_t wireup;
    memset(&wireup, 0, offsetof(oriel_wireup_t, small));
    wireup.win = win;
    wireup.comm = comm;
    wireup.needs_one_node = flavor == MPI_WIN_FLAVOR_SHARED;
    oriel_member_t mine = describe_self(size, disp_unit, info);
    oriel_module_t *module = aligned_alloc(_Alignof(oriel_module_t), sizeof *module);
    opal_info_t *report = module != NULL ? oriel_info_prepare() : NULL;
    if (report == NULL) {
        free(module);
        int error = oriel_wireup_begin(
            &wireup, NULL, &mine,
            oriel_fail(win, MPI_ERR_NO_MEM, "There is no memory for a new window."));
        oriel_wireup_destroy(&wireup);
        return error;
    }
    *module = (oriel_module_t){
        .super = calls,
        .epoch = 1,
        .window = {.win = win,
                   .rank = ompi_comm_rank(comm),
                   .size = ompi_comm_size(comm),
                   .dynamic = flavor == MPI_WIN_FLAVOR_DYNAMIC,
                   .is_being_made = true},
        .loads_and_stores = flavor == MPI_WIN_FLAVOR_SHARED,
    };
    int error = oriel_wireup_begin(&wireup, &module->window, &mine, MPI_SUCCESS);
    if (error == MPI_SUCCESS) {
        error = build(module, &wireup, info, flavor == MPI_WIN_FLAVOR_CREATE ? *base : NULL);
    }
    oriel_wireup_destroy(&wireup);
    if (error != MPI_SUCCESS) {
        OBJ_RELEASE(report);
        destroy(module);
        return error;
    }
    if (flavor == MPI_WIN_FLAVOR_ALLOCATE || flavor == MPI_WIN_FLAVOR_SHARED) {
        *base = address_here(&module->window, module->window.self);
    }
    *model = MPI_WIN_UNIFIED;
    win->w_osc_module = &module->super;
    oriel_info_subscribe(win, info, report,
                         !mine.facts[ORIEL_FACT_DECLINES_OWN_PAGES] && !wireup.in_one_piece);
    /* The host releases a window without freeing it if it runs out of memory just after making it.
     * Other ranks may use it all the same. */
    OBJ_RETAIN(win);
    ORIEL_STORE(module->window.is_being_made, false);
    return OMPI_SUCCESS;
}

/* As in MPI 4.1, allocated and created windows answer too, with size 0 for what is out of reach. */
int oriel_shared_query(ompi_win_t *win, int rank, size_t *size, int *disp_unit, void *baseptr)
{
    oriel_module_t *module = oriel_module_of(win);
    const oriel_window_t *window = &module->window;
    *size = 0;
    if (window->dynamic) {
        return oriel_fail(win, MPI_ERR_RMA_FLAVOR,
                          "MPI_Win_shared_query does not take a dynamic window.");
    }
    rank = rank == MPI_PROC_NULL ? module->first_with_memory : rank;
    oriel_local_peer_t *local = oriel_window_local_peer(window, rank);
    void *address = local != NULL ? address_here(window, local) : NULL;
    *size = address != NULL ? local->memory.length : 0;
    *disp_unit = oriel_window_disp_unit(window, rank);
    memcpy(baseptr, &address, sizeof address);
    if (*size != 0 && local != window->self) {
        ORIEL_STORE(module->loads_and_stores, true);
    }
    return MPI_SUCCESS;
}

/* The stock components free a window in any epoch. Other ranks may wait for this one's locks or its
 * MPI_Win_complete. An exposure needs no end: the barrier of the free completes all operations. */
static int end_epochs(oriel_module_t *module)
{
    if (!oriel_access_is_open(module) && !module->exposed && !module->start_is_set_aside) {
        return MPI_SUCCESS;
    }
    int error = oriel_wrong_epoch(module, "MPI_Win_free", true);
    if (error != MPI_SUCCESS) {
        return error;
    }
    if (oriel_is_passive(module)) {
        oriel_release_locks(module);
    }
    oriel_set_active_epoch_aside(module);
    oriel_complete_set_aside(module);
    return oriel_errors_take(&module->window.errors);
}

int oriel_free(ompi_win_t *win)
{
    oriel_module_t *module = oriel_module_of(win);
    oriel_window_t *window = &module->window;
    if (oriel_compat_is_closing()) {
        /* Left open by the program. All ranks are past the host's last barrier. */
        oriel_transports_stop();
    } else {
        int error = end_epochs(module);
        if (error != MPI_SUCCESS) {
            oriel_compat_keep_window_whole(win);
            return error;
        }
        oriel_accelerator_quiesce(window);
        oriel_window_quiesce(window);
        oriel_barrier(module);
        oriel_window_quiesce(window);
        /* MPI_Win_complete has not waited for an error that would end the job. */
        if (oriel_errors_are_fatal(win)
            && (error = oriel_errors_take(&window->errors)) != MPI_SUCCESS) {
            oriel_compat_keep_window_whole(win);
            return error;
        }
    }
    oriel_info_unsubscribe(win);
    if (oriel_free_observer != NULL) {
        oriel_free_observer(window);
    }
    destroy(module);
    OBJ_RELEASE(win);
    return MPI_SUCCESS;
}
