#include "ompi/mca/osc/rdma/api/epoch.h"

bool oriel_suits_osc_sm(const oriel_module_t *module)
{
    const ompi_win_t *win = module->window.win;
    return win->w_flavor == MPI_WIN_FLAVOR_SHARED
           || (win->w_flavor == MPI_WIN_FLAVOR_ALLOCATE
               && (module->window.local_count == module->window.size
                   || !ompi_group_have_remote_peers(win->w_group)));
}

int oriel_wrong_epoch(const oriel_module_t *module, const char *call, bool stock_runs_it)
{
    static const char *const states[] = {
        [ORIEL_ACCESS_NONE] = "no access epoch is open",
        [ORIEL_ACCESS_POST_AFTER_FENCE] = "no access epoch is open",
        [ORIEL_ACCESS_AFTER_FENCE] = "the last synchronization was MPI_Win_fence",
        [ORIEL_ACCESS_FENCE] = "operations since the last MPI_Win_fence await the next one",
        [ORIEL_ACCESS_START] = "the epoch of an MPI_Win_start is open",
        [ORIEL_ACCESS_LOCKS] = "the epoch of an MPI_Win_lock is open",
        [ORIEL_ACCESS_LOCK_ALL] = "the epoch of an MPI_Win_lock_all is open",
        [ORIEL_ACCESS_MIXED_LOCKS] = "this process holds locks",
    };
    return oriel_fail_or_warn(
        module->window.win, stock_runs_it, MPI_ERR_RMA_SYNC, "%s is not allowed here: %s%s.", call,
        states[module->start_is_set_aside && !oriel_access_is_open(module) ? ORIEL_ACCESS_START
                                                                           : module->access],
        module->exposed ? ", and an MPI_Win_post awaits its MPI_Win_wait" : "");
}

int oriel_not_locked(const oriel_module_t *module, int rank, bool stock_runs_it)
{
    return oriel_fail_or_warn(module->window.win, stock_runs_it, MPI_ERR_RMA_SYNC,
                              "Rank %d is not locked by this process.", rank);
}

void oriel_follow_post(oriel_peer_t *peer)
{
    peer->transport->synchronize(
        peer, &(oriel_operation_t){.kind = ORIEL_FOLLOW_POST, .count = peer->sync.posts});
}

void oriel_request_lock(oriel_peer_t *peer, oriel_operation_kind_t kind, bool exclusive)
{
    peer->transport->synchronize(peer, &(oriel_operation_t){.kind = kind, .exclusive = exclusive});
}

/* Another thread may have unlocked it, and freed its window. */
void oriel_await_requested_lock(oriel_context_t *context)
{
    oriel_window_t *window = oriel_window_find(context->requested_lock.window_key);
    if (window != NULL) {
        oriel_peer_await_ticket(oriel_window_known_peer(window, context->requested_lock.rank),
                                context->requested_lock.ticket, ORIEL_AT_TARGET);
        oriel_window_release(window);
    }
    context->requested_lock.ticket = 0;
}

void oriel_set_active_epoch_aside(oriel_module_t *module)
{
    if (module->access == ORIEL_ACCESS_START) {
        module->start_is_set_aside = true;
        for (int i = 0; i < module->started.count; i++) {
            oriel_follow_post(module->started.peers[i]);
        }
    }
    oriel_epoch_flush_all(&module->window, ORIEL_AT_TARGET);
    oriel_change_access(module, ORIEL_ACCESS_NONE);
}

static void take_share_of_lock_all(oriel_module_t *module, oriel_peer_t *peer)
{
    oriel_mutex_lock(&module->lock_mutex);
    bool takes = peer->sync.lock == ORIEL_UNLOCKED;
    if (takes) {
        ORIEL_STORE(peer->sync.lock, ORIEL_LOCK_PENDING);
        peer->sync.next_locked = module->locked;
        module->locked = peer;
    }
    oriel_mutex_unlock(&module->lock_mutex);
    if (takes) {
        oriel_peer_lock(peer, false);
        ORIEL_STORE(peer->sync.lock, ORIEL_LOCK_SHARED);
    }
    /* Another thread may be taking it. */
    for (oriel_wait_t wait = {0}; peer->sync.lock == ORIEL_LOCK_PENDING;) {
        oriel_wait_step(&wait);
    }
}

int oriel_admit(oriel_module_t *module, int rank, oriel_peer_t **peer)
{
    int error = oriel_window_peer(&module->window, rank, peer);
    if (error != MPI_SUCCESS || (*peer)->sync.admitted == module->epoch) {
        return error;
    }
    switch (ORIEL_LOAD(module->access)) {
    case ORIEL_ACCESS_AFTER_FENCE:
    case ORIEL_ACCESS_FENCE:
        ORIEL_STORE(module->access, ORIEL_ACCESS_FENCE);
        break;
    case ORIEL_ACCESS_START:
        if ((*peer)->sync.started != module->epoch) {
            return oriel_fail_or_warn(module->window.win, oriel_suits_osc_sm(module),
                                      MPI_ERR_RMA_SYNC,
                                      "Rank %d is not in the group given to MPI_Win_start.", rank);
        }
        oriel_follow_post(*peer);
        break;
    case ORIEL_ACCESS_LOCKS:
    case ORIEL_ACCESS_MIXED_LOCKS:
        return oriel_not_locked(module, rank, oriel_suits_osc_sm(module));
    case ORIEL_ACCESS_LOCK_ALL:
        if (!module->lock_all_unchecked) {
            take_share_of_lock_all(module, *peer);
        }
        break;
    default:
        return oriel_wrong_epoch(module, "A one-sided operation",
                                 oriel_suits_osc_sm(module)
                                     || module->access == ORIEL_ACCESS_POST_AFTER_FENCE);
    }
    ORIEL_STORE((*peer)->sync.admitted, module->epoch);
    return MPI_SUCCESS;
}
