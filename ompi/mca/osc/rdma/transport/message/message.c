#include "ompi/mca/osc/rdma/transport/message/message.h"

#include "ompi/win/win.h"

#include "ompi/mca/osc/rdma/transport/wireup.h"

enum { SMALLEST_USABLE_MESSAGE = 512 };

static int issue(oriel_peer_t *peer, const oriel_transfer_t *transfer)
{
    if (!transfer->is_uncounted) {
        oriel_count_traffic(&peer->window->stats, ORIEL_ROUTE_MESSAGE, 1, (long) transfer->bytes);
    }
    return oriel_peer_submit(peer, &(oriel_operation_t){.transfer = transfer});
}

/* A post does not travel: the target holds fragments back until it has made it. */
static void synchronize(oriel_peer_t *peer, oriel_operation_t *operation)
{
    if (operation->kind != ORIEL_SIGNAL || operation->signal != ORIEL_SIGNAL_POST) {
        (void) oriel_peer_submit(peer, operation);
        return;
    }
    oriel_mutex_lock(&peer->mutex);
    oriel_message_serve_waiting((oriel_message_peer_t *) peer);
    oriel_mutex_unlock(&peer->mutex);
}

static uint32_t signals_heard(oriel_peer_t *peer, oriel_signal_t signal)
{
    return ORIEL_LOAD(((oriel_message_peer_t *) peer)->heard.count[signal]);
}

static void advance(oriel_peer_t *peer)
{
    oriel_message_send_closed((oriel_message_peer_t *) peer);
    oriel_message_serve_waiting((oriel_message_peer_t *) peer);
}

static bool needs_polling(const oriel_peer_t *peer)
{
    return ((const oriel_message_peer_t *) peer)->first_waiting != NULL;
}

static int add_peer(oriel_window_t *window, int rank, oriel_peer_t **peer)
{
    oriel_wire_t wire;
    if (!window->takes_messages || !oriel_wire_connect(&wire, window->win->w_group, rank)
        || wire.max_bytes < SMALLEST_USABLE_MESSAGE) {
        return MPI_ERR_OTHER;
    }
    oriel_message_peer_t *remote = calloc(1, sizeof *remote);
    if (remote == NULL) {
        return MPI_ERR_NO_MEM;
    }
    uint64_t bytes = oriel_min(wire.max_bytes, ORIEL_MESSAGE_MAX_BYTES);
    uint32_t limit =
        (bytes - sizeof(oriel_header_t) - oriel_refusal_bytes(bytes / sizeof(oriel_record_t)))
        & -ORIEL_CACHE_LINE;
    remote->wire = wire;
    remote->super.frag_shape = (oriel_frag_shape_t){.record_limit = limit, .result_limit = limit};
    remote->super.credit = ORIEL_MESSAGE_CREDIT;
    *peer = &remote->super;
    oriel_trace(ORIEL_TRACE_PEERS, window->win,
                "rank %d gets transport message, by btl %s, since %s; route: message", rank,
                wire.btl_name,
                oriel_window_known_peer(window, rank) != NULL ? "RDMA does not reach all its memory"
                : oriel_settings.transport == ORIEL_TRANSPORT_MESSAGE ? "osc_rdma_link says so"
                : window->may_use_rdma ? "one of the two cannot register memory, or has no route"
                                       : "neither shared memory nor a BTL with RDMA reaches it");
    return MPI_SUCCESS;
}

static void free_messages(oriel_saved_message_t *message)
{
    for (oriel_saved_message_t *next; message != NULL; message = next) {
        next = message->next;
        free(message);
    }
}

static void remove_peer(oriel_peer_t *peer)
{
    oriel_message_peer_t *remote = (oriel_message_peer_t *) peer;
    free_messages(remote->early);
    free_messages(remote->first_waiting);
    oriel_stream_destroy(remote->stream);
    free(remote->sent_layouts);
    free(remote);
}

/* A small window is refused at once if any rank is out of reach. A larger one checks its barrier's
 * partners, and the others at first contact. */
static int create(oriel_window_t *window, oriel_wireup_t *wireup, int error)
{
    (void) wireup;
    oriel_peer_t *peer = NULL;
    if (error != MPI_SUCCESS || window->local_count == window->size || window->rdma_only
        || (error = oriel_window_peer(window, window->rank, &peer)) != MPI_SUCCESS) {
        return error;
    }
    if (!oriel_wire_start(oriel_message_receive)) {
        return oriel_fail(window->win, MPI_ERR_OTHER, "No BTL could be started; see --mca btl.");
    }
    window->takes_messages = true;
    for (int rank = 0;
         window->size <= ORIEL_SMALL_WINDOW && rank < window->size && error == MPI_SUCCESS;
         rank++) {
        if (oriel_window_local_peer(window, rank) == NULL) {
            error = oriel_window_peer(window, rank, &peer);
        }
    }
    return error;
}

const oriel_transport_t oriel_message_transport = {
    .name = "message",
    .arrival = ORIEL_BY_MESSAGE,
    .create = create,
    .finalize = oriel_wire_stop,
    .add_peer = add_peer,
    .remove_peer = remove_peer,
    .issue = issue,
    .synchronize = synchronize,
    .signals_heard = signals_heard,
    .start = oriel_message_start,
    .advance = advance,
    .needs_polling = needs_polling,
};
