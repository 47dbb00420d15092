#include "ompi/mca/osc/rdma/link/node/node.h"

#include <stdlib.h>

#include "ompi/mca/osc/rdma/core/settings.h"
#include "ompi/mca/osc/rdma/core/unattached.h"
#include "ompi/mca/osc/rdma/link/node/gpu.h"
#include "ompi/mca/osc/rdma/link/node/inbox.h"
#include "ompi/mca/osc/rdma/link/node/mailbox.h"
#include "ompi/mca/osc/rdma/link/node/outbox.h"

/* Mappings outlast the window, so other threads may go on while this one copies. */
static void go_direct(oriel_target_t *target, const oriel_transfer_t *transfer, uint64_t shift)
{
    oriel_tally_transfer(&target->window->tally, ORIEL_ROUTE_DIRECT, transfer);
    oriel_leave();
    oriel_transfer_apply(transfer, target->control, shift);
    oriel_enter();
}

static int route_block(oriel_node_target_t *node, oriel_walk_t *walk, const oriel_run_t *block,
                       uint64_t *mailed)
{
    oriel_buffer_t buffer = oriel_buffer_of(block->address, block->length);
    oriel_reach_t reach = oriel_memory_reach(&node->super.memory, &buffer);
    if (reach.kind != ORIEL_REACH_MAPPED) {
        *mailed += block->length;
        return oriel_mailbox_add_run(node, walk, block);
    }
    oriel_applier_t applier = {.control = node->super.control};
    oriel_walk_apply(walk, &applier, block, reach.shift);
    oriel_applier_rest(&applier);
    return MPI_SUCCESS;
}

static int route_each_block(oriel_node_target_t *node, const oriel_transfer_t *transfer)
{
    int error = MPI_SUCCESS;
    uint64_t mailed = 0;
    oriel_walk_t walk;
    oriel_walk_start(&walk, transfer);
    while (walk.left > 0 && error == MPI_SUCCESS) {
        oriel_run_t run = oriel_walk_next(&walk, ORIEL_WALK_STAGE_BYTES);
        for (uint64_t i = 0; i < run.count && error == MPI_SUCCESS; i++) {
            oriel_run_t block = oriel_run_of(oriel_run_block(&run, i), run.length);
            error = route_block(node, &walk, &block, &mailed);
        }
    }
    oriel_tally_mixture(&node->super.window->tally, transfer, mailed);
    return error;
}

static int reach_unattached(oriel_node_target_t *node, const oriel_transfer_t *transfer,
                            const oriel_reach_t *reach)
{
    oriel_target_t *target = &node->super;
    if (target->memory.own) {
        if (!oriel_buffer_is_usable(&transfer->target, transfer->action)) {
            return oriel_target_refuse(target, reach);
        }
        go_direct(target, transfer, 0);
        return MPI_SUCCESS;
    }
    oriel_transfer_t unattached = *transfer;
    unattached.action.traits |= ORIEL_UNATTACHED;
    int error = oriel_mailbox_transfer(node, &unattached);
    /* These bytes have no route of their own yet, so a later accumulate might take the other. */
    oriel_target_drain(target, ORIEL_AT_TARGET);
    return error;
}

/* A search and then the access would each wait for memory. The next region tends to be of the last
 * one's kind, so both can start at once; a wrong guess only wastes a prefetch. */
static void anticipate(oriel_node_target_t *node, uint64_t address)
{
    enum { UNCACHED_DEPTH = 3 };
    oriel_memory_t *memory = &node->super.memory;
    bool mapped = memory->last.mapped_length != 0;
    const void *guess =
        mapped ? oriel_pointer(address + memory->last.shift) : (const void *) memory;
    memory->finger.also_prefetch = guess;
    if (oriel_range_holds(memory->last.base, memory->last.length, address, 1)) {
        /* Perhaps it has been detached and attached again. */
        __builtin_prefetch(guess);
        oriel_table_hint_prefetch(&memory->finger);
    } else if (!mapped && memory->finger.depth >= UNCACHED_DEPTH) {
        oriel_mailbox_foretell(node, address);
    }
}

static ORIEL_NOINLINE int check_and_route(oriel_node_target_t *node,
                                          const oriel_transfer_t *transfer)
{
    oriel_target_t *target = &node->super;
    oriel_reach_t reach = oriel_memory_reach(&target->memory, &transfer->target);
    if (reach.on_gpu) {
        return oriel_node_gpu_transfer(node, transfer);
    }
    switch (reach.kind) {
    case ORIEL_REACH_MAPPED:
        go_direct(target, transfer, reach.shift);
        return MPI_SUCCESS;
    case ORIEL_REACH_PRIVATE:
        return oriel_mailbox_transfer(node, transfer);
    case ORIEL_REACH_MIXED:
        return route_each_block(node, transfer);
    case ORIEL_REACH_OUTSIDE:
        return target->memory.dynamic && oriel_settings.allow_unattached
                   ? reach_unattached(node, transfer, &reach)
                   : oriel_target_refuse(target, &reach);
    default:
        return oriel_target_refuse(target, &reach);
    }
}

