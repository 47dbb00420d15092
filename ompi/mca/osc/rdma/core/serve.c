#include "ompi/mca/osc/rdma/core/serve.h"

#include <stdlib.h>

#include "ompi/mca/osc/rdma/core/apply.h"
#include "ompi/mca/osc/rdma/core/cursor.h"
#include "ompi/mca/osc/rdma/core/gpu/apply.h"
#include "ompi/mca/osc/rdma/core/settings.h"
#include "ompi/mca/osc/rdma/core/unattached.h"

typedef struct {
    oriel_layout_t *layout; /* measured once all of its nodes have come; size 0 before */
    uint64_t received;
} slot_t;

struct oriel_session {
    oriel_action_t action;
    oriel_buffer_t buffer;
    uint64_t left;     /* 0 if no buffer is open */
    bool refused;      /* the open one: its data is counted and dropped */
    bool on_gpu;       /* some of it */
    uint64_t detaches; /* as of its last check */
    oriel_cursor_t cursor;
    slot_t slots[ORIEL_LAYOUT_SLOTS];
};

typedef struct {
    const oriel_site_t *site;
    oriel_service_report_t *report;
    oriel_applier_t applier;
    uint32_t record;
    bool has_refused;
    bool on_gpu; /* some of what was admitted last */
} job_t;

void oriel_session_destroy(oriel_session_t *session)
{
    for (int i = 0; session != NULL && i < ORIEL_LAYOUT_SLOTS; i++) {
        free(session->slots[i].layout);
    }
    free(session);
}

void oriel_session_interrupt(oriel_session_t *session)
{
    if (session != NULL) {
        session->left = 0;
    }
}

static bool is_valid(oriel_action_t action, uint64_t bytes)
{
    if (!(action.traits & ORIEL_ATOMIC)) {
        return action.element == ORIEL_UINT8
               && action.operation == (action.traits & ORIEL_FETCHES ? ORIEL_NO_OP : ORIEL_REPLACE);
    }
    return action.element < ORIEL_ELEMENTS && action.operation < ORIEL_OPERATIONS
           && oriel_kernel_of(action) != NULL && oriel_whole_elements(action, bytes) == bytes
           && (action.operation != ORIEL_COMPARE_SWAP || bytes == oriel_element_size(action));
}

static ORIEL_NOINLINE void refuse_record(job_t *job, const oriel_item_t *item)
{
    oriel_service_report_t *report = job->report;
    if (!job->has_refused) {
        job->has_refused = true;
        memset(report->refused, 0, (report->record_count + 7) / 8);
    }
    report->refused[job->record / 8] |= (unsigned char) (1U << job->record % 8);
    memset(item->result, 0, oriel_result_bytes(item->action, item->run.length));
}

static ORIEL_NOINLINE bool admit_slowly(job_t *job, const oriel_item_t *item,
                                        const oriel_buffer_t *buffer)
{
    oriel_memory_t *memory = job->site->memory;
    oriel_reach_t reach = oriel_memory_reach(memory, buffer);
    job->on_gpu = reach.on_gpu;
    if (reach.kind == ORIEL_REACH_MAPPED && oriel_settings.check_memory
        && !oriel_buffer_is_usable(buffer, item->action)) {
        (void) oriel_buffer_span(buffer, &reach.start, &reach.length);
    } else if (reach.kind == ORIEL_REACH_MAPPED || reach.on_gpu
               || (memory->dynamic && oriel_settings.allow_unattached
                   && oriel_buffer_is_usable(buffer, item->action))) {
        return true;
    }
    oriel_refusal_t *refusal = &job->report->refusal;
    if (refusal->length == 0) {
        oriel_region_t nearest = oriel_memory_nearest(memory, reach.start);
        *refusal = (oriel_refusal_t){reach.start, reach.length, nearest.base, nearest.length,
                                     refusal->unclaimed};
    }
    refusal->unclaimed |= !(item->action.traits & ORIEL_REQUESTED);
    return false;
}

static oriel_verdict_t serve_block(job_t *job, oriel_item_t *item)
{
    if (item->run.length == 0 || !is_valid(item->action, item->run.length)
        || item->action.element == ORIEL_SHORT_INT) {
        return ORIEL_VERDICT_MALFORMED;
    }
    item->run.address += job->site->base;
    oriel_buffer_t buffer = oriel_buffer_of(item->run.address, item->run.length);
    if (oriel_settings.check_memory
        || !oriel_memory_hits(job->site->memory, buffer.address, buffer.bytes)) {
        if (!admit_slowly(job, item, &buffer)) {
            refuse_record(job, item);
            return ORIEL_VERDICT_DONE;
        }
        if (job->on_gpu) {
            return oriel_gpu_apply(&job->applier, item->action, &item->run, item->operand,
                                   item->result)
                       ? ORIEL_VERDICT_DONE
                       : ORIEL_VERDICT_GPU_FAILED;
        }
    }
    oriel_apply(&job->applier, item->action, &item->run, 0, item->operand, item->result);
    return ORIEL_VERDICT_DONE;
}

