#include "opal/mca/btl/verbs/device.h"

#include "opal/mca/btl/verbs/port.h"
#include "opal/mca/common/oriel/system.h"

#include <errno.h>

enum {
    /* Providers add one and round up to a power of two; mlx5 then pins 256 KiB. */
    CQ_ENTRIES = 4095,
    /* With less, the queues and the first connections would leave nothing for windows. */
    LEAST_LOCKED_BYTES = 1 << 20,
    LEAST_DEPTH = 4,
    RETRIES = 7,
    PSN_MASK = 0xffffff,
};

oriel_verbs_device_t oriel_verbs_device;

unsigned oriel_verbs_max_iovecs(void)
{
    const struct ibv_device_attr *limits = &oriel_verbs_port.limits;
    unsigned most = oriel_verbs_min(limits->max_sge, limits->max_sge_rd);
    return most > 0 ? oriel_verbs_min(most, ORIEL_VERBS_MAX_IOVECS) : 1;
}

static struct ibv_qp_init_attr reliable_qp(unsigned depth, unsigned max_inline)
{
    /* With sq_sig_all, mlx5 would deliver small gets by a processor's copy, even to a GPU. */
    return (struct ibv_qp_init_attr){.send_cq = oriel_verbs_device.cq,
                                     .recv_cq = oriel_verbs_device.cq,
                                     .cap = {.max_send_wr = depth,
                                             .max_recv_wr = 1,
                                             .max_send_sge = oriel_verbs_max_iovecs(),
                                             .max_recv_sge = 1,
                                             .max_inline_data = max_inline},
                                     .qp_type = IBV_QPT_RC};
}

/* No query tells the limit: a provider refuses more, or grants less. */
static int find_max_inline(oriel_verbs_device_t *device)
{
    for (unsigned wanted = oriel_verbs_settings.max_inline;; wanted /= 2) {
        struct ibv_qp_init_attr attributes = reliable_qp(LEAST_DEPTH, wanted);
        struct ibv_qp *qp = ibv_create_qp(device->pd, &attributes);
        if (qp != NULL) {
            device->max_inline = oriel_verbs_min(wanted, attributes.cap.max_inline_data);
            return ibv_destroy_qp(qp);
        }
        if (wanted == 0) {
            return errno;
        }
    }
}

static int open_queues(oriel_verbs_device_t *device)
{
    struct ibv_context *context = device->context;
    device->cq_entries = oriel_verbs_min(CQ_ENTRIES, oriel_verbs_port.limits.max_cqe);
    device->pd = ibv_alloc_pd(context);
    device->arrivals = device->pd != NULL ? ibv_create_comp_channel(context) : NULL;
    if (device->arrivals == NULL) {
        return errno;
    }
    device->cq = ibv_create_cq(context, (int) device->cq_entries, NULL, NULL, 0);
    device->sent = device->cq != NULL ? ibv_create_cq(context, 1, NULL, NULL, 0) : NULL;
    if (device->sent == NULL) {
        return errno;
    }
    device->received =
        ibv_create_cq(context, ORIEL_VERBS_DATAGRAM_SLOTS - 1, NULL, device->arrivals, 0);
    return device->received != NULL ? find_max_inline(device) : errno;
}

