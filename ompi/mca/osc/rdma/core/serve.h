/* Serving a batch that nobody has checked: the target's side of the message link.
 *
 * The records may be any bytes. Each operation is checked whole against the target's own table
 * before any of it is applied, also one that goes on through many batches. Callers hold the process
 * lock.
 */
#ifndef ORIEL_SERVE_H
#define ORIEL_SERVE_H

#include "ompi/mca/osc/rdma/core/control.h"
#include "ompi/mca/osc/rdma/core/memory.h"
#include "ompi/mca/osc/rdma/core/record.h"

enum { ORIEL_LAYOUT_SLOTS = 36 };

/** What the target remembers of one origin between batches: its layouts and its open buffer. */
typedef struct oriel_session oriel_session_t;

void oriel_session_destroy(oriel_session_t *session);
void oriel_session_interrupt(oriel_session_t *session);

typedef struct {
    oriel_memory_t *memory; /* this process's own */
    oriel_control_t *control;
    uint64_t base;             /* of displacement 0 */
    oriel_session_t **session; /* NULL until one is needed */
} oriel_site_t;

typedef enum {
    ORIEL_VERDICT_DONE,
    ORIEL_VERDICT_REFUSED,    /* some records were out of range; the others are done */
    ORIEL_VERDICT_MALFORMED,  /* the rest of the batch was dropped */
    ORIEL_VERDICT_NO_MEMORY,  /* likewise */
    ORIEL_VERDICT_GPU_FAILED, /* likewise */
} oriel_verdict_t;

/** The first range that a batch had refused. */
typedef struct {
    uint64_t start, length; /* length 0 if the operation was refused in an earlier batch */
    uint64_t nearest_base, nearest_length;
    uint64_t unclaimed; /* whether any refused operation has no request to carry the error */
} oriel_refusal_t;

typedef struct {
    uint32_t record_count;  /* in: as announced */
    unsigned char *refused; /* in: room for a bit each; out: set if the verdict is REFUSED */
    oriel_refusal_t refusal;
} oriel_service_report_t;

oriel_verdict_t oriel_serve(const oriel_site_t *site, oriel_reader_t reader,
                            oriel_service_report_t *report);

/** If the batch is just the next `bytes` of an open, contiguous, valid get: where they are. They
 * can be sent from there, and then oriel_serve_skip stands for serving it. Otherwise NULL. */
const void *oriel_serve_peek(const oriel_site_t *site, const unsigned char *records,
                             uint64_t record_bytes, uint64_t bytes);
void oriel_serve_skip(const oriel_site_t *site, uint64_t bytes);

#endif /* ORIEL_SERVE_H */