static void check_open_buffer(job_t *job, oriel_session_t *session, const oriel_item_t *item)
{
    session->detaches =
        atomic_load_explicit(&job->site->memory->table->detaches, memory_order_relaxed);
    session->refused = !admit_slowly(job, item, &session->buffer);
    session->on_gpu = job->on_gpu;
}

static bool check_stands(const oriel_site_t *site, const oriel_session_t *session)
{
    return session->detaches
           == atomic_load_explicit(&site->memory->table->detaches, memory_order_relaxed);
}

static oriel_verdict_t open_buffer(job_t *job, oriel_session_t *session, const oriel_item_t *item)
{
    int64_t slot = item->extra.open.slot;
    oriel_buffer_t buffer =
        oriel_buffer_of(item->run.address + job->site->base, item->extra.open.count);
    session->left = 0;
    if (slot != ORIEL_NO_LAYOUT) {
        buffer.count = item->extra.open.count;
        buffer.layout = slot >= 0 && slot < ORIEL_LAYOUT_SLOTS ? session->slots[slot].layout : NULL;
        if (buffer.layout == NULL
            || __builtin_mul_overflow(buffer.count, buffer.layout->size, &buffer.bytes)) {
            return ORIEL_VERDICT_MALFORMED;
        }
    }
    if (buffer.bytes == 0 || !is_valid(item->action, buffer.bytes)) {
        return ORIEL_VERDICT_MALFORMED;
    }
    session->action = item->action;
    session->buffer = buffer;
    session->left = buffer.bytes;
    oriel_cursor_start(&session->cursor, &session->buffer);
    oriel_applier_rest(&job->applier);
    check_open_buffer(job, session, item);
    if (session->refused) {
        refuse_record(job, item);
    }
    return ORIEL_VERDICT_DONE;
}

static bool continues(const oriel_session_t *session, const oriel_item_t *item)
{
    return item->run.length != 0 && item->run.length <= session->left
           && memcmp(&item->action, &session->action, sizeof item->action) == 0;
}

static ORIEL_NOINLINE oriel_verdict_t serve_data_on_gpu(job_t *job, oriel_session_t *session,
                                                        const oriel_item_t *item)
{
    oriel_applier_rest(&job->applier);
    oriel_gpu_job_begin(job->site->control, 0);
    uint64_t added = oriel_gpu_job_add_next(item->action, &session->cursor, item->run.length,
                                            item->operand, item->result);
    if (oriel_gpu_job_end() != NULL) {
        return ORIEL_VERDICT_GPU_FAILED;
    }
    return added == item->run.length ? ORIEL_VERDICT_DONE : ORIEL_VERDICT_MALFORMED;
}

static oriel_verdict_t serve_data(job_t *job, oriel_session_t *session, const oriel_item_t *item)
{
    oriel_action_t action = item->action;
    if (!continues(session, item) || !is_valid(action, item->run.length)) {
        return ORIEL_VERDICT_MALFORMED;
    }
    session->left -= item->run.length;
    if (!session->refused && !check_stands(job->site, session)) {
        check_open_buffer(job, session, item);
    }
    if (session->refused) {
        refuse_record(job, item);
        return ORIEL_VERDICT_DONE;
    }
    if (session->on_gpu) {
        return serve_data_on_gpu(job, session, item);
    }
    for (uint64_t done = 0; done < item->run.length;) {
        oriel_run_t run =
            oriel_cursor_next_elements(&session->cursor, action.element, item->run.length - done);
        if (run.length == 0) {
            return ORIEL_VERDICT_MALFORMED;
        }
        oriel_apply(&job->applier, action, &run, 0,
                    oriel_pointer(oriel_address(item->operand) + done),
                    oriel_pointer(oriel_address(item->result) + done));
        done += oriel_run_bytes(&run);
    }
    return ORIEL_VERDICT_DONE;
}

