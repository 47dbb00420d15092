#include "ompi/mca/osc/rdma/link/message/flight.h"

#include <stdlib.h>

#include "ompi/mca/osc/rdma/core/error.h"
#include "ompi/mca/osc/rdma/core/gpu/copy.h"
#include "ompi/mca/osc/rdma/link/message/sent_layouts.h"

enum {
    FIRST_BYTES = 512,
    MAX_DELIVERIES = 4096,
    MAX_SPARES = 2 * ORIEL_MESSAGE_CREDITS,
    /* Past this much in all flights together, each remote has one credit. */
    BUDGET_BYTES = 16 << 20,
    /* Up to here, copying the records costs less than describing them to the BTL. */
    COPIED_BYTES = 4 << 10,
};

static oriel_flight_t *spares;
static unsigned spare_count;
static size_t bytes_in_flights;

uint32_t oriel_flight_limit(const oriel_remote_t *remote)
{
    uint64_t message = oriel_min(remote->wire.max_bytes, ORIEL_MESSAGE_MAX_BYTES);
    uint64_t overhead =
        sizeof(oriel_header_t) + oriel_refusal_bytes(message / sizeof(oriel_record_t));
    return (uint32_t) (message - overhead) & ~UINT32_C(63);
}

static size_t footprint(const oriel_flight_t *flight)
{
    return flight->allocated + flight->batch.delivery_count * sizeof(oriel_delivery_t)
           + flight->batch.result_bytes;
}

static void destroy(oriel_flight_t *flight)
{
    free(flight->batch.records);
    oriel_batch_destroy(&flight->batch);
    free(flight);
}

static bool begin(oriel_remote_t *remote)
{
    oriel_flight_t *flight = spares;
    if (flight != NULL) {
        spares = flight->next;
        spare_count--;
    } else if ((flight = calloc(1, sizeof *flight)) == NULL && (flight = remote->reserve) == NULL) {
        return false;
    }
    *flight = (oriel_flight_t){.batch = flight->batch,
                               .allocated = flight->allocated,
                               .is_reserve = flight == remote->reserve};
    remote->reserve = flight->is_reserve ? NULL : remote->reserve;
    oriel_batch_clear(&flight->batch);
    flight->batch.result_capacity = oriel_flight_limit(remote);
    flight->batch.capacity = (uint32_t) oriel_min(flight->allocated, flight->batch.result_capacity);
    if (remote->oldest == NULL) {
        remote->oldest = flight;
    } else {
        remote->newest->next = flight;
    }
    remote->unsent = remote->unsent != NULL ? remote->unsent : flight;
    remote->newest = flight;
    remote->newest_is_open = true;
    remote->flight_count++;
    oriel_target_begin_batch(&remote->super);
    oriel_remote_list(remote);
    return true;
}

static void close_newest(oriel_remote_t *remote)
{
    if (remote->newest_is_open) {
        remote->newest_is_open = false;
        bytes_in_flights += footprint(remote->newest);
    }
}

static void retire_oldest(oriel_remote_t *remote)
{
    oriel_flight_t *flight = remote->oldest;
    remote->oldest = flight->next;
    remote->flight_count--;
    bytes_in_flights -= footprint(flight);
    if (ORIEL_UNLIKELY(flight->is_reserve)) {
        remote->reserve = flight;
    } else if (spare_count == MAX_SPARES) {
        destroy(flight);
    } else {
        flight->next = spares;
        spares = flight;
        spare_count++;
    }
}

static bool grow(oriel_flight_t *flight, uint64_t needed)
{
    uint32_t limit = flight->batch.result_capacity;
    uint32_t bytes = (uint32_t) oriel_min(limit, oriel_record_padded(2 * needed + FIRST_BYTES));
    unsigned char *grown = realloc(flight->batch.records, bytes);
    if (grown != NULL) {
        flight->batch.records = grown;
        flight->batch.capacity = flight->allocated = bytes;
    }
    return grown != NULL;
}

static bool has_room(const oriel_batch_t *batch, uint64_t record_bytes, uint64_t result_bytes)
{
    return (result_bytes == 0 || batch->delivery_count < MAX_DELIVERIES)
           && batch->used + record_bytes <= batch->result_capacity
           && batch->result_bytes + result_bytes <= batch->result_capacity;
}

static bool has_credit(const oriel_remote_t *remote)
{
    return remote->flight_count < (bytes_in_flights < BUDGET_BYTES ? ORIEL_MESSAGE_CREDITS : 1);
}

oriel_flight_t *oriel_flight_with_room(oriel_remote_t *remote, uint64_t record_bytes,
                                       uint64_t result_bytes)
{
    oriel_wait_t wait = {.on_network = true};
    while (!remote->newest_is_open
           || !has_room(&remote->newest->batch, record_bytes, result_bytes)) {
        oriel_flight_dispatch(remote);
        if (!has_credit(remote) || !begin(remote)) {
            oriel_wait_step(&wait);
        }
    }
    oriel_flight_t *flight = remote->newest;
    uint64_t needed = flight->batch.used + record_bytes;
    return needed <= flight->batch.capacity || grow(flight, needed) ? flight : NULL;
}

/* Only one batch precedes a grant or a post, so that a target keeps little for those who wait. */
static bool must_stay(const oriel_remote_t *remote, const oriel_flight_t *flight)
{
    unsigned blockers = ORIEL_MESSAGE_LOCKS | ORIEL_MESSAGE_AFTER_POST
                        | (flight->flags & ORIEL_MESSAGE_CLOSES ? ORIEL_MESSAGE_BY_REFERENCE : 0);
    for (const oriel_flight_t *earlier = remote->oldest; earlier != flight;
         earlier = earlier->next) {
        if (earlier->flags & blockers) {
            return true;
        }
    }
    return false;
}

