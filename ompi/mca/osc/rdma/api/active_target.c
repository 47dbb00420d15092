/* Active-target synchronization: fence, and post, start, complete, wait and test.
 *
 * Posts and completes are counted per source, so one that comes early waits for its epoch. They are
 * counted under MPI_MODE_NOCHECK too: then a wrong assertion cannot put the two sides out of step.
 */
#include <stdlib.h>

#include "ompi/group/group.h"

#include "ompi/mca/osc/rdma/api/epoch.h"

static void send_signal(oriel_peer_t *peer, oriel_signal_t signal)
{
    uint32_t count = ORIEL_LOAD(peer->signals_sent[signal]) + 1;
    ORIEL_STORE(peer->signals_sent[signal], count);
    peer->transport->synchronize(
        peer, &(oriel_operation_t){.kind = ORIEL_SIGNAL, .signal = signal, .count = count});
}

void oriel_partners_clear(oriel_partners_t *partners)
{
    if (partners->group != NULL) {
        OBJ_RELEASE(partners->group);
    }
    free(partners->peers);
    *partners = (oriel_partners_t){0};
}

static int find_peers(oriel_module_t *module, oriel_partners_t *partners, int *ranks)
{
    ompi_win_t *win = module->window.win;
    int *translated = ranks + partners->count;
    for (int i = 0; i < partners->count; i++) {
        ranks[i] = i;
    }
    ompi_group_translate_ranks(partners->group, partners->count, ranks, win->w_group, translated);
    int error = MPI_SUCCESS;
    for (int i = 0; i < partners->count && error == MPI_SUCCESS; i++) {
        error =
            translated[i] == MPI_UNDEFINED
                ? oriel_fail(win, MPI_ERR_GROUP, "Member %d of the group is not in the window.", i)
                : oriel_window_peer(&module->window, translated[i], &partners->peers[i]);
    }
    return error;
}

static ORIEL_NOINLINE int translate(oriel_module_t *module, oriel_partners_t *partners,
                                    ompi_group_t *group)
{
    oriel_partners_clear(partners);
    if (group == NULL || group == MPI_GROUP_NULL) {
        return oriel_fail(module->window.win, MPI_ERR_GROUP, "The group is MPI_GROUP_NULL.");
    }
    size_t count = (size_t) ompi_group_size(group);
    OBJ_RETAIN(group);
    *partners = (oriel_partners_t){group, calloc(count + 1, sizeof(oriel_peer_t *)), (int) count};
    int *ranks = calloc(2 * count + 1, sizeof *ranks);
    int error = MPI_ERR_NO_MEM;
    if (partners->peers != NULL && ranks != NULL) {
        error = find_peers(module, partners, ranks);
    } else {
        oriel_fail(module->window.win, error, "There is no memory for a group.");
    }
    free(ranks);
    if (error != MPI_SUCCESS) {
        oriel_partners_clear(partners);
    }
    return error;
}

static int set_partners(oriel_module_t *module, oriel_partners_t *partners, ompi_group_t *group)
{
    return group != NULL && partners->group == group ? MPI_SUCCESS
                                                     : translate(module, partners, group);
}

int oriel_post(ompi_group_t *group, int assertion, ompi_win_t *win)
{
    (void) assertion;
    oriel_module_t *module = oriel_module_of(win);
    if (ORIEL_UNLIKELY(module->exposed || module->access == ORIEL_ACCESS_FENCE)) {
        int refusal = oriel_wrong_epoch(module, "MPI_Win_post", !module->exposed);
        if (refusal != MPI_SUCCESS) {
            return refusal;
        }
    }
    int error = set_partners(module, &module->posted, group);
    if (error == MPI_SUCCESS) {
        ORIEL_STORE(module->exposed, true);
        oriel_access_t after_fence = ORIEL_ACCESS_AFTER_FENCE;
        if (module->access == after_fence) {
            atomic_compare_exchange_strong(&module->access, &after_fence,
                                           ORIEL_ACCESS_POST_AFTER_FENCE);
        }
        for (int i = 0; i < module->posted.count; i++) {
            module->posted.peers[i]->sync.completes++;
            send_signal(module->posted.peers[i], ORIEL_SIGNAL_POST);
        }
    }
    return error;
}

