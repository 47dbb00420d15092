#include "ompi/mca/osc/rdma/link/message/receive.h"

#include <stdlib.h>

#include "ompi/mca/osc/rdma/core/error.h"
#include "opal/class/opal_hash_table.h"

#include "ompi/mca/osc/rdma/link/message/flight.h"
#include "ompi/mca/osc/rdma/link/message/message.h"
#include "ompi/mca/osc/rdma/link/message/service.h"

enum { FIRST_WINDOWS = 16 };

static opal_hash_table_t *windows; /* by key; NULL while there are none */

bool oriel_receive_for(oriel_window_t *window)
{
    if (windows == NULL && (windows = OBJ_NEW(opal_hash_table_t)) != NULL
        && opal_hash_table_init(windows, FIRST_WINDOWS) != OPAL_SUCCESS) {
        OBJ_RELEASE(windows);
    }
    window->listens =
        windows != NULL
        && opal_hash_table_set_value_uint64(windows, window->key, window) == OPAL_SUCCESS;
    return window->listens;
}

void oriel_receive_no_more_for(oriel_window_t *window)
{
    if (window->listens) {
        window->listens = false;
        opal_hash_table_remove_value_uint64(windows, window->key);
        if (opal_hash_table_get_size(windows) == 0) {
            OBJ_RELEASE(windows);
        }
    }
}

/* A rank that is reached by RDMA sends operations on GPU memory, but never synchronizes this way.
 */
static oriel_target_t *detour_from(oriel_target_t *sender, const oriel_header_t *header)
{
    if (header->flags & (ORIEL_MESSAGE_LOCKS | ORIEL_MESSAGE_CLOSES | ORIEL_MESSAGE_AFTER_POST)) {
        oriel_abort("a rank that this one reaches by RDMA does not reach it in the same way");
    }
    if (oriel_window_open_detour(sender) != MPI_SUCCESS) {
        oriel_abort("a rank that has sent a message cannot be answered");
    }
    return sender->detour;
}

static oriel_remote_t *sender_of(const oriel_header_t *header)
{
    void *found = NULL;
    if (windows == NULL
        || opal_hash_table_get_value_uint64(windows, header->window, &found) != OPAL_SUCCESS) {
        return NULL;
    }
    oriel_window_t *window = found;
    oriel_target_t *target = oriel_window_known(window, header->source);
    if (target == NULL && header->source >= 0 && header->source < window->size
        && oriel_window_target(window, header->source, &target) != MPI_SUCCESS) {
        oriel_abort("a rank that has sent a message cannot be answered");
    }
    if (target != NULL && target->control == NULL && target->link != &oriel_message_link) {
        target = detour_from(target, header);
    }
    return target != NULL && target->link == &oriel_message_link ? (oriel_remote_t *) target : NULL;
}

static void pass_on(oriel_remote_t *remote, const oriel_message_t *message)
{
    remote->next_in++;
    remote->has_spoken = true;
    if (message->header.flags & ORIEL_MESSAGE_REPLY) {
        oriel_flight_receive(remote, message);
    } else {
        oriel_service_receive(remote, message);
    }
}

static uint32_t lead_of(const oriel_remote_t *remote, const oriel_message_t *message)
{
    return message->header.sequence - remote->next_in;
}

static void keep_early(oriel_remote_t *remote, const oriel_message_t *message)
{
    uint32_t lead = lead_of(remote, message);
    oriel_kept_t **link = &remote->early;
    while (*link != NULL && lead_of(remote, &(*link)->message) < lead) {
        link = &(*link)->next;
    }
    if (lead <= INT32_MAX && (*link == NULL || lead_of(remote, &(*link)->message) != lead)) {
        oriel_kept_t *kept = oriel_keep(message);
        kept->next = *link;
        *link = kept;
    }
}

void oriel_receive(const unsigned char *bytes, size_t length)
{
    oriel_message_t message;
    if (length < sizeof message.header) {
        return;
    }
    memcpy(&message.header, bytes, sizeof message.header);
    message.body = bytes + sizeof message.header;
    message.body_bytes = length - sizeof message.header;
    oriel_remote_t *remote = sender_of(&message.header);
    if (remote == NULL) {
        return;
    }
    if (lead_of(remote, &message) != 0) {
        keep_early(remote, &message);
        return;
    }
    pass_on(remote, &message);
    while (remote->early != NULL && lead_of(remote, &remote->early->message) == 0) {
        oriel_kept_t *next = remote->early;
        remote->early = next->next;
        pass_on(remote, &next->message);
        free(next);
    }
}
