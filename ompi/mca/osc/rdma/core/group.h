/* Groups: applying actions to memory that can only be copied from and to, many pieces at a time.
 *
 * Pieces gather in a group that can move at once: puts, or gets, or disjoint accumulates under one
 * stripe, which are read, reduced here and written back.
 */
#ifndef ORIEL_GROUP_H
#define ORIEL_GROUP_H

#include "ompi/mca/osc/rdma/core/apply.h"

enum { ORIEL_GROUP_PIECES = 256 };

typedef struct {
    oriel_action_t action;
    bool skipped;
    uint64_t address, length;
    unsigned char *here; /* the user's data, or for an accumulate its copy of the target's */
    const unsigned char *operand;
    unsigned char *result;
} oriel_piece_t;

typedef struct {
    /** Copy the pieces that are not skipped, skip any that fail, and return when they are done. */
    void (*move)(oriel_piece_t *pieces, unsigned count, bool write);
    void (*take_stripe)(uint64_t address);
    void (*release_stripe)(uint64_t address);
} oriel_mover_t;

/** All zeros but for the mover is an empty group. */
typedef struct {
    const oriel_mover_t *mover;
    unsigned count;
    uint64_t bytes, low, high;
    oriel_piece_t pieces[ORIEL_GROUP_PIECES];
    unsigned char scratch[ORIEL_STRIPE_BYTES + ORIEL_ELEMENT_MAX_SIZE];
} oriel_group_t;

/** As oriel_apply; operand and result must stay until the group is finished. */
void oriel_group_add(oriel_group_t *group, oriel_action_t action, const oriel_run_t *run,
                     const unsigned char *operand, unsigned char *result);

/** Carry out all that has been added. */
void oriel_group_finish(oriel_group_t *group);

/** The target's bytes of a piece, which are two ranges for an element with a gap. Returns how many.
 */
static inline unsigned oriel_piece_ranges(const oriel_piece_t *piece, oriel_run_t ranges[2])
{
    bool gapped = piece->action.element == ORIEL_SHORT_INT;
    ranges[0] = oriel_run_of(piece->address, gapped ? ORIEL_GAP_HEAD : piece->length);
    ranges[1] = oriel_run_of(piece->address + ORIEL_GAP_TAIL_OFFSET, ORIEL_GAP_TAIL);
    return gapped ? 2 : 1;
}

#endif /* ORIEL_GROUP_H */
