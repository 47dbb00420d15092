#include "ompi/mca/osc/rdma/link/node/gpu.h"

#include "ompi/mca/osc/rdma/core/batch.h"
#include "ompi/mca/osc/rdma/core/gpu/apply.h"
#include "ompi/mca/osc/rdma/core/gpu/copy.h"
#include "ompi/mca/osc/rdma/core/gpu/exports.h"
#include "ompi/mca/osc/rdma/core/settings.h"
#include "ompi/mca/osc/rdma/link/node/channel.h"

/* Each piece costs calls to the driver, so it is as large as a batch can take. */
enum { PIECE_BYTES = ORIEL_PARCEL_RESULTS };
_Static_assert(PIECE_BYTES + ORIEL_LARGEST_HEADER <= ORIEL_PARCEL_RECORDS, "a piece fits");

typedef enum { HERE, AT_TARGET, IN_SEVERAL_REGIONS } access_t;

/* All of one window, whose next synchronization gets any failure. */
static oriel_node_target_t *copying;
static unsigned char staged_operand[PIECE_BYTES], staged_result[PIECE_BYTES];

int oriel_node_gpu_complete(void)
{
    int count = 0;
    for (const char *failure = copying != NULL ? oriel_gpu_finish_earlier() : NULL; copying != NULL;
         count++) {
        oriel_node_target_t *node = copying;
        oriel_window_t *window = node->super.window;
        copying = node->next_copying;
        node->is_copying = false;
        oriel_window_defer(window, oriel_gpu_report(window->win, failure));
        oriel_target_end_batch(&node->super);
    }
    return count;
}

/* A mapping keeps memory from its owner, who may have freed it after a detach. */
static int poll_gpu(void)
{
    int completed = oriel_node_gpu_complete();
    return completed + oriel_gpu_unmap_unless(oriel_gpu_is_still_exported);
}

static bool map_gpu_region(const oriel_node_target_t *node, uint64_t address,
                           const oriel_gpu_allocation_t *near, uint64_t *shift)
{
    oriel_proc_t *owner = node->neighbor->peer;
    oriel_gpu_source_t source = oriel_gpu_source_of(node->super.control, owner);
    const oriel_gpu_export_t *export =
        oriel_gpu_is_present() ? oriel_gpu_export_at(node->super.control, owner, address) : NULL;
    if (export == NULL || oriel_gpu_is_mapped(source, export, shift)) {
        return export != NULL;
    }
    oriel_node_gpu_complete();
    oriel_progress_add(poll_gpu);
    bool is_mapped = oriel_gpu_map(source, export, near, shift);
    oriel_counters.gpu_mappings += is_mapped;
    return is_mapped;
}

static access_t access_to(oriel_node_target_t *node, uint64_t start, uint64_t length,
                          const oriel_gpu_allocation_t *near, uint64_t *shift)
{
    oriel_memory_t *memory = &node->super.memory;
    const oriel_view_t *view = oriel_memory_view(memory, start);
    if (view == NULL || !oriel_range_holds(view->base, view->length, start, length)) {
        return IN_SEVERAL_REGIONS;
    }
    *shift = view->shift;
    return memory->own || view->mapped_length != 0
                   || (view->on_gpu && map_gpu_region(node, start, near, shift))
               ? HERE
               : AT_TARGET;
}

static bool is_all_here(oriel_node_target_t *node, const oriel_transfer_t *transfer,
                        const oriel_gpu_allocation_t *near, uint64_t *shift)
{
    uint64_t start = 0;
    uint64_t length = 0;
    return oriel_buffer_span(&transfer->target, &start, &length)
           && access_to(node, start, length, near, shift) == HERE;
}

/* Two layouts whose blocks differ would be copied block by block. */
static bool is_one_copy(const oriel_transfer_t *transfer)
{
    const oriel_layout_t *there = transfer->target.layout;
    const oriel_layout_t *here = transfer->action.traits & ORIEL_FETCHES ? transfer->result.layout
                                                                         : transfer->operand.layout;
    return !(transfer->action.traits & ORIEL_ATOMIC)
           && (there == NULL || here == NULL || there == here
               || (there->node_count == 1 && here->node_count == 1
                   && there->nodes[0].length == here->nodes[0].length));
}

/* Batches are counted and not named, so one that begins behind the GPU's may be counted in its
 * place. That harms only who waits without pushing: hence no copy is left under way for a request,
 * and the poller ends the GPU's batch for the sake of later ones. */
static int start_copy(oriel_node_target_t *node, const oriel_transfer_t *transfer, uint64_t shift)
{
    oriel_target_t *target = &node->super;
    oriel_gpu_side_t there = {.shift = shift, .may_be_freed = target->memory.last.on_gpu};
    oriel_gpu_side_t here = {0};
    oriel_walk_t walk;
    oriel_walk_start(&walk, transfer);
    oriel_tally_transfer(&target->window->tally, ORIEL_ROUTE_DIRECT, transfer);
    if (copying != NULL && copying->super.window != target->window) {
        oriel_node_gpu_complete();
    }
    bool waits =
        transfer->request != NULL || (!node->is_copying && target->completed != target->issued);
    __typeof__(oriel_gpu_copy) *copy = waits ? oriel_gpu_copy : oriel_gpu_copy_for_later;
    if (transfer->action.traits & ORIEL_FETCHES) {
        copy(&here, &walk.result, &there, &walk.target, transfer->bytes);
    } else {
        copy(&there, &walk.target, &here, &walk.operand, transfer->bytes);
    }
    if (waits) {
        return oriel_gpu_report(target->window->win, oriel_gpu_finish());
    }
    if (!node->is_copying) {
        node->is_copying = true;
        node->next_copying = copying;
        copying = node;
        oriel_target_begin_batch(target);
        oriel_progress_add(poll_gpu);
    }
    oriel_target_borrow(target);
    return MPI_SUCCESS;
}