static int node_transfer(oriel_target_t *target, const oriel_transfer_t *transfer)
{
    oriel_node_target_t *node = (oriel_node_target_t *) target;
    if (transfer->target.layout == NULL && target->memory.last.mapped_length == 0
        && oriel_memory_hits(&target->memory, transfer->target.address, transfer->target.bytes)) {
        return oriel_mailbox_transfer(node, transfer);
    }
    if (transfer->target.layout == NULL) {
        anticipate(node, transfer->target.address);
    }
    return check_and_route(node, transfer);
}

static void node_lock(oriel_target_t *target, bool exclusive)
{
    oriel_lock_claim_t claim = {.exclusive = exclusive};
    oriel_wait_t wait = {0};
    while (!oriel_window_lock_try(&target->control->lock, &claim)) {
        oriel_wait_step(&wait);
    }
}

static void node_unlock(oriel_target_t *target, bool exclusive)
{
    oriel_target_drain(target, ORIEL_AT_TARGET);
    oriel_window_lock_release(&target->control->lock, exclusive);
}

static void complete_gpu_copies(const oriel_target_t *target)
{
    if (ORIEL_UNLIKELY(((const oriel_node_target_t *) target)->is_copying)) {
        oriel_node_gpu_complete();
    }
}

static void node_signal(oriel_target_t *target, oriel_signal_t signal)
{
    const oriel_window_t *window = target->window;
    size_t offset = offsetof(oriel_control_t, signals)
                    + (size_t) (window->self - window->neighbors) * sizeof(oriel_signals_t)
                    + signal * sizeof(uint32_t);
    complete_gpu_copies(target);
    if (target->completed != target->issued
        && oriel_mailbox_signal((oriel_node_target_t *) target, offset, target->sent[signal])) {
        return;
    }
    oriel_target_drain(target, ORIEL_AT_TARGET);
    oriel_control_signal(target->control, offset, target->sent[signal]);
}

static void node_push(oriel_target_t *target, oriel_completion_t completion)
{
    (void) completion;
    complete_gpu_copies(target);
    oriel_mailbox_push((oriel_node_target_t *) target);
}

static void node_close(oriel_target_t *target)
{
    oriel_proc_stop_using(target->memory.owner, &target->memory.usage);
    free(target);
}

static const oriel_link_t node_link = {
    .transfer = node_transfer,
    .move_gpu = oriel_node_gpu_move,
    .lock = node_lock,
    .unlock = node_unlock,
    .signal = node_signal,
    .follow_post = oriel_target_await_post,
    .push = node_push,
    .close = node_close,
};

int oriel_node_open(oriel_window_t *window, const oriel_neighbor_t *neighbor,
                    oriel_target_t **target)
{
    oriel_node_target_t *node = malloc(sizeof *node);
    if (node == NULL) {
        return MPI_ERR_NO_MEM;
    }
    *node = (oriel_node_target_t){
        .super = {.base = neighbor->memory.base,
                  .disp_unit = neighbor->disp_unit,
                  .control = neighbor->control,
                  .rank = neighbor->rank,
                  .link = &node_link,
                  .window = window,
                  .heard = &window->self->control->signals[neighbor - window->neighbors]},
        .neighbor = neighbor,
    };
    oriel_memory_init(&node->super.memory, neighbor->holder, neighbor->holder == window->self->peer,
                      &neighbor->control->table, window->dynamic ? NULL : &neighbor->memory,
                      &window->tally);
    *target = &node->super;
    return MPI_SUCCESS;
}

static const oriel_proc_t *own_peer;

static int poll_node(void)
{
    oriel_procs_poll(own_peer);
    return oriel_inbox_poll() + oriel_outbox_poll();
}

void oriel_node_listen(const oriel_window_t *window)
{
    if (window->neighbor_count > 1) {
        own_peer = window->self->peer;
        oriel_inbox_open(window->self->peer);
        oriel_progress_add(poll_node);
        if (window->neighbor_count < window->size) {
            oriel_progress_favor_neighbors();
        }
    }
}

void oriel_node_finalize(void)
{
    oriel_outbox_finalize();
}
