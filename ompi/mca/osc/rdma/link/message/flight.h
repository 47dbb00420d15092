/* Flights: an origin's batches for one remote, from the first record to the reply.
 *
 * They queue from `oldest` to `newest`; those from `unsent` on have not left. Only the newest may
 * be open for more. It leaves when it is full, when something waits for it, or at the next poll.
 * Callers hold the process lock.
 */
#ifndef ORIEL_FLIGHT_H
#define ORIEL_FLIGHT_H

#include "ompi/mca/osc/rdma/core/batch.h"
#include "ompi/mca/osc/rdma/link/message/remote.h"

typedef struct oriel_flight {
    struct oriel_flight *next;
    oriel_batch_t batch; /* its capacity is what the wire takes or, if less, what is allocated */
    uint32_t allocated;
    uint32_t sequence;
    uint32_t posts;
    uint8_t flags;
    uint8_t signal;
    bool is_reserve;     /* see oriel_remote_t */
    const void *payload; /* the last record's operand, if that stays in the user's buffer */
    size_t payload_bytes;
} oriel_flight_t;

/** The most bytes of records, or of results, in one flight. */
uint32_t oriel_flight_limit(const oriel_remote_t *remote);

/** The open flight, with room for that many more bytes of records and of results, each within the
 *  limit. Waits for a credit. NULL if memory runs out, but never for 0 bytes of records. */
oriel_flight_t *oriel_flight_with_room(oriel_remote_t *remote, uint64_t record_bytes,
                                       uint64_t result_bytes);

/** Close the open flight, and send all that may leave. */
void oriel_flight_dispatch(oriel_remote_t *remote);

/** The next reply from this remote. Its contents may be anything. */
void oriel_flight_receive(oriel_remote_t *remote, const oriel_message_t *reply);

void oriel_flight_drop_all(oriel_remote_t *remote);
void oriel_flight_release_spares(void);

#endif /* ORIEL_FLIGHT_H */
