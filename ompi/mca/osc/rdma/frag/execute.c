#include "ompi/mca/osc/rdma/frag/execute.h"

#include "ompi/mca/osc/rdma/accelerator/accelerator.h"
#include "ompi/mca/osc/rdma/datatype/cursor.h"

typedef struct {
    oriel_layout_t *layout; /* measured once all of its nodes have come; size 0 before */
    uint64_t received;
} slot_t;

struct oriel_stream {
    oriel_action_t action;
    oriel_buffer_t buffer;
    uint64_t left;       /* 0 if no buffer is open */
    bool refused;        /* the open one: its data is counted and dropped */
    bool on_gpu;         /* some of it */
    uint64_t generation; /* of the table, as of its last check */
    oriel_cursor_t cursor;
    slot_t slots[ORIEL_LAYOUT_SLOTS];
};

void oriel_stream_destroy(oriel_stream_t *stream)
{
    for (int i = 0; stream != NULL && i < ORIEL_LAYOUT_SLOTS; i++) {
        free(stream->slots[i].layout);
    }
    free(stream);
}

void oriel_stream_interrupt(oriel_stream_t *stream)
{
    if (stream != NULL) {
        stream->left = 0;
    }
}

static ORIEL_NOINLINE oriel_status_t apply_on_gpu(oriel_executor_t *executor,
                                                  const oriel_item_t *item)
{
    oriel_applier_release(&executor->applier);
    oriel_sink_t *sink = oriel_accelerator_begin(executor->applier.stripes);
    sink->add(sink, item->action, &item->run, item->operand, item->result);
    return oriel_accelerator_end() ? ORIEL_STATUS_DONE : ORIEL_STATUS_GPU_FAILED;
}

/* A run that its origin has checked. */
ORIEL_INLINE oriel_status_t apply(oriel_executor_t *executor, const oriel_item_t *item)
{
    if (executor->sink != NULL) {
        executor->sink->add(executor->sink, item->action, &item->run, item->operand, item->result);
    } else if (ORIEL_UNLIKELY(item->action.traits & ORIEL_ON_GPU)) {
        return apply_on_gpu(executor, item);
    } else if (ORIEL_UNLIKELY((item->action.traits & ORIEL_UNATTACHED)
                              || oriel_settings.check_memory)
               && !oriel_run_is_usable(item->run, item->action)) {
        return ORIEL_STATUS_BAD_ADDRESS;
    } else {
        oriel_apply(&executor->applier, item->action, &item->run, 0, item->operand, item->result);
    }
    return ORIEL_STATUS_DONE;
}

/* The part of a run that lies past `applied` and within the slice. */
static ORIEL_NOINLINE oriel_status_t apply_part(oriel_executor_t *executor,
                                                const oriel_item_t *item)
{
    const oriel_run_t *run = &item->run;
    uint64_t start = executor->position;
    uint64_t limit = executor->block_limit != 0 ? executor->block_limit : UINT64_MAX;
    oriel_status_t status = ORIEL_STATUS_DONE;
    executor->position += oriel_run_bytes(run);
    while (executor->applied < executor->position) {
        if (executor->block_count == limit) {
            return ORIEL_STATUS_UNFINISHED;
        }
        uint64_t done = executor->applied - start;
        uint64_t skipped = done % run->length;
        oriel_item_t part = *item;
        part.run.address = oriel_run_block(run, done / run->length) + skipped;
        part.run.length -= skipped;
        part.run.count = skipped != 0 ? 1
                                      : oriel_min(run->count - done / run->length,
                                                  limit - executor->block_count);
        part.operand += oriel_operand_bytes(item->action, done);
        part.result += oriel_result_bytes(item->action, done);
        oriel_status_t outcome = apply(executor, &part);
        status = outcome != ORIEL_STATUS_DONE ? outcome : status;
        executor->applied += oriel_run_bytes(&part.run);
        executor->block_count += part.run.count;
    }
    return status;
}

