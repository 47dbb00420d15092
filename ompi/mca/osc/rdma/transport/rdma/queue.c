#include "ompi/mca/osc/rdma/transport/rdma/queue.h"

#include "opal/runtime/opal_progress.h"

#include "ompi/mca/osc/rdma/base/error.h"
#include "ompi/mca/osc/rdma/datatype/layout.h"
#include "opal/mca/common/oriel/btl_extensions.h"

enum { BOUNCED_PIECE = 32 << 10, MOST_SPARE_REQUESTS = 256 };

static oriel_rdma_request_t *add(oriel_rdma_queue_t *queue, oriel_rdma_kind_t kind,
                                 oriel_remote_address_t remote, uint64_t bytes, oriel_order_t order)
{
    oriel_rdma_request_t *request = oriel_free_list_get(ORIEL_SPARE_RDMA_REQUESTS);
    request = request != NULL ? request : oriel_must_malloc(sizeof *request);
    memset(request, 0, offsetof(oriel_rdma_request_t, inline_data));
    request->kind = kind;
    request->order = order;
    request->endpoint = remote.endpoint;
    request->address = remote.address;
    request->bytes = bytes;
    memcpy(&request->handle, remote.handle, oriel_device.handle_bytes);
    *(queue->first != NULL ? &queue->last->next : &queue->first) = request;
    queue->unposted = queue->unposted != NULL ? queue->unposted : request;
    queue->added++;
    return queue->last = request;
}

oriel_rdma_request_t *oriel_queue_move(oriel_rdma_queue_t *queue, oriel_rdma_kind_t kind,
                                       oriel_remote_address_t remote, unsigned char *local,
                                       oriel_registration_t local_handle, uint64_t bytes,
                                       oriel_order_t order)
{
    uint64_t limit =
        kind == ORIEL_RDMA_PUT ? oriel_device.btl->btl_put_limit : oriel_device.get_limit;
    for (uint64_t done = 0; done < bytes; done += queue->last->bytes) {
        oriel_rdma_request_t *request =
            add(queue, kind, oriel_remote_at(remote, done), oriel_min(bytes - done, limit),
                done == 0 ? order : ORIEL_UNORDERED);
        request->local = local + done;
        request->local_handle = local_handle;
    }
    return queue->last;
}

void oriel_queue_write(oriel_rdma_queue_t *queue, oriel_remote_address_t to, const void *from,
                       uint64_t bytes, oriel_order_t order)
{
    uint64_t limit = oriel_min(oriel_device.btl->btl_put_limit, BOUNCED_PIECE);
    for (uint64_t done = 0; done < bytes; done += queue->last->bytes) {
        oriel_rdma_request_t *request =
            add(queue, ORIEL_RDMA_PUT, oriel_remote_at(to, done), oriel_min(bytes - done, limit),
                done == 0 ? order : ORIEL_UNORDERED);
        request->private_copy = (unsigned char *) from + done;
        if (request->bytes <= ORIEL_INLINE_PUT_BYTES) {
            request->private_copy =
                memcpy(request->inline_data, request->private_copy, request->bytes);
            request->local =
                request->bytes <= oriel_device.btl->btl_put_local_registration_threshold
                    ? request->inline_data
                    : NULL;
        }
    }
}

/* Widening a get keeps it inside the pages that are registered. */
void oriel_queue_read(oriel_rdma_queue_t *queue, oriel_remote_address_t from, void *to,
                      uint64_t bytes, oriel_order_t order)
{
    uint64_t limit = oriel_min(oriel_device.get_limit, BOUNCED_PIECE);
    for (uint64_t done = 0, piece = 0; done < bytes; done += piece) {
        uint64_t lead = (from.address + done) & (oriel_device.get_alignment - 1);
        piece = oriel_min(bytes - done, limit - lead);
        oriel_rdma_request_t *request =
            add(queue, ORIEL_RDMA_GET, oriel_remote_at(from, done - lead),
                oriel_round_up(lead + piece, oriel_device.get_alignment),
                done == 0 ? order : ORIEL_UNORDERED);
        request->lead = (uint8_t) lead;
        request->private_copy = (unsigned char *) to + done;
        request->private_bytes = piece;
    }
}

oriel_rdma_request_t *oriel_queue_fetch_op(oriel_rdma_queue_t *queue, oriel_remote_address_t word,
                                           mca_btl_base_atomic_op_t op, uint64_t operand,
                                           uint64_t *old, oriel_order_t order)
{
    oriel_rdma_request_t *request = add(queue, ORIEL_RDMA_FETCH_OP, word, sizeof operand, order);
    request->op = op;
    request->operand = operand;
    request->private_copy = old;
    request->private_bytes = old != NULL ? sizeof *old : 0;
    if (old == NULL) {
        request->local = (unsigned char *) &oriel_device.area->ignored;
        request->local_handle = oriel_device.area_registration;
    }
    return request;
}

