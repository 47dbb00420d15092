#include "ompi/mca/osc/rdma/frag/frag.h"

#include "opal/mca/common/oriel/alloc/heap.h"

enum {
    FIRST_BYTES = 512,
    FIRST_DELIVERIES = 16,
    MOST_SPARES = 16,
    MOST_SHARED_SPARES = 64,
};

void oriel_frag_free(void *spare)
{
    oriel_frag_t *frag = spare;
    if (frag->ref != 0) {
        oriel_heap_free(&oriel_control_arena, frag->records);
    } else {
        free(frag->records);
    }
    free(frag->deliveries);
    free(frag);
}

static ORIEL_NOINLINE oriel_frag_t *create(oriel_frag_shape_t shape)
{
    oriel_frag_t *frag = calloc(1, sizeof *frag);
    if (frag == NULL || !shape.is_shared) {
        return frag;
    }
    frag->allocated = shape.record_limit + shape.result_limit;
    frag->records = oriel_heap_alloc(&oriel_control_arena, frag->allocated, ORIEL_CACHE_LINE);
    if (frag->records == NULL) {
        free(frag);
        return NULL;
    }
    frag->ref = oriel_segment_ref(frag->records, frag->allocated);
    return frag;
}

oriel_frag_t *oriel_frag_alloc(oriel_frag_shape_t shape)
{
    oriel_frag_t *frag =
        oriel_free_list_get(shape.is_shared ? ORIEL_SPARE_SHARED_FRAGS : ORIEL_SPARE_FRAGS);
    if (frag == NULL && (frag = create(shape)) == NULL) {
        return NULL;
    }
    frag->next = NULL;
    frag->shape = shape;
    frag->used = frag->result_bytes = frag->record_count = frag->block_count = 0;
    frag->delivery_count = 0;
    /* Two halves, so that the compiler clears each with a few stores and not with a loop. */
    memset(&frag->cost, 0, offsetof(oriel_frag_t, applied) - offsetof(oriel_frag_t, cost));
    memset(&frag->applied, 0, sizeof *frag - offsetof(oriel_frag_t, applied));
    return frag;
}

void oriel_frag_return(oriel_frag_t *frag)
{
    bool is_shared = frag->shape.is_shared;
    if (ORIEL_UNLIKELY(frag->regions != NULL)) {
        free(frag->regions);
    }
    /* Take the lines back from the target all at once. A prefetch leaves shared ones as they are.
     */
    for (size_t at = 0; is_shared && at < oriel_min(frag->used, ORIEL_PREFETCHED_RECORD_BYTES);
         at += ORIEL_CACHE_LINE) {
        frag->records[at] = 0;
    }
    if (!oriel_free_list_keep(is_shared ? ORIEL_SPARE_SHARED_FRAGS : ORIEL_SPARE_FRAGS, frag,
                              is_shared ? MOST_SHARED_SPARES : MOST_SPARES)) {
        oriel_frag_free(frag);
    }
}

uint64_t oriel_frag_room(const oriel_frag_t *frag, oriel_action_t action)
{
    uint64_t room = action.operation == ORIEL_NO_OP
                        ? UINT64_MAX
                        : frag->shape.record_limit - frag->used - ORIEL_LARGEST_HEADER;
    return action.traits & ORIEL_FETCHES
               ? oriel_min(room, frag->shape.result_limit - frag->result_bytes)
               : room;
}

static ORIEL_NOINLINE bool grow(oriel_frag_t *frag, uint64_t needed)
{
    uint64_t most =
        frag->shape.record_limit + (frag->shape.keeps_results ? frag->shape.result_limit : 0);
    uint32_t bytes = (uint32_t) oriel_min(most, 2 * needed + FIRST_BYTES);
    unsigned char *grown = realloc(frag->records, bytes);
    if (grown != NULL) {
        frag->records = grown;
        frag->allocated = bytes;
    }
    return grown != NULL;
}

ORIEL_INLINE bool reserve(oriel_frag_t *frag, uint64_t record_bytes, uint64_t result_bytes)
{
    uint64_t needed = oriel_round_up(frag->used + record_bytes, ORIEL_CACHE_LINE)
                      + (frag->shape.keeps_results ? frag->result_bytes + result_bytes : 0);
    ORIEL_ASSERT(oriel_frag_fits(frag, record_bytes, result_bytes));
    return ORIEL_LIKELY(needed <= frag->allocated) || grow(frag, needed);
}

static ORIEL_NOINLINE bool grow_deliveries(oriel_frag_t *frag)
{
    uint32_t capacity = (uint32_t) oriel_max(FIRST_DELIVERIES, 2 * frag->delivery_capacity);
    oriel_delivery_t *grown = realloc(frag->deliveries, capacity * sizeof *grown);
    if (grown != NULL) {
        frag->deliveries = grown;
        frag->delivery_capacity = capacity;
    }
    return grown != NULL;
}

