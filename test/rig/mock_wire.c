#include "test/rig/mock_wire.h"

#include <stdlib.h>

#include "ompi/mca/osc/rdma/transport/message/wire.h"
#include "test/unit/support/unit.h"

typedef struct sent {
    struct sent *next;
    int peer;
    const void *payload;
    size_t bytes, payload_bytes;
    atomic_bool *is_being_sent; /* or NULL */
    unsigned char start[];
} sent_t;

uint64_t wire_refusals;

static size_t max_bytes, queued;
static sent_t *oldest;

static sent_t **link_to(size_t index)
{
    sent_t **link = &oldest;
    while (index-- > 0) {
        link = &(*link)->next;
    }
    return link;
}

void wire_reset(size_t message_bytes)
{
    for (; queued > 0; queued--) {
        sent_t *sent = oldest;
        oldest = sent->next;
        free(sent);
    }
    max_bytes = message_bytes;
    wire_refusals = 0;
}

size_t wire_queued(void)
{
    return queued;
}

void wire_take(size_t index, packet_t *packet)
{
    CHECK(index < queued);
    sent_t **link = link_to(index);
    sent_t *sent = *link;
    *link = sent->next;
    queued--;
    memcpy(packet->bytes, sent->start, sent->bytes);
    if (sent->payload_bytes != 0) {
        memcpy(packet->bytes + sent->bytes, sent->payload, sent->payload_bytes);
    }
    packet->length = sent->bytes + sent->payload_bytes;
    packet->header.source = sent->peer;
    if (sent->is_being_sent != NULL) {
        *sent->is_being_sent = false;
    }
    free(sent);
}

bool oriel_wire_start(oriel_receiver_t *receiver)
{
    return receiver != NULL;
}

void oriel_wire_stop(void)
{
}

bool oriel_wire_connect(oriel_wire_t *wire, struct ompi_group_t *group, int rank)
{
    (void) group;
    *wire = (oriel_wire_t){.endpoint = (void *) (intptr_t) rank, .max_bytes = max_bytes};
    return true;
}

bool oriel_wire_draft(oriel_wire_t *wire, size_t bytes, const void *payload, size_t payload_bytes,
                      oriel_draft_t *draft)
{
    CHECK(bytes + payload_bytes <= max_bytes);
    bool refused = wire_refusals & 1;
    wire_refusals >>= 1;
    if (refused) {
        return false;
    }
    sent_t *sent = malloc(sizeof *sent + bytes);
    CHECK(sent != NULL);
    *sent = (sent_t){.peer = (int) oriel_address(wire->endpoint),
                     .payload = payload,
                     .bytes = bytes,
                     .payload_bytes = payload_bytes};
    *draft = (oriel_draft_t){.start = sent->start, .descriptor = (void *) sent};
    return true;
}

void oriel_wire_watch(oriel_draft_t *draft, atomic_bool *is_being_sent)
{
    *is_being_sent = true;
    ((sent_t *) draft->descriptor)->is_being_sent = is_being_sent;
}

void oriel_wire_send(oriel_draft_t *draft, atomic_bool *is_being_sent)
{
    (void) is_being_sent; /* no send is turned down here */
    *link_to(queued++) = (void *) draft->descriptor;
}
