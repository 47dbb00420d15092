/* The open device: what all connections share, and the datagram queue pair that sets them up.
 * Its buffers pin 68 KiB. An adapter pins its queues too: about 300 KiB, by mlx5's source. */
#ifndef ORIEL_VERBS_DEVICE_H
#define ORIEL_VERBS_DEVICE_H

#include "opal/mca/btl/verbs/registration.h"

enum {
    ORIEL_VERBS_DATAGRAM_SLOTS = 256, /* the last is for sending */
    ORIEL_VERBS_SLOT_BYTES = 256,
    ORIEL_VERBS_QKEY = 0x4f52494c,
};

/** Constant between open and close. */
typedef struct {
    struct ibv_context *context;
    struct ibv_pd *pd;
    struct ibv_cq *cq; /* of all connections */
    unsigned cq_entries, max_inline;
    /* Takes what nobody reads: the results of atomics that fetch nothing, and peers' puts that are
     * there only to be signaled. */
    oriel_verbs_buffer_t sink;

    struct ibv_qp *listener;
    struct ibv_cq *sent, *received;
    struct ibv_comp_channel *arrivals; /* the events of `received` */
    oriel_verbs_buffer_t slots;
} oriel_verbs_device_t;

extern oriel_verbs_device_t oriel_verbs_device;

/** Returns 0, or an errno with what failed in *step; it must be closed either way. */
int oriel_verbs_device_open(const char **step);
void oriel_verbs_device_close(void);

unsigned oriel_verbs_max_iovecs(void);

/** A reliable queue pair in its initial state, with room for *depth requests. Where locked memory
 *  is short it evicts registrations, and then lowers *depth. NULL and errno on failure. */
struct ibv_qp *oriel_verbs_create_qp(unsigned *depth, void *owner);

/** Bind it to the peer's and make it ready to send. Returns 0 or an errno, and may be repeated. */
int oriel_verbs_bind_qp(struct ibv_qp *qp, const oriel_verbs_address_t *peer, uint32_t peer_qp);

#endif /* ORIEL_VERBS_DEVICE_H */