/* The layout grows with the nodes that have come, never with the number announced. */
static oriel_verdict_t receive_layout(oriel_session_t *session, const oriel_item_t *item)
{
    session->left = 0;
    if (item->run.address >= ORIEL_LAYOUT_SLOTS || item->action.operation != ORIEL_REPLACE) {
        return ORIEL_VERDICT_MALFORMED;
    }
    slot_t *slot = &session->slots[item->run.address];
    oriel_layout_t header = {0};
    if (item->form == ORIEL_FORM_LAYOUT) {
        header = (oriel_layout_t){.extent = item->extra.layout.extent,
                                  .node_count = item->extra.layout.node_count};
        free(slot->layout);
        *slot = (slot_t){0};
    } else if (slot->layout != NULL && slot->layout->size == 0) {
        header = *slot->layout;
    }
    uint64_t expected = header.node_count * sizeof(oriel_layout_node_t);
    uint64_t received = slot->received + item->run.length;
    if (header.node_count == 0 || header.node_count > UINT32_MAX || received > expected) {
        return ORIEL_VERDICT_MALFORMED;
    }
    oriel_layout_t *layout = realloc(slot->layout, sizeof header + received);
    if (layout == NULL) {
        free(slot->layout);
        *slot = (slot_t){0};
        return ORIEL_VERDICT_NO_MEMORY;
    }
    *layout = header;
    memcpy((unsigned char *) layout->nodes + slot->received, item->operand, item->run.length);
    *slot = (slot_t){layout, received};
    return received < expected || oriel_layout_measure(layout) ? ORIEL_VERDICT_DONE
                                                               : ORIEL_VERDICT_MALFORMED;
}

static oriel_verdict_t serve_item(job_t *job, oriel_item_t *item)
{
    if (item->form == ORIEL_FORM_BLOCK) {
        return serve_block(job, item);
    }
    oriel_session_t **session = job->site->session;
    if (*session == NULL && (*session = calloc(1, sizeof **session)) == NULL) {
        return ORIEL_VERDICT_NO_MEMORY;
    }
    switch (item->form) {
    case ORIEL_FORM_OPEN:
        return open_buffer(job, *session, item);
    case ORIEL_FORM_DATA:
        return serve_data(job, *session, item);
    case ORIEL_FORM_LAYOUT:
    case ORIEL_FORM_MORE_LAYOUT:
        return receive_layout(*session, item);
    default:
        return ORIEL_VERDICT_MALFORMED;
    }
}

oriel_verdict_t oriel_serve(const oriel_site_t *site, oriel_reader_t reader,
                            oriel_service_report_t *report)
{
    job_t job = {.site = site, .report = report, .applier = {.control = site->control}};
    oriel_verdict_t verdict = ORIEL_VERDICT_DONE;
    oriel_item_t item = {0};
    report->refusal = (oriel_refusal_t){0};
    while (verdict == ORIEL_VERDICT_DONE && job.record < report->record_count
           && oriel_reader_next(&reader, &item)) {
        verdict = serve_item(&job, &item);
        job.record++;
    }
    oriel_applier_rest(&job.applier);
    if (verdict == ORIEL_VERDICT_DONE
        && (job.record != report->record_count || reader.record_bytes != 0
            || reader.result_bytes != 0)) {
        verdict = ORIEL_VERDICT_MALFORMED;
    }
    if (verdict != ORIEL_VERDICT_DONE && *site->session != NULL) {
        /* Later data would land in the wrong place. */
        (*site->session)->left = 0;
    }
    return verdict == ORIEL_VERDICT_DONE && job.has_refused ? ORIEL_VERDICT_REFUSED : verdict;
}

const void *oriel_serve_peek(const oriel_site_t *site, const unsigned char *records,
                             uint64_t record_bytes, uint64_t bytes)
{
    const oriel_session_t *session = *site->session;
    oriel_record_t record;
    if (session == NULL || record_bytes != sizeof record) {
        return NULL;
    }
    memcpy(&record, records, sizeof record);
    oriel_item_t item = {.action = record.action, .run = oriel_run_of(0, record.length)};
    bool is_get = (record.action.traits & (ORIEL_ATOMIC | ORIEL_FETCHES)) == ORIEL_FETCHES;
    return record.form == ORIEL_FORM_DATA && record.length == bytes && is_get
                   && continues(session, &item) && session->buffer.layout == NULL
                   && !session->refused && !session->on_gpu && check_stands(site, session)
               ? oriel_pointer(session->buffer.address + session->buffer.bytes - session->left)
               : NULL;
}

void oriel_serve_skip(const oriel_site_t *site, uint64_t bytes)
{
    oriel_session_t *session = *site->session;
    (void) oriel_cursor_next(&session->cursor, bytes);
    session->left -= bytes;
}
