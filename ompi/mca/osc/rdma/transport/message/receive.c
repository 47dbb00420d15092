/* The message transport at the target: find a message's peer, put it in sequence, and serve it.
 *
 * What names no window or rank, or has a sequence number that is past, is dropped. A fragment that
 * needs a lock which is taken, a post that has not been made, or a reply for which the BTL has no
 * room, waits with those behind it until a later poll. Nothing here blocks: it runs in a callback.
 */
#include "ompi/mca/osc/rdma/transport/message/message.h"

static oriel_saved_message_t *save(const oriel_message_t *message)
{
    oriel_saved_message_t *saved = oriel_must_malloc(sizeof *saved + message->body_bytes);
    saved->next = NULL;
    saved->message = (oriel_message_t){message->header, saved->body, message->body_bytes};
    oriel_copy(saved->body, message->body, message->body_bytes);
    return saved;
}

static size_t reply_bytes(const oriel_header_t *frag)
{
    return sizeof *frag + (size_t) frag->result_bytes + oriel_refusal_bytes(frag->record_count);
}

static bool is_consistent(const oriel_message_peer_t *remote, const oriel_header_t *frag)
{
    unsigned locks = frag->flags & ORIEL_MESSAGE_LOCKS;
    bool held_before = remote->holds_lock && !remote->holds_lock_for_waiting;
    return locks != ORIEL_MESSAGE_LOCKS && !(locks && held_before)
           && (!(frag->flags & ORIEL_MESSAGE_UNLOCK) || locks || held_before)
           && frag->detail < ORIEL_SIGNALS && frag->record_count <= ORIEL_MESSAGE_MAX_RECORDS
           && reply_bytes(frag) <= remote->wire.max_bytes
           && !((frag->flags & ORIEL_MESSAGE_QUIET) && frag->record_count != 0);
}

static bool has_post(const oriel_message_peer_t *remote, const oriel_header_t *frag)
{
    return !(frag->flags & ORIEL_MESSAGE_AFTER_POST)
           || oriel_count_reaches(remote->super.signals_sent[ORIEL_SIGNAL_POST], frag->posts);
}

static oriel_control_t *own_control(const oriel_message_peer_t *remote)
{
    return remote->super.window->self->control;
}

static bool has_lock(oriel_message_peer_t *remote, unsigned flags)
{
    if (!(flags & ORIEL_MESSAGE_LOCKS) || remote->holds_lock) {
        return true;
    }
    remote->claim.exclusive = flags & ORIEL_MESSAGE_LOCK_EXCLUSIVE;
    remote->holds_lock = oriel_window_lock_try(&own_control(remote)->lock, &remote->claim);
    return remote->holds_lock_for_waiting = remote->holds_lock;
}

static void close_frag(oriel_message_peer_t *remote, unsigned flags, oriel_signal_t signal)
{
    remote->holds_lock_for_waiting = false;
    if (flags & ORIEL_MESSAGE_UNLOCK) {
        oriel_window_lock_release(&own_control(remote)->lock, remote->claim.exclusive);
        remote->holds_lock = false;
    }
    if (flags & ORIEL_MESSAGE_SIGNAL) {
        ORIEL_STORE(remote->heard.count[signal], ORIEL_LOAD(remote->heard.count[signal]) + 1);
    }
    oriel_context()->frags_served++;
}

static void reply(oriel_message_peer_t *remote, const oriel_header_t *frag, oriel_status_t status,
                  oriel_draft_t *draft)
{
    oriel_header_t header = {
        .answers = frag->sequence, .flags = ORIEL_MESSAGE_REPLY, .detail = (uint8_t) status};
    oriel_message_send(remote, header, draft, NULL);
}

static bool reject(oriel_message_peer_t *remote, const oriel_header_t *frag)
{
    oriel_draft_t draft;
    if (!oriel_wire_draft(&remote->wire, sizeof *frag, NULL, 0, &draft)) {
        return false;
    }
    oriel_stream_interrupt(remote->stream);
    /* The origin takes its epoch for closed, so nobody may be left waiting for it. */
    close_frag(remote,
               frag->flags
                   & ((remote->holds_lock ? ORIEL_MESSAGE_UNLOCK : 0)
                      | (frag->detail < ORIEL_SIGNALS ? ORIEL_MESSAGE_SIGNAL : 0)),
               frag->detail);
    reply(remote, frag, ORIEL_STATUS_MALFORMED, &draft);
    return true;
}

/* The results go straight into the reply. No part of it keeps what the BTL's buffer held before. */
static oriel_status_t execute_into(oriel_executor_t *executor, const oriel_message_t *frag,
                                   const oriel_draft_t *draft)
{
    const oriel_header_t *header = &frag->header;
    oriel_range_check_t *check = executor->check;
    unsigned char *results = draft->start + sizeof *header;
    unsigned char *refusal = results + header->result_bytes;
    check->refused = refusal + sizeof check->refusal;
    oriel_tsan_order_via_origin();
    oriel_status_t status = oriel_execute(
        executor, &(oriel_reader_t){frag->body, frag->body_bytes, results, header->result_bytes});
    oriel_tsan_order_via_origin();
    if (status == ORIEL_STATUS_REFUSED) {
        memcpy(refusal, &check->refusal, sizeof check->refusal);
    } else {
        unsigned char *unused = status == ORIEL_STATUS_DONE ? refusal : results;
        memset(unused, 0, (size_t) (draft->start + reply_bytes(header) - unused));
    }
    return status;
}