/* Most records move or reduce one word, and the general reader would take longer than the work. */
ORIEL_INLINE void apply_leading_words(oriel_reader_t *reader, oriel_applier_t *applier)
{
    enum { WORD = sizeof(uint64_t), USUAL_TRAITS = ORIEL_ATOMIC | ORIEL_FETCHES | ORIEL_REQUESTED };
    while (reader->record_bytes != 0) {
        oriel_record_t record;
        memcpy(&record, reader->records, sizeof record);
        oriel_action_t action = record.action;
        const unsigned char *operand = reader->records + sizeof record;
        unsigned char *target = oriel_pointer(record.address);
        if (record.form != ORIEL_FORM_BLOCK || record.length != WORD
            || (action.traits & ~USUAL_TRAITS)) {
            return;
        }
        if (!(action.traits & ORIEL_ATOMIC)) {
            bool fetches = action.traits & ORIEL_FETCHES;
            memcpy(fetches ? reader->results : target, fetches ? target : operand, WORD);
        } else if (oriel_is_word_reduction(action, WORD)) {
            oriel_applier_hold(applier, record.address);
            oriel_reduce_word(action, target, operand, reader->results);
        } else {
            return;
        }
        (void) oriel_reader_take(reader, sizeof record + oriel_operand_bytes(action, WORD));
        reader->results += oriel_result_bytes(action, WORD);
        reader->result_bytes -= oriel_result_bytes(action, WORD);
    }
}

static bool is_valid(oriel_action_t action, uint64_t bytes)
{
    if (!(action.traits & ORIEL_ATOMIC)) {
        return action.element == ORIEL_UINT8
               && action.operation == (action.traits & ORIEL_FETCHES ? ORIEL_NO_OP : ORIEL_REPLACE);
    }
    return action.element < ORIEL_ELEMENTS && action.operation < ORIEL_OPS
           && oriel_kernel_of(action) != NULL && oriel_whole_elements(action, bytes) == bytes
           && (action.operation != ORIEL_COMPARE_SWAP || bytes == oriel_element_size(action));
}

static ORIEL_NOINLINE oriel_status_t refuse(oriel_range_check_t *check, const oriel_item_t *item)
{
    if (!check->has_refused) {
        check->has_refused = true;
        memset(check->refused, 0, (check->record_count + 7) / 8);
    }
    check->refused[check->record / 8] |= (unsigned char) (1U << check->record % 8);
    memset(item->result, 0, oriel_result_bytes(item->action, item->run.length));
    return ORIEL_STATUS_DONE;
}

static ORIEL_NOINLINE bool admit(oriel_range_check_t *check, const oriel_item_t *item,
                                 const oriel_buffer_t *buffer)
{
    oriel_lookup_t lookup = oriel_lookup(check->lookup, buffer);
    check->on_gpu = lookup.on_gpu;
    if (lookup.kind == ORIEL_LOOKUP_MAPPED && oriel_settings.check_memory
        && !oriel_buffer_is_usable(buffer, item->action)) {
        (void) oriel_buffer_span(buffer, &lookup.start, &lookup.length);
    } else if (lookup.kind == ORIEL_LOOKUP_MAPPED || lookup.on_gpu
               || (check->lookup->dynamic && oriel_settings.allow_unattached
                   && oriel_buffer_is_usable(buffer, item->action))) {
        return true;
    }
    oriel_refusal_t *refusal = &check->refusal;
    if (refusal->length == 0) {
        oriel_region_t nearest = oriel_lookup_nearest(check->lookup, lookup.start);
        *refusal = (oriel_refusal_t){lookup.start, lookup.length, nearest.base, nearest.length,
                                     refusal->lacks_request};
    }
    refusal->lacks_request |= !(item->action.traits & ORIEL_REQUESTED);
    return false;
}

static oriel_status_t check_and_apply(oriel_executor_t *executor, oriel_item_t *item)
{
    oriel_range_check_t *check = executor->check;
    if (item->run.length == 0 || !is_valid(item->action, item->run.length)
        || item->action.element == ORIEL_SHORT_INT) {
        return ORIEL_STATUS_MALFORMED;
    }
    item->run.address += check->base;
    oriel_buffer_t buffer = oriel_buffer_of(item->run.address, item->run.length);
    if (oriel_settings.check_memory
        || !oriel_lookup_hits(check->lookup, buffer.address, buffer.bytes)) {
        if (!admit(check, item, &buffer)) {
            return refuse(check, item);
        }
        if (check->on_gpu) {
            return apply_on_gpu(executor, item);
        }
    }
    oriel_apply(&executor->applier, item->action, &item->run, 0, item->operand, item->result);
    return ORIEL_STATUS_DONE;
}

static void check_open_buffer(oriel_range_check_t *check, oriel_stream_t *stream,
                              const oriel_item_t *item)
{
    stream->generation = ORIEL_LOAD(check->lookup->table->detaches);
    stream->refused = !admit(check, item, &stream->buffer);
    stream->on_gpu = check->on_gpu;
}

