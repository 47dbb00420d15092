#include "ompi/mca/osc/rdma/core/batch.h"

#include <stdlib.h>

enum {
    FIRST_DELIVERIES = 16,
    LARGEST_HEADER = sizeof(oriel_record_t) + sizeof(oriel_record_repeat_t)
};

void oriel_batch_destroy(oriel_batch_t *batch)
{
    free(batch->deliveries);
}

uint64_t oriel_batch_room(const oriel_batch_t *batch, oriel_action_t action)
{
    uint64_t space = batch->capacity - batch->used;
    if (space < LARGEST_HEADER + 2 * ORIEL_ELEMENT_MAX_SIZE) {
        return 0;
    }
    uint64_t room = action.operation == ORIEL_NO_OP ? UINT64_MAX : space - LARGEST_HEADER;
    if (action.traits & ORIEL_FETCHES) {
        room = oriel_min(room, batch->result_capacity - batch->result_bytes);
    }
    return room < ORIEL_ELEMENT_MAX_SIZE ? 0 : room;
}

static bool add_deliveries(oriel_batch_t *batch, oriel_walk_t *walk, uint64_t bytes)
{
    uint32_t count = batch->delivery_count;
    for (uint64_t left = bytes; left > 0; count++) {
        if (count == batch->delivery_capacity) {
            uint32_t capacity = count == 0 ? FIRST_DELIVERIES : 2 * count;
            oriel_delivery_t *grown = realloc(batch->deliveries, capacity * sizeof *grown);
            if (grown == NULL) {
                return false;
            }
            batch->deliveries = grown;
            batch->delivery_capacity = capacity;
        }
        oriel_run_t run = oriel_cursor_next(&walk->result, left);
        batch->deliveries[count] = (oriel_delivery_t){run, walk->transfer->request};
        left -= oriel_run_bytes(&run);
    }
    batch->delivery_count = count;
    batch->result_bytes += (uint32_t) bytes;
    return true;
}

bool oriel_batch_add_run(oriel_batch_t *batch, oriel_walk_t *walk, const oriel_run_t *run)
{
    oriel_action_t action = walk->transfer->action;
    uint64_t bytes = oriel_run_bytes(run);
    if ((action.traits & ORIEL_FETCHES) && !add_deliveries(batch, walk, bytes)) {
        return false;
    }
    bool strided = run->count > 1;
    oriel_record_t record = {run->address, (uint32_t) run->length, action,
                             strided ? ORIEL_FORM_STRIDED : ORIEL_FORM_BLOCK};
    oriel_record_repeat_t repeat = {run->count, run->stride};
    uint64_t repeat_bytes = strided ? sizeof repeat : 0;
    uint64_t operand_bytes = oriel_operand_bytes(action, bytes);
    unsigned char *place = oriel_batch_append(batch, record, repeat_bytes + operand_bytes);
    if (strided) {
        memcpy(place, &repeat, sizeof repeat);
    }
    oriel_cursor_pack(&walk->operand, place + repeat_bytes, operand_bytes);
    return true;
}

void oriel_batch_deliver(const oriel_batch_t *batch, const unsigned char *results)
{
    for (uint32_t i = 0; i < batch->delivery_count; i++) {
        const oriel_run_t *run = &batch->deliveries[i].run;
        oriel_run_scatter(run, 0, results);
        results += oriel_run_bytes(run);
    }
}
