/* Batches: operations on one target, packed as records, with a private list of where results go.
 *
 * A batch copies its operands and keeps no datatype, so the user may reuse both at once.
 */
#ifndef ORIEL_BATCH_H
#define ORIEL_BATCH_H

#include "ompi/mca/osc/rdma/core/record.h"
#include "ompi/mca/osc/rdma/core/transfer.h"

typedef struct {
    oriel_run_t run;
    struct oriel_request *request;
    uint32_t record; /* its number in the batch */
} oriel_delivery_t;

/** The owner sets `records` and both capacities, multiples of 8, and zeroes the rest. */
typedef struct {
    unsigned char *records;
    uint32_t capacity, used;
    uint32_t result_capacity, result_bytes;
    uint32_t record_count;
    uint32_t delivery_capacity, delivery_count;
    oriel_delivery_t *deliveries;
} oriel_batch_t;

ORIEL_INLINE void oriel_batch_clear(oriel_batch_t *batch)
{
    batch->used = batch->result_bytes = batch->record_count = batch->delivery_count = 0;
}

void oriel_batch_destroy(oriel_batch_t *batch);

/** Append a header and make room for `bytes` behind it, which the caller knows to fit. */
ORIEL_INLINE unsigned char *oriel_batch_append(oriel_batch_t *batch, oriel_record_t record,
                                               uint64_t bytes)
{
    unsigned char *place = batch->records + batch->used;
    /* Field by field: a wide load of what narrow stores have just built would stall. */
    oriel_record_t *header = (oriel_record_t *) place;
    header->address = record.address;
    header->length = record.length;
    header->action = record.action;
    header->form = record.form;
    batch->used += (uint32_t) (sizeof record + oriel_record_padded(bytes));
    batch->record_count++;
    return place + sizeof record;
}

/** Likewise, for a form that has an extra. */
unsigned char *oriel_batch_append_extra(oriel_batch_t *batch, oriel_record_t record,
                                        oriel_record_extra_t extra, uint64_t bytes);

enum { ORIEL_LARGEST_HEADER = sizeof(oriel_record_t) + sizeof(oriel_record_extra_t) };

/** Make the list of deliveries longer. False if memory runs out. */
bool oriel_batch_grow_deliveries(oriel_batch_t *batch);

/** Add a plain transfer as one record. False if it does not fit, or memory runs out. */
ORIEL_INLINE bool oriel_batch_add_plain(oriel_batch_t *batch, const oriel_transfer_t *transfer)
{
    uint64_t operand_bytes = oriel_operand_bytes(transfer->action, transfer->bytes);
    if (sizeof(oriel_record_t) + operand_bytes > batch->capacity - batch->used) {
        return false;
    }
    if (transfer->action.traits & ORIEL_FETCHES) {
        if (transfer->bytes > batch->result_capacity - batch->result_bytes
            || (batch->delivery_count == batch->delivery_capacity
                && !oriel_batch_grow_deliveries(batch))) {
            return false;
        }
        batch->deliveries[batch->delivery_count++] =
            (oriel_delivery_t){oriel_run_of(transfer->result.address, transfer->bytes),
                               transfer->request, batch->record_count};
        batch->result_bytes += (uint32_t) transfer->bytes;
    }
    oriel_record_t record = {transfer->target.address, (uint32_t) transfer->bytes, transfer->action,
                             ORIEL_FORM_BLOCK};
    unsigned char *operand = oriel_batch_append(batch, record, operand_bytes);
    if (operand_bytes != 0) {
        oriel_copy(operand, oriel_pointer(transfer->operand.address), operand_bytes);
    }
    return true;
}

/** How many bytes of the target's one more record of this action can cover: 0, or an element or
 * more. */
uint64_t oriel_batch_room(const oriel_batch_t *batch, oriel_action_t action);

/** Add a run just taken from `walk`, which fits in the room. False if memory runs out. */
bool oriel_batch_add_run(oriel_batch_t *batch, oriel_walk_t *walk, const oriel_run_t *run);

/** Add `bytes` of a walk whose target side is open at the target. False if memory runs out. */
bool oriel_batch_add_data(oriel_batch_t *batch, oriel_walk_t *walk, uint64_t bytes);

/** Copy the batch's results to the buffers that asked for them. */
void oriel_batch_deliver(const oriel_batch_t *batch, const unsigned char *results);

/** Likewise, but for the records that have a bit in `refused`, or for all if that is NULL, give
 *  `error` to the request instead. */
void oriel_batch_deliver_some(const oriel_batch_t *batch, const unsigned char *results,
                              const unsigned char *refused, int error);

#endif /* ORIEL_BATCH_H */
