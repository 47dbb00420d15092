#include "ompi/mca/osc/rdma/link/node/cma.h"

#include <errno.h>
#include <sys/uio.h>

enum {
    GROUP_PIECES = 256,
    GROUP_BYTES = 64 << 20, /* the kernel cuts a call short near 2 GiB */
    SCRATCH_BYTES = ORIEL_STRIPE_BYTES + ORIEL_ELEMENT_MAX_SIZE,
};

typedef struct {
    oriel_action_t action;
    bool skipped;
    uint64_t address, length;
    unsigned char *here; /* the user's data, or for an accumulate its copy of the target's */
    const unsigned char *operand;
    unsigned char *result;
} piece_t;

/* Pieces gather in a group that one call can move: puts, or gets, or disjoint accumulates under one
 * stripe. */
static struct {
    pid_t pid;
    oriel_control_t *control;
    oriel_cma_status_t status;
    bool has_written;
    unsigned count;
    uint64_t bytes, low, high;
    piece_t pieces[GROUP_PIECES];
    struct iovec here[GROUP_PIECES], there[2 * GROUP_PIECES];
    unsigned char scratch[SCRATCH_BYTES];
} job;

bool oriel_cma_reaches(const oriel_peer_t *peer)
{
    const oriel_card_t *card = oriel_peer_card(peer);
    uint64_t cookie = 0;
    struct iovec here = {&cookie, sizeof cookie};
    struct iovec there = {oriel_pointer(oriel_peer_cookie_address(peer)), sizeof cookie};
    return process_vm_readv(card->pid, &here, 1, &there, 1, 0) == sizeof cookie
           && cookie == card->cookie;
}

static bool is_denied(void)
{
    return job.status == ORIEL_CMA_DENIED || job.status == ORIEL_CMA_CUT_OFF;
}

static void extend(struct iovec *vector, unsigned *count, void *start, size_t length)
{
    if (*count > 0 && (char *) vector[*count - 1].iov_base + vector[*count - 1].iov_len == start) {
        vector[*count - 1].iov_len += length;
    } else {
        vector[(*count)++] = (struct iovec){start, length};
    }
}

/* One system call. False if it met a bad address. */
static bool move_once(const piece_t *pieces, unsigned count, bool write)
{
    unsigned here = 0;
    unsigned there = 0;
    ssize_t bytes = 0;
    for (const piece_t *piece = pieces; piece < pieces + count; piece++) {
        if (piece->skipped) {
            continue;
        }
        unsigned char *start = oriel_pointer(piece->address);
        if (piece->action.element == ORIEL_SHORT_INT) {
            extend(job.there, &there, start, ORIEL_GAP_HEAD);
            extend(job.there, &there, start + ORIEL_GAP_TAIL_OFFSET, ORIEL_GAP_TAIL);
        } else {
            extend(job.there, &there, start, piece->length);
        }
        extend(job.here, &here, piece->here, piece->length);
        bytes += (ssize_t) piece->length;
    }
    if (bytes == 0 || is_denied()) {
        return true;
    }
    ssize_t moved = (write ? process_vm_writev : process_vm_readv)(job.pid, job.here, here,
                                                                   job.there, there, 0);
    if (moved < 0 && errno != EFAULT) {
        job.status = job.has_written ? ORIEL_CMA_CUT_OFF : ORIEL_CMA_DENIED;
        return true;
    }
    job.has_written |= write;
    return moved == bytes;
}

/* Moving a piece twice does no harm, so after a fault each is tried alone. */
static void move_group(bool write)
{
    if (move_once(job.pieces, job.count, write)) {
        return;
    }
    for (unsigned i = 0; i < job.count; i++) {
        if (!move_once(&job.pieces[i], 1, write)) {
            job.pieces[i].skipped = true;
            job.status = ORIEL_CMA_BAD_ADDRESS;
        }
    }
}