static bool check_stands(const oriel_range_check_t *check, const oriel_stream_t *stream)
{
    return stream->generation == ORIEL_LOAD(check->lookup->table->detaches);
}

static oriel_status_t open_buffer(oriel_executor_t *executor, oriel_stream_t *stream,
                                  const oriel_item_t *item)
{
    int64_t slot = item->extra.open.slot;
    oriel_buffer_t buffer =
        oriel_buffer_of(item->run.address + executor->check->base, item->extra.open.count);
    stream->left = 0;
    if (slot != ORIEL_NO_LAYOUT) {
        buffer.count = item->extra.open.count;
        buffer.layout = slot >= 0 && slot < ORIEL_LAYOUT_SLOTS ? stream->slots[slot].layout : NULL;
        if (buffer.layout == NULL
            || __builtin_mul_overflow(buffer.count, buffer.layout->size, &buffer.bytes)) {
            return ORIEL_STATUS_MALFORMED;
        }
    }
    if (buffer.bytes == 0 || !is_valid(item->action, buffer.bytes)) {
        return ORIEL_STATUS_MALFORMED;
    }
    stream->action = item->action;
    stream->buffer = buffer;
    stream->left = buffer.bytes;
    oriel_cursor_start(&stream->cursor, &stream->buffer);
    oriel_applier_release(&executor->applier);
    check_open_buffer(executor->check, stream, item);
    return stream->refused ? refuse(executor->check, item) : ORIEL_STATUS_DONE;
}

static bool continues(const oriel_stream_t *stream, const oriel_item_t *item)
{
    return item->run.length != 0 && item->run.length <= stream->left
           && memcmp(&item->action, &stream->action, sizeof item->action) == 0;
}

static oriel_status_t apply_data(oriel_executor_t *executor, oriel_stream_t *stream,
                                 const oriel_item_t *item)
{
    if (!continues(stream, item) || !is_valid(item->action, item->run.length)) {
        return ORIEL_STATUS_MALFORMED;
    }
    stream->left -= item->run.length;
    if (!stream->refused && !check_stands(executor->check, stream)) {
        check_open_buffer(executor->check, stream, item);
    }
    if (stream->refused) {
        return refuse(executor->check, item);
    }
    oriel_sink_t *sink = NULL;
    if (ORIEL_UNLIKELY(stream->on_gpu)) {
        oriel_applier_release(&executor->applier);
        sink = oriel_accelerator_begin(executor->applier.stripes);
    }
    uint64_t done = 0;
    for (oriel_run_t run = {.length = 1}; done < item->run.length && run.length != 0;
         done += oriel_run_bytes(&run)) {
        const unsigned char *operand = oriel_pointer(oriel_address(item->operand) + done);
        unsigned char *result = oriel_pointer(oriel_address(item->result) + done);
        run = oriel_cursor_next_elements(&stream->cursor, item->action.element,
                                         item->run.length - done);
        if (run.length != 0 && sink != NULL) {
            sink->add(sink, item->action, &run, operand, result);
        } else if (run.length != 0) {
            oriel_apply(&executor->applier, item->action, &run, 0, operand, result);
        }
    }
    if (sink != NULL && !oriel_accelerator_end()) {
        return ORIEL_STATUS_GPU_FAILED;
    }
    return done == item->run.length ? ORIEL_STATUS_DONE : ORIEL_STATUS_MALFORMED;
}

/* The layout grows with the nodes that have come, never with the number announced. */
static oriel_status_t receive_layout(oriel_stream_t *stream, const oriel_item_t *item)
{
    stream->left = 0;
    if (item->run.address >= ORIEL_LAYOUT_SLOTS || item->action.operation != ORIEL_REPLACE) {
        return ORIEL_STATUS_MALFORMED;
    }
    slot_t *slot = &stream->slots[item->run.address];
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
        return ORIEL_STATUS_MALFORMED;
    }
    oriel_layout_t *layout = realloc(slot->layout, sizeof header + received);
    if (layout == NULL) {
        free(slot->layout);
        *slot = (slot_t){0};
        return ORIEL_STATUS_NO_MEMORY;
    }
    *layout = header;
    memcpy((unsigned char *) layout->nodes + slot->received, item->operand, item->run.length);
    *slot = (slot_t){layout, received};
    return received < expected || oriel_layout_measure(layout) ? ORIEL_STATUS_DONE
                                                               : ORIEL_STATUS_MALFORMED;
}

