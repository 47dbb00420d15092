#include "ompi/mca/osc/rdma/api/mixed_locks.h"

#include <stdlib.h>

#include "ompi/mca/osc/rdma/api/epoch.h"

/* Values of sync.lock, which rise with the lock's strength. */
typedef struct oriel_lock_modes {
    uint8_t single, all;
} modes_t;

static bool excludes_others(uint8_t mode)
{
    return mode >= ORIEL_LOCK_SHARED;
}

/* The static functions are called with the lock mutex held, and drop it while they wait. */

/* Another thread may be locking or unlocking the peer. */
static uint8_t granted_mode(oriel_module_t *module, const oriel_peer_t *peer)
{
    for (oriel_wait_t wait = {0};
         peer->sync.lock != ORIEL_UNLOCKED && peer->sync.admitted != module->epoch;) {
        oriel_mutex_unlock(&module->lock_mutex);
        oriel_wait_step(&wait);
        oriel_mutex_lock(&module->lock_mutex);
    }
    return peer->sync.lock;
}

static void change_mode(oriel_module_t *module, oriel_peer_t *peer, uint8_t mode)
{
    uint8_t held = granted_mode(module, peer);
    if (held != mode) {
        module->lock_count += held == ORIEL_UNLOCKED;
        peer->sync.admitted = 0;
        peer->sync.lock = ORIEL_LOCK_PENDING;
    }
    oriel_mutex_unlock(&module->lock_mutex);
    if (held != mode && excludes_others(held)) {
        oriel_peer_unlock(peer, held == ORIEL_LOCK_EXCLUSIVE);
    }
    oriel_epoch_flush(peer, ORIEL_AT_TARGET);
    if (held != mode && excludes_others(mode)) {
        oriel_peer_lock_in_order(peer, mode == ORIEL_LOCK_EXCLUSIVE);
        oriel_peer_flush(peer, ORIEL_AT_TARGET);
    }
    oriel_full_fence();
    oriel_mutex_lock(&module->lock_mutex);
    if (held != mode) {
        peer->sync.lock = mode;
        peer->sync.admitted = mode != ORIEL_UNLOCKED ? module->epoch : 0;
        module->lock_count -= mode == ORIEL_UNLOCKED;
    }
    module->access = module->lock_count != 0 ? ORIEL_ACCESS_MIXED_LOCKS : ORIEL_ACCESS_NONE;
}

static void apply_modes(oriel_module_t *module, int rank)
{
    modes_t modes = module->lock_modes[rank];
    change_mode(module, oriel_window_known_peer(&module->window, rank),
                modes.single > modes.all ? modes.single : modes.all);
}

/* Takes over the locks of a correct passive-target epoch. */
static int begin_mixing(oriel_module_t *module)
{
    oriel_window_t *window = &module->window;
    if (module->access == ORIEL_ACCESS_MIXED_LOCKS) {
        return MPI_SUCCESS;
    }
    if (module->lock_modes == NULL
        && (module->lock_modes = calloc((size_t) window->size, sizeof(modes_t))) == NULL) {
        return oriel_fail(window->win, MPI_ERR_NO_MEM, "There is no memory for a list of locks.");
    }
    bool all = module->access == ORIEL_ACCESS_LOCK_ALL;
    for (int rank = 0; rank < window->size; rank++) {
        oriel_peer_t *peer = oriel_window_known_peer(window, rank);
        oriel_mutex_unlock(&module->lock_mutex);
        int error = all ? oriel_admit(module, rank, &peer) : MPI_SUCCESS;
        oriel_mutex_lock(&module->lock_mutex);
        if (error != MPI_SUCCESS) {
            return error;
        }
        uint8_t mode = peer != NULL ? granted_mode(module, peer) : ORIEL_UNLOCKED;
        module->lock_modes[rank] = all ? (modes_t){.all = mode} : (modes_t){.single = mode};
    }
    for (int rank = 0; all && module->lock_all_unchecked && rank < window->size; rank++) {
        oriel_window_known_peer(window, rank)->sync.lock = ORIEL_LOCK_UNCHECKED;
        module->lock_modes[rank].all = ORIEL_LOCK_UNCHECKED;
    }
    module->lock_count = all ? window->size : module->lock_count;
    module->locked = NULL;
    module->access = ORIEL_ACCESS_MIXED_LOCKS;
    return MPI_SUCCESS;
}

static bool lock_all_covers(const oriel_module_t *module, int rank)
{
    return module->access == ORIEL_ACCESS_LOCK_ALL
           || (module->access == ORIEL_ACCESS_MIXED_LOCKS
               && module->lock_modes[rank].all != ORIEL_UNLOCKED);
}

/* Whether osc/rdma grants `mode` on a rank that the caller has locked. It serves no shared window,
 * and would wait forever for a lock that conflicts with the caller's own. */
static bool may_lock_again(const oriel_module_t *module, const oriel_peer_t *peer, uint8_t mode)
{
    uint8_t held = peer->sync.lock;
    return module->window.win->w_flavor != MPI_WIN_FLAVOR_SHARED && held != ORIEL_LOCK_PENDING
           && (!excludes_others(held) || !excludes_others(mode)
               || (held == ORIEL_LOCK_SHARED && mode == ORIEL_LOCK_SHARED));
}

