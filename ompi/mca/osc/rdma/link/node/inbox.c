#include "ompi/mca/osc/rdma/link/node/inbox.h"

#include <stdlib.h>

#include "ompi/mca/osc/rdma/core/apply.h"
#include "ompi/mca/osc/rdma/core/gpu/apply.h"
#include "ompi/mca/osc/rdma/core/settings.h"
#include "ompi/mca/osc/rdma/core/shortage.h"
#include "ompi/mca/osc/rdma/core/unattached.h"
#include "ompi/mca/osc/rdma/link/node/channel.h"
#include "ompi/mca/osc/rdma/link/node/cma.h"
#include "ompi/mca/osc/rdma/link/node/resume.h"

typedef struct {
    oriel_channel_t *channel;
    oriel_proc_t *origin;
    uint64_t foretold;
} caller_t;

static oriel_proc_t *self;
static _Atomic uint64_t *doorbell;
static uint64_t unanswered;  /* the part of the stack that has been taken but not adopted */
static uint64_t short_since; /* of what its adoption needs */
static caller_t *callers;
static size_t caller_count;

void oriel_inbox_open(oriel_proc_t *own_peer)
{
    self = own_peer;
    doorbell = oriel_proc_doorbell(self);
}

/* Where CMA works, origins carry out their batches themselves. */
static void endure_shortage(const oriel_proc_t *origin)
{
    if (!(oriel_settings.cma && oriel_cma_reaches(origin))) {
        oriel_shortage_endure(&short_since,
                              "a neighbor's operations cannot be mapped (see ulimit -v and -n)");
    }
}

static bool adopt(caller_t caller)
{
    if (atomic_load_explicit(&caller.channel->is_adopted, memory_order_relaxed)) {
        return true;
    }
    caller_t *grown = realloc(callers, (caller_count + 1) * sizeof caller);
    if (grown == NULL) {
        return false;
    }
    short_since = 0;
    atomic_store_explicit(&caller.channel->target_has_cma,
                          oriel_settings.cma && oriel_cma_reaches(caller.origin),
                          memory_order_relaxed);
    atomic_store_explicit(&caller.channel->is_adopted, true, memory_order_relaxed);
    callers = grown;
    callers[caller_count++] = caller;
    return true;
}

/* Returns what is left to try again, for want of memory or a mapping. */
static uint64_t adopt_stack(uint64_t call)
{
    while (call != 0) {
        caller_t caller = {.origin = oriel_proc_with_number(oriel_call_origin(call))};
        if (caller.origin != NULL) {
            caller.channel =
                oriel_proc_at(caller.origin, oriel_call_channel(call), sizeof *caller.channel);
        }
        if (caller.channel == NULL || !adopt(caller)) {
            if (caller.origin == NULL || oriel_proc_has_gone(caller.origin)) {
                return 0;
            }
            endure_shortage(caller.origin);
            break;
        }
        call = call & ORIEL_CALL_ALONE ? 0 : caller.channel->announced_before;
    }
    return call;
}

/* One stack is kept for the next poll, so that a passing shortage needs no help from its origins.
 * Those of any other call again. */
static ORIEL_NOINLINE void adopt_channels(void)
{
    unanswered = adopt_stack(unanswered);
    uint64_t rest = adopt_stack(atomic_exchange_explicit(doorbell, 0, memory_order_acquire));
    unanswered = unanswered != 0 ? unanswered : rest;
}

static ORIEL_NOINLINE oriel_service_t follow_reference(const caller_t *caller, oriel_item_t item)
{
    oriel_run_t at_origin = oriel_run_of(item.extra.reference.address, item.extra.reference.length);
    unsigned char *here = oriel_pointer(item.run.address);
    oriel_cma_begin(caller->origin, NULL);
    oriel_cma_add(item.action.traits & ORIEL_FETCHES ? ORIEL_PUT : ORIEL_GET, &at_origin, here,
                  here);
    oriel_cma_status_t status = oriel_cma_end();
    if (status == ORIEL_CMA_DENIED) {
        atomic_store_explicit(&caller->channel->target_has_cma, 0, memory_order_relaxed);
    }
    return status == ORIEL_CMA_DONE ? ORIEL_SERVED : ORIEL_HANDED_BACK;
}

/* Most records move or reduce one word, and the general reader would take longer than the work. */
ORIEL_INLINE void execute_leading_words(oriel_reader_t *reader, oriel_applier_t *applier)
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