static oriel_status_t execute_unchecked(oriel_executor_t *executor, oriel_item_t *item)
{
    oriel_stream_t **stream = executor->check->stream;
    if (executor->check->record == executor->check->record_count) {
        return ORIEL_STATUS_MALFORMED;
    }
    if (item->form == ORIEL_FORM_BLOCK) {
        return check_and_apply(executor, item);
    }
    if (*stream == NULL && (*stream = calloc(1, sizeof **stream)) == NULL) {
        return ORIEL_STATUS_NO_MEMORY;
    }
    switch (item->form) {
    case ORIEL_FORM_OPEN:
        return open_buffer(executor, *stream, item);
    case ORIEL_FORM_DATA:
        return apply_data(executor, *stream, item);
    case ORIEL_FORM_LAYOUT:
    case ORIEL_FORM_MORE_LAYOUT:
        return receive_layout(*stream, item);
    default:
        return ORIEL_STATUS_MALFORMED;
    }
}

static oriel_status_t conclude_check(const oriel_range_check_t *check, const oriel_reader_t *rest,
                                     oriel_status_t status)
{
    if (status == ORIEL_STATUS_DONE
        && (check->record != check->record_count || rest->record_bytes != 0
            || rest->result_bytes != 0)) {
        status = ORIEL_STATUS_MALFORMED;
    }
    if (status != ORIEL_STATUS_DONE) {
        /* Later data would land in the wrong place. */
        oriel_stream_interrupt(*check->stream);
    }
    return status == ORIEL_STATUS_DONE && check->has_refused ? ORIEL_STATUS_REFUSED : status;
}

/* Checked records go on past a fault, since a signal may follow them. */
oriel_status_t oriel_execute(oriel_executor_t *executor, const oriel_reader_t *start)
{
    /* By field: the caller has just stored them so, and a wider load would wait for the stores. */
    oriel_reader_t reader = {start->records, start->record_bytes, start->results,
                             start->result_bytes};
    oriel_range_check_t *check = executor->check;
    bool in_slices = executor->applied != 0 || executor->block_limit != 0;
    oriel_status_t status = ORIEL_STATUS_DONE;
    executor->position = 0;
    if (check == NULL && executor->sink == NULL && !in_slices && !oriel_settings.check_memory) {
        apply_leading_words(&reader, &executor->applier);
        if (reader.record_bytes == 0) {
            oriel_applier_release(&executor->applier);
            return status;
        }
    }
    oriel_item_t item = {0};
    while ((check != NULL ? status == ORIEL_STATUS_DONE : status != ORIEL_STATUS_UNFINISHED)
           && oriel_reader_next(&reader, &item)) {
        oriel_status_t outcome = ORIEL_STATUS_DONE;
        if (check != NULL) {
            outcome = execute_unchecked(executor, &item);
            check->record++;
        } else if (item.form == ORIEL_FORM_SIGNAL || item.form == ORIEL_FORM_REFERENCE) {
            oriel_applier_release(&executor->applier);
            outcome = executor->execute_other(executor, &item);
        } else {
            outcome = in_slices ? apply_part(executor, &item) : apply(executor, &item);
        }
        status = outcome != ORIEL_STATUS_DONE ? outcome : status;
    }
    oriel_applier_release(&executor->applier);
    return check != NULL ? conclude_check(check, &reader, status) : status;
}

const void *oriel_stream_peek(const oriel_range_check_t *check, const unsigned char *records,
                              uint64_t record_bytes, uint64_t bytes)
{
    const oriel_stream_t *stream = *check->stream;
    oriel_record_t record;
    if (stream == NULL || record_bytes != sizeof record) {
        return NULL;
    }
    memcpy(&record, records, sizeof record);
    oriel_item_t item = {.action = record.action, .run = oriel_run_of(0, record.length)};
    bool is_get = (record.action.traits & (ORIEL_ATOMIC | ORIEL_FETCHES)) == ORIEL_FETCHES;
    return record.form == ORIEL_FORM_DATA && record.length == bytes && is_get
                   && continues(stream, &item) && stream->buffer.layout == NULL && !stream->refused
                   && !stream->on_gpu && check_stands(check, stream)
               ? oriel_pointer(stream->buffer.address + stream->buffer.bytes - stream->left)
               : NULL;
}

void oriel_stream_skip(oriel_stream_t *stream, uint64_t bytes)
{
    (void) oriel_cursor_next(&stream->cursor, bytes);
    stream->left -= bytes;
}
