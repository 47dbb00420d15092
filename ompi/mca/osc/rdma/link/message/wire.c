#include "ompi/mca/osc/rdma/link/message/wire.h"

#include "ompi_config.h"

#include <stdlib.h>

#include "ompi/datatype/ompi_datatype.h"
#include "ompi/runtime/mpiruntime.h"

#include "ompi/mca/osc/rdma/core/error.h"
#include "ompi/mca/osc/rdma/core/progress.h"
#include "ompi/mca/osc/rdma/core/settings.h"
#include "ompi/mca/osc/rdma/core/shortage.h"
#include "ompi/mca/osc/rdma/core/stripe.h"
#include "ompi/mca/osc/rdma/link/bml.h"
#include "opal/mca/common/oriel/compat/series.h"

enum {
    TAG = MCA_BTL_TAG_OSC_RDMA,
    /* Without PRIORITY, btl/tcp leaves a send to its next poll. */
    FLAGS = MCA_BTL_DES_FLAGS_PRIORITY | MCA_BTL_DES_FLAGS_BTL_OWNERSHIP,
    /* Smaller messages keep to one connection: there they cannot overtake each other. */
    STRIPED_BYTES = 32 << 10,
};

/* A draft that a BTL turned down, or without one, a message that could not be passed on at once. */
typedef struct held {
    struct held *next;
    oriel_draft_t draft;
    size_t bytes;
    unsigned char message[];
} held_t;

static oriel_receiver_t *deliver;
/* A callback adds to these without the process lock. The newest is first: order does not matter. */
static _Atomic(held_t *) all_held;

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
    held_t *held = oriel_shortage_malloc(sizeof *held + bytes);
    *held = (held_t){0};
    return held;
}

static void hold(held_t *held)
{
    held->next = atomic_load_explicit(&all_held, memory_order_relaxed);
    while (!atomic_compare_exchange_weak_explicit(&all_held, &held->next, held,
                                                  memory_order_release, memory_order_relaxed)) {
    }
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
        memcpy(held->message + held->bytes, segment->seg_addr.pval, segment->seg_len);
        held->bytes += segment->seg_len;
    }
    BUFFER_RETURNED();
    hold(held);
}

static void receive(const mca_btl_base_segment_t *segments, size_t count)
{
    /* Beside RDMA, serving may have to wait for a stripe and poll the very BTL that is calling. */
    bool may_poll = atomic_load_explicit(&oriel_stripe_poll, memory_order_relaxed) != NULL;
    if (count != 1 || may_poll || !oriel_try_enter()) {
        hold_segments(segments, count);
        return;
    }
    if (deliver != NULL) {
        deliver(segments[0].seg_addr.pval, segments[0].seg_len);
    }
    oriel_leave();
}

ORIEL_RECEIVE_CALLBACK(on_receive, receive)

bool oriel_wire_start(oriel_receiver_t *receiver)
{
    if (deliver != NULL) {
        return true;
    }
    if (!oriel_bml_start() || mca_bml.bml_register(TAG, on_receive, NULL) != OMPI_SUCCESS) {
        return false;
    }
    deliver = receiver;
    return true;
}

void oriel_wire_stop(void)
{
    deliver = NULL;
}

bool oriel_wire_connect(oriel_wire_t *wire, ompi_group_t *group, int rank)
{
    mca_bml_base_endpoint_t *endpoint = oriel_bml_endpoint(group, rank);
    if (endpoint == NULL || endpoint->btl_send.arr_size == 0) {
        return false;
    }
    *wire = (oriel_wire_t){.endpoint = endpoint, .max_bytes = endpoint->btl_max_send_size};
    return true;
}

/* The host lists the connections by falling bandwidth. Large messages take turns on the best. */
static mca_bml_base_btl_t *choose_lane(oriel_wire_t *wire, size_t bytes)
{
    const mca_bml_base_btl_array_t *lanes = &wire->endpoint->btl_send;
    mca_bml_base_btl_t *best = lanes->bml_btls;
    if (bytes < STRIPED_BYTES) {
        return best;
    }
    if (++wire->turn >= lanes->arr_size
        || best[wire->turn].btl->btl_bandwidth != best->btl->btl_bandwidth) {
        wire->turn = 0;
    }
    return best + wire->turn;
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
    mca_bml_base_btl_t *lane = choose_lane(wire, bytes + payload_bytes);
    oriel_btl_call_begin();
    mca_btl_base_descriptor_t *descriptor =
        payload_bytes != 0 ? refer_to(lane, bytes, payload, payload_bytes) : NULL;
    if (descriptor == NULL) {
        mca_bml_base_alloc(lane, &descriptor, MCA_BTL_NO_ORDER, bytes + payload_bytes, FLAGS);
        BUFFER_TAKEN();
        if (descriptor != NULL && payload_bytes != 0) {
            memcpy((char *) descriptor->des_segments[0].seg_addr.pval + bytes, payload,
                   payload_bytes);
        }
    }
    oriel_btl_call_end();
    if (descriptor == NULL) {
        return false;
    }
    *draft = (oriel_draft_t){descriptor->des_segments[0].seg_addr.pval, descriptor, lane};
    return true;
}

static void on_sent(mca_btl_base_module_t *btl, struct mca_btl_base_endpoint_t *endpoint,
                    mca_btl_base_descriptor_t *descriptor, int status)
{
    (void) btl, (void) endpoint, (void) descriptor;
    if (status != OPAL_SUCCESS && ompi_mpi_state < OMPI_MPI_STATE_FINALIZE_STARTED) {
        oriel_abort("a BTL lost a message to another rank");
    }
}

static bool try_send(const oriel_draft_t *draft)
{
    draft->descriptor->des_cbfunc = on_sent;
    BUFFER_RETURNED();
    oriel_btl_call_begin();
    int status = mca_bml_base_send(draft->lane, draft->descriptor, TAG);
    oriel_btl_call_end();
    if (status < 0 && status != OPAL_ERR_OUT_OF_RESOURCE
        && status != OPAL_ERR_TEMP_OUT_OF_RESOURCE) {
        oriel_abort("a BTL cannot send to another rank any more");
    }
    return status >= 0;
}

void oriel_wire_send(const oriel_draft_t *draft)
{
    oriel_counters.messages_sent++;
    if (!try_send(draft)) {
        held_t *held = new_held(0);
        held->draft = *draft;
        hold(held);
    }
}

int oriel_wire_poll(void)
{
    int done = 0;
    if (atomic_load_explicit(&all_held, memory_order_relaxed) == NULL) {
        return 0;
    }
    for (held_t *rest = atomic_exchange_explicit(&all_held, NULL, memory_order_acquire);
         rest != NULL;) {
        held_t *held = rest;
        rest = held->next;
        if (held->draft.descriptor == NULL) {
            deliver(held->message, held->bytes);
        } else if (!try_send(&held->draft)) {
            hold(held);
            continue;
        }
        free(held);
        done++;
    }
    return done;
}
