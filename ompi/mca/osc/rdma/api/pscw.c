/* General active-target synchronization: post, start, complete, wait and test.
 *
 * Posts and completes are counted per source, so one that comes early waits for its epoch. They are
 * counted under MPI_MODE_NOCHECK too: then a wrong assertion cannot put the two sides out of step.
 */
#include <stdlib.h>

#include "ompi/group/group.h"

#include "ompi/mca/osc/rdma/api/calls.h"
#include "ompi/mca/osc/rdma/api/epoch.h"

void oriel_partners_clear(oriel_partners_t *partners)
{
    if (partners->group != NULL) {
        OBJ_RELEASE(partners->group);
    }
    free(partners->targets);
    *partners = (oriel_partners_t){0};
}

static int find_targets(oriel_module_t *module, oriel_partners_t *partners, int *ranks)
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
                : oriel_window_target(&module->window, translated[i], &partners->targets[i]);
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
    *partners = (oriel_partners_t){group, calloc(count + 1, sizeof(oriel_target_t *)), (int) count};
    int *ranks = calloc(2 * count + 1, sizeof *ranks);
    int error = MPI_ERR_NO_MEM;
    if (partners->targets != NULL && ranks != NULL) {
        error = find_targets(module, partners, ranks);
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
    oriel_enter();
    if (ORIEL_UNLIKELY(module->exposed || module->access == ORIEL_ACCESS_FENCE)) {
        int refusal = oriel_wrong_epoch(module, "MPI_Win_post", !module->exposed);
        if (refusal != MPI_SUCCESS) {
            oriel_leave();
            return refusal;
        }
    }
    int error = set_partners(module, &module->posted, group);
    if (error == MPI_SUCCESS) {
        module->exposed = true;
        if (module->access == ORIEL_ACCESS_AFTER_FENCE) {
            module->access = ORIEL_ACCESS_POST_AFTER_FENCE;
        }
        for (int i = 0; i < module->posted.count; i++) {
            module->posted.targets[i]->standing.completes++;
            oriel_target_signal(module->posted.targets[i], ORIEL_SIGNAL_POST);
        }
    }
    oriel_leave();
    return error;
}

/* Loads and stores pass no check, so the memory that they can reach must be exposed beforehand. */
static void await_addressable(const oriel_module_t *module)
{
    for (int i = 0; module->loads_and_stores && i < module->started.count; i++) {
        oriel_target_t *target = module->started.targets[i];
        if (target->control != NULL && target->rank != module->window.rank) {
            oriel_target_await_post(target, target->standing.posts);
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
            module->started.targets[i]->standing.started = module->epoch;
            module->started.targets[i]->standing.posts++;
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
        oriel_target_t *target = module->started.targets[i];
        target->link->follow_post(target, ++target->standing.posts);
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
    oriel_enter();
    int error = oriel_access_is_open(module) || module->start_is_set_aside
                    ? start_in_other_epoch(module, group)
                    : start(module, group);
    oriel_leave();
    return error;
}

ORIEL_INLINE void complete(const oriel_partners_t *started)
{
    for (int i = 0; i < started->count; i++) {
        oriel_target_signal(started->targets[i], ORIEL_SIGNAL_COMPLETE);
    }
    /* The signal follows the operations, so only a range check at the target is worth waiting for.
     */
    for (int i = 0; i < started->count; i++) {
        oriel_target_t *target = started->targets[i];
        oriel_target_drain(target, target->link->on_network ? ORIEL_AT_TARGET : ORIEL_LOCALLY);
    }
}

void oriel_complete_set_aside(oriel_module_t *module)
{
    if (module->start_is_set_aside) {
        module->start_is_set_aside = false;
        complete(&module->started);
    }
}

int oriel_complete(ompi_win_t *win)
{
    oriel_module_t *module = oriel_module_of(win);
    oriel_enter();
    if (ORIEL_LIKELY(module->access == ORIEL_ACCESS_START)) {
        complete(&module->started);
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
    oriel_enter();
    if (!module->exposed) {
        return oriel_finish_sync(module, fail_unexposed(module, "MPI_Win_wait"));
    }
    for (int i = 0; i < module->posted.count; i++) {
        const oriel_target_t *origin = module->posted.targets[i];
        oriel_target_await(origin, ORIEL_SIGNAL_COMPLETE, origin->standing.completes);
    }
    module->exposed = false;
    oriel_leave();
    return MPI_SUCCESS;
}

static bool all_have_completed(const oriel_partners_t *posted)
{
    for (int i = 0; i < posted->count; i++) {
        const oriel_target_t *origin = posted->targets[i];
        if (!oriel_target_has_sent(origin, ORIEL_SIGNAL_COMPLETE, origin->standing.completes)) {
            return false;
        }
    }
    return true;
}

int oriel_test(ompi_win_t *win, int *flag)
{
    oriel_module_t *module = oriel_module_of(win);
    oriel_enter();
    if (!module->exposed) {
        return oriel_finish_sync(module, fail_unexposed(module, "MPI_Win_test"));
    }
    if (!all_have_completed(&module->posted)) {
        oriel_progress_now();
    }
    *flag = all_have_completed(&module->posted);
    module->exposed = !*flag;
    oriel_leave();
    return MPI_SUCCESS;
}
