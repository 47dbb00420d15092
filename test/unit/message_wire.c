/* The real wire on a mock BTL: a message counts as sent only once it needs no further call of its
 * sender's, and the wire outlasts the progress thread. */
// sanitizers: asan
#include "ompi/mca/osc/rdma/transport/bml.h"
#include "opal/mca/common/oriel/compat/series.h"
#include "test/rig/mock_wire.h"
#include "test/rig/rig.h"

enum { PEER = 1, MESSAGE_BYTES = 1024, MOST_QUEUED = 4, POLLS = 3 };

typedef struct {
    mca_btl_base_descriptor_t super;
    mca_btl_base_segment_t segment;
    union {
        oriel_header_t header;
        unsigned char bytes[MESSAGE_BYTES];
    };
} message_t;

/* What the BTL has taken, oldest first. */
static message_t *queue[MOST_QUEUED];
static int queued;
static int send_status, refusals;
static mca_btl_base_module_recv_cb_fn_t on_receive;

static mca_btl_base_descriptor_t *btl_alloc(mca_btl_base_module_t *btl,
                                            struct mca_btl_base_endpoint_t *endpoint, uint8_t order,
                                            size_t bytes, uint32_t flags)
{
    (void) btl, (void) endpoint, (void) order;
    message_t *message = calloc(1, sizeof *message);
    CHECK(message != NULL && bytes <= MESSAGE_BYTES);
    message->segment = (mca_btl_base_segment_t){.seg_addr.pval = message->bytes, .seg_len = bytes};
    message->super.des_segments = &message->segment;
    message->super.des_segment_count = 1;
    message->super.des_flags = flags;
    return &message->super;
}

static int btl_send(mca_btl_base_module_t *btl, struct mca_btl_base_endpoint_t *endpoint,
                    mca_btl_base_descriptor_t *descriptor, mca_btl_base_tag_t tag)
{
    (void) btl, (void) endpoint, (void) tag;
    if (send_status != OPAL_SUCCESS) {
        refusals++;
        return send_status;
    }
    CHECK(queued < MOST_QUEUED);
    queue[queued++] = (message_t *) descriptor;
    return OPAL_SUCCESS;
}

static mca_btl_base_component_t component = {.btl_version.mca_component_name = "mock"};
static mca_btl_base_module_t btl = {
    .btl_component = &component, .btl_alloc = btl_alloc, .btl_send = btl_send};
static mca_bml_base_btl_t lane = {.btl = &btl};
static mca_bml_base_endpoint_t endpoint = {.btl_send = {.arr_size = 1, .bml_btls = &lane}};

static int bml_register(mca_btl_base_tag_t tag, mca_btl_base_module_recv_cb_fn_t callback,
                        void *data)
{
    (void) tag, (void) data;
    on_receive = callback;
    return OMPI_SUCCESS;
}

bool oriel_bml_start(void)
{
    mca_bml.bml_register = bml_register;
    return true;
}

mca_bml_base_endpoint_t *oriel_bml_endpoint(ompi_group_t *group, int rank)
{
    (void) group, (void) rank;
    return &endpoint;
}

bool oriel_bml_is_safe(const mca_btl_base_module_t *module, bool warns)
{
    (void) warns;
    return module == &btl;
}

void wire_reset(size_t message_bytes)
{
    CHECK(queued == 0);
    endpoint.btl_max_send_size = message_bytes;
}

/* The oldest message comes back as the peer's. */
static void pass_one(void)
{
    CHECK(queued > 0);
    message_t *message = queue[0];
    queued--;
    for (int i = 0; i < queued; i++) {
        queue[i] = queue[i + 1];
    }
    if (message->super.des_flags & MCA_BTL_DES_SEND_ALWAYS_CALLBACK) {
        message->super.des_cbfunc(&btl, NULL, &message->super, OPAL_SUCCESS);
    }
    message->header.source = PEER;
#if ORIEL_OMPI_IS_5
    on_receive(&btl, &(mca_btl_base_receive_descriptor_t){.des_segments = &message->segment,
                                                          .des_segment_count = 1});
#else
    on_receive(&btl, 0, &message->super, NULL);
#endif
    free(message);
}

static void pass_all(void)
{
    for (rig_poll(); queued > 0; rig_poll()) {
        pass_one();
    }
}

static bool is_sent;

static void note_sent(oriel_completion_t *completion)
{
    (void) completion;
    is_sent = true;
}

/* As MPI_Rput and one MPI_Test. */
static void put(uint64_t value)
{
    static oriel_completion_t completion;
    static uint64_t operand;
    oriel_transfer_t transfer;
    operand = value;
    is_sent = false;
    completion = (oriel_completion_t){.callback = note_sent};
    oriel_transfer_make_plain(&transfer, ORIEL_PUT, rig_displacement(RIG_FIRST), sizeof operand,
                              &operand, NULL);
    transfer.completion = &completion;
    CHECK(oriel_window_issue(rig_peer(PEER), &transfer) == MPI_SUCCESS);
    oriel_peer_push(rig_peer(PEER));
}

static void check_stays_unsent(void)
{
    for (int i = 0; i < POLLS; i++) {
        rig_poll();
        CHECK(!is_sent);
    }
}

static void check_arrives(uint64_t value)
{
    pass_all();
    CHECK(is_sent && oriel_peer_is_idle(rig_peer(PEER)));
    CHECK(memcmp(rig_arena + RIG_FIRST, &value, sizeof value) == 0);
}

/* A BTL that is still connecting only queues what it takes. */
static void first_contact(void)
{
    put(1);
    check_stays_unsent();
    check_arrives(1);
    put(2);
    CHECK(is_sent && queued == 1);
    check_arrives(2);
}

static void turned_down(int status, uint64_t value)
{
    send_status = status;
    refusals = 0;
    put(value);
    check_stays_unsent();
    CHECK(refusals == 1 + POLLS);
    send_status = OPAL_SUCCESS;
    check_arrives(value);
}

/* The peer takes messages in order, so a fragment must not pass a reply that was turned down. */
static void behind_held_reply(uint64_t value)
{
    put(value);
    send_status = OPAL_ERR_OUT_OF_RESOURCE;
    pass_one();
    send_status = OPAL_SUCCESS;
    put(value + 1);
    CHECK(!is_sent && queued == 0);
    check_arrives(value + 1);
}

/* A message that comes during a call of a BTL is held until the next poll, which is here the
 * progress thread's last. */
static void stop_with_message_held(uint64_t value)
{
    put(value);
    oriel_btl_call_begin();
    pass_one();
    oriel_btl_call_end();
    CHECK(queued == 0);
    rig_on_thread_stop = pass_all;
    oriel_transports_stop();
    check_arrives(value);
}

int main(void)
{
    rig_on_wait = pass_all;
    rig_open(false, MESSAGE_BYTES, 0);
    first_contact();
    behind_held_reply(10);
    turned_down(OPAL_ERR_OUT_OF_RESOURCE, 3);
    turned_down(OPAL_ERR_TEMP_OUT_OF_RESOURCE, 4);
    stop_with_message_held(5);
    rig_close();
    return 0;
}
