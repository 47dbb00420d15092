/* The message transport at the origin: from operations to fragments, and on to their replies.
 *
 * A small plain transfer is one record. Any other opens its target buffer and streams its data, so
 * that the target can refuse it whole.
 */
#include "ompi/mca/osc/rdma/transport/message/message.h"

enum {
    /* From here on, data is worth a message of its own that spares it a copy. */
    UNCOPIED_BYTES = 16 << 10,
    /* Up to here, copying the records costs less than describing them to the BTL. */
    COPIED_RECORD_BYTES = 4 << 10,
    /* A BTL may have room for only a short header before data that it does not copy. */
    RECORDS_BEFORE_OPERAND = 128,
    /* A scattered result needs a delivery for each of its runs, so it comes in smaller pieces. */
    SCATTERED_BYTES = 4 << 10,
    /* Pieces are multiples of this, so that they end on an element and need no padding. */
    PIECE_UNIT = ORIEL_ELEMENT_MAX_SIZE,
    /* Large layouts share a few slots, which bounds what they cost the target. */
    SMALL_LAYOUT_NODES = 1024,
    LARGE_LAYOUT_SLOTS = 4,
    AWAITS_GRANT = ORIEL_MESSAGE_LOCKS | ORIEL_MESSAGE_AFTER_POST,
};

/* An operation's stages. */
enum { NEW, SENDS_LAYOUT, OPENS_BUFFER, SENDS_DATA };

static uint64_t largest_piece(const oriel_peer_t *peer)
{
    return peer->frag_shape.record_limit - 2 * ORIEL_LARGEST_HEADER;
}

static void forget_layouts(oriel_message_peer_t *remote)
{
    if (remote->sent_layouts != NULL) {
        *remote->sent_layouts = (oriel_sent_layouts_t){0};
    }
}

/* Give the layout a slot. True if it is there already. */
static bool place_layout(oriel_message_peer_t *remote, const oriel_layout_t *layout)
{
    oriel_sent_layouts_t *sent = remote->sent_layouts;
    bool large = layout->node_count > SMALL_LAYOUT_NODES;
    int chosen = large ? 0 : LARGE_LAYOUT_SLOTS;
    bool found = false;
    for (int i = chosen; i < (large ? LARGE_LAYOUT_SLOTS : ORIEL_LAYOUT_SLOTS) && !found; i++) {
        found = sent->slots[i].serial == layout->serial;
        if (found || sent->slots[i].last_use < sent->slots[chosen].last_use) {
            chosen = i;
        }
    }
    sent->slots[chosen].serial = layout->serial;
    sent->slots[chosen].last_use = ++sent->clock;
    remote->layout_slot = chosen;
    remote->layout_bytes_sent = 0;
    return found;
}

/* False also if it must be called again. */
static bool add_record(oriel_peer_t *peer, oriel_operation_t *operation, oriel_record_t record,
                       oriel_record_extra_t extra, const void *bytes)
{
    oriel_frag_t *frag = oriel_peer_frag(peer, operation, ORIEL_LARGEST_HEADER + record.length, 0);
    unsigned char *place =
        frag != NULL ? oriel_frag_add_record(frag, record, extra, record.length) : NULL;
    if (place != NULL && record.length != 0) {
        oriel_copy(place, bytes, record.length);
    }
    return place != NULL || (frag != NULL && oriel_operation_lacks_memory(peer, operation));
}

static bool send_layout(oriel_message_peer_t *remote, oriel_operation_t *operation)
{
    const oriel_layout_t *layout = operation->transfer->target.layout;
    uint64_t total = layout->node_count * sizeof *layout->nodes;
    oriel_record_extra_t extra = {.layout = {layout->node_count, layout->extent}};
    for (uint64_t sent; (sent = remote->layout_bytes_sent) < total;) {
        oriel_record_t record = {(uint64_t) remote->layout_slot,
                                 (uint32_t) oriel_min(total - sent, largest_piece(&remote->super)),
                                 ORIEL_PUT, sent == 0 ? ORIEL_FORM_LAYOUT : ORIEL_FORM_MORE_LAYOUT};
        if (!add_record(&remote->super, operation, record, extra,
                        (const unsigned char *) layout->nodes + sent)) {
            if (operation->error != MPI_SUCCESS) {
                forget_layouts(remote);
            }
            return false;
        }
        remote->layout_bytes_sent += record.length;
    }
    oriel_count(&remote->super.window->stats, ORIEL_DATATYPES_SENT, 1);
    return true;
}

