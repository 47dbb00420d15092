#include "ompi/mca/osc/rdma/link/nic/nic.h"

#include "ompi/mca/osc/rdma/core/error.h"
#include "ompi/mca/osc/rdma/core/settings.h"
#include "ompi/mca/osc/rdma/link/nic/accumulate.h"
#include "ompi/mca/osc/rdma/link/nic/locks.h"
#include "ompi/mca/osc/rdma/link/nic/payload.h"
#include "ompi/mca/osc/rdma/link/nic/read_only.h"

/* False if a region has vanished. */
static bool move_block(oriel_nic_peer_t *peer, oriel_walk_t *walk, uint64_t address,
                       uint64_t length, bool *borrows)
{
    for (uint64_t done = 0, bytes = 0; done < length; done += bytes) {
        oriel_place_t place;
        if ((bytes = oriel_nic_peer_place(peer, address + done, length - done, &place)) == 0) {
            return false;
        }
        if (walk->transfer->action.traits & ORIEL_FETCHES) {
            oriel_payload_get(place, &walk->result, bytes);
            *borrows = true;
        } else {
            *borrows |= oriel_payload_put(place, &walk->operand, bytes);
        }
    }
    return true;
}

static int move(oriel_nic_peer_t *peer, const oriel_transfer_t *transfer)
{
    bool going = true;
    bool borrows = false;
    oriel_walk_t walk;
    oriel_walk_start(&walk, transfer);
    while (going && walk.left > 0) {
        oriel_run_t run = oriel_walk_next(&walk, walk.left);
        for (uint64_t block = 0; going && block < run.count; block++) {
            going = move_block(peer, &walk, oriel_run_block(&run, block), run.length, &borrows);
        }
    }
    oriel_queue_close_batch(&peer->super, borrows && transfer->request != NULL);
    if (borrows) {
        oriel_target_borrow(&peer->super);
    }
    return going ? MPI_SUCCESS : oriel_nic_peer_fail_vanished(peer);
}

/* The epoch is the nic link's, so this is complete on return. */
static ORIEL_NOINLINE int take_detour(oriel_target_t *target, const oriel_transfer_t *transfer)
{
    int error = oriel_window_open_detour(target);
    if (error == MPI_SUCCESS) {
        error = target->detour->link->transfer(target->detour, transfer);
        oriel_target_drain(target->detour, ORIEL_AT_TARGET);
    }
    return error;
}

static int nic_transfer(oriel_target_t *target, const oriel_transfer_t *transfer)
{
    oriel_nic_peer_t *peer = (oriel_nic_peer_t *) target;
    oriel_fitness_t fitness = ORIEL_FOR_ANY_RDMA;
    int error = oriel_nic_peer_check(peer, &transfer->target, &fitness);
    if (error == MPI_SUCCESS) {
        error = oriel_nic_check_writable(peer, transfer);
    }
    if (error != MPI_SUCCESS) {
        return error;
    }
    if (ORIEL_UNLIKELY(fitness == ORIEL_FOR_MESSAGES)) {
        return take_detour(target, transfer);
    }
    oriel_tally_t *tally = &target->window->tally;
    oriel_tally_transfer(tally, ORIEL_ROUTE_RDMA, transfer);
    tally->events[ORIEL_LOCKED_ELEMENTS] += oriel_nic_is_native(transfer);
    /* The queue keeps the process lock, so all retries from here on are this transfer's. */
    oriel_counters.put_retries = oriel_counters.get_retries = 0;
    error = transfer->action.traits & ORIEL_ATOMIC ? oriel_nic_accumulate(peer, transfer)
                                                   : move(peer, transfer);
    tally->events[ORIEL_PUT_RETRIES] += oriel_counters.put_retries;
    tally->events[ORIEL_GET_RETRIES] += oriel_counters.get_retries;
    return error;
}

/* Only one block on each side, under one handle, is spared the way through host memory. */
static bool nic_move_gpu(oriel_target_t *target, const oriel_transfer_t *transfer,
                         const oriel_gpu_allocation_t *near, int *error)
{
    oriel_nic_peer_t *peer = (oriel_nic_peer_t *) target;
    oriel_fitness_t fitness = ORIEL_FOR_ANY_RDMA;
    oriel_place_t place;
    (void) near;
    if (!oriel_transfer_is_plain(transfer)) {
        return false;
    }
    if ((*error = oriel_nic_peer_check(peer, &transfer->target, &fitness)) != MPI_SUCCESS) {
        return true;
    }
    if (fitness == ORIEL_FOR_MESSAGES
        || oriel_nic_peer_place(peer, transfer->target.address, transfer->bytes, &place)
               != transfer->bytes
        || oriel_device_is_read_only(place.handle) || !oriel_payload_move_gpu(place, transfer)) {
        return false;
    }
    oriel_tally_transfer(&target->window->tally, ORIEL_ROUTE_RDMA, transfer);
    oriel_queue_close_batch(target, transfer->request != NULL);
    oriel_target_borrow(target);
    return true;
}