static int lock(oriel_module_t *module, bool exclusive, int rank, int assertion)
{
    uint8_t mode = oriel_lock_mode(exclusive, assertion);
    oriel_peer_t *peer = NULL;
    int error = oriel_window_peer(&module->window, rank, &peer);
    if (error == MPI_SUCCESS && lock_all_covers(module, rank)) {
        error = oriel_wrong_epoch(module, "MPI_Win_lock",
                                  !exclusive && may_lock_again(module, peer, mode));
    } else if (error == MPI_SUCCESS && peer->sync.lock != ORIEL_UNLOCKED) {
        error = oriel_fail_or_warn(module->window.win, may_lock_again(module, peer, mode),
                                   MPI_ERR_RMA_SYNC, "Rank %d is already locked by this process.",
                                   rank);
    }
    if (error == MPI_SUCCESS && (error = begin_mixing(module)) == MPI_SUCCESS) {
        uint8_t *single = &module->lock_modes[rank].single;
        *single = mode > *single ? mode : *single;
        apply_modes(module, rank);
    }
    return error;
}

static int lock_all(oriel_module_t *module, int assertion)
{
    oriel_window_t *window = &module->window;
    uint8_t mode = oriel_lock_mode(false, assertion);
    bool stock_runs_it = true;
    for (int rank = 0; rank < window->size; rank++) {
        const oriel_peer_t *peer = oriel_window_known_peer(window, rank);
        stock_runs_it &= !lock_all_covers(module, rank)
                         && (peer == NULL || peer->sync.lock == ORIEL_UNLOCKED
                             || may_lock_again(module, peer, mode));
    }
    int error = oriel_wrong_epoch(module, "MPI_Win_lock_all", stock_runs_it);
    if (error == MPI_SUCCESS) {
        error = begin_mixing(module);
    }
    for (int rank = 0; rank < window->size && error == MPI_SUCCESS; rank++) {
        oriel_peer_t *peer = NULL;
        if ((error = oriel_window_peer(window, rank, &peer)) == MPI_SUCCESS) {
            module->lock_modes[rank].all = mode;
            apply_modes(module, rank);
        }
    }
    return error;
}

static int unlock(oriel_module_t *module, int rank)
{
    if (!oriel_is_passive(module)) {
        return oriel_wrong_epoch(module, "MPI_Win_unlock", false);
    }
    oriel_peer_t *peer = NULL;
    int error = oriel_window_peer(&module->window, rank, &peer);
    if (error != MPI_SUCCESS) {
        return error;
    }
    if (module->access == ORIEL_ACCESS_MIXED_LOCKS
        && module->lock_modes[rank].single != ORIEL_UNLOCKED) {
        module->lock_modes[rank].single = ORIEL_UNLOCKED;
    } else if (!lock_all_covers(module, rank)) {
        return oriel_not_locked(module, rank, false);
    } else if ((error = oriel_wrong_epoch(module, "MPI_Win_unlock", oriel_suits_osc_sm(module)))
                   != MPI_SUCCESS
               || (error = begin_mixing(module)) != MPI_SUCCESS) {
        return error;
    } else {
        module->lock_modes[rank].all = ORIEL_UNLOCKED;
    }
    apply_modes(module, rank);
    return MPI_SUCCESS;
}

static int unlock_all(oriel_module_t *module)
{
    int size = module->window.size;
    bool is_paired = true;
    for (int rank = 0; rank < size; rank++) {
        is_paired &= lock_all_covers(module, rank);
    }
    int error = is_paired
                    ? MPI_SUCCESS
                    : oriel_wrong_epoch(module, "MPI_Win_unlock_all",
                                        module->lock_count == size && oriel_suits_osc_sm(module));
    if (error == MPI_SUCCESS) {
        error = begin_mixing(module);
    }
    for (int rank = 0; rank < size && error == MPI_SUCCESS; rank++) {
        modes_t *modes = &module->lock_modes[rank];
        *(modes->all != ORIEL_UNLOCKED ? &modes->all : &modes->single) = ORIEL_UNLOCKED;
        apply_modes(module, rank);
    }
    return error;
}

static int leave(oriel_module_t *module, int error)
{
    oriel_mutex_unlock(&module->lock_mutex);
    return error;
}

int oriel_mixed_lock(oriel_module_t *module, bool exclusive, int rank, int assertion)
{
    oriel_mutex_lock(&module->lock_mutex);
    return leave(module, lock(module, exclusive, rank, assertion));
}

int oriel_mixed_lock_all(oriel_module_t *module, int assertion)
{
    oriel_mutex_lock(&module->lock_mutex);
    return leave(module, lock_all(module, assertion));
}

int oriel_mixed_unlock(oriel_module_t *module, int rank)
{
    oriel_mutex_lock(&module->lock_mutex);
    return leave(module, unlock(module, rank));
}

int oriel_mixed_unlock_all(oriel_module_t *module)
{
    oriel_mutex_lock(&module->lock_mutex);
    return leave(module, unlock_all(module));
}

void oriel_mixed_release(oriel_module_t *module)
{
    oriel_mutex_lock(&module->lock_mutex);
    for (int rank = 0; rank < module->window.size; rank++) {
        oriel_peer_t *peer = oriel_window_known_peer(&module->window, rank);
        if (peer != NULL) {
            change_mode(module, peer, ORIEL_UNLOCKED);
        }
    }
    oriel_mutex_unlock(&module->lock_mutex);
}
