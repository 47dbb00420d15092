#include "ompi/mca/osc/rdma/link/nic/payload.h"

#include "ompi/mca/osc/rdma/core/settings.h"

enum {
    BOUNCE_PIECE = ORIEL_BOUNCE_BYTES / 8,
    /* From here on, asking the registration cache costs less than a copy. */
    REGISTERED_BYTES = 8 << 10,
    /* Bounds what one operation pins. */
    REGISTERED_PIECE = 16 << 20,
};

static uint64_t put_bounced(oriel_place_t to, oriel_cursor_t *from, uint64_t bytes)
{
    bytes = oriel_min(bytes, oriel_min(oriel_device.btl->btl_put_limit, BOUNCE_PIECE));
    oriel_bounce_t staged = oriel_queue_take_bounce(bytes);
    oriel_cursor_pack(from, staged.start, bytes);
    oriel_queue_commit(
        oriel_queue_begin(ORIEL_ENTRY_PUT),
        &(oriel_work_t){
            .place = to, .local = staged.start, .local_handle = staged.handle, .bytes = bytes});
    return bytes;
}

static uint64_t get_alignment(void)
{
    return oriel_device.btl->btl_get_alignment > 1 ? oriel_device.btl->btl_get_alignment : 1;
}

static uint64_t get_limit(void)
{
    return oriel_device.btl->btl_get_limit & -get_alignment();
}

/* A get is widened to the device's alignment, which keeps it inside the pages that are registered.
 * Each run of the buffer is delivered by an entry, of which the last frees the staged bytes. */
static uint64_t get_bounced(oriel_place_t from, oriel_cursor_t *to, uint64_t bytes)
{
    uint64_t alignment = get_alignment();
    uint64_t lead = from.address & (alignment - 1);
    bytes = oriel_min(bytes, oriel_min(get_limit(), BOUNCE_PIECE) - lead);
    uint64_t widened = (lead + bytes + alignment - 1) & -alignment;
    oriel_bounce_t staged = oriel_queue_take_bounce(widened);
    for (uint64_t done = 0; done < bytes;) {
        oriel_entry_t *entry =
            oriel_queue_begin(done == 0 ? ORIEL_ENTRY_GET : ORIEL_ENTRY_DELIVERY);
        entry->staged = staged.start + lead + done;
        entry->delivery = oriel_cursor_next(to, bytes - done);
        done += oriel_run_bytes(&entry->delivery);
        entry->bounce_end = done == bytes ? entry->bounce_end : staged.taken_before;
        oriel_queue_commit(entry, &(oriel_work_t){.place = oriel_place_at(from, -lead),
                                                  .local = staged.start,
                                                  .local_handle = staged.handle,
                                                  .bytes = widened});
    }
    return bytes;
}

static void move_bounced(oriel_entry_kind_t kind, oriel_place_t place, oriel_cursor_t *buffer,
                         uint64_t bytes)
{
    for (uint64_t done = 0; done < bytes;) {
        done += (kind == ORIEL_ENTRY_PUT ? put_bounced : get_bounced)(oriel_place_at(place, done),
                                                                      buffer, bytes - done);
    }
}

/* The last entry gives the registration back. */
static void move_in_place(oriel_entry_kind_t kind, oriel_place_t place, oriel_cursor_t *buffer,
                          uint64_t bytes, oriel_registration_t registration)
{
    uint64_t limit = kind == ORIEL_ENTRY_PUT ? oriel_device.btl->btl_put_limit : get_limit();
    for (uint64_t done = 0, piece = 0; done < bytes; done += piece) {
        piece = oriel_min(bytes - done, limit);
        oriel_entry_t *entry = oriel_queue_begin(kind);
        entry->registered = done + piece == bytes ? registration : NULL;
        oriel_queue_commit(entry, &(oriel_work_t){.place = oriel_place_at(place, done),
                                                  .local = oriel_cursor_take(buffer, piece),
                                                  .local_handle = registration,
                                                  .bytes = piece});
    }
}

static uint32_t access_for(oriel_entry_kind_t kind)
{
    return kind == ORIEL_ENTRY_GET ? MCA_BTL_REG_FLAG_LOCAL_WRITE : 0;
}

/* Returns whether the device uses the buffer itself. */
static bool move(oriel_entry_kind_t kind, oriel_place_t start, oriel_cursor_t *buffer,
                 uint64_t bytes)
{
    uint64_t alignment = kind == ORIEL_ENTRY_PUT ? 1 : get_alignment();
    bool borrows = false;
    for (uint64_t done = 0, piece = 0; done < bytes; done += piece) {
        oriel_place_t place = oriel_place_at(start, done);
        oriel_registration_t registration = NULL;
        uint64_t address = buffer->rest.address + buffer->taken;
        piece = oriel_min(bytes - done, REGISTERED_PIECE) & -alignment;
        if (buffer->layout != NULL || piece < REGISTERED_BYTES
            || ((address | place.address) & (alignment - 1)) != 0) {
            piece =
                (kind == ORIEL_ENTRY_PUT ? put_bounced : get_bounced)(place, buffer, bytes - done);
        } else if (oriel_queue_register(address, piece, access_for(kind), &registration)) {
            move_in_place(kind, place, buffer, piece, registration);
            borrows = true;
        } else {
            /* All of it: each refusal empties the cache and this queue. */
            move_bounced(kind, place, buffer, piece);
            oriel_counters.bounced_bytes += piece;
        }
    }
    return borrows;
}

bool oriel_payload_put(oriel_place_t to, oriel_cursor_t *from, uint64_t bytes)
{
    return move(ORIEL_ENTRY_PUT, to, from, bytes);
}

void oriel_payload_get(oriel_place_t from, oriel_cursor_t *to, uint64_t bytes)
{
    move(ORIEL_ENTRY_GET, from, to, bytes);
}

bool oriel_payload_move_gpu(oriel_place_t place, const oriel_transfer_t *transfer)
{
    oriel_entry_kind_t kind =
        transfer->action.traits & ORIEL_FETCHES ? ORIEL_ENTRY_GET : ORIEL_ENTRY_PUT;
    const oriel_buffer_t *buffer = kind == ORIEL_ENTRY_GET ? &transfer->result : &transfer->operand;
    uint64_t alignment = kind == ORIEL_ENTRY_GET ? get_alignment() : 1;
    uint32_t access = access_for(kind);
    oriel_registration_t registration = NULL;
    if (((buffer->address | place.address | transfer->bytes) & (alignment - 1)) != 0
        || !oriel_device_takes_gpu(buffer->address, transfer->bytes, &access)
        || !oriel_queue_register(buffer->address, transfer->bytes, access, &registration)) {
        return false;
    }
    oriel_cursor_t cursor;
    oriel_cursor_start(&cursor, buffer);
    move_in_place(kind, place, &cursor, transfer->bytes, registration);
    return true;
}

static void move_plain(oriel_entry_kind_t kind, oriel_place_t place, const void *here,
                       uint64_t bytes)
{
    oriel_cursor_t cursor;
    oriel_buffer_t buffer = oriel_buffer_of(oriel_address(here), bytes);
    oriel_cursor_start(&cursor, &buffer);
    move_bounced(kind, place, &cursor, bytes);
}

void oriel_payload_write(oriel_place_t to, const void *from, uint64_t bytes)
{
    move_plain(ORIEL_ENTRY_PUT, to, from, bytes);
}

void oriel_payload_read(oriel_place_t from, void *to, uint64_t bytes)
{
    move_plain(ORIEL_ENTRY_GET, from, to, bytes);
}