ORIEL_INLINE oriel_service_t execute(const caller_t *caller, oriel_reader_t reader,
                                     oriel_control_t *control)
{
    oriel_service_t service = ORIEL_SERVED;
    oriel_applier_t applier = {.control = control};
    oriel_item_t item = {0};
    if (!oriel_settings.check_memory) {
        execute_leading_words(&reader, &applier);
    }
    while (oriel_reader_next(&reader, &item)) {
        if (item.form == ORIEL_FORM_SIGNAL) {
            oriel_applier_rest(&applier);
            oriel_control_signal(control, item.run.length, (uint32_t) item.run.address);
        } else if (item.form == ORIEL_FORM_REFERENCE) {
            service = follow_reference(caller, item);
        } else if (ORIEL_UNLIKELY(item.action.traits & ORIEL_ON_GPU)) {
            if (!oriel_gpu_apply(&applier, item.action, &item.run, item.operand, item.result)) {
                service = ORIEL_SERVED_GPU_FAILED;
            }
        } else if (ORIEL_UNLIKELY(oriel_action_is_suspect(item.action))
                   && !oriel_run_is_usable(item.run, item.action)) {
            service = ORIEL_SERVED_BAD_ADDRESS;
        } else {
            oriel_apply(&applier, item.action, &item.run, 0, item.operand, item.result);
        }
    }
    oriel_applier_rest(&applier);
    return service;
}

/* The origin has left the results of its part where the whole batch's belong. */
static ORIEL_NOINLINE oriel_service_t execute_rest(const caller_t *caller, oriel_reader_t reader,
                                                   oriel_control_t *control,
                                                   const oriel_ring_slot_t *reply)
{
    if (oriel_batch_rides_in_slot(reader.record_bytes, reader.result_bytes)) {
        memcpy(reader.results, reply->payload, reader.result_bytes);
    }
    bool is_sound = oriel_resume(&reader, control, caller->channel->applied);
    caller->channel->applied = 0;
    oriel_service_t service = execute(caller, reader, control);
    return is_sound ? service : ORIEL_SERVED_BAD_ADDRESS;
}

static void serve(const caller_t *caller, uint64_t number)
{
    oriel_ring_t *ring = &caller->channel->ring;
    const oriel_ring_slot_t *request = oriel_ring_request(ring, number);
    oriel_ring_slot_t *reply = oriel_ring_reply(ring, number);
    /* The origin polls the reply's line, so it is written once, at the end. */
    unsigned char results[ORIEL_RING_PAYLOAD];
    oriel_posting_t posting;
    memcpy(&posting, request->payload, sizeof posting);
    oriel_reader_t reader = {posting.records, request->note & UINT16_MAX, results,
                             request->note >> 16};
    bool in_slot = oriel_batch_rides_in_slot(reader.record_bytes, reader.result_bytes);
    oriel_service_t service = ORIEL_NOT_SERVED;
    unsigned char *parcel =
        in_slot ? NULL : oriel_proc_at(caller->origin, posting.parcel, ORIEL_PARCEL_BYTES);
    if (parcel != NULL) {
        for (size_t at = 0; at < oriel_min(reader.record_bytes, ORIEL_PARCEL_HEAD);
             at += ORIEL_CACHE_LINE) {
            __builtin_prefetch(parcel + at);
        }
        reader.records = parcel;
        reader.results = parcel + ORIEL_PARCEL_RECORDS;
    }
    if (in_slot || parcel != NULL) {
        oriel_control_t *control = oriel_proc_at(self, posting.control, sizeof *control);
        service = ORIEL_LIKELY(caller->channel->applied == 0)
                      ? execute(caller, reader, control)
                      : execute_rest(caller, reader, control, reply);
    } else {
        caller->channel->applied = 0;
    }
    if (in_slot && reader.result_bytes != 0) {
        oriel_copy(reply->payload, results, reader.result_bytes);
    }
    reply->note = service;
    oriel_ring_finish(ring, number);
}

bool oriel_inbox_forget(const oriel_proc_t *origin)
{
    /* Its channel may lie in the stack, and link to others. */
    if (doorbell != NULL) {
        adopt_channels();
    }
    for (size_t i = 0; unanswered == 0 && i < caller_count; i++) {
        if (callers[i].origin == origin) {
            callers[i] = callers[--caller_count];
        }
    }
    return unanswered == 0;
}

int oriel_inbox_poll(void)
{
    int served = 0;
    if (ORIEL_UNLIKELY(atomic_load_explicit(doorbell, memory_order_relaxed) | unanswered)) {
        adopt_channels();
    }
    for (size_t i = 0; i < caller_count; i++) {
        oriel_channel_t *channel = callers[i].channel;
        uint64_t number = 0;
        if (ORIEL_UNLIKELY(atomic_load_explicit(&channel->away, memory_order_relaxed))) {
            atomic_store_explicit(&channel->away, 0, memory_order_relaxed);
        }
        uint64_t foretold = atomic_load_explicit(&channel->foretold, memory_order_relaxed);
        if (ORIEL_UNLIKELY(foretold != callers[i].foretold)) {
            callers[i].foretold = foretold;
            __builtin_prefetch(oriel_pointer(foretold));
        }
        /* One at a time: looking at the next slot now would only delay the caller's return. */
        if (oriel_ring_claim(&channel->ring, &number)) {
            serve(&callers[i], number);
            served++;
        }
    }
    return served;
}