static int open_listener(oriel_verbs_device_t *device)
{
    struct ibv_qp_init_attr shape = {.send_cq = device->sent,
                                     .recv_cq = device->received,
                                     .cap = {.max_send_wr = 1,
                                             .max_recv_wr = ORIEL_VERBS_DATAGRAM_SLOTS - 1,
                                             .max_send_sge = 1,
                                             .max_recv_sge = 1},
                                     .qp_type = IBV_QPT_UD,
                                     .sq_sig_all = 1};
    device->listener = ibv_create_qp(device->pd, &shape);
    if (device->listener == NULL) {
        return errno;
    }
    struct ibv_qp_attr state = {.qp_state = IBV_QPS_INIT,
                                .qkey = ORIEL_VERBS_QKEY,
                                .pkey_index = (uint16_t) oriel_verbs_settings.pkey_index,
                                .port_num = oriel_verbs_port.number};
    int error = ibv_modify_qp(device->listener, &state,
                              IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
    state.qp_state = IBV_QPS_RTR;
    error = error != 0 ? error : ibv_modify_qp(device->listener, &state, IBV_QP_STATE);
    state.qp_state = IBV_QPS_RTS;
    return error != 0 ? error
                      : ibv_modify_qp(device->listener, &state, IBV_QP_STATE | IBV_QP_SQ_PSN);
}

static int open_cache(oriel_verbs_device_t *device)
{
    return oriel_verbs_registration_start(device->pd, device->listener->qp_num);
}

static int open_buffers(oriel_verbs_device_t *device)
{
    int error =
        oriel_verbs_buffer_create(&device->sink, oriel_page_size(), MCA_BTL_REG_FLAG_REMOTE_WRITE);
    size_t size = (size_t) ORIEL_VERBS_DATAGRAM_SLOTS * ORIEL_VERBS_SLOT_BYTES;
    return error != 0
               ? error
               : oriel_verbs_buffer_create(&device->slots, size, MCA_BTL_REG_FLAG_LOCAL_WRITE);
}

static int open_context(oriel_verbs_device_t *device)
{
    if (oriel_pinned_bytes() + LEAST_LOCKED_BYTES > oriel_pin_limit()) {
        return ENOMEM;
    }
    device->context = oriel_verbs_open_port();
    return device->context != NULL ? 0 : errno;
}

int oriel_verbs_device_open(const char **step)
{
    static const struct {
        int (*take)(oriel_verbs_device_t *device);
        const char *name;
    } steps[] = {
        {open_context, "open the device"},
        {open_queues, "create its queues"},
        {open_listener, "create a datagram queue pair"},
        {open_cache, "create a registration cache"},
        {open_buffers, "register its buffers"},
    };
    int error = 0;
    for (size_t i = 0; error == 0 && i < sizeof steps / sizeof *steps; i++) {
        *step = steps[i].name;
        error = steps[i].take(&oriel_verbs_device);
    }
    return error;
}

/* Where a window was never freed the domain stays busy, and closing the context releases all. */
void oriel_verbs_device_close(void)
{
    oriel_verbs_device_t *device = &oriel_verbs_device;
    if (device->listener != NULL) {
        ibv_destroy_qp(device->listener);
    }
    oriel_verbs_buffer_destroy(&device->slots);
    oriel_verbs_buffer_destroy(&device->sink);
    oriel_verbs_registration_stop();
    struct ibv_cq *queues[] = {device->received, device->sent, device->cq};
    for (size_t i = 0; i < sizeof queues / sizeof(struct ibv_cq *); i++) {
        if (queues[i] != NULL) {
            ibv_destroy_cq(queues[i]);
        }
    }
    if (device->arrivals != NULL) {
        ibv_destroy_comp_channel(device->arrivals);
    }
    if (device->pd != NULL) {
        ibv_dealloc_pd(device->pd);
    }
    if (device->context != NULL) {
        ibv_close_device(device->context);
    }
    *device = (oriel_verbs_device_t){0};
}

static struct ibv_qp *create_within_limits(unsigned *depth, void *owner)
{
    *depth = oriel_verbs_min(*depth > LEAST_DEPTH ? *depth : LEAST_DEPTH,
                             oriel_verbs_port.limits.max_qp_wr);
    for (;;) {
        struct ibv_qp_init_attr shape = reliable_qp(*depth, oriel_verbs_device.max_inline);
        shape.qp_context = owner;
        struct ibv_qp *qp = ibv_create_qp(oriel_verbs_device.pd, &shape);
        int error = errno;
        if (qp != NULL) {
            return qp;
        }
        if (error == ENOMEM && oriel_verbs_evict()) {
            continue;
        }
        /* Also on EINVAL: max_qp_wr holds only for the smallest requests. */
        if (*depth / 2 < LEAST_DEPTH) {
            errno = error;
            return NULL;
        }
        *depth /= 2;
    }
}

struct ibv_qp *oriel_verbs_create_qp(unsigned *depth, void *owner)
{
    struct ibv_qp *qp = create_within_limits(depth, owner);
    if (qp == NULL) {
        return NULL;
    }
    struct ibv_qp_attr state = {.qp_state = IBV_QPS_INIT,
                                .qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE
                                                   | IBV_ACCESS_REMOTE_ATOMIC,
                                .pkey_index = (uint16_t) oriel_verbs_settings.pkey_index,
                                .port_num = oriel_verbs_port.number};
    int error = ibv_modify_qp(qp, &state,
                              IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
    if (error != 0) {
        ibv_destroy_qp(qp);
        errno = error;
        return NULL;
    }
    return qp;
}

/* Each side's first packet number comes from its cookie, so stray packets of an earlier job with
 * the same queue pair numbers are not taken. */
int oriel_verbs_bind_qp(struct ibv_qp *qp, const oriel_verbs_address_t *peer, uint32_t peer_qp)
{
    const oriel_verbs_port_t *port = &oriel_verbs_port;
    struct ibv_qp_attr state = {
        .qp_state = IBV_QPS_RTR,
        .ah_attr = oriel_verbs_path_to(peer),
        .path_mtu = (enum ibv_mtu) oriel_verbs_min(port->address.mtu, peer->mtu),
        .dest_qp_num = peer_qp,
        .rq_psn = peer->cookie & PSN_MASK,
        .sq_psn = port->address.cookie & PSN_MASK,
        .max_dest_rd_atomic = port->address.max_fetches,
        .max_rd_atomic =
            (uint8_t) oriel_verbs_min(port->limits.max_qp_init_rd_atom, peer->max_fetches),
        .timeout = (uint8_t) oriel_verbs_settings.timeout,
        .retry_cnt = RETRIES};
    int error = 0;
    if (qp->state == IBV_QPS_INIT) {
        error =
            ibv_modify_qp(qp, &state,
                          IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN
                              | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    }
    if (qp->state == IBV_QPS_RTR) {
        state.qp_state = IBV_QPS_RTS;
        error = ibv_modify_qp(qp, &state,
                              IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC
                                  | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY);
    }
    return error;
}