static unsigned char *append_any(oriel_frag_t *frag, oriel_record_t record,
                                 oriel_record_extra_t extra, uint64_t bytes)
{
    if (!oriel_form_has_extra(record.form)) {
        return oriel_frag_append(frag, record, bytes);
    }
    return mempcpy(oriel_frag_append(frag, record, sizeof extra + bytes), &extra, sizeof extra);
}

static uint64_t record_bytes_of(oriel_form_t form, uint64_t operand_bytes)
{
    return (oriel_form_has_extra(form) ? ORIEL_LARGEST_HEADER : sizeof(oriel_record_t))
           + oriel_record_padded(operand_bytes);
}

unsigned char *oriel_frag_add_record(oriel_frag_t *frag, oriel_record_t record,
                                     oriel_record_extra_t extra, uint64_t bytes)
{
    return reserve(frag, record_bytes_of(record.form, bytes), 0)
               ? append_any(frag, record, extra, bytes)
               : NULL;
}

bool oriel_frag_add_plain(oriel_frag_t *frag, const oriel_transfer_t *transfer, uint64_t address)
{
    uint64_t operand_bytes = oriel_operand_bytes(transfer->action, transfer->bytes);
    uint64_t result_bytes = oriel_result_bytes(transfer->action, transfer->bytes);
    if (!reserve(frag, oriel_plain_record_bytes(transfer), result_bytes)) {
        return false;
    }
    if (result_bytes != 0) {
        if (frag->delivery_count == frag->delivery_capacity && !grow_deliveries(frag)) {
            return false;
        }
        frag->deliveries[frag->delivery_count++] =
            (oriel_delivery_t){oriel_run_of(transfer->result.address, result_bytes),
                               transfer->completion, frag->record_count};
        frag->result_bytes += (uint32_t) result_bytes;
    }
    oriel_record_t record = {address, (uint32_t) transfer->bytes, transfer->action,
                             ORIEL_FORM_BLOCK};
    unsigned char *operand = oriel_frag_append(frag, record, operand_bytes);
    if (operand_bytes != 0) {
        oriel_copy(operand, oriel_pointer(transfer->operand.address), operand_bytes);
    }
    return true;
}

static bool add_deliveries(oriel_frag_t *frag, oriel_walk_t *walk, uint64_t bytes)
{
    uint32_t count = frag->delivery_count;
    for (uint64_t left = bytes; left > 0; count++) {
        if (count == frag->delivery_capacity && !grow_deliveries(frag)) {
            return false;
        }
        oriel_run_t run = oriel_cursor_next(&walk->result, left);
        frag->deliveries[count] =
            (oriel_delivery_t){run, walk->transfer->completion, frag->record_count};
        left -= oriel_run_bytes(&run);
    }
    frag->delivery_count = count;
    frag->result_bytes += (uint32_t) bytes;
    return true;
}

static bool add(oriel_frag_t *frag, oriel_walk_t *walk, const oriel_run_t *run, oriel_form_t form)
{
    oriel_action_t action = walk->transfer->action;
    uint64_t operand_bytes = oriel_operand_bytes(action, oriel_run_bytes(run));
    uint64_t result_bytes = oriel_result_bytes(action, oriel_run_bytes(run));
    if (!reserve(frag, record_bytes_of(form, operand_bytes), result_bytes)
        || !add_deliveries(frag, walk, result_bytes)) {
        return false;
    }
    oriel_record_t record = {run->address, (uint32_t) run->length, action, form};
    oriel_record_extra_t extra = {.repeat = {run->count, run->stride}};
    oriel_cursor_pack(&walk->operand, append_any(frag, record, extra, operand_bytes),
                      operand_bytes);
    frag->block_count += (uint32_t) run->count - 1;
    return true;
}

bool oriel_frag_add_run(oriel_frag_t *frag, oriel_walk_t *walk, const oriel_run_t *run)
{
    return add(frag, walk, run, run->count > 1 ? ORIEL_FORM_STRIDED : ORIEL_FORM_BLOCK);
}

bool oriel_frag_add_data(oriel_frag_t *frag, oriel_walk_t *walk, uint64_t bytes)
{
    oriel_run_t data = oriel_run_of(0, bytes);
    walk->left -= bytes;
    return add(frag, walk, &data, ORIEL_FORM_DATA);
}

void oriel_frag_deliver(const oriel_frag_t *frag, const unsigned char *results)
{
    for (uint32_t i = 0; i < frag->delivery_count; i++) {
        const oriel_run_t *run = &frag->deliveries[i].run;
        oriel_run_scatter(run, 0, results);
        results += oriel_run_bytes(run);
    }
}

void oriel_frag_deliver_some(const oriel_frag_t *frag, const unsigned char *results,
                             const unsigned char *refused, int error)
{
    uint64_t offset = 0;
    for (uint32_t i = 0; i < frag->delivery_count; i++) {
        const oriel_delivery_t *delivery = &frag->deliveries[i];
        if (refused != NULL && !(refused[delivery->record / 8] >> delivery->record % 8 & 1)) {
            oriel_run_scatter(&delivery->run, 0, results + offset);
        } else if (delivery->completion != NULL) {
            delivery->completion->error = error;
        }
        offset += oriel_run_bytes(&delivery->run);
    }
}