/* Loads and stores pass no check, so the memory that they can reach must be exposed beforehand. */
static void await_addressable(const oriel_module_t *module)
{
    for (int i = 0; module->loads_and_stores && i < module->started.count; i++) {
        oriel_peer_t *peer = module->started.peers[i];
        if (peer->control != NULL && peer->rank != module->window.rank) {
            oriel_peer_await_signal(peer, ORIEL_SIGNAL_POST, peer->sync.posts);
        }
    }
}

/* The first operation on each target is made to follow its post. */
ORIEL_INLINE int start(oriel_module_t *module, ompi_group_t *group)
{
    int error = set_partners(module, &module->started, group);
    if (error == MPI_SUCCESS) {
        oriel_change_access(module, ORIEL_ACCESS_START);
        for (int i = 0; i < module->started.count; i++) {
            module->started.peers[i]->sync.started = module->epoch;
            module->started.peers[i]->sync.posts++;
        }
        await_addressable(module);
    }
    return error;
}

/* The locks go on admitting operations, so those must follow the posts from now on. */
static int start_under_locks(oriel_module_t *module, ompi_group_t *group)
{
    int error = set_partners(module, &module->started, group);
    for (int i = 0; i < module->started.count && error == MPI_SUCCESS; i++) {
        oriel_peer_t *peer = module->started.peers[i];
        peer->sync.posts++;
        oriel_follow_post(peer);
    }
    module->start_is_set_aside = error == MPI_SUCCESS;
    return error;
}

static ORIEL_NOINLINE int start_in_other_epoch(oriel_module_t *module, ompi_group_t *group)
{
    bool has_started = module->access == ORIEL_ACCESS_START || module->start_is_set_aside;
    int error =
        oriel_wrong_epoch(module, "MPI_Win_start", !has_started && oriel_suits_osc_sm(module));
    if (error != MPI_SUCCESS) {
        return error;
    }
    if (oriel_is_passive(module)) {
        return start_under_locks(module, group);
    }
    oriel_set_active_epoch_aside(module);
    return start(module, group);
}

int oriel_start(ompi_group_t *group, int assertion, ompi_win_t *win)
{
    (void) assertion;
    oriel_module_t *module = oriel_module_of(win);
    return oriel_access_is_open(module) || module->start_is_set_aside
               ? start_in_other_epoch(module, group)
               : start(module, group);
}

/* The signal follows the operations, so only a range check at the target is worth waiting for, and
 * only if the program can handle its error. */
ORIEL_INLINE void complete(oriel_module_t *module)
{
    const oriel_partners_t *started = &module->started;
    oriel_flush_gpu_copies(&module->window);
    for (int i = 0; i < started->count; i++) {
        send_signal(started->peers[i], ORIEL_SIGNAL_COMPLETE);
    }
    for (int i = 0; i < started->count; i++) {
        oriel_peer_t *peer = started->peers[i];
        bool awaits_check = peer->transport->arrival == ORIEL_BY_MESSAGE
                            && !oriel_errors_are_fatal(module->window.win);
        oriel_peer_flush(peer, awaits_check ? ORIEL_AT_TARGET : ORIEL_LOCALLY);
    }
}

void oriel_complete_set_aside(oriel_module_t *module)
{
    if (module->start_is_set_aside) {
        module->start_is_set_aside = false;
        complete(module);
    }
}

int oriel_complete(ompi_win_t *win)
{
    oriel_module_t *module = oriel_module_of(win);
    if (ORIEL_LIKELY(module->access == ORIEL_ACCESS_START)) {
        complete(module);
        oriel_change_access(module, ORIEL_ACCESS_NONE);
    } else if (module->start_is_set_aside) {
        oriel_complete_set_aside(module);
    } else {
        return oriel_finish_sync(module, oriel_wrong_epoch(module, "MPI_Win_complete", false));
    }
    return oriel_finish_sync(module, MPI_SUCCESS);
}

static int fail_unexposed(const oriel_module_t *module, const char *call)
{
    return oriel_fail(module->window.win, MPI_ERR_RMA_SYNC, "%s needs an MPI_Win_post before it.",
                      call);
}

