/* Fragments: operations on one peer, packed as records, with a private list of where results go.
 *
 * This is the one pool of them and the one encoder, for all transports. A fragment copies its
 * operands and keeps no datatype. It is *open* while records may be added, and is then *closed*.
 * Its peer's mutex guards it, except for the two atomic flags.
 */
#ifndef ORIEL_OSC_FRAG_FRAG_H
#define ORIEL_OSC_FRAG_FRAG_H

#include "ompi/mca/osc/rdma/base/error.h"
#include "ompi/mca/osc/rdma/base/request.h"
#include "ompi/mca/osc/rdma/datatype/transfer.h"
#include "ompi/mca/osc/rdma/frag/record.h"

/** Where the next results of a fragment belong. */
typedef struct {
    oriel_run_t run;
    oriel_completion_t *completion; /* to be told of a failure; or NULL */
    uint32_t record;                /* its number in the fragment */
} oriel_delivery_t;

/** What a transport needs of its fragments. Limits are multiples of 64. */
typedef struct {
    uint32_t record_limit, result_limit;
    bool is_shared;     /* its buffer lies in shared memory, and has a fixed size */
    bool keeps_results; /* it has room for them behind its records */
} oriel_frag_shape_t;

typedef struct oriel_frag {
    struct oriel_frag *next; /* in its peer's queue */
    unsigned char *records;
    uint32_t used, result_bytes; /* bytes of records, and of their results */
    uint32_t record_count, block_count;
    oriel_frag_shape_t shape;
    uint32_t delivery_count;

    /* These outlast its return to the pool. */
    uint32_t allocated, delivery_capacity;
    oriel_delivery_t *deliveries;
    oriel_ref_t ref; /* of a shared buffer */

    struct oriel_peer *peer;
    uint64_t first_ticket;     /* no earlier operation has a part in it */
    uint64_t ticket;           /* the last operation that is complete once this fragment is */
    uint32_t cost;             /* against its peer's credit */
    atomic_bool is_done;       /* released after `status` and the results */
    atomic_bool is_being_sent; /* a BTL still reads `payload` */
    uint8_t status;

    /* For its transport. */
    uint8_t flags, signal;
    uint32_t count;      /* of that signal, or of the posts that it follows */
    uint64_t number;     /* in a ring, or in the sequence of messages */
    uint64_t applied;    /* the target's bytes that have been dealt with */
    const void *payload; /* the last record's operand, if that stays in the program's buffer */
    uint32_t payload_bytes;
    uint32_t region_count;
    unsigned char *regions; /* from malloc: how RDMA reaches the records' addresses */
    uint64_t requests_end;  /* in its peer's queue of RDMA requests */
} oriel_frag_t;

enum { ORIEL_LARGEST_HEADER = sizeof(oriel_record_t) + sizeof(oriel_record_extra_t) };

/** An empty fragment, or NULL. */
oriel_frag_t *oriel_frag_alloc(oriel_frag_shape_t shape);
void oriel_frag_return(oriel_frag_t *frag);

/** Free a fragment that is not to be used again. */
void oriel_frag_free(void *spare);

/** Where the results of a closed fragment lie, if it keeps them. */
ORIEL_INLINE unsigned char *oriel_results_behind(unsigned char *records, uint64_t record_bytes)
{
    return records + oriel_round_up(record_bytes, ORIEL_CACHE_LINE);
}

/** Whether that many more bytes of records and of results are within its limits. */
ORIEL_INLINE bool oriel_frag_fits(const oriel_frag_t *frag, uint64_t record_bytes,
                                  uint64_t result_bytes)
{
    enum { MOST_DELIVERIES = 4096 };
    return frag->used + record_bytes <= frag->shape.record_limit
           && (result_bytes == 0
               || (frag->result_bytes + result_bytes <= frag->shape.result_limit
                   && frag->delivery_count < MOST_DELIVERIES));
}

/** How many of the target's bytes one more record of this action can cover. */
uint64_t oriel_frag_room(const oriel_frag_t *frag, oriel_action_t action);

/** Append a header and return the place of the `bytes` behind it, for which there is memory. */
ORIEL_INLINE unsigned char *oriel_frag_append(oriel_frag_t *frag, oriel_record_t record,
                                              uint64_t bytes)
{
    unsigned char *place = frag->records + frag->used;
    /* Field by field: a wide load of what narrow stores have just built would stall. */
    oriel_record_t *header = (oriel_record_t *) place;
    header->address = record.address;
    header->length = record.length;
    header->action = record.action;
    header->form = record.form;
    frag->used += (uint32_t) (sizeof record + oriel_record_padded(bytes));
    frag->record_count++;
    frag->block_count++;
    return place + sizeof record;
}

ORIEL_INLINE uint64_t oriel_plain_record_bytes(const oriel_transfer_t *transfer)
{
    return sizeof(oriel_record_t)
           + oriel_record_padded(oriel_operand_bytes(transfer->action, transfer->bytes));
}

/* What the next four add must fit. They return false, or NULL, if memory runs out. */

/** A record with the `extra` of its form, if it has one. Returns where its `bytes` belong. */
unsigned char *oriel_frag_add_record(oriel_frag_t *frag, oriel_record_t record,
                                     oriel_record_extra_t extra, uint64_t bytes);

/** A plain transfer as one record, at `address`. */
bool oriel_frag_add_plain(oriel_frag_t *frag, const oriel_transfer_t *transfer, uint64_t address);

/** A run just taken from `walk`. */
bool oriel_frag_add_run(oriel_frag_t *frag, oriel_walk_t *walk, const oriel_run_t *run);

/** The next `bytes` of a walk whose target side the target walks itself. */
bool oriel_frag_add_data(oriel_frag_t *frag, oriel_walk_t *walk, uint64_t bytes);

/** Copy the results to the buffers that asked for them. */
void oriel_frag_deliver(const oriel_frag_t *frag, const unsigned char *results);

/** Likewise, but for the records that have a bit in `refused`, or for all if that is NULL, give
 *  `error` to the completion instead. */
void oriel_frag_deliver_some(const oriel_frag_t *frag, const unsigned char *results,
                             const unsigned char *refused, int error);

#endif /* ORIEL_OSC_FRAG_FRAG_H */
