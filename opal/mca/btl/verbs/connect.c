#include "opal/mca/btl/verbs/connect.h"

#include "opal/mca/btl/verbs/device.h"
#include "opal/mca/btl/verbs/port.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { SHORTEST_PAUSE_MS = 10, LONGEST_PAUSE_MS = 1000 };

typedef struct {
    uint64_t to; /* the receiver's cookie */
    oriel_verbs_address_t from;
    uint64_t sink_address;
    uint32_t sink_key;
    uint32_t qp;
    uint32_t is_reply;
    int32_t error; /* in a reply: why the sender could not bind a queue pair, or 0 */
} datagram_t;

/* The device leaves room for a routing header before each datagram that it receives. */
typedef struct {
    struct ibv_grh header;
    datagram_t datagram;
} slot_t;
_Static_assert(sizeof(slot_t) <= ORIEL_VERBS_SLOT_BYTES, "a datagram fits its slot");

static oriel_verbs_endpoint_t *attempts;

static uint64_t now_ms(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t) time.tv_sec * 1000 + (uint64_t) time.tv_nsec / 1000000;
}

static slot_t *slot_at(uint64_t index)
{
    return (slot_t *) (oriel_verbs_device.slots.bytes + index * ORIEL_VERBS_SLOT_BYTES);
}

static int post_receive(uint64_t index)
{
    struct ibv_sge room = {(uintptr_t) slot_at(index), ORIEL_VERBS_SLOT_BYTES,
                           oriel_verbs_device.slots.handle->lkey};
    struct ibv_recv_wr request = {.wr_id = index, .sg_list = &room, .num_sge = 1}, *refused = NULL;
    return ibv_post_recv(oriel_verbs_device.listener, &request, &refused);
}

int oriel_verbs_listen(void)
{
    attempts = NULL;
    int error = ibv_req_notify_cq(oriel_verbs_device.received, 0);
    for (uint64_t index = 0; error == 0 && index < ORIEL_VERBS_DATAGRAM_SLOTS - 1; index++) {
        error = post_receive(index);
    }
    return error;
}

/* A datagram completes as it leaves, whatever becomes of it. */
static void await_departure(const oriel_verbs_address_t *peer)
{
    struct ibv_wc completion = {.status = IBV_WC_GENERAL_ERR};
    for (unsigned polls = 0; ibv_poll_cq(oriel_verbs_device.sent, 1, &completion) == 0; polls++) {
        oriel_spin_back_off(polls);
    }
    if (completion.status != IBV_WC_SUCCESS) {
        oriel_verbs_fatal(peer, "a datagram could not be sent: %s",
                          ibv_wc_status_str(completion.status));
    }
}

/* Fills in the sender. Returns 0 or an errno; on RoCE the kernel must first find the next hop. */
static int send_datagram(const oriel_verbs_address_t *peer, uint32_t listener, datagram_t datagram)
{
    const oriel_verbs_device_t *device = &oriel_verbs_device;
    struct ibv_ah_attr path = oriel_verbs_path_to(peer);
    struct ibv_ah *route = ibv_create_ah(device->pd, &path);
    if (route == NULL) {
        return errno;
    }
    datagram.to = peer->cookie;
    datagram.from = oriel_verbs_port.address;
    datagram.sink_address = (uintptr_t) device->sink.bytes;
    datagram.sink_key = device->sink.handle->rkey;
    datagram_t *outgoing = &slot_at(ORIEL_VERBS_DATAGRAM_SLOTS - 1)->datagram;
    *outgoing = datagram;

    struct ibv_sge bytes = {(uintptr_t) outgoing, sizeof *outgoing, device->slots.handle->lkey};
    struct ibv_send_wr *refused = NULL, request = {.sg_list = &bytes,
                                                   .num_sge = 1,
                                                   .opcode = IBV_WR_SEND,
                                                   .wr.ud = {route, listener, ORIEL_VERBS_QKEY}};
    int error = ibv_post_send(device->listener, &request, &refused);
    if (error == 0) {
        await_departure(peer);
    }
    ibv_destroy_ah(route);
    return abs(error);
}

static int provide_qp(oriel_verbs_endpoint_t *endpoint)
{
    if (endpoint->qp == NULL) {
        endpoint->depth = oriel_verbs_settings.queue_depth;
        endpoint->qp = oriel_verbs_create_qp(&endpoint->depth, endpoint);
    }
    return endpoint->qp != NULL ? 0 : errno;
}

static int bind_to_sender(oriel_verbs_endpoint_t *endpoint, const datagram_t *datagram)
{
    int error = provide_qp(endpoint);
    if (error != 0 || endpoint->qp->state == IBV_QPS_RTS) {
        return error;
    }
    error = oriel_verbs_bind_qp(endpoint->qp, &endpoint->address, datagram->qp);
    oriel_verbs_counters.connections += error == 0;
    return error;
}

static void answer(const datagram_t *request, uint32_t listener)
{
    oriel_verbs_endpoint_t *endpoint = oriel_verbs_endpoint_of(&request->from);
    datagram_t reply = {.is_reply = true, .error = ENOMEM};
    if (endpoint != NULL) {
        reply.error = bind_to_sender(endpoint, request);
        reply.qp = reply.error == 0 ? endpoint->qp->qp_num : 0;
    }
    /* If this fails, the peer asks again, or gives up and says so. */
    (void) send_datagram(&request->from, listener, reply);
}