/* False if the fragment must wait. */
static bool serve(oriel_message_peer_t *remote, const oriel_message_t *frag)
{
    const oriel_header_t *header = &frag->header;
    const oriel_window_t *window = remote->super.window;
    if (!is_consistent(remote, header)) {
        return reject(remote, header);
    }
    if (ORIEL_LOAD(window->is_being_made) || !has_post(remote, header)
        || !has_lock(remote, header->flags)) {
        return false;
    }
    if (header->flags & ORIEL_MESSAGE_QUIET) {
        close_frag(remote, header->flags, header->detail);
        return true;
    }
    oriel_peer_t *self = oriel_window_known_peer(window, window->rank);
    oriel_range_check_t check = {.lookup = oriel_peer_lookup(self),
                                 .base = self->base,
                                 .stream = &remote->stream,
                                 .record_count = header->record_count};
    oriel_executor_t executor = {.applier = {.stripes = &self->control->stripes}, .check = &check};
    const void *in_place =
        header->flags == ORIEL_MESSAGE_BY_REFERENCE
            ? oriel_stream_peek(&check, frag->body, frag->body_bytes, header->result_bytes)
            : NULL;
    oriel_status_t status = ORIEL_STATUS_DONE;
    oriel_draft_t draft;
    if (!oriel_wire_draft(&remote->wire, in_place != NULL ? sizeof *header : reply_bytes(header),
                          in_place, in_place != NULL ? header->result_bytes : 0, &draft)) {
        return false;
    }
    if (in_place != NULL) {
        oriel_stream_skip(remote->stream, header->result_bytes);
    } else {
        status = execute_into(&executor, frag, &draft);
    }
    close_frag(remote, header->flags, header->detail);
    reply(remote, header, status, &draft);
    return true;
}

void oriel_message_serve_waiting(oriel_message_peer_t *remote)
{
    for (oriel_saved_message_t *first;
         (first = remote->first_waiting) != NULL && serve(remote, &first->message);) {
        remote->first_waiting = first->next;
        free(first);
    }
}

static void take_next(oriel_message_peer_t *remote, const oriel_message_t *message)
{
    remote->next_in++;
    remote->has_spoken = true;
    if (message->header.flags & ORIEL_MESSAGE_REPLY) {
        oriel_message_take_reply(remote, message);
    } else if (remote->first_waiting != NULL || !serve(remote, message)) {
        oriel_saved_message_t *saved = save(message);
        *(remote->first_waiting != NULL ? &remote->last_waiting->next : &remote->first_waiting) =
            saved;
        remote->last_waiting = saved;
    }
}

static uint32_t lead_of(const oriel_message_peer_t *remote, const oriel_message_t *message)
{
    return message->header.sequence - remote->next_in;
}

static void take_in_sequence(oriel_message_peer_t *remote, const oriel_message_t *message)
{
    uint32_t lead = lead_of(remote, message);
    oriel_saved_message_t **link = &remote->early;
    if (lead == 0) {
        take_next(remote, message);
        for (oriel_saved_message_t *next;
             (next = remote->early) != NULL && lead_of(remote, &next->message) == 0;) {
            remote->early = next->next;
            take_next(remote, &next->message);
            free(next);
        }
        return;
    }
    while (*link != NULL && lead_of(remote, &(*link)->message) < lead) {
        link = &(*link)->next;
    }
    if (lead <= INT32_MAX && (*link == NULL || lead_of(remote, &(*link)->message) != lead)) {
        oriel_saved_message_t *saved = save(message);
        saved->next = *link;
        *link = saved;
    }
}

/* A rank that is reached by RDMA sends what RDMA cannot carry, but never synchronizes this way. */
static oriel_peer_t *sender_of(oriel_window_t *window, const oriel_header_t *header)
{
    oriel_peer_t *peer = NULL;
    if (!window->takes_messages || header->source < 0 || header->source >= window->size
        || oriel_window_local_peer(window, header->source) != NULL) {
        return NULL;
    }
    int error = oriel_window_peer(window, header->source, &peer);
    if (error == MPI_SUCCESS && peer->transport->start != oriel_message_start) {
        if (header->flags
            & (ORIEL_MESSAGE_LOCKS | ORIEL_MESSAGE_CLOSES | ORIEL_MESSAGE_AFTER_POST)) {
            oriel_abort("a rank that this one reaches by RDMA does not reach it in the same way");
        }
        error = oriel_window_fallback_peer(peer, &peer);
    }
    if (error != MPI_SUCCESS) {
        oriel_abort("a rank that has sent a message cannot be answered");
    }
    return peer;
}

bool oriel_message_receive(const unsigned char *bytes, size_t length)
{
    oriel_message_t message;
    if (length < sizeof message.header) {
        return true;
    }
    memcpy(&message.header, bytes, sizeof message.header);
    message.body = bytes + sizeof message.header;
    message.body_bytes = length - sizeof message.header;
    oriel_window_t *window = oriel_window_find(message.header.window);
    oriel_peer_t *peer = window != NULL ? sender_of(window, &message.header) : NULL;
    /* The mutex's holder may be waiting for the very BTL that is calling. */
    bool is_taken = peer == NULL || oriel_mutex_trylock(&peer->mutex);
    if (peer != NULL && is_taken) {
        take_in_sequence((oriel_message_peer_t *) peer, &message);
        oriel_peer_advance(peer);
        oriel_mutex_unlock(&peer->mutex);
    }
    if (window != NULL) {
        oriel_window_release(window);
    }
    return is_taken;
}
