#include "ompi/mca/osc/rdma/frag/iovec.h"

/* The kernel cuts a CMA call short near 2 GiB. */
enum { MOST_BYTES = 64 << 20 };

static void accumulate(oriel_iovec_t *iovec)
{
    unsigned stripe = oriel_stripe_index(iovec->pieces[0].address);
    oriel_stripe_take(iovec->stripes, stripe);
    iovec->move(iovec, false);
    for (oriel_piece_t *piece = iovec->pieces; piece < iovec->pieces + iovec->count; piece++) {
        if (!piece->skipped) {
            piece->skipped = oriel_piece_changes_nothing(piece);
            oriel_reduce(piece->action, piece->here, piece->operand, piece->result, piece->length);
        }
    }
    iovec->move(iovec, true);
    oriel_stripe_release(iovec->stripes, stripe);
}

void oriel_iovec_finish(oriel_iovec_t *iovec)
{
    if (iovec->count > 0 && (iovec->pieces[0].action.traits & ORIEL_ATOMIC)) {
        accumulate(iovec);
    } else if (iovec->count > 0) {
        iovec->move(iovec, !(iovec->pieces[0].action.traits & ORIEL_FETCHES));
    }
    iovec->count = 0;
    iovec->bytes = 0;
}

static uint64_t end_of(const oriel_piece_t *piece)
{
    oriel_run_t ranges[2];
    const oriel_run_t *last = &ranges[oriel_piece_ranges(piece, ranges) - 1];
    return last->address + last->length;
}

static bool overlaps(const oriel_iovec_t *iovec, const oriel_piece_t *piece)
{
    if (piece->address >= iovec->high || end_of(piece) <= iovec->low) {
        return false;
    }
    for (unsigned i = 0; i < iovec->count; i++) {
        if (piece->address < end_of(&iovec->pieces[i])
            && iovec->pieces[i].address < end_of(piece)) {
            return true;
        }
    }
    return false;
}

static bool joins(const oriel_iovec_t *iovec, const oriel_piece_t *piece)
{
    const oriel_piece_t *first = &iovec->pieces[0];
    if (iovec->count == ORIEL_IOVEC_PIECES
        || ((piece->action.traits ^ first->action.traits) & ORIEL_ATOMIC)) {
        return false;
    }
    if (!(piece->action.traits & ORIEL_ATOMIC)) {
        return piece->action.operation == first->action.operation && iovec->bytes < MOST_BYTES;
    }
    return iovec->bytes + piece->length <= sizeof iovec->scratch
           && oriel_stripe_index(piece->address) == oriel_stripe_index(first->address)
           && !overlaps(iovec, piece);
}

static void add_piece(oriel_iovec_t *iovec, oriel_piece_t piece)
{
    if (iovec->count > 0 && !joins(iovec, &piece)) {
        oriel_iovec_finish(iovec);
    }
    if (piece.action.traits & ORIEL_ATOMIC) {
        piece.here = iovec->scratch + iovec->bytes;
    } else {
        piece.here =
            piece.action.traits & ORIEL_FETCHES ? piece.result : (unsigned char *) piece.operand;
    }
    iovec->low = iovec->count == 0 || piece.address < iovec->low ? piece.address : iovec->low;
    iovec->high = iovec->count == 0 || end_of(&piece) > iovec->high ? end_of(&piece) : iovec->high;
    iovec->pieces[iovec->count++] = piece;
    iovec->bytes += piece.length;
}

static void add(oriel_sink_t *sink, oriel_action_t action, const oriel_run_t *run,
                const unsigned char *operand, unsigned char *result)
{
    oriel_iovec_t *iovec = (oriel_iovec_t *) sink;
    uint64_t from = oriel_address(operand);
    uint64_t to = oriel_address(result);
    for (uint64_t block = 0; block < run->count; block++) {
        uint64_t address = oriel_run_block(run, block);
        for (uint64_t left = run->length; left > 0;) {
            uint64_t length = action.traits & ORIEL_ATOMIC
                                  ? oriel_stripe_share(address, left, oriel_element_size(action))
                                  : oriel_min(left, MOST_BYTES);
            add_piece(iovec, (oriel_piece_t){.action = action,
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

void oriel_iovec_begin(oriel_iovec_t *iovec, oriel_mover_t *move, oriel_stripes_t *stripes)
{
    iovec->super.add = add;
    iovec->move = move;
    iovec->stripes = stripes;
    iovec->count = 0;
    iovec->bytes = 0;
}