static void nic_lock(oriel_target_t *target, bool exclusive)
{
    oriel_nic_lock(((oriel_nic_peer_t *) target)->cache.remote.control, exclusive);
}

static void nic_unlock(oriel_target_t *target, bool exclusive)
{
    oriel_nic_unlock(((oriel_nic_peer_t *) target)->cache.remote.control, exclusive);
}

/* Operations keep no order, so the data lands first. An atomic is answered as it lands, whereas the
 * flush of a put may need a target that has seen the signal and left. */
static void nic_signal(oriel_target_t *target, oriel_signal_t signal)
{
    size_t offset = offsetof(oriel_section_t, signals)
                    + (size_t) target->window->rank * sizeof(oriel_signals_t)
                    + signal * sizeof(uint32_t);
    oriel_queue_settle();
    oriel_place_t count =
        oriel_place_at(((oriel_nic_peer_t *) target)->cache.remote.section, offset);
    if (oriel_device.btl->btl_atomic_flags & MCA_BTL_ATOMIC_SUPPORTS_32BIT) {
        oriel_queue_atomic(count, MCA_BTL_ATOMIC_ADD, 1, sizeof(uint32_t));
    } else {
        oriel_payload_write(count, &target->sent[signal], sizeof(uint32_t));
        oriel_queue_settle();
    }
}

static void nic_push(oriel_target_t *target, oriel_completion_t completion)
{
    if (target->completed < oriel_target_goal(target, completion)) {
        oriel_queue_settle();
    }
}

/* The exposure has all peers, also those that only native atomics use. */
static void nic_close(oriel_target_t *target)
{
    (void) target;
}

static const oriel_link_t nic_link = {
    .transfer = nic_transfer,
    .move_gpu = nic_move_gpu,
    .lock = nic_lock,
    .unlock = nic_unlock,
    .signal = nic_signal,
    .follow_post = oriel_target_await_post,
    .push = nic_push,
    .close = nic_close,
    .on_network = true,
};

int oriel_nic_expose(oriel_window_t *window)
{
    if (oriel_bml_start() && oriel_queue_start()) {
        window->exposure = oriel_exposure_create(window);
        oriel_stripe_poll = oriel_device_poll;
        oriel_progress_add(oriel_queue_poll);
    }
    if (window->exposure != NULL || !window->nic_only) {
        return MPI_SUCCESS;
    }
    if (window->is_on_gpu) {
        return oriel_fail(window->win, MPI_ERR_WIN,
                          "No route serves the window's GPU memory: the network cannot register "
                          "it, and osc_rdma_link=nic rules out messages.");
    }
    return oriel_fail(window->win, MPI_ERR_NO_MEM,
                      "The window's memory cannot be registered with the network (see ulimit -l), "
                      "and osc_rdma_link is nic.");
}

static bool has_card(const oriel_window_t *window, int rank)
{
    return window->exposure != NULL
           && oriel_exposure_card(window->exposure, rank)->addresses[ORIEL_PART_CONTROL] != 0;
}

bool oriel_nic_reaches(const oriel_window_t *window, int rank)
{
    return has_card(window, rank)
           && oriel_exposure_place(window->exposure, rank, ORIEL_PART_CONTROL).endpoint != NULL;
}

bool oriel_nic_reaches_all(const oriel_window_t *window)
{
    for (int rank = 0; rank < window->size; rank++) {
        if (!oriel_nic_reaches(window, rank)) {
            return false;
        }
    }
    return !window->is_on_gpu;
}

int oriel_nic_open(oriel_window_t *window, int rank, oriel_target_t **target)
{
    oriel_nic_peer_t *peer = oriel_nic_peer(window, rank);
    if (peer == NULL) {
        return MPI_ERR_NO_MEM;
    }
    peer->super.link = &nic_link;
    *target = &peer->super;
    return MPI_SUCCESS;
}

void oriel_nic_quiesce(const oriel_window_t *window)
{
    if (window->exposure != NULL) {
        oriel_queue_nudges_land(UINT64_MAX);
    }
}

void oriel_nic_close(oriel_window_t *window)
{
    if (window->exposure != NULL) {
        oriel_queue_settle();
        for (int rank = 0; rank < window->size; rank++) {
            oriel_nic_peer_destroy(window->exposure->peers[rank]);
        }
        oriel_exposure_destroy(window->exposure);
    }
}

void oriel_nic_finalize(void)
{
    oriel_stripe_poll = NULL;
    oriel_queue_stop();
    oriel_device = (oriel_device_t){0};
}
