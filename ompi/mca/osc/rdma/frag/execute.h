/* The executor: the one interpreter of records, whoever carries a fragment out.
 *
 * At the target it applies them to this process's memory. At the origin, when the target does not
 * help, it hands each run to a sink, which reaches the target's memory by CMA or by RDMA.
 */
#ifndef ORIEL_OSC_FRAG_EXECUTE_H
#define ORIEL_OSC_FRAG_EXECUTE_H

#include "ompi/mca/osc/rdma/base/error.h"
#include "ompi/mca/osc/rdma/frag/iovec.h"
#include "ompi/mca/osc/rdma/frag/record.h"
#include "ompi/mca/osc/rdma/region/lookup.h"
#include "ompi/mca/osc/rdma/sync/control.h"

enum { ORIEL_LAYOUT_SLOTS = 36 };

/** What a target remembers of one origin between fragments: the layouts that it has sent, and the
 *  buffer through which an operation of several records is streaming. */
typedef struct oriel_stream oriel_stream_t;

/** Both take NULL. After an interruption, data is malformed until a buffer is opened. */
void oriel_stream_destroy(oriel_stream_t *stream);
void oriel_stream_interrupt(oriel_stream_t *stream);

/** The first range that a fragment had refused. */
typedef struct {
    uint64_t start, length; /* length 0 if the operation was refused in an earlier fragment */
    uint64_t nearest_base, nearest_length;
    uint64_t lacks_request; /* whether any refused operation has no request to carry the error */
} oriel_refusal_t;

/** For records that no origin has checked, and that may be any bytes. Each operation is checked
 *  whole against this process's table before any of it is applied. */
typedef struct {
    oriel_lookup_cache_t *lookup; /* of this process's own regions */
    uint64_t base;                /* the address of displacement 0 */
    oriel_stream_t **stream;      /* NULL until one is needed */
    uint32_t record_count;        /* as announced */
    unsigned char *refused; /* room for a bit each, which are set under ORIEL_STATUS_REFUSED */

    /* The rest starts as zeros. */
    oriel_refusal_t refusal;
    uint32_t record;
    bool has_refused;
    bool on_gpu; /* some of what was admitted last */
} oriel_range_check_t;

/** Whatever is not needed is zero. */
typedef struct oriel_executor {
    oriel_applier_t applier;
    oriel_sink_t *sink;
    oriel_range_check_t *check;
    /* Carries out signals and references. */
    oriel_status_t (*execute_other)(struct oriel_executor *executor, const oriel_item_t *item);

    /* A fragment may be carried out in slices. It is then counted in the target's bytes. */
    uint64_t applied;     /* before the call, and after one that returns ORIEL_STATUS_UNFINISHED */
    uint64_t block_limit; /* for this slice */
    uint64_t block_count, position;
} oriel_executor_t;

oriel_status_t oriel_execute(oriel_executor_t *executor, const oriel_reader_t *start);

/** If the records are just the next `bytes` of an open, contiguous, valid get: where those are.
 *  They can be sent from there, and oriel_stream_skip then stands for executing it. Else NULL. */
const void *oriel_stream_peek(const oriel_range_check_t *check, const unsigned char *records,
                              uint64_t record_bytes, uint64_t bytes);
void oriel_stream_skip(oriel_stream_t *stream, uint64_t bytes);

#endif /* ORIEL_OSC_FRAG_EXECUTE_H */