oriel_rdma_request_t *oriel_queue_compare_swap(oriel_rdma_queue_t *queue,
                                               oriel_remote_address_t word, uint64_t expected,
                                               uint64_t value, uint64_t *old, oriel_order_t order)
{
    oriel_rdma_request_t *request = oriel_queue_fetch_op(queue, word, 0, value, old, order);
    request->kind = ORIEL_RDMA_COMPARE_SWAP;
    request->expected = expected;
    return request;
}

static void on_complete(mca_btl_base_module_t *btl, struct mca_btl_base_endpoint_t *endpoint,
                        void *local, mca_btl_base_registration_handle_t *local_handle,
                        void *request, void *unused, int status)
{
    (void) btl, (void) endpoint, (void) local, (void) local_handle, (void) unused;
    if (status != OPAL_SUCCESS && oriel_device.has_status) {
        oriel_abort("an RDMA operation failed in the BTL");
    }
    ORIEL_STORE(((oriel_rdma_request_t *) request)->is_done, true);
}

static int call_btl(oriel_rdma_request_t *request, int flags)
{
    mca_btl_base_module_t *btl = oriel_device.btl;
    oriel_registration_t remote =
        oriel_device.handle_bytes != 0 ? (oriel_registration_t) &request->handle : NULL;
    int width = request->bytes == sizeof(uint32_t) ? MCA_BTL_ATOMIC_FLAG_32BIT : 0;
    switch (request->kind) {
    case ORIEL_RDMA_FETCH_OP:
        return btl->btl_atomic_fop(btl, request->endpoint, request->local, request->address,
                                   request->local_handle, remote, request->op, request->operand,
                                   flags | width, MCA_BTL_NO_ORDER, on_complete, request, NULL);
    case ORIEL_RDMA_COMPARE_SWAP:
        return btl->btl_atomic_cswap(btl, request->endpoint, request->local, request->address,
                                     request->local_handle, remote, request->expected,
                                     request->operand, flags | width, MCA_BTL_NO_ORDER, on_complete,
                                     request, NULL);
    default:
        return (request->kind == ORIEL_RDMA_PUT ? btl->btl_put : btl->btl_get)(
            btl, request->endpoint, request->local, request->address, request->local_handle, remote,
            request->bytes, flags, MCA_BTL_NO_ORDER, on_complete, request, NULL);
    }
}

/* False if the BTL has no room for it now. */
static bool offer(oriel_rdma_request_t *request, int flags)
{
    oriel_btl_call_begin();
    int status = call_btl(request, flags);
    oriel_btl_call_end();
    if (status > 0) { /* done, and there will be no callback */
        ORIEL_STORE(request->is_done, true);
    }
    if (status < 0 && status != OPAL_ERR_OUT_OF_RESOURCE && status != OPAL_ERR_TEMP_OUT_OF_RESOURCE
        && status != OPAL_ERR_RESOURCE_BUSY) {
        oriel_abort("a BTL turned down an RDMA operation");
    }
    return status >= 0;
}

static bool take_bounce_buffer(oriel_rdma_request_t *request)
{
    if ((request->local = oriel_bounce_alloc(request->bytes, false)) == NULL) {
        return false;
    }
    request->bounce_bytes = (uint32_t) request->bytes;
    request->local_handle = oriel_device.area_registration;
    if (request->kind == ORIEL_RDMA_PUT) {
        oriel_copy(request->local, request->private_copy, request->bytes);
    }
    return true;
}

/* A BTL that fences writes has a socket, and keeps what does not fit there until the next poll. So
 * that whoever waits for a request to be posted may then leave, little must be ahead of it. */
static bool socket_has_room(const oriel_rdma_queue_t *queue)
{
    enum { SOCKET_BYTES = 8 << 10, HEADER_BYTES = 64 };
    uint64_t bytes = 0;
    for (const oriel_rdma_request_t *request = queue->first;
         request != queue->unposted && bytes <= SOCKET_BYTES; request = request->next) {
        bytes += HEADER_BYTES + (request->kind == ORIEL_RDMA_PUT ? request->bytes : 0);
    }
    return bytes <= SOCKET_BYTES;
}

