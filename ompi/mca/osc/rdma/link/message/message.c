#include "ompi/mca/osc/rdma/link/message/message.h"

#include <stdlib.h>

#include "ompi/win/win.h"

#include "ompi/mca/osc/rdma/core/error.h"
#include "ompi/mca/osc/rdma/link/message/encode.h"
#include "ompi/mca/osc/rdma/link/message/flight.h"
#include "ompi/mca/osc/rdma/link/message/receive.h"
#include "ompi/mca/osc/rdma/link/message/service.h"
#include "ompi/mca/osc/rdma/link/message/thread.h"

enum {
    SMALLEST_USABLE_MESSAGE = 512,
    /* Up to this size, a window is refused at once if any rank is out of reach. A larger one checks
     * its barrier's partners, and the others at first contact. */
    FULLY_CHECKED_RANKS = 64,
};

static int message_transfer(oriel_target_t *target, const oriel_transfer_t *transfer)
{
    oriel_tally_transfer(&target->window->tally, ORIEL_ROUTE_MESSAGE, transfer);
    return oriel_encode((oriel_remote_t *) target, transfer);
}

/* Synchronization has no way to fail, and a flight without records does not. */
static oriel_flight_t *open_flight(oriel_remote_t *remote)
{
    return oriel_flight_with_room(remote, 0, 0);
}

static void message_lock(oriel_target_t *target, bool exclusive)
{
    open_flight((oriel_remote_t *) target)->flags |=
        exclusive ? ORIEL_MESSAGE_LOCK_EXCLUSIVE : ORIEL_MESSAGE_LOCK_SHARED;
}

static void message_unlock(oriel_target_t *target, bool exclusive)
{
    (void) exclusive;
    open_flight((oriel_remote_t *) target)->flags |= ORIEL_MESSAGE_UNLOCK;
    oriel_flight_dispatch((oriel_remote_t *) target);
}

static void message_signal(oriel_target_t *target, oriel_signal_t signal)
{
    if (signal == ORIEL_SIGNAL_POST) {
        oriel_service_resume((oriel_remote_t *) target);
        return;
    }
    oriel_flight_t *flight = open_flight((oriel_remote_t *) target);
    flight->flags |= ORIEL_MESSAGE_SIGNAL;
    flight->signal = (uint8_t) signal;
    oriel_flight_dispatch((oriel_remote_t *) target);
}

static void message_follow_post(oriel_target_t *target, uint32_t count)
{
    oriel_flight_t *flight = open_flight((oriel_remote_t *) target);
    flight->flags |= ORIEL_MESSAGE_AFTER_POST;
    flight->posts = count;
}

static void message_push(oriel_target_t *target, oriel_completion_t completion)
{
    (void) completion;
    oriel_flight_dispatch((oriel_remote_t *) target);
}

static void message_close(oriel_target_t *target)
{
    oriel_remote_t *remote = (oriel_remote_t *) target;
    oriel_remote_unlist(remote);
    oriel_flight_drop_all(remote);
    oriel_kept_free_all(remote->early);
    oriel_kept_free_all(remote->first_waiting);
    oriel_session_destroy(remote->session);
    free(remote->sent_layouts);
    free(remote);
}

const oriel_link_t oriel_message_link = {
    .transfer = message_transfer,
    .lock = message_lock,
    .unlock = message_unlock,
    .signal = message_signal,
    .follow_post = message_follow_post,
    .push = message_push,
    .close = message_close,
    .on_network = true,
};

int oriel_message_open(oriel_window_t *window, int rank, oriel_target_t **target)
{
    oriel_wire_t wire;
    if (!oriel_wire_connect(&wire, window->win->w_group, rank)
        || wire.max_bytes < SMALLEST_USABLE_MESSAGE) {
        return MPI_ERR_OTHER;
    }
    oriel_remote_t *remote = malloc(sizeof *remote);
    oriel_flight_t *reserve = calloc(1, sizeof *reserve);
    if (remote == NULL || reserve == NULL) {
        free(remote);
        free(reserve);
        return MPI_ERR_NO_MEM;
    }
    *remote = (oriel_remote_t){.super = {.disp_unit = oriel_window_disp_unit(window, rank),
                                         .rank = rank,
                                         .link = &oriel_message_link,
                                         .window = window,
                                         .heard = &remote->heard},
                               .wire = wire,
                               .reserve = reserve};
    *target = &remote->super;
    return MPI_SUCCESS;
}

static int visit(oriel_remote_t *remote)
{
    oriel_flight_dispatch(remote);
    return oriel_service_resume(remote);
}

static int poll_messages(void)
{
    return oriel_wire_poll() + oriel_remote_visit_listed(visit);
}

int oriel_message_listen(oriel_window_t *window)
{
    oriel_target_t *target = NULL;
    int error = oriel_window_target(window, window->rank, &target);
    if (error != MPI_SUCCESS) {
        return error;
    }
    if (!oriel_wire_start(oriel_receive)) {
        return oriel_fail(window->win, MPI_ERR_OTHER, "No BTL could be started; see --mca btl.");
    }
    if (!oriel_receive_for(window)) {
        return oriel_fail(window->win, MPI_ERR_NO_MEM, "There is no memory for a new window.");
    }
    oriel_progress_add(poll_messages);
    for (int rank = 0;
         window->size <= FULLY_CHECKED_RANKS && rank < window->size && error == MPI_SUCCESS;
         rank++) {
        if (oriel_window_neighbor(window, rank) == NULL) {
            error = oriel_window_target(window, rank, &target);
        }
    }
    int cause = error == MPI_SUCCESS ? oriel_thread_start() : 0;
    return cause == 0 ? error
                      : oriel_fail(window->win, MPI_ERR_OTHER,
                                   "The progress thread cannot be started: %s.", strerror(cause));
}

void oriel_message_stop_listening(oriel_window_t *window)
{
    oriel_receive_no_more_for(window);
}

void oriel_message_finalize(void)
{
    oriel_thread_stop();
    oriel_wire_stop();
    oriel_flight_release_spares();
}
