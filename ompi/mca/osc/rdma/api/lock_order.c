#include "ompi/mca/osc/rdma/api/lock_order.h"

oriel_target_t *oriel_lock_requests;

static _Thread_local char this_thread; /* only its address counts */

void oriel_lock_order_add(oriel_target_t *target)
{
    target->standing.request.batch = target->issued;
    target->standing.request.thread = &this_thread;
    target->standing.request.next = oriel_lock_requests;
    oriel_lock_requests = target;
}

void oriel_lock_order_remove(const oriel_target_t *target)
{
    for (oriel_target_t **link = &oriel_lock_requests; *link != NULL;
         link = &(*link)->standing.request.next) {
        if (*link == target) {
            *link = target->standing.request.next;
            return;
        }
    }
}

static oriel_target_t *own_request(void)
{
    oriel_target_t *target = oriel_lock_requests;
    while (target != NULL && target->standing.request.thread != &this_thread) {
        target = target->standing.request.next;
    }
    return target;
}

/* Looked up anew at each step: another thread may unlock it and free its window. */
void oriel_lock_order_wait(void)
{
    oriel_wait_t wait = {.on_network = true};
    for (oriel_target_t *target; (target = own_request()) != NULL;) {
        if (target->completed >= target->standing.request.batch) {
            oriel_lock_order_remove(target);
        } else {
            target->link->push(target, ORIEL_AT_TARGET);
            oriel_wait_step(&wait);
        }
    }
}
