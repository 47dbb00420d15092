/* The wire: active messages through Open MPI's BTLs, with no promise of order. Nothing here waits.
 */
#ifndef ORIEL_OSC_TRANSPORT_MESSAGE_WIRE_H
#define ORIEL_OSC_TRANSPORT_MESSAGE_WIRE_H

#include "ompi/mca/osc/rdma/base/compiler.h"

struct ompi_group_t;

/** The way to one peer, whose mutex guards it. */
typedef struct {
    struct mca_bml_base_endpoint_t *endpoint;
    const char *btl_name;
    size_t max_bytes;     /* of a message */
    unsigned first, turn; /* among the endpoint's BTLs */
} oriel_wire_t;

/** A message being written, at `start`. Its length is final: btl/ofi and btl/uct send as much as
 *  was allocated, whatever the descriptor says later. */
typedef struct {
    unsigned char *start;
    struct mca_btl_base_descriptor_t *descriptor;
    struct mca_bml_base_btl_t *lane;
    const struct mca_bml_base_endpoint_t *endpoint;
    bool refers_to_payload;
} oriel_draft_t;

/** Takes a message, which may be any bytes and lives until it returns. False if it cannot now: the
 *  message then comes again. No mutex is held when it is called. */
typedef bool oriel_receiver_t(const unsigned char *message, size_t bytes);

/** Get the BTLs ready, whichever PML runs, and receive from now on. False if that fails. */
bool oriel_wire_start(oriel_receiver_t *receiver);

/** Drop whatever comes from now on. */
void oriel_wire_stop(void);

/** False if no BTL can send to that member of the group. */
bool oriel_wire_connect(oriel_wire_t *wire, struct ompi_group_t *group, int rank);

/** Begin a message of `bytes` for the caller to write, followed by `payload`, which is not copied
 * if the BTL can help it and so must stay until it has been sent. False if the BTL has no room now,
 * or has not yet taken an earlier message to that process, without which this one would be of no
 * use.
 */
bool oriel_wire_draft(oriel_wire_t *wire, size_t bytes, const void *payload, size_t payload_bytes,
                      oriel_draft_t *draft);

/** Have the flag set until the BTL has sent the draft, and needs its payload no more. */
void oriel_wire_watch(oriel_draft_t *draft, atomic_bool *is_being_sent);

/** Cannot fail: what a BTL turns down for now is sent at a later poll, and is watched with
 *  `is_being_sent` unless that is NULL. A broken BTL ends the job. */
void oriel_wire_send(oriel_draft_t *draft, atomic_bool *is_being_sent);

#endif /* ORIEL_OSC_TRANSPORT_MESSAGE_WIRE_H */
