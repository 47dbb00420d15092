/* MPI_Win_fence, and the barrier that it shares with MPI_Win_free.
 *
 * It is a dissemination barrier over the links' signals: in each round a rank signals the rank
 * `distance` ahead and hears from the one as far behind. Every round has another source, so one
 * count per source is enough.
 */
#include "ompi/mca/osc/rdma/api/calls.h"
#include "ompi/mca/osc/rdma/api/epoch.h"
#include "ompi/mca/osc/rdma/api/sleep.h"

static int rank_at(const oriel_window_t *window, int64_t distance)
{
    int64_t rank = window->rank + distance;
    return (int) (rank < 0               ? rank + window->size
                  : rank >= window->size ? rank - window->size
                                         : rank);
}

int oriel_barrier_prepare(oriel_window_t *window)
{
    oriel_target_t *target = NULL;
    int error = MPI_SUCCESS;
    for (int64_t distance = 1; distance < window->size && error == MPI_SUCCESS; distance *= 2) {
        error = oriel_window_target(window, rank_at(window, distance), &target);
        if (error == MPI_SUCCESS) {
            error = oriel_window_target(window, rank_at(window, -distance), &target);
        }
    }
    return error;
}

/* A signal vouches for all of its sender's operations, but follows only those to the same rank. So
 * the first one can ride on them, once those to all other ranks are complete, and all results have
 * come: they may be meant for this rank's own window. */
static void drain_all_but(oriel_window_t *window, oriel_target_t *spared)
{
    for (oriel_target_t *target = window->busy; target != NULL; target = target->next_busy) {
        if (target->completed
            < oriel_target_goal(target, target == spared ? ORIEL_LOCALLY : ORIEL_AT_TARGET)) {
            oriel_window_drain(window, ORIEL_AT_TARGET);
            return;
        }
    }
}

void oriel_barrier(oriel_module_t *module)
{
    oriel_window_t *window = &module->window;
    module->barriers++;
    for (int64_t distance = 1; distance < window->size; distance *= 2) {
        oriel_target_t *ahead = oriel_window_known(window, rank_at(window, distance));
        oriel_target_t *behind = oriel_window_known(window, rank_at(window, -distance));
        drain_all_but(window, ahead);
        oriel_target_signal(ahead, ORIEL_SIGNAL_BARRIER);
        if (ORIEL_UNLIKELY(module->fence_sleeps)) {
            oriel_sleep_until_signal(behind, ORIEL_SIGNAL_BARRIER, module->barriers);
        }
        oriel_target_await(behind, ORIEL_SIGNAL_BARRIER, module->barriers);
    }
    if (window->busy != NULL) {
        oriel_window_drain(window, ORIEL_AT_TARGET);
    }
}

/* Whatever the assertions, no rank may touch a target that has not reached this fence. */
ORIEL_INLINE void fence(oriel_module_t *module, int assertion)
{
    oriel_barrier(module);
    oriel_change_access(module, assertion & MPI_MODE_NOSUCCEED ? ORIEL_ACCESS_NONE
                                                               : ORIEL_ACCESS_AFTER_FENCE);
}

/* osc/pt2pt refuses a fence only under a lock, and osc/sm never. Locks outlast it. */
static ORIEL_NOINLINE int fence_in_other_epoch(oriel_module_t *module, int assertion)
{
    bool is_passive = oriel_is_passive(module);
    int error =
        oriel_wrong_epoch(module, "MPI_Win_fence", !is_passive || oriel_suits_osc_sm(module));
    if (error == MPI_SUCCESS && is_passive) {
        oriel_barrier(module);
    } else if (error == MPI_SUCCESS) {
        oriel_set_active_epoch_aside(module);
        fence(module, assertion);
    }
    return error;
}

int oriel_fence(int assertion, ompi_win_t *win)
{
    oriel_module_t *module = oriel_module_of(win);
    oriel_enter();
    if (ORIEL_UNLIKELY(module->access > ORIEL_ACCESS_FENCE || module->exposed)) {
        return oriel_finish_sync(module, fence_in_other_epoch(module, assertion));
    }
    fence(module, assertion);
    return oriel_finish_sync(module, MPI_SUCCESS);
}
