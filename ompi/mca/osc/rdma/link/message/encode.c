#include "ompi/mca/osc/rdma/link/message/encode.h"

#include <stdlib.h>

#include "ompi/mca/osc/rdma/core/error.h"
#include "ompi/mca/osc/rdma/core/settings.h"
#include "ompi/mca/osc/rdma/link/message/flight.h"
#include "ompi/mca/osc/rdma/link/message/sent_layouts.h"

enum {
    /* From here on, data is worth a message of its own that spares it a copy. */
    UNCOPIED_BYTES = 16 << 10,
    /* A BTL may have room for only a short header before data that it does not copy. */
    RECORDS_BEFORE_OPERAND = 128,
    /* A scattered result needs a note for each of its runs, so it is fetched in smaller pieces. */
    SCATTERED_BYTES = 4 << 10,
    /* Pieces are multiples of this, so that they end on an element and need no padding. */
    PIECE_UNIT = ORIEL_ELEMENT_MAX_SIZE,
};

static uint64_t largest_piece(const oriel_remote_t *remote)
{
    return oriel_flight_limit(remote) - 2 * ORIEL_LARGEST_HEADER;
}

static bool send_layout(oriel_remote_t *remote, const oriel_layout_t *layout, int slot)
{
    uint64_t total = layout->node_count * sizeof *layout->nodes;
    oriel_record_extra_t extra = {.layout = {layout->node_count, layout->extent}};
    for (uint64_t sent = 0, bytes = 0; sent < total; sent += bytes) {
        bytes = oriel_min(total - sent, largest_piece(remote));
        oriel_flight_t *flight = oriel_flight_with_room(remote, ORIEL_LARGEST_HEADER + bytes, 0);
        if (flight == NULL) {
            oriel_sent_layouts_forget(remote->sent_layouts);
            return false;
        }
        oriel_record_t record = {(uint64_t) slot, (uint32_t) bytes, ORIEL_PUT,
                                 sent == 0 ? ORIEL_FORM_LAYOUT : ORIEL_FORM_MORE_LAYOUT};
        unsigned char *nodes = sent == 0
                                   ? oriel_batch_append_extra(&flight->batch, record, extra, bytes)
                                   : oriel_batch_append(&flight->batch, record, bytes);
        memcpy(nodes, (const unsigned char *) layout->nodes + sent, bytes);
    }
    oriel_counters.datatypes_sent++;
    return true;
}

static bool place_layout(oriel_remote_t *remote, const oriel_layout_t *layout, int *slot)
{
    if (remote->sent_layouts == NULL
        && (remote->sent_layouts = calloc(1, sizeof *remote->sent_layouts)) == NULL) {
        return false;
    }
    return oriel_sent_layouts_place(remote->sent_layouts, layout, slot)
           || send_layout(remote, layout, *slot);
}

static bool open_buffer(oriel_remote_t *remote, const oriel_transfer_t *transfer)
{
    const oriel_buffer_t *target = &transfer->target;
    int slot = ORIEL_NO_LAYOUT;
    if (target->layout != NULL && !place_layout(remote, target->layout, &slot)) {
        return false;
    }
    oriel_flight_t *flight = oriel_flight_with_room(remote, ORIEL_LARGEST_HEADER, 0);
    if (flight != NULL) {
        oriel_record_t record = {target->address, 0, transfer->action, ORIEL_FORM_OPEN};
        oriel_record_extra_t extra = {
            .open = {target->layout != NULL ? target->count : target->bytes, slot}};
        oriel_batch_append_extra(&flight->batch, record, extra, 0);
    }
    return flight != NULL;
}

static bool add_operand_in_place(oriel_remote_t *remote, oriel_walk_t *walk, uint64_t bytes)
{
    if (remote->newest_is_open && remote->newest->batch.used > RECORDS_BEFORE_OPERAND) {
        oriel_flight_dispatch(remote);
    }
    oriel_flight_t *flight = oriel_flight_with_room(remote, sizeof(oriel_record_t), 0);
    if (flight == NULL) {
        return false;
    }
    bytes =
        oriel_min(bytes, oriel_flight_limit(remote) - flight->batch.used - sizeof(oriel_record_t))
        / PIECE_UNIT * PIECE_UNIT;
    /* Another thread may have added to the flight meanwhile. */
    if (flight->batch.used <= RECORDS_BEFORE_OPERAND) {
        oriel_batch_append(
            &flight->batch,
            (oriel_record_t){0, (uint32_t) bytes, walk->transfer->action, ORIEL_FORM_DATA}, 0);
        flight->payload = oriel_cursor_take(&walk->operand, bytes);
        flight->payload_bytes = bytes;
        walk->left -= bytes;
        oriel_target_borrow(&remote->super);
    }
    oriel_flight_dispatch(remote);
    return true;
}