int oriel_wait(ompi_win_t *win)
{
    oriel_module_t *module = oriel_module_of(win);
    if (!module->exposed) {
        return oriel_finish_sync(module, fail_unexposed(module, "MPI_Win_wait"));
    }
    for (int i = 0; i < module->posted.count; i++) {
        oriel_peer_t *origin = module->posted.peers[i];
        oriel_peer_await_signal(origin, ORIEL_SIGNAL_COMPLETE, origin->sync.completes);
    }
    ORIEL_STORE(module->exposed, false);
    return MPI_SUCCESS;
}

static bool all_have_completed(const oriel_partners_t *posted)
{
    for (int i = 0; i < posted->count; i++) {
        oriel_peer_t *origin = posted->peers[i];
        if (!oriel_peer_has_signaled(origin, ORIEL_SIGNAL_COMPLETE, origin->sync.completes)) {
            return false;
        }
    }
    return true;
}

int oriel_test(ompi_win_t *win, int *flag)
{
    oriel_module_t *module = oriel_module_of(win);
    if (!module->exposed) {
        return oriel_finish_sync(module, fail_unexposed(module, "MPI_Win_test"));
    }
    if (!all_have_completed(&module->posted)) {
        oriel_progress_now();
    }
    *flag = all_have_completed(&module->posted);
    ORIEL_STORE(module->exposed, !*flag);
    return MPI_SUCCESS;
}

/* A fence is a dissemination barrier: in each round a rank signals the rank `distance` ahead and
 * hears from the one as far behind. Every round has another source, so one count per source is
 * enough. */
static int rank_at(const oriel_window_t *window, int64_t distance)
{
    int64_t rank = window->rank + distance;
    return (int) (rank < 0               ? rank + window->size
                  : rank >= window->size ? rank - window->size
                                         : rank);
}

int oriel_barrier_prepare(oriel_window_t *window)
{
    oriel_peer_t *peer = NULL;
    int error = MPI_SUCCESS;
    for (int64_t distance = 1; distance < window->size && error == MPI_SUCCESS; distance *= 2) {
        error = oriel_window_peer(window, rank_at(window, distance), &peer);
        if (error == MPI_SUCCESS) {
            error = oriel_window_peer(window, rank_at(window, -distance), &peer);
        }
    }
    return error;
}

/* For blocking_fence. Other ranks may need this one's progress, so it only naps. */
static void sleep_until_signal(oriel_peer_t *peer, uint32_t count)
{
    enum { FIRST_NAP_NS = 10 * 1000, LONGEST_NAP_NS = 500 * 1000 };
    struct timespec nap = {.tv_nsec = FIRST_NAP_NS};
    for (oriel_progress_now(); !oriel_peer_has_signaled(peer, ORIEL_SIGNAL_BARRIER, count);
         oriel_progress_now()) {
        nanosleep(&nap, NULL);
        nap.tv_nsec = (long) oriel_min(2 * (uint64_t) nap.tv_nsec, LONGEST_NAP_NS);
    }
}

/* A signal vouches for all of its sender's operations, but follows only those to the same rank. So
 * the first one can ride on them, once those to all other ranks are complete, and all results have
 * come: they may be meant for this rank's own window. */
void oriel_barrier(oriel_module_t *module)
{
    oriel_window_t *window = &module->window;
    module->barriers++;
    oriel_flush_gpu_copies(window);
    for (int64_t distance = 1; distance < window->size; distance *= 2) {
        oriel_peer_t *ahead = oriel_window_known_peer(window, rank_at(window, distance));
        oriel_peer_t *behind = oriel_window_known_peer(window, rank_at(window, -distance));
        if (ORIEL_LOAD(window->busy) != NULL) {
            oriel_window_flush(window, ORIEL_AT_TARGET, ahead);
        }
        send_signal(ahead, ORIEL_SIGNAL_BARRIER);
        if (ORIEL_UNLIKELY(module->fence_sleeps)) {
            sleep_until_signal(behind, module->barriers);
        }
        oriel_peer_await_signal(behind, ORIEL_SIGNAL_BARRIER, module->barriers);
    }
    oriel_epoch_flush_all(window, ORIEL_AT_TARGET);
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
    if (ORIEL_UNLIKELY(module->access > ORIEL_ACCESS_FENCE || module->exposed)) {
        return oriel_finish_sync(module, fence_in_other_epoch(module, assertion));
    }
    fence(module, assertion);
    return oriel_finish_sync(module, MPI_SUCCESS);
}
