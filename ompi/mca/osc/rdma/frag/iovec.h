/* Applying actions to memory that cannot be addressed here, but only copied from and to.
 *
 * A sink takes the runs. The usual one is an iovec, in which pieces gather that can move at once:
 * puts, or gets, or disjoint accumulates under one stripe, which are read, reduced and written
 * back.
 */
#ifndef ORIEL_OSC_FRAG_IOVEC_H
#define ORIEL_OSC_FRAG_IOVEC_H

#include "ompi/mca/osc/rdma/datatype/apply.h"

enum { ORIEL_IOVEC_PIECES = 256 };

typedef struct {
    oriel_action_t action;
    bool skipped;
    uint64_t address, length;
    unsigned char *here; /* the user's data, or for an accumulate its copy of the target's */
    const unsigned char *operand;
    unsigned char *result;
} oriel_piece_t;

typedef struct oriel_sink {
    /** As oriel_apply. Operand and result must stay until the sink's user has finished it. */
    void (*add)(struct oriel_sink *sink, oriel_action_t action, const oriel_run_t *run,
                const unsigned char *operand, unsigned char *result);
} oriel_sink_t;

typedef struct oriel_iovec oriel_iovec_t;

/** Copy the iovec's pieces that are not skipped, skip any that fail, and return when it is done. */
typedef void oriel_mover_t(oriel_iovec_t *iovec, bool write);

struct oriel_iovec {
    oriel_sink_t super;
    oriel_mover_t *move;
    oriel_stripes_t *stripes;
    unsigned count;
    uint64_t bytes, low, high;
    oriel_piece_t pieces[ORIEL_IOVEC_PIECES];
    unsigned char scratch[ORIEL_STRIPE_BYTES + ORIEL_ELEMENT_MAX_SIZE];
};

void oriel_iovec_begin(oriel_iovec_t *iovec, oriel_mover_t *move, oriel_stripes_t *stripes);

/** Carry out all that has been added. */
void oriel_iovec_finish(oriel_iovec_t *iovec);

/** The target's bytes of a piece, which are two ranges for an element with a gap. Returns how many.
 */
static inline unsigned oriel_piece_ranges(const oriel_piece_t *piece, oriel_run_t ranges[2])
{
    bool gapped = piece->action.element == ORIEL_SHORT_INT;
    ranges[0] = oriel_run_of(piece->address, gapped ? ORIEL_GAP_HEAD : piece->length);
    ranges[1] = oriel_run_of(piece->address + ORIEL_GAP_TAIL_OFFSET, ORIEL_GAP_TAIL);
    return gapped ? 2 : 1;
}

/** Whether a piece, whose copy has been read and not yet reduced, needs no writing back. */
static inline bool oriel_piece_changes_nothing(const oriel_piece_t *piece)
{
    return piece->action.operation == ORIEL_NO_OP
           || (piece->action.operation == ORIEL_COMPARE_SWAP
               && memcmp(piece->here, piece->operand + piece->length, piece->length) != 0);
}

#endif /* ORIEL_OSC_FRAG_IOVEC_H */