static bool add_data(oriel_remote_t *remote, oriel_walk_t *walk, uint64_t bytes, unsigned flags)
{
    oriel_action_t action = walk->transfer->action;
    uint64_t record_bytes =
        sizeof(oriel_record_t) + oriel_record_padded(oriel_operand_bytes(action, bytes));
    oriel_flight_t *flight =
        oriel_flight_with_room(remote, record_bytes, oriel_result_bytes(action, bytes));
    if (flight == NULL || !oriel_batch_add_data(&flight->batch, walk, bytes)) {
        return false;
    }
    if (action.traits & ORIEL_FETCHES) {
        oriel_target_borrow(&remote->super);
    }
    if (flags != 0 && flight->batch.record_count == 1 && flight->flags == 0) {
        flight->flags = (uint8_t) flags;
        oriel_flight_dispatch(remote);
    }
    return true;
}

static bool add_piece(oriel_remote_t *remote, oriel_walk_t *walk)
{
    const oriel_transfer_t *transfer = walk->transfer;
    uint64_t most = oriel_min(largest_piece(remote),
                              transfer->result.layout != NULL ? SCATTERED_BYTES : UINT64_MAX);
    uint64_t bytes = oriel_min(walk->left, oriel_whole_elements(transfer->action, most));
    bool large = bytes >= UNCOPIED_BYTES;
    if (!(transfer->action.traits & ORIEL_FETCHES)) {
        /* An element whose size is no power of two would leave the record unpadded. */
        bool in_place = large && transfer->operand.layout == NULL
                        && PIECE_UNIT % oriel_element_size(transfer->action) == 0;
        return in_place ? add_operand_in_place(remote, walk, bytes)
                        : add_data(remote, walk, bytes, 0);
    }
    bool by_reference =
        large && !(transfer->action.traits & ORIEL_ATOMIC) && transfer->target.layout == NULL;
    return add_data(remote, walk, bytes, by_reference ? ORIEL_MESSAGE_BY_REFERENCE : 0);
}

static ORIEL_NOINLINE bool stream(oriel_remote_t *remote, const oriel_transfer_t *transfer)
{
    /* The target has one open buffer per origin. */
    for (oriel_wait_t wait = {.on_network = true}; remote->is_streaming;) {
        oriel_wait_step(&wait);
    }
    remote->is_streaming = true;
    oriel_walk_t walk;
    oriel_walk_start(&walk, transfer);
    bool going = open_buffer(remote, transfer);
    while (going && walk.left > 0) {
        going = add_piece(remote, &walk);
    }
    remote->is_streaming = false;
    return going;
}

static bool add_whole(oriel_remote_t *remote, const oriel_transfer_t *transfer)
{
    uint64_t record_bytes =
        sizeof(oriel_record_t)
        + oriel_record_padded(oriel_operand_bytes(transfer->action, transfer->bytes));
    uint64_t result_bytes = oriel_result_bytes(transfer->action, transfer->bytes);
    oriel_flight_t *flight = oriel_flight_with_room(remote, record_bytes, result_bytes);
    if (flight == NULL || !oriel_batch_add_plain(&flight->batch, transfer)) {
        return false;
    }
    if (result_bytes != 0) {
        oriel_target_borrow(&remote->super);
    }
    return true;
}

static bool is_small_and_plain(const oriel_transfer_t *transfer)
{
    return oriel_transfer_is_plain(transfer) && transfer->bytes == transfer->target.bytes
           && transfer->bytes < UNCOPIED_BYTES;
}

static ORIEL_NOINLINE int encode_any(oriel_remote_t *remote, const oriel_transfer_t *transfer)
{
    bool one_record = is_small_and_plain(transfer) && transfer->bytes < largest_piece(remote);
    if (one_record ? add_whole(remote, transfer) : stream(remote, transfer)) {
        return MPI_SUCCESS;
    }
    return oriel_fail(remote->super.window->win, MPI_ERR_NO_MEM,
                      "There is no memory to queue an operation for rank %d.", remote->super.rank);
}

int oriel_encode(oriel_remote_t *remote, const oriel_transfer_t *transfer)
{
    /* Most of a burst joins the open flight, and has no result to note. */
    if (remote->newest_is_open && !(transfer->action.traits & ORIEL_FETCHES)
        && is_small_and_plain(transfer)
        && oriel_batch_add_plain(&remote->newest->batch, transfer)) {
        return MPI_SUCCESS;
    }
    return encode_any(remote, transfer);
}