static bool open_buffer(oriel_message_peer_t *remote, oriel_operation_t *operation)
{
    const oriel_buffer_t *target = &operation->transfer->target;
    if (operation->stage == NEW && target->layout != NULL) {
        if (remote->sent_layouts == NULL
            && (remote->sent_layouts = calloc(1, sizeof *remote->sent_layouts)) == NULL) {
            return oriel_operation_lacks_memory(&remote->super, operation);
        }
        operation->stage = place_layout(remote, target->layout) ? OPENS_BUFFER : SENDS_LAYOUT;
    }
    if (operation->stage == SENDS_LAYOUT && !send_layout(remote, operation)) {
        return false;
    }
    operation->stage = OPENS_BUFFER;
    oriel_record_t record = {target->address, 0, operation->transfer->action, ORIEL_FORM_OPEN};
    oriel_record_extra_t extra = {.open = {target->bytes, ORIEL_NO_LAYOUT}};
    if (target->layout != NULL) {
        extra = (oriel_record_extra_t){.open = {target->count, remote->layout_slot}};
    }
    return add_record(&remote->super, operation, record, extra, NULL);
}

static bool add_operand_in_place(oriel_peer_t *peer, oriel_operation_t *operation, uint64_t bytes)
{
    oriel_walk_t *walk = operation->walk;
    if (peer->open != NULL && peer->open->used > RECORDS_BEFORE_OPERAND) {
        oriel_peer_send(peer);
    }
    oriel_frag_t *frag = oriel_peer_frag(peer, operation, sizeof(oriel_record_t), 0);
    if (frag == NULL) {
        return false;
    }
    bytes = oriel_min(bytes, frag->shape.record_limit - frag->used - sizeof(oriel_record_t))
            & -PIECE_UNIT;
    oriel_record_t record = {0, (uint32_t) bytes, walk->transfer->action, ORIEL_FORM_DATA};
    if (oriel_frag_add_record(frag, record, (oriel_record_extra_t){0}, 0) == NULL) {
        return oriel_operation_lacks_memory(peer, operation);
    }
    frag->payload = oriel_cursor_take(&walk->operand, bytes);
    frag->payload_bytes = (uint32_t) bytes;
    walk->left -= bytes;
    oriel_peer_send(peer);
    return true;
}

static bool add_piece(oriel_peer_t *peer, oriel_operation_t *operation)
{
    const oriel_transfer_t *transfer = operation->transfer;
    oriel_action_t action = transfer->action;
    uint64_t most = oriel_min(largest_piece(peer),
                              transfer->result.layout != NULL ? SCATTERED_BYTES : UINT64_MAX);
    uint64_t bytes = oriel_min(operation->walk->left, oriel_whole_elements(action, most));
    bool large = bytes >= UNCOPIED_BYTES;
    /* An element whose size is no power of two would leave the record unpadded. */
    if (large && !(action.traits & ORIEL_FETCHES) && transfer->operand.layout == NULL
        && !operation->has_copied_operand && PIECE_UNIT % oriel_element_size(action) == 0) {
        return add_operand_in_place(peer, operation, bytes);
    }
    oriel_frag_t *frag = oriel_peer_frag(
        peer, operation,
        sizeof(oriel_record_t) + oriel_record_padded(oriel_operand_bytes(action, bytes)),
        oriel_result_bytes(action, bytes));
    if (frag == NULL) {
        return false;
    }
    if (!oriel_frag_add_data(frag, operation->walk, bytes)) {
        return oriel_operation_lacks_memory(peer, operation);
    }
    if (large && (action.traits & (ORIEL_FETCHES | ORIEL_ATOMIC)) == ORIEL_FETCHES
        && transfer->target.layout == NULL && frag->record_count == 1 && frag->flags == 0) {
        frag->flags = ORIEL_MESSAGE_BY_REFERENCE;
        oriel_peer_send(peer);
    }
    return true;
}

