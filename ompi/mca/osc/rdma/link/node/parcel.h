/* Parcels: the batches of the mailbox route, each with its shared buffer. One stock serves all
 * peers, so memory follows the traffic. Callers hold the process lock.
 */
#ifndef ORIEL_PARCEL_H
#define ORIEL_PARCEL_H

#include "ompi/mca/osc/rdma/core/batch.h"
#include "ompi/mca/osc/rdma/link/node/mailbox.h"

typedef struct oriel_parcel {
    oriel_batch_t batch;
    oriel_ref_t buffer;
    oriel_node_target_t *node;
    struct oriel_parcel *next_spare;
} oriel_parcel_t;

/** An empty parcel, or NULL. */
oriel_parcel_t *oriel_parcel_take(void);

void oriel_parcel_return(oriel_parcel_t *parcel);

void oriel_parcel_release_spares(void);

#endif /* ORIEL_PARCEL_H */
