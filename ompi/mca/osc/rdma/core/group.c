#include "ompi/mca/osc/rdma/core/group.h"

/* The kernel cuts a CMA call short near 2 GiB. */
enum { GROUP_BYTES = 64 << 20 };

static bool changes_nothing(const oriel_piece_t *piece)
{
    return piece->action.operation == ORIEL_NO_OP
           || (piece->action.operation == ORIEL_COMPARE_SWAP
               && memcmp(piece->here, piece->operand + piece->length, piece->length) != 0);
}

static void accumulate(oriel_group_t *group)
{
    uint64_t address = group->pieces[0].address;
    group->mover->take_stripe(address);
    group->mover->move(group->pieces, group->count, false);
    for (oriel_piece_t *piece = group->pieces; piece < group->pieces + group->count; piece++) {
        if (!piece->skipped) {
            piece->skipped = changes_nothing(piece);
            oriel_reduce(piece->action, piece->here, piece->operand, piece->result, piece->length);
        }
    }
    group->mover->move(group->pieces, group->count, true);
    group->mover->release_stripe(address);
}

void oriel_group_finish(oriel_group_t *group)
{
    if (group->count > 0 && (group->pieces[0].action.traits & ORIEL_ATOMIC)) {
        accumulate(group);
    } else if (group->count > 0) {
        group->mover->move(group->pieces, group->count,
                           !(group->pieces[0].action.traits & ORIEL_FETCHES));
    }
    group->count = 0;
    group->bytes = 0;
}

static uint64_t end_of(const oriel_piece_t *piece)
{
    oriel_run_t ranges[2];
    const oriel_run_t *last = &ranges[oriel_piece_ranges(piece, ranges) - 1];
    return last->address + last->length;
}

static bool overlaps(const oriel_group_t *group, const oriel_piece_t *piece)
{
    if (piece->address >= group->high || end_of(piece) <= group->low) {
        return false;
    }
    for (unsigned i = 0; i < group->count; i++) {
        if (piece->address < end_of(&group->pieces[i])
            && group->pieces[i].address < end_of(piece)) {
            return true;
        }
    }
    return false;
}

static bool joins(const oriel_group_t *group, const oriel_piece_t *piece)
{
    const oriel_piece_t *first = &group->pieces[0];
    if (group->count == ORIEL_GROUP_PIECES
        || ((piece->action.traits ^ first->action.traits) & ORIEL_ATOMIC)) {
        return false;
    }
    if (!(piece->action.traits & ORIEL_ATOMIC)) {
        return piece->action.operation == first->action.operation && group->bytes < GROUP_BYTES;
    }
    return group->bytes + piece->length <= sizeof group->scratch
           && oriel_stripe_index(piece->address) == oriel_stripe_index(first->address)
           && !overlaps(group, piece);
}

static void add_piece(oriel_group_t *group, oriel_piece_t piece)
{
    if (group->count > 0 && !joins(group, &piece)) {
        oriel_group_finish(group);
    }
    if (piece.action.traits & ORIEL_ATOMIC) {
        piece.here = group->scratch + group->bytes;
    } else {
        piece.here =
            piece.action.traits & ORIEL_FETCHES ? piece.result : (unsigned char *) piece.operand;
    }
    group->low = group->count == 0 || piece.address < group->low ? piece.address : group->low;
    group->high = group->count == 0 || end_of(&piece) > group->high ? end_of(&piece) : group->high;
    group->pieces[group->count++] = piece;
    group->bytes += piece.length;
}

void oriel_group_add(oriel_group_t *group, oriel_action_t action, const oriel_run_t *run,
                     const unsigned char *operand, unsigned char *result)
{
    uint64_t from = oriel_address(operand);
    uint64_t to = oriel_address(result);
    for (uint64_t block = 0; block < run->count; block++) {
        uint64_t address = oriel_run_block(run, block);
        for (uint64_t left = run->length; left > 0;) {
            uint64_t length = action.traits & ORIEL_ATOMIC
                                  ? oriel_stripe_share(address, left, oriel_element_size(action))
                                  : oriel_min(left, GROUP_BYTES);
            add_piece(group, (oriel_piece_t){.action = action,
                                             .address = address,
                                             .length = length,
                                             .operand = oriel_pointer(from),
                                             .result = oriel_pointer(to)});
            address += length;
            from += length;
            to += length;
            left -= length;
        }
    }
}
