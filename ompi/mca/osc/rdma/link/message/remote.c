#include "ompi/mca/osc/rdma/link/message/remote.h"

#include <stdlib.h>

#include "ompi/mca/osc/rdma/core/shortage.h"

static oriel_remote_t *first_listed, **last_listed = &first_listed;

oriel_kept_t *oriel_keep(const oriel_message_t *message)
{
    oriel_kept_t *kept = oriel_shortage_malloc(sizeof *kept + message->body_bytes);
    kept->next = NULL;
    kept->message = (oriel_message_t){message->header, kept->body, message->body_bytes};
    memcpy(kept->body, message->body, message->body_bytes);
    return kept;
}

void oriel_kept_free_all(oriel_kept_t *first)
{
    while (first != NULL) {
        oriel_kept_t *next = first->next;
        free(first);
        first = next;
    }
}

void oriel_remote_send(oriel_remote_t *remote, oriel_header_t header, const oriel_draft_t *draft)
{
    header.window = remote->super.window->key;
    header.source = remote->super.window->rank;
    header.sequence = remote->next_out++;
    memcpy(draft->start, &header, sizeof header);
    oriel_wire_send(draft);
}

void oriel_remote_list(oriel_remote_t *remote)
{
    if (!remote->is_listed) {
        remote->is_listed = true;
        remote->next_listed = NULL;
        *last_listed = remote;
        last_listed = &remote->next_listed;
    }
}

void oriel_remote_unlist(oriel_remote_t *remote)
{
    if (!remote->is_listed) {
        return;
    }
    oriel_remote_t **link = &first_listed;
    while (*link != remote) {
        link = &(*link)->next_listed;
    }
    *link = remote->next_listed;
    if (*link == NULL) {
        last_listed = link;
    }
    remote->is_listed = false;
}

int oriel_remote_visit_listed(int (*visit)(oriel_remote_t *remote))
{
    int done = 0;
    oriel_remote_t *rest = first_listed;
    first_listed = NULL;
    last_listed = &first_listed;
    while (rest != NULL) {
        oriel_remote_t *remote = rest;
        rest = remote->next_listed;
        remote->is_listed = false;
        done += visit(remote);
    }
    return done;
}
