/* Records: the format of a fragment, and its reader.
 *
 * A fragment is a row of records, each padded to 8 bytes: a header, whatever its form adds, and the
 * operand. The results of those that fetch lie end to end in a second area.
 */
#ifndef ORIEL_OSC_FRAG_RECORD_H
#define ORIEL_OSC_FRAG_RECORD_H

#include "ompi/mca/osc/rdma/datatype/layout.h"
#include "ompi/mca/osc/rdma/datatype/reduce.h"

typedef enum {
    ORIEL_FORM_BLOCK, /* `length` bytes at `address` */

    /* Where the origin has checked the range, and walks the target's datatype itself: */
    ORIEL_FORM_SIGNAL,    /* store `address` in the count `length` bytes into the control block */
    ORIEL_FORM_STRIDED,   /* blocks like the first form's, as `repeat` says */
    ORIEL_FORM_REFERENCE, /* a put or get whose data stays at the origin, where `reference` says */

    /* Where the target does both: */
    ORIEL_FORM_OPEN,   /* check the buffer at `address` that `open` describes */
    ORIEL_FORM_LAYOUT, /* start the layout in slot `address` anew, with `length` bytes of nodes */
    ORIEL_FORM_MORE_LAYOUT, /* its next `length` bytes */
    ORIEL_FORM_DATA,        /* the next `length` bytes of the open buffer */
} oriel_form_t;

typedef struct {
    uint64_t address;
    uint32_t length;
    oriel_action_t action;
    uint8_t form;
} oriel_record_t;

enum { ORIEL_NO_LAYOUT = -1 };

/* Of a shared fragment, this much is fetched ahead; the processor follows the rest by itself. */
enum { ORIEL_PREFETCHED_RECORD_BYTES = 2048 };

typedef union {
    struct {
        uint64_t count;
        int64_t stride;
    } repeat;
    struct {
        uint64_t address;
        uint64_t length;
    } reference;
    struct {
        uint64_t count; /* of instances, or without a layout of bytes */
        int64_t slot;
    } open;
    struct {
        uint64_t node_count;
        int64_t extent;
    } layout;
} oriel_record_extra_t;

ORIEL_INLINE bool oriel_form_has_extra(oriel_form_t form)
{
    return form >= ORIEL_FORM_STRIDED && form <= ORIEL_FORM_LAYOUT;
}

ORIEL_INLINE uint64_t oriel_record_padded(uint64_t bytes)
{
    return (bytes + 7) & ~UINT64_C(7);
}

typedef struct {
    const unsigned char *records;
    uint64_t record_bytes;
    unsigned char *results;
    uint64_t result_bytes;
} oriel_reader_t;

typedef struct {
    oriel_form_t form;
    oriel_action_t action;
    oriel_run_t run;
    oriel_record_extra_t extra;
    const unsigned char *operand;
    unsigned char *result;
} oriel_item_t;

ORIEL_INLINE const unsigned char *oriel_reader_take(oriel_reader_t *reader, uint64_t bytes)
{
    const unsigned char *taken = reader->records;
    if (bytes > reader->record_bytes) {
        return NULL;
    }
    reader->records += bytes;
    reader->record_bytes -= bytes;
    return taken;
}

/** The next record. False at the end, and also, with `record_bytes` left, where a record overruns
 *  either area. */
ORIEL_INLINE bool oriel_reader_next(oriel_reader_t *reader, oriel_item_t *item)
{
    oriel_reader_t rest = *reader;
    oriel_record_t record;
    const unsigned char *header = oriel_reader_take(&rest, sizeof record);
    if (header == NULL) {
        return false;
    }
    memcpy(&record, header, sizeof record);
    item->form = record.form;
    item->action = record.action;
    item->run = oriel_run_of(record.address, record.length);
    if (oriel_form_has_extra(record.form)) {
        if ((header = oriel_reader_take(&rest, sizeof item->extra)) == NULL) {
            return false;
        }
        memcpy(&item->extra, header, sizeof item->extra);
    }
    if (record.form == ORIEL_FORM_STRIDED) {
        if (item->extra.repeat.count > INT32_MAX) {
            return false;
        }
        item->run.count = item->extra.repeat.count;
        item->run.stride = item->extra.repeat.stride;
    }
    uint64_t bytes = oriel_run_bytes(&item->run);
    uint64_t result_bytes = oriel_result_bytes(record.action, bytes);
    item->operand =
        oriel_reader_take(&rest, oriel_record_padded(oriel_operand_bytes(record.action, bytes)));
    if (item->operand == NULL || result_bytes > rest.result_bytes) {
        return false;
    }
    item->result = rest.results;
    rest.results += result_bytes;
    rest.result_bytes -= result_bytes;
    *reader = rest;
    return true;
}

#endif /* ORIEL_OSC_FRAG_RECORD_H */
