#include "ompi/mca/osc/rdma/link/target.h"

#include "ompi/mca/osc/rdma/core/error.h"
#include "ompi/mca/osc/rdma/link/window.h"

void oriel_target_drain_batches(oriel_target_t *target, oriel_completion_t completion)
{
    uint64_t goal = oriel_target_goal(target, completion);
    oriel_wait_t wait = {.on_network = target->link->on_network};
    target->link->push(target, completion);
    while (target->completed < goal) {
        oriel_wait_step(&wait);
    }
}

void oriel_target_notify(oriel_target_t *target, oriel_request_t *request)
{
    request->batch = target->borrowed;
    if (target->first_request == NULL) {
        target->first_request = request;
    } else {
        target->last_request->next = request;
    }
    target->last_request = request;
}

void oriel_target_await(const oriel_target_t *target, oriel_signal_t signal, uint32_t count)
{
    oriel_wait_t wait = {.on_network = target->link->on_network};
    while (!oriel_target_has_sent(target, signal, count)) {
        oriel_wait_step(&wait);
    }
}

void oriel_target_await_post(oriel_target_t *target, uint32_t count)
{
    oriel_target_await(target, ORIEL_SIGNAL_POST, count);
}

int oriel_target_refuse(oriel_target_t *target, const oriel_reach_t *reach)
{
    if (reach->kind == ORIEL_REACH_NO_MEMORY) {
        return oriel_fail(
            target->window->win, MPI_ERR_NO_MEM,
            "There is no memory to read the region table of rank %d; see ulimit -v and -n.",
            target->rank);
    }
    oriel_region_t nearest = oriel_memory_nearest(&target->memory, reach->start);
    return oriel_fail_range(target->window->win, target->rank, reach->start, reach->length,
                            &nearest);
}

void oriel_target_begin_batch(oriel_target_t *target)
{
    target->issued++;
    if (!target->is_busy) {
        target->is_busy = true;
        target->next_busy = target->window->busy;
        target->window->busy = target;
    }
}

void oriel_target_end_batch(oriel_target_t *target)
{
    target->completed++;
    while (target->first_request != NULL && target->first_request->batch <= target->completed) {
        oriel_request_t *request = target->first_request;
        target->first_request = request->next;
        oriel_request_complete(request, &target->window->errors);
    }
}