static ORIEL_NOINLINE bool stream(oriel_message_peer_t *remote, oriel_operation_t *operation)
{
    const oriel_walk_t *walk = oriel_operation_walk(&remote->super, operation);
    if (walk == NULL || (operation->stage != SENDS_DATA && !open_buffer(remote, operation))) {
        return false;
    }
    operation->stage = SENDS_DATA;
    while (walk->left > 0) {
        if (!add_piece(&remote->super, operation)) {
            return false;
        }
    }
    return true;
}

/* A target keeps what follows a request for a lock or a post, so there is less credit until it has
 * answered. */
static void set_credit(oriel_message_peer_t *remote)
{
    remote->super.credit =
        remote->awaiting_grant != 0 ? ORIEL_MESSAGE_MAX_BYTES * 2 : ORIEL_MESSAGE_CREDIT;
}

static bool start_synchronization(oriel_message_peer_t *remote, oriel_operation_t *operation)
{
    bool opens = operation->kind == ORIEL_LOCK || operation->kind == ORIEL_FOLLOW_POST;
    /* The fragment that ends an epoch may be the only way to get credit back. */
    remote->super.credit = opens ? remote->super.credit : ORIEL_MESSAGE_CREDIT * 2;
    oriel_frag_t *frag = oriel_peer_frag(&remote->super, operation, 0, 0);
    if (frag != NULL && opens) {
        remote->awaiting_grant += !(frag->flags & AWAITS_GRANT);
        frag->flags |= operation->kind == ORIEL_FOLLOW_POST ? ORIEL_MESSAGE_AFTER_POST
                       : operation->exclusive               ? ORIEL_MESSAGE_LOCK_EXCLUSIVE
                                                            : ORIEL_MESSAGE_LOCK_SHARED;
        frag->count = operation->kind == ORIEL_FOLLOW_POST ? operation->count : frag->count;
    } else if (frag != NULL) {
        frag->flags |=
            operation->kind == ORIEL_UNLOCK ? ORIEL_MESSAGE_UNLOCK : ORIEL_MESSAGE_SIGNAL;
        frag->signal = operation->signal;
        oriel_peer_send(&remote->super);
    }
    set_credit(remote);
    return frag != NULL;
}

bool oriel_message_start(oriel_peer_t *peer, oriel_operation_t *operation)
{
    const oriel_transfer_t *transfer = operation->transfer;
    if (transfer == NULL) {
        return start_synchronization((oriel_message_peer_t *) peer, operation);
    }
    if (operation->walk != NULL || !oriel_transfer_is_plain(transfer)
        || transfer->bytes != transfer->target.bytes
        || transfer->bytes >= oriel_min(UNCOPIED_BYTES, largest_piece(peer))) {
        return stream((oriel_message_peer_t *) peer, operation);
    }
    oriel_frag_t *frag = oriel_peer_frag(peer, operation, oriel_plain_record_bytes(transfer),
                                         oriel_result_bytes(transfer->action, transfer->bytes));
    return frag != NULL
           && (oriel_frag_add_plain(frag, transfer, transfer->target.address)
               || oriel_operation_lacks_memory(peer, operation));
}

void oriel_message_send(oriel_message_peer_t *remote, oriel_header_t header, oriel_draft_t *draft,
                        atomic_bool *is_being_sent)
{
    oriel_window_t *window = remote->super.window;
    ORIEL_ASSERT_HELD(&remote->super.mutex);
    header.window = window->key;
    header.source = window->rank;
    header.sequence = remote->next_out++;
    memcpy(draft->start, &header, sizeof header);
    oriel_count(&window->stats, ORIEL_MESSAGES_SENT, 1);
    oriel_wire_send(draft, is_being_sent);
}

