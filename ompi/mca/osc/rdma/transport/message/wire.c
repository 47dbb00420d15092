#include "ompi/mca/osc/rdma/transport/message/wire.h"

#include "ompi_config.h"

#include <stdlib.h>

#include "ompi/datatype/ompi_datatype.h"
#include "ompi/runtime/mpiruntime.h"

#include "ompi/mca/osc/rdma/base/error.h"
#include "ompi/mca/osc/rdma/base/progress.h"
#include "ompi/mca/osc/rdma/datatype/copy.h"
#include "ompi/mca/osc/rdma/sync/stripe.h"
#include "ompi/mca/osc/rdma/transport/bml.h"
#include "opal/mca/common/oriel/compat/btl.h"
#include "opal/mca/common/oriel/compat/series.h"

enum {
    TAG = MCA_BTL_TAG_OSC_RDMA,
    /* Without PRIORITY, btl/tcp leaves a send to its next poll. */
    FLAGS = MCA_BTL_DES_FLAGS_PRIORITY | MCA_BTL_DES_FLAGS_BTL_OWNERSHIP,
    /* Smaller messages keep to one connection: there they cannot overtake each other. */
    STRIPED_BYTES = 32 << 10,
};

/* A draft that a BTL turned down, or without one, a message that could not be passed on at once. */
typedef struct {
    oriel_stack_item_t super;
    oriel_draft_t draft;
    size_t bytes;
    unsigned char message[];
} held_t;

static _Atomic(oriel_receiver_t *) deliver;
static oriel_stack_t all_held;

/* How many drafts are held for the endpoint, and for those that share its hash. */
static _Atomic unsigned *held_drafts(const mca_bml_base_endpoint_t *endpoint)
{
    static _Atomic unsigned counts[251];
    return &counts[oriel_address(endpoint) % (sizeof counts / sizeof *counts)];
}

/* A BTL reuses its buffers for sends and receives, in an order that TSan cannot see. */
#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#define BUFFER_TAKEN() __tsan_acquire(&deliver)
#define BUFFER_RETURNED() __tsan_release(&deliver)
#else
#define BUFFER_TAKEN()
#define BUFFER_RETURNED()
#endif

static held_t *new_held(size_t bytes)
{
    held_t *held = oriel_must_malloc(sizeof *held + bytes);
    *held = (held_t){0};
    return held;
}

static void hold_segments(const mca_btl_base_segment_t *segments, size_t count)
{
    size_t bytes = 0;
    BUFFER_TAKEN();
    for (size_t i = 0; i < count; i++) {
        bytes += segments[i].seg_len;
    }
    held_t *held = new_held(bytes);
    for (size_t i = 0; i < count; i++) {
        const mca_btl_base_segment_t *segment = &segments[i];
        oriel_copy(held->message + held->bytes, segment->seg_addr.pval, segment->seg_len);
        held->bytes += segment->seg_len;
    }
    BUFFER_RETURNED();
    oriel_stack_push(&all_held, &held->super);
}

static void receive(const mca_btl_base_segment_t *segments, size_t count)
{
    /* Beside RDMA, serving may have to wait for a stripe and poll the very BTL that is calling. */
    bool may_poll = atomic_load_explicit(&oriel_stripe_poll, memory_order_relaxed) != NULL;
    oriel_receiver_t *receiver = ORIEL_LOAD(deliver);
    if (receiver != NULL
        && (count != 1 || may_poll || oriel_context()->btl_depth != 0
            || !receiver(segments[0].seg_addr.pval, segments[0].seg_len))) {
        hold_segments(segments, count);
    }
}

ORIEL_RECEIVE_CALLBACK(on_receive, receive)

bool oriel_wire_connect(oriel_wire_t *wire, ompi_group_t *group, int rank)
{
    mca_bml_base_endpoint_t *endpoint = oriel_bml_endpoint(group, rank);
    for (unsigned i = 0; endpoint != NULL && i < endpoint->btl_send.arr_size; i++) {
        const mca_btl_base_module_t *btl = endpoint->btl_send.bml_btls[i].btl;
        if (oriel_bml_is_safe(btl, true)) {
            *wire = (oriel_wire_t){endpoint, btl->btl_component->btl_version.mca_component_name,
                                   endpoint->btl_max_send_size, i, i};
            return true;
        }
    }
    return false;
}

/* Open MPI lists the connections by falling bandwidth. Large messages take turns on the best. */
static mca_bml_base_btl_t *choose_lane(oriel_wire_t *wire, size_t bytes)
{
    mca_bml_base_btl_t *lanes = wire->endpoint->btl_send.bml_btls;
    const mca_btl_base_module_t *best = lanes[wire->first].btl;
    if (bytes < STRIPED_BYTES) {
        return &lanes[wire->first];
    }
    if (++wire->turn >= wire->endpoint->btl_send.arr_size
        || lanes[wire->turn].btl->btl_bandwidth != best->btl_bandwidth
        || lanes[wire->turn].btl->btl_component != best->btl_component) {
        wire->turn = wire->first;
    }
    return &lanes[wire->turn];
}

