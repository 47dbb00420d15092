/* The wire: active messages through the host's BTLs, with no promise of order.
 *
 * Callers hold the process lock, and so does the receiver when it is called. Nothing here waits.
 */
#ifndef ORIEL_WIRE_H
#define ORIEL_WIRE_H

#include <stdbool.h>
#include <stddef.h>

struct ompi_group_t;

typedef struct {
    struct mca_bml_base_endpoint_t *endpoint;
    size_t max_bytes; /* of a message */
    unsigned turn;
} oriel_wire_t;

/** A message being written, at `start`. Its length is final: btl/ofi and btl/uct send as much as
 *  was allocated, whatever the descriptor says later. */
typedef struct {
    unsigned char *start;
    struct mca_btl_base_descriptor_t *descriptor;
    struct mca_bml_base_btl_t *lane;
} oriel_draft_t;

/** The message lives until the receiver returns. */
typedef void oriel_receiver_t(const unsigned char *message, size_t bytes);

/** Get the BTLs ready, whichever PML runs, and receive from now on. False if that fails. */
bool oriel_wire_start(oriel_receiver_t *receiver);

/** Drop whatever comes from now on. */
void oriel_wire_stop(void);

/** False if no BTL can send to that member of the group. */
bool oriel_wire_connect(oriel_wire_t *wire, struct ompi_group_t *group, int rank);

/** Begin a message of `bytes` for the caller to write, followed by `payload`, which is not copied
 * if the BTL can help it and so must stay until the peer has it. False if the BTL has no room now.
 */
bool oriel_wire_draft(oriel_wire_t *wire, size_t bytes, const void *payload, size_t payload_bytes,
                      oriel_draft_t *draft);

/** Cannot fail: what a BTL turns down for now is kept for oriel_wire_poll. A broken one ends the
 * job. */
void oriel_wire_send(const oriel_draft_t *draft);

int oriel_wire_poll(void);

#endif /* ORIEL_WIRE_H */