static bool send_frag(oriel_message_peer_t *remote, oriel_frag_t *frag)
{
    bool refers_to_records = frag->payload == NULL && frag->used > COPIED_RECORD_BYTES;
    size_t copied = refers_to_records ? 0 : frag->used;
    oriel_draft_t draft;
    if (!oriel_wire_draft(&remote->wire, sizeof(oriel_header_t) + copied,
                          refers_to_records ? frag->records : frag->payload,
                          refers_to_records ? frag->used : frag->payload_bytes, &draft)) {
        return false;
    }
    if (copied != 0) {
        oriel_copy(draft.start + sizeof(oriel_header_t), frag->records, copied);
    }
    /* A BTL that is still connecting sends nothing until this process calls it again. */
    if ((frag->payload != NULL && draft.refers_to_payload) || !remote->has_spoken) {
        oriel_wire_watch(&draft, &frag->is_being_sent);
    }
    if (frag->flags == ORIEL_MESSAGE_SIGNAL && frag->record_count == 0 && remote->unanswered == NULL
        && remote->has_spoken) {
        frag->flags |= ORIEL_MESSAGE_QUIET;
        ORIEL_STORE(frag->is_done, true);
    } else if (remote->unanswered == NULL) {
        remote->unanswered = frag;
    }
    remote->by_reference += frag->flags & ORIEL_MESSAGE_BY_REFERENCE ? 1 : 0;
    frag->number = remote->next_out;
    oriel_header_t header = {.result_bytes = frag->result_bytes,
                             .record_count = (uint16_t) frag->record_count,
                             .flags = frag->flags,
                             .detail = frag->signal,
                             .posts = frag->count};
    oriel_message_send(remote, header, &draft, &frag->is_being_sent);
    return true;
}

void oriel_message_send_closed(oriel_message_peer_t *remote)
{
    oriel_peer_t *peer = &remote->super;
    for (oriel_frag_t *frag; (frag = peer->unsent) != NULL; peer->unsent = frag->next) {
        if (((frag->flags & ORIEL_MESSAGE_CLOSES) && remote->by_reference != 0)
            || !send_frag(remote, frag)) {
            return;
        }
    }
}

static void take_refusal(oriel_peer_t *peer, const oriel_frag_t *frag, const unsigned char *body)
{
    oriel_refusal_t refusal;
    memcpy(&refusal, body + frag->result_bytes, sizeof refusal);
    if (refusal.length != 0) {
        oriel_region_t nearest = {.base = refusal.nearest_base, .length = refusal.nearest_length};
        oriel_fail_range(peer->window->win, peer->rank, refusal.start, refusal.length, &nearest);
    }
    if (refusal.lacks_request) {
        oriel_errors_add(&peer->window->errors, MPI_ERR_RMA_RANGE);
    }
    oriel_frag_deliver_some(frag, body, body + frag->result_bytes + sizeof refusal,
                            MPI_ERR_RMA_RANGE);
}

void oriel_message_take_reply(oriel_message_peer_t *remote, const oriel_message_t *reply)
{
    oriel_frag_t *frag = remote->unanswered;
    if (frag == NULL || frag->number != reply->header.answers) {
        return;
    }
    oriel_status_t status = reply->header.detail;
    bool is_whole =
        reply->body_bytes == frag->result_bytes + oriel_refusal_bytes(frag->record_count);
    if (status == ORIEL_STATUS_DONE
        && (is_whole
            || (frag->flags == ORIEL_MESSAGE_BY_REFERENCE
                && reply->body_bytes == frag->result_bytes))) {
        oriel_frag_deliver(frag, reply->body);
    } else if (status == ORIEL_STATUS_REFUSED && is_whole) {
        take_refusal(&remote->super, frag, reply->body);
    } else {
        frag->status = status == ORIEL_STATUS_NO_MEMORY || status == ORIEL_STATUS_GPU_FAILED
                           ? status
                           : ORIEL_STATUS_MALFORMED;
        forget_layouts(remote);
    }
    remote->unanswered = frag->next != remote->super.unsent ? frag->next : NULL;
    remote->by_reference -= frag->flags & ORIEL_MESSAGE_BY_REFERENCE ? 1 : 0;
    remote->awaiting_grant -= frag->flags & AWAITS_GRANT ? 1 : 0;
    set_credit(remote);
    ORIEL_STORE(frag->is_done, true);
}