static mca_btl_base_descriptor_t *refer_to(mca_bml_base_btl_t *lane, size_t bytes,
                                           const void *payload, size_t payload_bytes)
{
    mca_btl_base_descriptor_t *descriptor = NULL;
    size_t taken = payload_bytes;
    opal_convertor_t convertor;
    OBJ_CONSTRUCT(&convertor, opal_convertor_t);
    opal_convertor_copy_and_prepare_for_send(ompi_mpi_local_convertor, &ompi_mpi_byte.dt.super,
                                             payload_bytes, payload, 0, &convertor);
    mca_bml_base_prepare_src(lane, &convertor, MCA_BTL_NO_ORDER, bytes, &taken, FLAGS, &descriptor);
    OBJ_DESTRUCT(&convertor);
    BUFFER_TAKEN();
    if (descriptor != NULL && taken != payload_bytes) {
        mca_bml_base_free(lane, descriptor);
        return NULL;
    }
    return descriptor;
}

bool oriel_wire_draft(oriel_wire_t *wire, size_t bytes, const void *payload, size_t payload_bytes,
                      oriel_draft_t *draft)
{
    if (ORIEL_LOAD(*held_drafts(wire->endpoint)) != 0) {
        return false;
    }
    mca_bml_base_btl_t *lane = choose_lane(wire, bytes + payload_bytes);
    oriel_btl_call_begin();
    mca_btl_base_descriptor_t *descriptor =
        payload_bytes != 0 ? refer_to(lane, bytes, payload, payload_bytes) : NULL;
    if (descriptor == NULL) {
        mca_bml_base_alloc(lane, &descriptor, MCA_BTL_NO_ORDER, bytes + payload_bytes, FLAGS);
        BUFFER_TAKEN();
        if (descriptor != NULL && payload_bytes != 0) {
            oriel_copy((char *) descriptor->des_segments[0].seg_addr.pval + bytes, payload,
                       payload_bytes);
        }
    }
    oriel_btl_call_end();
    if (descriptor == NULL) {
        return false;
    }
    /* A BTL that does not copy it makes the payload a segment of its own. */
    *draft = (oriel_draft_t){descriptor->des_segments[0].seg_addr.pval, descriptor, lane,
                             wire->endpoint, descriptor->des_segment_count > 1};
    descriptor->des_cbdata = NULL;
    return true;
}

void oriel_wire_watch(oriel_draft_t *draft, atomic_bool *is_being_sent)
{
    ORIEL_STORE(*is_being_sent, true);
    draft->descriptor->des_cbdata = is_being_sent;
    draft->descriptor->des_flags |= MCA_BTL_DES_SEND_ALWAYS_CALLBACK;
}

static void on_sent(mca_btl_base_module_t *btl, struct mca_btl_base_endpoint_t *endpoint,
                    mca_btl_base_descriptor_t *descriptor, int status)
{
    (void) endpoint;
    if (status != OPAL_SUCCESS && oriel_btl_status_is_valid(btl)
        && ompi_mpi_state < OMPI_MPI_STATE_FINALIZE_STARTED) {
        oriel_abort("a BTL lost a message to another rank");
    }
    BUFFER_TAKEN();
    if (descriptor->des_cbdata != NULL && ORIEL_LOAD(deliver) != NULL) {
        ORIEL_STORE(*(atomic_bool *) descriptor->des_cbdata, false);
    }
    BUFFER_RETURNED();
}

static bool try_send(const oriel_draft_t *draft)
{
    mca_btl_base_module_t *btl = draft->lane->btl;
    draft->descriptor->des_cbfunc = on_sent;
    BUFFER_RETURNED();
    oriel_btl_call_begin();
    int status = btl->btl_send(btl, draft->lane->btl_endpoint, draft->descriptor, TAG);
    oriel_btl_call_end();
    if (status == OPAL_ERR_RESOURCE_BUSY) { /* the BTL has queued it */
        return true;
    }
    if (status < 0 && status != OPAL_ERR_OUT_OF_RESOURCE
        && status != OPAL_ERR_TEMP_OUT_OF_RESOURCE) {
        oriel_abort("a BTL cannot send to another rank any more");
    }
    return status >= 0;
}

void oriel_wire_send(oriel_draft_t *draft, atomic_bool *is_being_sent)
{
    if (!try_send(draft)) {
        if (is_being_sent != NULL) {
            oriel_wire_watch(draft, is_being_sent);
        }
        held_t *held = new_held(0);
        held->draft = *draft;
        ++*held_drafts(draft->endpoint);
        oriel_stack_push(&all_held, &held->super);
    }
}

static int poll_held(void)
{
    oriel_receiver_t *receiver = ORIEL_LOAD(deliver);
    oriel_stack_item_t *oldest = NULL;
    int done = 0;
    for (oriel_stack_item_t *item = oriel_stack_take(&all_held), *next; item != NULL; item = next) {
        next = item->next;
        item->next = oldest;
        oldest = item;
    }
    for (held_t *held = (held_t *) oldest, *next; held != NULL; held = next) {
        next = (held_t *) held->super.next;
        if (held->draft.descriptor != NULL ? try_send(&held->draft)
                                           : receiver(held->message, held->bytes)) {
            *held_drafts(held->draft.endpoint) -= held->draft.descriptor != NULL;
            free(held);
            done++;
        } else {
            oriel_stack_push(&all_held, &held->super);
        }
    }
    return done;
}

bool oriel_wire_start(oriel_receiver_t *receiver)
{
    if (deliver == NULL
        && (!oriel_bml_start() || mca_bml.bml_register(TAG, on_receive, NULL) != OMPI_SUCCESS)) {
        return false;
    }
    deliver = receiver;
    oriel_progress_add(poll_held);
    return true;
}

void oriel_wire_stop(void)
{
    deliver = NULL;
}