/* The walk's next piece; or if `taken` is not NULL, that run of it. */
static int apply_here(oriel_node_target_t *node, oriel_walk_t *walk, const oriel_run_t *taken,
                      uint64_t shift)
{
    oriel_action_t action = walk->transfer->action;
    uint64_t total = taken != NULL
                         ? oriel_run_bytes(taken)
                         : oriel_min(walk->left, oriel_whole_elements(action, PIECE_BYTES));
    oriel_cursor_pack(&walk->operand, staged_operand, oriel_operand_bytes(action, total));
    oriel_gpu_job_begin(node->super.control, shift);
    if (taken != NULL) {
        oriel_gpu_job_add(action, taken, staged_operand, staged_result);
    } else {
        walk->left -= total;
        (void) oriel_gpu_job_add_next(action, &walk->target, total, staged_operand, staged_result);
    }
    int error = oriel_gpu_report(node->super.window->win, oriel_gpu_job_end());
    if (error == MPI_SUCCESS) {
        oriel_cursor_unpack(&walk->result, staged_result, oriel_result_bytes(action, total));
    }
    return error;
}

/* Bytes may change their route, as when this process gets a context. An accumulate that is applied
 * here must not pass one that is in the mailbox. Returns whether it has waited. */
static bool await_queued(oriel_node_target_t *node, oriel_action_t action)
{
    bool waits = (action.traits & ORIEL_ATOMIC) && node->super.completed != node->super.issued;
    if (waits) {
        oriel_target_drain(&node->super, ORIEL_AT_TARGET);
    }
    return waits;
}

static access_t access_to_run(oriel_node_target_t *node, oriel_action_t action,
                              const oriel_run_t *run, uint64_t *shift)
{
    uint64_t low = oriel_run_block(run, run->stride < 0 ? run->count - 1 : 0);
    uint64_t high = oriel_run_block(run, run->stride < 0 ? 0 : run->count - 1)
                    + (action.element == ORIEL_SHORT_INT ? ORIEL_GAP_TAIL_OFFSET + ORIEL_GAP_TAIL
                                                         : run->length);
    access_t access = access_to(node, low, high - low, NULL, shift);
    /* Another thread may have closed the mapping meanwhile. */
    return access == HERE && await_queued(node, action)
               ? access_to(node, low, high - low, NULL, shift)
               : access;
}

static int route_run(oriel_node_target_t *node, oriel_walk_t *walk, const oriel_run_t *run,
                     uint64_t *mailed)
{
    oriel_action_t action = walk->transfer->action;
    uint64_t shift = 0;
    int error = MPI_SUCCESS;
    access_t access = access_to_run(node, action, run, &shift);
    if (access == HERE || node->super.memory.own) {
        return apply_here(node, walk, run, shift);
    }
    if (access == IN_SEVERAL_REGIONS && run->count > 1) {
        for (uint64_t i = 0; i < run->count && error == MPI_SUCCESS; i++) {
            oriel_run_t block = oriel_run_of(oriel_run_block(run, i), run->length);
            error = route_run(node, walk, &block, mailed);
        }
        return error;
    }
    *mailed += oriel_run_bytes(run);
    error = oriel_mailbox_add_run(node, walk, run);
    if (access == IN_SEVERAL_REGIONS) {
        await_queued(node, action);
    }
    return error;
}

int oriel_node_gpu_transfer(oriel_node_target_t *node, const oriel_transfer_t *transfer)
{
    uint64_t shift = 0;
    bool is_here =
        is_all_here(node, transfer, NULL, &shift)
        && (!await_queued(node, transfer->action) || is_all_here(node, transfer, NULL, &shift));
    if (is_here && is_one_copy(transfer)) {
        return start_copy(node, transfer, shift);
    }
    oriel_transfer_t marked = *transfer;
    marked.action.traits |= ORIEL_ON_GPU;
    oriel_walk_t walk;
    oriel_walk_start(&walk, &marked);
    int error = MPI_SUCCESS;
    uint64_t mailed = 0;
    while (walk.left > 0 && error == MPI_SUCCESS) {
        if (is_here) {
            error = apply_here(node, &walk, NULL, shift);
        } else {
            oriel_run_t run = oriel_walk_next(&walk, PIECE_BYTES);
            error = route_run(node, &walk, &run, &mailed);
        }
    }
    oriel_tally_mixture(&node->super.window->tally, transfer, mailed);
    return error;
}

bool oriel_node_gpu_move(oriel_target_t *target, const oriel_transfer_t *transfer,
                         const oriel_gpu_allocation_t *near, int *error)
{
    oriel_node_target_t *node = (oriel_node_target_t *) target;
    uint64_t shift = 0;
    /* Also where it is of no use to this transfer, the region is best mapped on this GPU. */
    if (!is_all_here(node, transfer, near, &shift) || !is_one_copy(transfer)) {
        return false;
    }
    *error = start_copy(node, transfer, shift);
    return true;
}

void oriel_node_gpu_quiesce(const oriel_window_t *window)
{
    oriel_node_gpu_complete();
    for (int i = 0; i < window->neighbor_count; i++) {
        const oriel_neighbor_t *neighbor = &window->neighbors[i];
        if (atomic_load_explicit(&neighbor->control->gpu_exports, memory_order_relaxed) != 0) {
            oriel_gpu_unmap_all(neighbor->peer);
        }
    }
}
