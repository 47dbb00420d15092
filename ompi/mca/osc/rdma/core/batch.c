#include "ompi/mca/osc/rdma/core/batch.h"

#include <stdlib.h>

#include "ompi/mca/osc/rdma/core/request.h"

enum { FIRST_DELIVERIES = 16 };

void oriel_batch_destroy(oriel_batch_t *batch)
{
    free(batch->deliveries);
}

uint64_t oriel_batch_room(const oriel_batch_t *batch, oriel_action_t action)
{
    uint64_t space = batch->capacity - batch->used;
    if (space < ORIEL_LARGEST_HEADER + 2 * ORIEL_ELEMENT_MAX_SIZE) {
        return 0;
    }
    uint64_t room = action.operation == ORIEL_NO_OP ? UINT64_MAX : space - ORIEL_LARGEST_HEADER;
    if (action.traits & ORIEL_FETCHES) {
        room = oriel_min(room, batch->result_capacity - batch->result_bytes);
    }
    return room < ORIEL_ELEMENT_MAX_SIZE ? 0 : room;
}

bool oriel_batch_grow_deliveries(oriel_batch_t *batch)
{
    uint32_t capacity =
        batch->delivery_capacity == 0 ? FIRST_DELIVERIES : 2 * batch->delivery_capacity;
    oriel_delivery_t *grown = realloc(batch->deliveries, capacity * sizeof *grown);
    if (grown != NULL) {
        batch->deliveries = grown;
        batch->delivery_capacity = capacity;
    }
    return grown != NULL;
}

static bool add_deliveries(oriel_batch_t *batch, oriel_walk_t *walk, uint64_t bytes)
{
    uint32_t count = batch->delivery_count;
    for (uint64_t left = bytes; left > 0; count++) {
        if (count == batch->delivery_capacity && !oriel_batch_grow_deliveries(batch)) {
            return false;
        }
        oriel_run_t run = oriel_cursor_next(&walk->result, left);
        batch->deliveries[count] =
            (oriel_delivery_t){run, walk->transfer->request, batch->record_count};
        left -= oriel_run_bytes(&run);
    }
    batch->delivery_count = count;
    batch->result_bytes += (uint32_t) bytes;
    return true;
}

unsigned char *oriel_batch_append_extra(oriel_batch_t *batch, oriel_record_t record,
                                        oriel_record_extra_t extra, uint64_t bytes)
{
    unsigned char *place = oriel_batch_append(batch, record, sizeof extra + bytes);
    memcpy(place, &extra, sizeof extra);
    return place + sizeof extra;
}

static bool add(oriel_batch_t *batch, oriel_walk_t *walk, const oriel_run_t *run, oriel_form_t form)
{
    oriel_action_t action = walk->transfer->action;
    uint64_t bytes = oriel_run_bytes(run);
    if (!add_deliveries(batch, walk, oriel_result_bytes(action, bytes))) {
        return false;
    }
    oriel_record_t record = {run->address, (uint32_t) run->length, action, form};
    oriel_record_extra_t extra = {.repeat = {run->count, run->stride}};
    uint64_t operand_bytes = oriel_operand_bytes(action, bytes);
    unsigned char *operand = oriel_form_has_extra(form)
                                 ? oriel_batch_append_extra(batch, record, extra, operand_bytes)
                                 : oriel_batch_append(batch, record, operand_bytes);
    oriel_cursor_pack(&walk->operand, operand, operand_bytes);
    return true;
}

bool oriel_batch_add_run(oriel_batch_t *batch, oriel_walk_t *walk, const oriel_run_t *run)
{
    return add(batch, walk, run, run->count > 1 ? ORIEL_FORM_STRIDED : ORIEL_FORM_BLOCK);
}

bool oriel_batch_add_data(oriel_batch_t *batch, oriel_walk_t *walk, uint64_t bytes)
{
    oriel_run_t data = oriel_run_of(0, bytes);
    walk->left -= bytes;
    return add(batch, walk, &data, ORIEL_FORM_DATA);
}

void oriel_batch_deliver(const oriel_batch_t *batch, const unsigned char *results)
{
    for (uint32_t i = 0; i < batch->delivery_count; i++) {
        const oriel_run_t *run = &batch->deliveries[i].run;
        oriel_run_scatter(run, 0, results);
        results += oriel_run_bytes(run);
    }
}

void oriel_batch_deliver_some(const oriel_batch_t *batch, const unsigned char *results,
                              const unsigned char *refused, int error)
{
    uint64_t offset = 0;
    for (uint32_t i = 0; i < batch->delivery_count; i++) {
        const oriel_delivery_t *delivery = &batch->deliveries[i];
        if (refused != NULL && !(refused[delivery->record / 8] >> delivery->record % 8 & 1)) {
            oriel_run_scatter(&delivery->run, 0, results + offset);
        } else if (delivery->request != NULL) {
            delivery->request->super.req_status.MPI_ERROR = error;
        }
        offset += oriel_run_bytes(&delivery->run);
    }
}
