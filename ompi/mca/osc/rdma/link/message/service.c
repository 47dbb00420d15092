#include "ompi/mca/osc/rdma/link/message/service.h"

#include <stdlib.h>

_Thread_local unsigned oriel_batches_served;

static oriel_site_t site_of(oriel_remote_t *remote)
{
    const oriel_window_t *window = remote->super.window;
    oriel_target_t *self = oriel_window_known(window, window->rank);
    return (oriel_site_t){&self->memory, self->control, self->base, &remote->session};
}

static size_t reply_bytes(const oriel_header_t *batch)
{
    return sizeof *batch + (size_t) batch->result_bytes + oriel_refusal_bytes(batch->record_count);
}

static bool is_consistent(const oriel_remote_t *remote, const oriel_header_t *batch)
{
    unsigned locks = batch->flags & ORIEL_MESSAGE_LOCKS;
    bool held_before = remote->holds_lock && !remote->holds_lock_for_waiting;
    return locks != ORIEL_MESSAGE_LOCKS && !(locks && held_before)
           && (!(batch->flags & ORIEL_MESSAGE_UNLOCK) || locks || held_before)
           && batch->detail < ORIEL_SIGNALS && batch->record_count <= ORIEL_MESSAGE_MAX_RECORDS
           && reply_bytes(batch) <= remote->wire.max_bytes
           && !((batch->flags & ORIEL_MESSAGE_QUIET) && batch->record_count != 0);
}

static bool has_post(const oriel_remote_t *remote, const oriel_header_t *batch)
{
    return !(batch->flags & ORIEL_MESSAGE_AFTER_POST)
           || remote->super.sent[ORIEL_SIGNAL_POST] - batch->posts <= INT32_MAX;
}

static bool has_lock(oriel_remote_t *remote, oriel_control_t *control, unsigned flags)
{
    if (!(flags & ORIEL_MESSAGE_LOCKS) || remote->holds_lock) {
        return true;
    }
    remote->claim.exclusive = flags & ORIEL_MESSAGE_LOCK_EXCLUSIVE;
    if (!oriel_window_lock_try(&control->lock, &remote->claim)) {
        return false;
    }
    remote->claim.yielding_until = 0;
    remote->holds_lock = remote->holds_lock_for_waiting = true;
    return true;
}

static void close_batch(oriel_remote_t *remote, oriel_control_t *control,
                        const oriel_header_t *batch)
{
    remote->holds_lock_for_waiting = false;
    if (batch->flags & ORIEL_MESSAGE_UNLOCK) {
        oriel_window_lock_release(&control->lock, remote->claim.exclusive);
        remote->holds_lock = false;
    }
    if (batch->flags & ORIEL_MESSAGE_SIGNAL) {
        atomic_fetch_add_explicit(&remote->heard.count[batch->detail], 1, memory_order_release);
    }
    oriel_batches_served++;
}

static void reply(oriel_remote_t *remote, const oriel_header_t *batch, oriel_verdict_t verdict,
                  const oriel_draft_t *draft)
{
    oriel_header_t header = {
        .answers = batch->sequence, .flags = ORIEL_MESSAGE_REPLY, .detail = (uint8_t) verdict};
    oriel_remote_send(remote, header, draft);
}

static bool reject(oriel_remote_t *remote, const oriel_header_t *batch)
{
    oriel_draft_t draft;
    if (!oriel_wire_draft(&remote->wire, sizeof *batch, NULL, 0, &draft)) {
        return false;
    }
    oriel_session_interrupt(remote->session);
    /* The origin takes its epoch for closed, so nobody may be left waiting for it. */
    oriel_header_t closing = *batch;
    closing.flags &= (remote->holds_lock ? ORIEL_MESSAGE_UNLOCK : 0)
                     | (batch->detail < ORIEL_SIGNALS ? ORIEL_MESSAGE_SIGNAL : 0);
    close_batch(remote, site_of(remote).control, &closing);
    reply(remote, batch, ORIEL_VERDICT_MALFORMED, &draft);
    return true;
}

/* The results go straight into the reply. No part of it keeps what the BTL's buffer held before. */
static oriel_verdict_t serve_into(const oriel_site_t *site, const oriel_message_t *batch,
                                  const oriel_draft_t *draft)
{
    const oriel_header_t *header = &batch->header;
    unsigned char *results = draft->start + sizeof *header;
    unsigned char *refusal = results + header->result_bytes;
    oriel_reader_t reader = {batch->body, batch->body_bytes, results, header->result_bytes};
    oriel_service_report_t report = {.record_count = header->record_count,
                                     .refused = refusal + sizeof report.refusal};
    oriel_verdict_t verdict = oriel_serve(site, reader, &report);
    if (verdict == ORIEL_VERDICT_REFUSED) {
        memcpy(refusal, &report.refusal, sizeof report.refusal);
    } else {
        unsigned char *unused = verdict == ORIEL_VERDICT_DONE ? refusal : results;
        memset(unused, 0, (size_t) (draft->start + reply_bytes(header) - unused));
    }
    return verdict;
}

/* False if the batch must wait. */
static bool try_batch(oriel_remote_t *remote, const oriel_message_t *batch)
{
    const oriel_header_t *header = &batch->header;
    oriel_site_t site = site_of(remote);
    if (!is_consistent(remote, header)) {
        return reject(remote, header);
    }
    if (remote->super.window->being_made || !has_post(remote, header)
        || !has_lock(remote, site.control, header->flags)) {
        return false;
    }
    if (header->flags & ORIEL_MESSAGE_QUIET) {
        close_batch(remote, site.control, header);
        return true;
    }
    const void *in_place =
        header->flags == ORIEL_MESSAGE_BY_REFERENCE
            ? oriel_serve_peek(&site, batch->body, batch->body_bytes, header->result_bytes)
            : NULL;
    oriel_verdict_t verdict = ORIEL_VERDICT_DONE;
    oriel_draft_t draft;
    if (in_place != NULL) {
        if (!oriel_wire_draft(&remote->wire, sizeof *header, in_place, header->result_bytes,
                              &draft)) {
            return false;
        }
        oriel_serve_skip(&site, header->result_bytes);
    } else {
        if (!oriel_wire_draft(&remote->wire, reply_bytes(header), NULL, 0, &draft)) {
            return false;
        }
        verdict = serve_into(&site, batch, &draft);
    }
    close_batch(remote, site.control, header);
    reply(remote, header, verdict, &draft);
    return true;
}

void oriel_service_receive(oriel_remote_t *remote, const oriel_message_t *batch)
{
    if (remote->first_waiting == NULL && try_batch(remote, batch)) {
        return;
    }
    oriel_kept_t *kept = oriel_keep(batch);
    if (remote->first_waiting == NULL) {
        remote->first_waiting = kept;
    } else {
        remote->last_waiting->next = kept;
    }
    remote->last_waiting = kept;
    oriel_remote_list(remote);
}

int oriel_service_resume(oriel_remote_t *remote)
{
    int served = 0;
    for (; remote->first_waiting != NULL && try_batch(remote, &remote->first_waiting->message);
         served++) {
        oriel_kept_t *done = remote->first_waiting;
        remote->first_waiting = done->next;
        free(done);
    }
    if (remote->first_waiting != NULL) {
        oriel_remote_list(remote);
    }
    return served;
}