static void take_reply(const datagram_t *reply)
{
    oriel_verbs_endpoint_t **link = &attempts;
    while (*link != NULL && (*link)->address.cookie != reply->from.cookie) {
        link = &(*link)->attempt.next;
    }
    oriel_verbs_endpoint_t *endpoint = *link;
    if (endpoint == NULL) {
        return;
    }
    endpoint->attempt.peer_error = reply->error;
    if (reply->error != 0) {
        return;
    }
    int error = bind_to_sender(endpoint, reply);
    endpoint->ring = error == 0 ? calloc(endpoint->depth, sizeof *endpoint->ring) : NULL;
    if (endpoint->ring == NULL) {
        endpoint->attempt.own_error = error != 0 ? error : ENOMEM;
        return;
    }
    endpoint->sink_address = reply->sink_address;
    endpoint->sink_key = reply->sink_key;
    *link = endpoint->attempt.next;
    atomic_store_explicit(&endpoint->state, ORIEL_VERBS_READY, memory_order_release);
}

static void take_datagram(const struct ibv_wc *completion)
{
    if (completion->status != IBV_WC_SUCCESS) {
        oriel_verbs_fatal(NULL, "a datagram could not be received: %s",
                          ibv_wc_status_str(completion->status));
    }
    datagram_t datagram = slot_at(completion->wr_id)->datagram;
    int error = post_receive(completion->wr_id);
    if (error != 0) {
        oriel_verbs_fatal(NULL, "cannot listen for connections: %s", strerror(abs(error)));
    }
    /* It may be meant for an earlier owner of this queue pair's number. */
    if (completion->byte_len != sizeof(slot_t) || datagram.to != oriel_verbs_port.address.cookie) {
        return;
    }
    if (datagram.is_reply) {
        take_reply(&datagram);
    } else {
        answer(&datagram, completion->src_qp);
    }
}

void oriel_verbs_receive(void)
{
    struct ibv_cq *cq = NULL;
    void *context = NULL;
    if (ibv_get_cq_event(oriel_verbs_device.arrivals, &cq, &context) != 0) {
        return;
    }
    ibv_ack_cq_events(cq, 1);
    /* Before polling, so that what comes after the last poll raises an event. */
    int error = ibv_req_notify_cq(cq, 0);
    if (error != 0) {
        oriel_verbs_fatal(NULL, "cannot listen for connections: %s", strerror(error));
    }
    for (struct ibv_wc completion; ibv_poll_cq(cq, 1, &completion) == 1;) {
        take_datagram(&completion);
    }
}

void oriel_verbs_begin_attempt(oriel_verbs_endpoint_t *endpoint)
{
    endpoint->attempt.begun_ms = endpoint->attempt.due_ms = now_ms();
    endpoint->attempt.next = attempts;
    attempts = endpoint;
}

static _Noreturn void give_up(const oriel_verbs_endpoint_t *endpoint)
{
    int own = endpoint->attempt.own_error, error = own != 0 ? own : endpoint->attempt.peer_error;
    oriel_verbs_fatal(&endpoint->address,
                      "no connection after %u s (btl_verbs_connect_timeout): %s%s. %s",
                      oriel_verbs_settings.connect_timeout,
                      error == 0 ? "the peer does not answer"
                      : own != 0 ? "this side failed: "
                                 : "the peer failed: ",
                      error != 0 ? strerror(error) : "",
                      error == ENOMEM ? "Raise `ulimit -l`"
                                      : "Check that btl_verbs_device and btl_verbs_gid_index name "
                                        "ports that reach each other, or use --mca btl ^verbs");
}

static void send_request(oriel_verbs_endpoint_t *endpoint, uint64_t now)
{
    uint64_t spent = now - endpoint->attempt.begun_ms;
    uint64_t patience = (uint64_t) oriel_verbs_settings.connect_timeout * 1000;
    if (patience != 0 && spent >= patience) {
        give_up(endpoint);
    }
    int error = provide_qp(endpoint);
    if (error == 0) {
        error = send_datagram(&endpoint->address, endpoint->attempt.listener,
                              (datagram_t){.qp = endpoint->qp->qp_num});
    }
    endpoint->attempt.own_error = error;
    uint64_t pause = spent < SHORTEST_PAUSE_MS ? SHORTEST_PAUSE_MS : spent;
    endpoint->attempt.due_ms = now_ms() + (pause < LONGEST_PAUSE_MS ? pause : LONGEST_PAUSE_MS);
}

int oriel_verbs_send_requests(void)
{
    uint64_t now = now_ms(), next = UINT64_MAX;
    for (oriel_verbs_endpoint_t *endpoint = attempts; endpoint != NULL;
         endpoint = endpoint->attempt.next) {
        if (endpoint->attempt.due_ms <= now) {
            send_request(endpoint, now);
        }
        next = endpoint->attempt.due_ms < next ? endpoint->attempt.due_ms : next;
    }
    return next != UINT64_MAX ? (int) (next - now) : -1;
}
