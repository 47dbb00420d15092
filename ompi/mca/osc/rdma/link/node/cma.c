#include "ompi/mca/osc/rdma/link/node/cma.h"

#include <errno.h>
#include <sys/uio.h>

#include "ompi/mca/osc/rdma/core/group.h"

static struct {
    pid_t pid;
    oriel_control_t *control;
    bool is_denied;
    oriel_cma_progress_t progress;
    oriel_group_t group;
    struct iovec here[ORIEL_GROUP_PIECES], there[2 * ORIEL_GROUP_PIECES];
} job;

bool oriel_cma_reaches(const oriel_proc_t *peer)
{
    const oriel_proc_address_t *card = oriel_proc_address(peer);
    uint64_t cookie = 0;
    struct iovec here = {&cookie, sizeof cookie};
    struct iovec there = {oriel_pointer(oriel_proc_cookie_address(peer)), sizeof cookie};
    return process_vm_readv(card->pid, &here, 1, &there, 1, 0) == sizeof cookie
           && cookie == card->cookie;
}

static void extend(struct iovec *vector, unsigned *count, void *start, size_t length)
{
    if (*count > 0 && (char *) vector[*count - 1].iov_base + vector[*count - 1].iov_len == start) {
        vector[*count - 1].iov_len += length;
    } else {
        vector[(*count)++] = (struct iovec){start, length};
    }
}

/* One system call. False if it fell short. */
static bool move_once(const oriel_piece_t *pieces, unsigned count, bool write)
{
    unsigned here = 0;
    unsigned there = 0;
    ssize_t bytes = 0;
    for (const oriel_piece_t *piece = pieces; piece < pieces + count; piece++) {
        if (piece->skipped) {
            continue;
        }
        oriel_run_t ranges[2];
        for (unsigned i = 0, parts = oriel_piece_ranges(piece, ranges); i < parts; i++) {
            extend(job.there, &there, oriel_pointer(ranges[i].address), ranges[i].length);
        }
        extend(job.here, &here, piece->here, piece->length);
        bytes += (ssize_t) piece->length;
    }
    if (bytes == 0 || job.is_denied) {
        return bytes == 0;
    }
    ssize_t moved = (write ? process_vm_writev : process_vm_readv)(job.pid, job.here, here,
                                                                   job.there, there, 0);
    job.is_denied = moved < 0 && errno != EFAULT;
    return moved == bytes;
}

/* Moving a piece twice does no harm, so after a fault each is tried alone. Returns whether all
 * that were due have moved. */
static bool move_singly(oriel_piece_t *pieces, unsigned count, bool write)
{
    bool all = true;
    for (unsigned i = 0; i < count; i++) {
        if (!move_once(&pieces[i], 1, write)) {
            pieces[i].skipped = true;
            all = false;
        }
    }
    return all;
}

/* A call that is denied moves nothing, so its group can be left to the target. One that faults may
 * have written some, so its group counts as done even if a denial follows. */
static void move(oriel_piece_t *pieces, unsigned count, bool write)
{
    bool has_moved = move_once(pieces, count, write);
    bool is_done = !job.is_denied && (write || !(pieces[0].action.traits & ORIEL_ATOMIC));
    if (!has_moved) {
        bool has_faulted = !job.is_denied;
        job.progress.met_bad_address |= !move_singly(pieces, count, write) && has_faulted;
    }
    for (unsigned i = 0; is_done && i < count; i++) {
        job.progress.bytes += pieces[i].length;
    }
}

static void take_stripe(uint64_t address)
{
    oriel_stripe_take(oriel_stripe_of(job.control, address));
}

static void release_stripe(uint64_t address)
{
    oriel_stripe_release(oriel_stripe_of(job.control, address));
}

void oriel_cma_begin(const oriel_proc_t *peer, oriel_control_t *control)
{
    static const oriel_mover_t mover = {move, take_stripe, release_stripe};
    job.pid = oriel_proc_address(peer)->pid;
    job.control = control;
    job.is_denied = false;
    job.progress = (oriel_cma_progress_t){0};
    job.group.mover = &mover;
}

void oriel_cma_add(oriel_action_t action, const oriel_run_t *run, const unsigned char *operand,
                   unsigned char *result)
{
    oriel_group_add(&job.group, action, run, operand, result);
}

oriel_cma_status_t oriel_cma_end(void)
{
    oriel_group_finish(&job.group);
    if (job.is_denied) {
        return ORIEL_CMA_DENIED;
    }
    return job.progress.met_bad_address ? ORIEL_CMA_BAD_ADDRESS : ORIEL_CMA_DONE;
}

oriel_cma_progress_t oriel_cma_progress(void)
{
    return job.progress;
}
