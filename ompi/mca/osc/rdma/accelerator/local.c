#include "ompi/mca/osc/rdma/accelerator/local.h"

#include "ompi/mca/osc/rdma/accelerator/accelerator.h"
#include "ompi/mca/osc/rdma/accelerator/apply.h"
#include "ompi/mca/osc/rdma/accelerator/copy.h"
#include "ompi/mca/osc/rdma/accelerator/exports.h"
#include "ompi/mca/osc/rdma/transport/window.h"

/* Each piece costs calls to the driver. */
enum { PIECE_BYTES = 64 << 10 };

typedef enum { HERE, AT_TARGET, IN_SEVERAL_REGIONS } access_t;

/* These, and the functions down to apply_here, need the GPU's mutex. */
static oriel_window_t *copying; /* whose next synchronization gets any failure */
static unsigned char staged_operand[PIECE_BYTES], staged_result[PIECE_BYTES];

static int finish_copies(void)
{
    if (copying == NULL) {
        return 0;
    }
    oriel_errors_add(&copying->errors, oriel_gpu_report(copying->win, oriel_gpu_finish_earlier()));
    ORIEL_STORE(copying->has_gpu_copies, false);
    copying = NULL;
    return 1;
}

/* A mapping keeps memory from its owner, who may have freed it after a detach. */
static int poll_gpu(void)
{
    if (!oriel_mutex_trylock(&oriel_gpu_mutex)) {
        return 0;
    }
    int count = finish_copies();
    count += oriel_gpu_unmap_unless(oriel_gpu_is_still_exported);
    oriel_mutex_unlock(&oriel_gpu_mutex);
    return count;
}

static bool map_gpu_region(const oriel_peer_t *peer, uint64_t address,
                           const oriel_gpu_allocation_t *near, uint64_t *shift)
{
    oriel_proc_t *owner = peer->lookup.segments->owner;
    oriel_gpu_source_t source = oriel_gpu_source_of(peer->control, owner);
    const oriel_gpu_export_t *export =
        oriel_gpu_is_present() ? oriel_gpu_export_at(peer->control, owner, address) : NULL;
    if (export == NULL || oriel_gpu_is_mapped(source, export, shift)) {
        return export != NULL;
    }
    finish_copies();
    oriel_progress_add(poll_gpu);
    bool is_mapped = oriel_gpu_map(source, export, near, shift);
    oriel_shared_add(&oriel_counters.gpu_mappings, is_mapped);
    return is_mapped;
}

/* A mapping that it finds stays open for as long as the mutex is held. */
static access_t access_to(oriel_peer_t *peer, uint64_t start, uint64_t length,
                          const oriel_gpu_allocation_t *near, uint64_t *shift)
{
    oriel_lookup_cache_t *cache = oriel_peer_lookup(peer);
    const oriel_cached_region_t *region = oriel_lookup_region(cache, start);
    if (region == NULL || !oriel_range_holds(region->base, region->length, start, length)) {
        return IN_SEVERAL_REGIONS;
    }
    *shift = region->shift;
    return cache->own || region->mapped_length != 0
                   || (region->on_gpu && map_gpu_region(peer, start, near, shift))
               ? HERE
               : AT_TARGET;
}

static access_t access_to_all(oriel_peer_t *peer, const oriel_transfer_t *transfer,
                              const oriel_gpu_allocation_t *near, uint64_t *shift)
{
    uint64_t start = 0;
    uint64_t length = 0;
    return oriel_buffer_span(&transfer->target, &start, &length)
               ? access_to(peer, start, length, near, shift)
               : IN_SEVERAL_REGIONS;
}