void oriel_queue_post(oriel_rdma_queue_t *queue)
{
    for (oriel_rdma_request_t *request; (request = queue->unposted) != NULL;) {
        bool follows_some = request->order != ORIEL_UNORDERED && request != queue->first;
        bool follows_read = request->order == ORIEL_FENCED && queue->last_to_read > queue->retired;
        bool is_fenced = oriel_device.fences_writes ? follows_some : follows_read;
        if ((follows_some && !oriel_device.is_ordered
             && (!oriel_device.fences_writes || follows_read || !socket_has_room(queue)))
            || (request->local == NULL && !take_bounce_buffer(request))) {
            return;
        }
        bool is_posted = offer(request, is_fenced ? ORIEL_BTL_FENCE : 0);
        if (queue->stats != NULL && (is_posted || request->kind <= ORIEL_RDMA_GET)) {
            oriel_count(queue->stats,
                        is_posted                         ? ORIEL_NIC_OPERATIONS
                        : request->kind == ORIEL_RDMA_PUT ? ORIEL_PUT_RETRIES
                                                          : ORIEL_GET_RETRIES,
                        1);
        }
        if (!is_posted) {
            return;
        }
        request->is_flushed = request->kind != ORIEL_RDMA_PUT || !oriel_device.puts_need_flush;
        queue->unposted = request->next;
        queue->posted++;
        if (oriel_device.fences_writes ? request->kind == ORIEL_RDMA_GET
                                       : request->kind != ORIEL_RDMA_PUT) {
            queue->last_to_read = queue->posted;
        }
    }
}

void oriel_queue_spin(unsigned attempts)
{
    /* Some devices connect on first use, from Open MPI's event loop. */
    enum { ATTEMPTS_PER_OPAL_PROGRESS = 1024 };
    oriel_device_poll();
    if ((attempts + 1) % ATTEMPTS_PER_OPAL_PROGRESS == 0) {
        oriel_btl_call_begin();
        opal_progress();
        oriel_btl_call_end();
    }
    oriel_spin_back_off(opal_progress_yield_when_idle ? attempts * 4 : attempts / 8);
}

/* A get is answered only after the puts before it on its connection have landed. */
static void read_back(const oriel_rdma_request_t *put)
{
    oriel_rdma_request_t get = {.kind = ORIEL_RDMA_GET,
                                .endpoint = put->endpoint,
                                .address = put->address & -oriel_device.get_alignment,
                                .bytes = oriel_device.get_alignment,
                                .local = (unsigned char *) &oriel_device.area->ignored,
                                .local_handle = oriel_device.area_registration,
                                .handle = put->handle};
    unsigned attempts = 0;
    while (!offer(&get, 0)) {
        oriel_queue_spin(attempts++);
    }
    while (!ORIEL_LOAD(get.is_done)) {
        oriel_queue_spin(attempts++);
    }
}

static void mark_flushed(oriel_rdma_queue_t *queue, uint64_t end)
{
    oriel_rdma_request_t *request = queue->first;
    for (uint64_t count = queue->retired; count < end; count++, request = request->next) {
        request->is_flushed |= request->endpoint == queue->first->endpoint;
    }
}

static void flush_without_waiting(oriel_rdma_queue_t *queue)
{
    if (queue->flush == NULL) {
        queue->flush = oriel_must_malloc(sizeof *queue->flush);
        *queue->flush = (oriel_rdma_request_t){.endpoint = queue->first->endpoint};
        queue->flushing = queue->retired;
    }
    if (queue->flushing == queue->retired && offer(queue->flush, 0)) {
        queue->flushing = queue->posted;
    }
    if (ORIEL_LOAD(queue->flush->is_done)) {
        mark_flushed(queue, queue->flushing);
        free(queue->flush);
        queue->flush = NULL;
    }
}

/* On some BTLs a put's callback means only that its buffer is free. The oldest request is one. */
static bool flush_puts(oriel_rdma_queue_t *queue)
{
    if (oriel_device.flushes_by_empty_put) {
        flush_without_waiting(queue);
        return queue->first->is_flushed;
    }
    oriel_btl_call_begin();
    int status = oriel_device.btl->btl_flush(oriel_device.btl, queue->first->endpoint);
    oriel_btl_call_end();
    if (status != OPAL_SUCCESS) {
        oriel_abort("a BTL could not complete its RDMA operations");
    }
    if (oriel_device.flush_needs_get) {
        read_back(queue->first);
    }
    mark_flushed(queue, queue->posted);
    return true;
}

void oriel_queue_progress(oriel_rdma_queue_t *queue)
{
    for (oriel_rdma_request_t *request; (request = queue->first) != queue->unposted
                                        && ORIEL_LOAD(request->is_done)
                                        && (request->is_flushed || flush_puts(queue));) {
        if (request->private_bytes != 0) {
            oriel_copy(request->private_copy, request->local + request->lead,
                       oriel_min(request->private_bytes, request->bytes));
        }
        if (request->bounce_bytes != 0) {
            oriel_bounce_free(request->local + request->bytes - request->bounce_bytes,
                              request->bounce_bytes);
        }
        oriel_device_deregister(request->registered);
        queue->first = request->next;
        queue->retired++;
        oriel_free_list_return(ORIEL_SPARE_RDMA_REQUESTS, request, MOST_SPARE_REQUESTS);
    }
    oriel_queue_post(queue);
}