static bool changes_nothing(const piece_t *piece)
{
    return piece->action.operation == ORIEL_NO_OP
           || (piece->action.operation == ORIEL_COMPARE_SWAP
               && memcmp(piece->here, piece->operand + piece->length, piece->length) != 0);
}

static void accumulate_group(void)
{
    oriel_spin_lock_t *stripe = oriel_stripe_of(job.control, job.pieces[0].address);
    oriel_spin_lock(stripe);
    move_group(false);
    for (unsigned i = 0; i < job.count && !is_denied(); i++) {
        piece_t *piece = &job.pieces[i];
        if (!piece->skipped) {
            piece->skipped = changes_nothing(piece);
            oriel_reduce(piece->action, piece->here, piece->operand, piece->result, piece->length);
        }
    }
    move_group(true);
    oriel_spin_unlock(stripe);
}

oriel_cma_status_t oriel_cma_end(void)
{
    if (job.count > 0 && (job.pieces[0].action.traits & ORIEL_ATOMIC)) {
        accumulate_group();
    } else if (job.count > 0) {
        move_group(!(job.pieces[0].action.traits & ORIEL_FETCHES));
    }
    job.count = 0;
    job.bytes = 0;
    job.low = UINT64_MAX;
    job.high = 0;
    return job.status;
}

void oriel_cma_begin(const oriel_peer_t *peer, oriel_control_t *control)
{
    job.pid = oriel_peer_card(peer)->pid;
    job.control = control;
    job.status = ORIEL_CMA_DONE;
    job.has_written = false;
    oriel_cma_end();
}

static uint64_t end_of(const piece_t *piece)
{
    return piece->address
           + (piece->action.element == ORIEL_SHORT_INT ? ORIEL_GAP_TAIL_OFFSET + ORIEL_GAP_TAIL
                                                       : piece->length);
}

static bool overlaps_group(const piece_t *piece)
{
    if (piece->address >= job.high || end_of(piece) <= job.low) {
        return false;
    }
    for (unsigned i = 0; i < job.count; i++) {
        if (piece->address < end_of(&job.pieces[i]) && job.pieces[i].address < end_of(piece)) {
            return true;
        }
    }
    return false;
}

static bool joins_group(const piece_t *piece)
{
    const piece_t *first = &job.pieces[0];
    if (job.count == GROUP_PIECES) {
        return false;
    }
    if (!(piece->action.traits & ORIEL_ATOMIC)) {
        return !(first->action.traits & ORIEL_ATOMIC)
               && piece->action.operation == first->action.operation && job.bytes < GROUP_BYTES;
    }
    return (first->action.traits & ORIEL_ATOMIC) && job.bytes + piece->length <= SCRATCH_BYTES
           && oriel_stripe_of(job.control, piece->address)
                  == oriel_stripe_of(job.control, first->address)
           && !overlaps_group(piece);
}

static void add_piece(piece_t piece)
{
    if (job.count > 0 && !joins_group(&piece)) {
        oriel_cma_end();
    }
    if (piece.action.traits & ORIEL_ATOMIC) {
        piece.here = job.scratch + job.bytes;
    } else {
        piece.here =
            piece.action.traits & ORIEL_FETCHES ? piece.result : (unsigned char *) piece.operand;
    }
    job.pieces[job.count++] = piece;
    job.bytes += piece.length;
    job.low = oriel_min(job.low, piece.address);
    job.high = end_of(&piece) > job.high ? end_of(&piece) : job.high;
}

void oriel_cma_add(oriel_action_t action, const oriel_run_t *run, const unsigned char *operand,
                   unsigned char *result)
{
    uint64_t from = oriel_address(operand);
    uint64_t to = oriel_address(result);
    for (uint64_t block = 0; block < run->count; block++) {
        uint64_t address = oriel_run_block(run, block);
        for (uint64_t left = run->length; left > 0;) {
            uint64_t length = action.traits & ORIEL_ATOMIC
                                  ? oriel_stripe_share(address, left, oriel_element_size(action))
                                  : oriel_min(left, GROUP_BYTES);
            add_piece((piece_t){.action = action,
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