static access_t access_to_run(oriel_peer_t *peer, oriel_action_t action, const oriel_run_t *run,
                              uint64_t *shift)
{
    uint64_t low = oriel_run_block(run, run->stride < 0 ? run->count - 1 : 0);
    uint64_t high = oriel_run_block(run, run->stride < 0 ? 0 : run->count - 1)
                    + (action.element == ORIEL_SHORT_INT ? ORIEL_GAP_TAIL_OFFSET + ORIEL_GAP_TAIL
                                                         : run->length);
    return access_to(peer, low, high - low, NULL, shift);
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

static void count(oriel_peer_t *peer, const oriel_transfer_t *transfer, uint64_t mailed)
{
    oriel_stats_t *stats = oriel_peer_lookup(peer)->stats;
    if (!transfer->is_uncounted) {
        oriel_own_add(&stats->routes[ORIEL_ROUTE_DIRECT].operations, mailed == 0);
        oriel_own_add(&stats->routes[ORIEL_ROUTE_DIRECT].bytes, transfer->bytes - mailed);
        oriel_count_traffic(&peer->window->stats, ORIEL_ROUTE_MAILBOX, mailed != 0, (long) mailed);
    }
}

/* Only a flush ends a copy that is left under way, so none is for a request. */
static int start_copy(oriel_peer_t *peer, const oriel_transfer_t *transfer, uint64_t shift)
{
    oriel_gpu_side_t there = {.shift = shift, .may_be_freed = oriel_peer_lookup(peer)->last.on_gpu};
    oriel_gpu_side_t here = {0};
    oriel_walk_t walk;
    oriel_walk_start(&walk, transfer);
    count(peer, transfer, 0);
    if (copying != peer->window) {
        finish_copies();
    }
    bool waits = transfer->completion != NULL;
    __typeof__(oriel_gpu_copy) *copy = waits ? oriel_gpu_copy : oriel_gpu_copy_for_later;
    if (transfer->action.traits & ORIEL_FETCHES) {
        copy(&here, &walk.result, &there, &walk.target, transfer->bytes);
    } else {
        copy(&there, &walk.target, &here, &walk.operand, transfer->bytes);
    }
    if (waits) {
        return oriel_gpu_report(peer->window->win, oriel_gpu_finish());
    }
    copying = peer->window;
    ORIEL_STORE(copying->has_gpu_copies, true);
    return MPI_SUCCESS;
}

/* The walk's next piece; or if `taken` is not NULL, that run of it. */
static int apply_here(oriel_peer_t *peer, oriel_walk_t *walk, const oriel_run_t *taken,
                      uint64_t shift)
{
    oriel_action_t action = walk->transfer->action;
    uint64_t total = taken != NULL
                         ? oriel_run_bytes(taken)
                         : oriel_min(walk->left, oriel_whole_elements(action, PIECE_BYTES));
    oriel_cursor_pack(&walk->operand, staged_operand, oriel_operand_bytes(action, total));
    oriel_sink_t *job = oriel_gpu_job_begin(&peer->control->stripes, shift);
    for (uint64_t done = 0; done < total;) {
        oriel_run_t run = taken != NULL ? *taken : oriel_walk_next(walk, total - done);
        job->add(job, action, &run, staged_operand + done, staged_result + done);
        done += oriel_run_bytes(&run);
    }
    int error = oriel_gpu_report(peer->window->win, oriel_gpu_job_end());
    if (error == MPI_SUCCESS) {
        oriel_cursor_unpack(&walk->result, staged_result, oriel_result_bytes(action, total));
    }
    return error;
}

/* One block that the target applies. The next may take another route, so it is awaited. */
static int apply_at_target(oriel_peer_t *peer, oriel_walk_t *walk, const oriel_run_t *block)
{
    oriel_action_t action = walk->transfer->action;
    uint64_t operand_bytes = oriel_operand_bytes(action, block->length);
    unsigned char *operand = oriel_must_malloc(operand_bytes + block->length);
    oriel_transfer_t piece;
    action.traits = (action.traits & ~ORIEL_REQUESTED) | ORIEL_ON_GPU;
    oriel_cursor_pack(&walk->operand, operand, operand_bytes);
    oriel_transfer_make_plain(&piece, action, block->address, block->length, operand,
                              operand + operand_bytes);
    piece.is_uncounted = true;
    int error = peer->transport->issue(peer, &piece);
    oriel_peer_flush(peer, ORIEL_AT_TARGET);
    if (error == MPI_SUCCESS) {
        oriel_cursor_unpack(&walk->result, operand + operand_bytes, piece.result.bytes);
    }
    free(operand);
    return error;
}

static int route_run(oriel_peer_t *peer, oriel_walk_t *walk, const oriel_run_t *run,
                     uint64_t *mailed)
{
    uint64_t shift = 0;
    oriel_mutex_lock(&oriel_gpu_mutex);
    bool is_here =
        access_to_run(peer, walk->transfer->action, run, &shift) == HERE || peer->lookup.own;
    int error = is_here ? apply_here(peer, walk, run, shift) : MPI_SUCCESS;
    oriel_mutex_unlock(&oriel_gpu_mutex);
    if (!is_here && run->count == 1) {
        *mailed += run->length;
        return apply_at_target(peer, walk, run);
    }
    for (uint64_t i = 0; !is_here && i < run->count && error == MPI_SUCCESS; i++) {
        oriel_run_t block = oriel_run_of(oriel_run_block(run, i), run->length);
        error = route_run(peer, walk, &block, mailed);
    }
    return error;
}

/* Bytes may change their route, as when this process gets a context. An accumulate that is applied
 * here must not pass one that is in the mailbox. Returns with the mutex held. */
static access_t await_access(oriel_peer_t *peer, const oriel_transfer_t *transfer, uint64_t *shift)
{
    oriel_mutex_lock(&oriel_gpu_mutex);
    access_t access = access_to_all(peer, transfer, NULL, shift);
    if (access == AT_TARGET || !(transfer->action.traits & ORIEL_ATOMIC)
        || oriel_peer_is_idle(peer)) {
        return access;
    }
    oriel_mutex_unlock(&oriel_gpu_mutex);
    oriel_peer_flush(peer, ORIEL_AT_TARGET);
    oriel_mutex_lock(&oriel_gpu_mutex);
    return access_to_all(peer, transfer, NULL, shift);
}

int oriel_accelerator_issue_local(oriel_peer_t *peer, const oriel_transfer_t *transfer)
{
    uint64_t shift = 0;
    uint64_t mailed = 0;
    int error = MPI_SUCCESS;
    oriel_walk_t walk;
    oriel_walk_start(&walk, transfer);
    access_t access = await_access(peer, transfer, &shift);
    if (access == HERE && is_one_copy(transfer)) {
        error = start_copy(peer, transfer, shift);
        oriel_mutex_unlock(&oriel_gpu_mutex);
        return error;
    }
    while (access == HERE && walk.left > 0 && error == MPI_SUCCESS) {
        error = apply_here(peer, &walk, NULL, shift);
    }
    oriel_mutex_unlock(&oriel_gpu_mutex);
    if (access == AT_TARGET) {
        oriel_transfer_t marked = *transfer;
        marked.action.traits |= ORIEL_ON_GPU;
        return peer->transport->issue(peer, &marked);
    }
    while (walk.left > 0 && error == MPI_SUCCESS) {
        oriel_run_t run = oriel_walk_next(&walk, PIECE_BYTES);
        error = route_run(peer, &walk, &run, &mailed);
    }
    count(peer, transfer, mailed);
    return error;
}

int oriel_gpu_move_local(oriel_peer_t *peer, const oriel_transfer_t *transfer,
                         const oriel_gpu_allocation_t *near)
{
    uint64_t shift = 0;
    oriel_mutex_lock(&oriel_gpu_mutex);
    /* Also where it is of no use to this transfer, the region is best mapped on this GPU. */
    int error = access_to_all(peer, transfer, near, &shift) == HERE && is_one_copy(transfer)
                    ? start_copy(peer, transfer, shift)
                    : ORIEL_DECLINED;
    oriel_mutex_unlock(&oriel_gpu_mutex);
    return error;
}

void oriel_accelerator_finish_copies(void)
{
    oriel_mutex_lock(&oriel_gpu_mutex);
    finish_copies();
    oriel_mutex_unlock(&oriel_gpu_mutex);
}

void oriel_accelerator_quiesce(const oriel_window_t *window)
{
    for (int i = 0; i < window->local_count; i++) {
        const oriel_local_peer_t *local = &window->local_peers[i];
        if (ORIEL_LOAD(local->control->gpu_exports) != 0) {
            oriel_mutex_lock(&oriel_gpu_mutex);
            finish_copies();
            oriel_gpu_unmap_all(local->proc);
            oriel_mutex_unlock(&oriel_gpu_mutex);
        }
    }
}