static bool send_flight(oriel_remote_t *remote, oriel_flight_t *flight)
{
    const oriel_batch_t *batch = &flight->batch;
    bool refers_to_records = flight->payload == NULL && batch->used > COPIED_BYTES;
    size_t copied = refers_to_records ? 0 : batch->used;
    oriel_draft_t draft;
    if (!oriel_wire_draft(&remote->wire, sizeof(oriel_header_t) + copied,
                          refers_to_records ? batch->records : flight->payload,
                          refers_to_records ? batch->used : flight->payload_bytes, &draft)) {
        return false;
    }
    if (copied != 0) {
        memcpy(draft.start + sizeof(oriel_header_t), batch->records, copied);
    }
    if (flight->flags == ORIEL_MESSAGE_SIGNAL && batch->record_count == 0
        && flight == remote->oldest && remote->has_spoken) {
        flight->flags |= ORIEL_MESSAGE_QUIET;
    }
    flight->sequence = remote->next_out;
    oriel_header_t header = {.result_bytes = batch->result_bytes,
                             .record_count = (uint16_t) batch->record_count,
                             .flags = flight->flags,
                             .detail = flight->signal,
                             .posts = flight->posts};
    oriel_remote_send(remote, header, &draft);
    return true;
}

static void send_closed(oriel_remote_t *remote)
{
    for (oriel_flight_t *flight; (flight = remote->unsent) != NULL;) {
        if ((flight == remote->newest && remote->newest_is_open) || must_stay(remote, flight)) {
            return;
        }
        if (!send_flight(remote, flight)) {
            oriel_remote_list(remote);
            return;
        }
        remote->unsent = flight->next;
        if (flight->flags & ORIEL_MESSAGE_QUIET) {
            retire_oldest(remote);
            oriel_target_end_batch(&remote->super);
        }
    }
}

void oriel_flight_dispatch(oriel_remote_t *remote)
{
    close_newest(remote);
    send_closed(remote);
}

static void take_refusal(oriel_remote_t *remote, const oriel_batch_t *batch,
                         const unsigned char *body)
{
    oriel_window_t *window = remote->super.window;
    oriel_refusal_t refusal;
    memcpy(&refusal, body + batch->result_bytes, sizeof refusal);
    if (refusal.length != 0) {
        oriel_region_t nearest = {.base = refusal.nearest_base, .length = refusal.nearest_length};
        oriel_fail_range(window->win, remote->super.rank, refusal.start, refusal.length, &nearest);
    }
    if (refusal.unclaimed) {
        oriel_window_defer(window, MPI_ERR_RMA_RANGE);
    }
    oriel_batch_deliver_some(batch, body, body + batch->result_bytes + sizeof refusal,
                             MPI_ERR_RMA_RANGE);
}

static int report_failure(const oriel_target_t *target, oriel_verdict_t verdict)
{
    struct ompi_win_t *win = target->window->win;
    switch (verdict) {
    case ORIEL_VERDICT_NO_MEMORY:
        return oriel_fail(win, MPI_ERR_NO_MEM, "Rank %d has no memory to serve an operation.",
                          target->rank);
    case ORIEL_VERDICT_GPU_FAILED:
        return oriel_gpu_fail_at(win, target->rank);
    default:
        return oriel_fail(win, MPI_ERR_INTERN,
                          "A message to or from rank %d was damaged, and operations were lost.",
                          target->rank);
    }
}

static void take_failure(oriel_remote_t *remote, const oriel_batch_t *batch,
                         oriel_verdict_t verdict)
{
    oriel_window_t *window = remote->super.window;
    int error = report_failure(&remote->super, verdict);
    oriel_window_defer(window, error);
    oriel_batch_deliver_some(batch, NULL, NULL, error);
    oriel_sent_layouts_forget(remote->sent_layouts);
}

void oriel_flight_receive(oriel_remote_t *remote, const oriel_message_t *reply)
{
    const oriel_flight_t *flight = remote->oldest;
    if (flight == NULL || flight == remote->unsent || flight->sequence != reply->header.answers) {
        return;
    }
    const oriel_batch_t *batch = &flight->batch;
    oriel_verdict_t verdict = reply->header.detail;
    bool is_whole =
        reply->body_bytes == batch->result_bytes + oriel_refusal_bytes(batch->record_count);
    if (verdict == ORIEL_VERDICT_DONE
        && (is_whole
            || (flight->flags == ORIEL_MESSAGE_BY_REFERENCE
                && reply->body_bytes == batch->result_bytes))) {
        oriel_batch_deliver(batch, reply->body);
    } else if (verdict == ORIEL_VERDICT_REFUSED && is_whole) {
        take_refusal(remote, batch, reply->body);
    } else {
        take_failure(remote, batch, verdict);
    }
    retire_oldest(remote);
    oriel_target_end_batch(&remote->super);
    send_closed(remote);
}

void oriel_flight_drop_all(oriel_remote_t *remote)
{
    close_newest(remote);
    while (remote->oldest != NULL) {
        retire_oldest(remote);
    }
    destroy(remote->reserve);
}

void oriel_flight_release_spares(void)
{
    for (; spares != NULL; spare_count--) {
        oriel_flight_t *flight = spares;
        spares = flight->next;
        destroy(flight);
    }
}
