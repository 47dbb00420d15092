#include "ompi/mca/osc/rdma/link/node/parcel.h"

#include <stdlib.h>

#include "ompi/mca/osc/rdma/link/node/channel.h"
#include "opal/mca/common/oriel/alloc/heap.h"

enum { MAX_SPARES = 4 * ORIEL_RING_SLOTS };

static oriel_parcel_t *spares;
static unsigned spare_count;

static oriel_parcel_t *create(void)
{
    oriel_parcel_t *parcel = malloc(sizeof *parcel);
    void *buffer = oriel_heap_alloc(&oriel_control_arena, ORIEL_PARCEL_BYTES, ORIEL_CACHE_LINE);
    if (parcel == NULL || buffer == NULL) {
        free(parcel);
        oriel_heap_free(&oriel_control_arena, buffer);
        return NULL;
    }
    *parcel = (oriel_parcel_t){.batch = {.records = buffer,
                                         .capacity = ORIEL_PARCEL_RECORDS,
                                         .result_capacity = ORIEL_PARCEL_RESULTS},
                               .buffer = oriel_segment_ref(buffer, ORIEL_PARCEL_BYTES)};
    return parcel;
}

static void destroy(oriel_parcel_t *parcel)
{
    oriel_heap_free(&oriel_control_arena, parcel->batch.records);
    oriel_batch_destroy(&parcel->batch);
    free(parcel);
}

oriel_parcel_t *oriel_parcel_take(void)
{
    oriel_parcel_t *parcel = spares;
    if (parcel == NULL) {
        return create();
    }
    spares = parcel->next_spare;
    spare_count--;
    return parcel;
}

void oriel_parcel_return(oriel_parcel_t *parcel)
{
    if (spare_count == MAX_SPARES) {
        destroy(parcel);
        return;
    }
    /* Take the lines back from the target all at once. A prefetch leaves shared ones as they are.
     */
    for (size_t at = 0; at < oriel_min(parcel->batch.used, ORIEL_PARCEL_HEAD);
         at += ORIEL_CACHE_LINE) {
        parcel->batch.records[at] = 0;
    }
    oriel_batch_clear(&parcel->batch);
    parcel->next_spare = spares;
    spares = parcel;
    spare_count++;
}

void oriel_parcel_release_spares(void)
{
    while (spares != NULL) {
        destroy(oriel_parcel_take());
    }
}
