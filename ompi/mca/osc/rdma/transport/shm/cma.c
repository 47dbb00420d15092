/* Applying actions to another process's private memory by CMA, many pieces to a system call. */
#include "ompi/mca/osc/rdma/transport/shm/shm.h"

#include <errno.h>
#include <sys/uio.h>

typedef struct {
    oriel_iovec_t super;
    pid_t pid;
    oriel_cma_result_t result;
    struct iovec here[ORIEL_IOVEC_PIECES], there[2 * ORIEL_IOVEC_PIECES];
} job_t;

bool oriel_cma_reaches(const oriel_proc_t *proc)
{
    const oriel_proc_address_t *address = oriel_proc_address(proc);
    uint64_t cookie = 0;
    struct iovec here = {&cookie, sizeof cookie};
    struct iovec there = {oriel_pointer(oriel_proc_cookie_address(proc)), sizeof cookie};
    return oriel_settings.cma
           && process_vm_readv(address->pid, &here, 1, &there, 1, 0) == sizeof cookie
           && cookie == address->cookie;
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
static bool move_once(job_t *job, const oriel_piece_t *pieces, unsigned count, bool write)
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
            extend(job->there, &there, oriel_pointer(ranges[i].address), ranges[i].length);
        }
        extend(job->here, &here, piece->here, piece->length);
        bytes += (ssize_t) piece->length;
    }
    if (bytes == 0 || job->result.was_denied) {
        return bytes == 0;
    }
    ssize_t moved = (write ? process_vm_writev : process_vm_readv)(job->pid, job->here, here,
                                                                   job->there, there, 0);
    job->result.was_denied = moved < 0 && errno != EFAULT;
    return moved == bytes;
}

/* A call that is denied moves nothing, so its pieces can be left to the target. One that faults may
 * have written some, so they count as done even if a denial follows. Moving a piece twice does no
 * harm, so after a fault each is tried alone. */
static void move(oriel_iovec_t *iovec, bool write)
{
    job_t *job = (job_t *) iovec;
    oriel_piece_t *pieces = iovec->pieces;
    bool has_moved = move_once(job, pieces, iovec->count, write);
    bool was_denied = job->result.was_denied;
    for (unsigned i = 0; i < iovec->count; i++) {
        if (!has_moved && !move_once(job, &pieces[i], 1, write)) {
            pieces[i].skipped = true;
            job->result.met_bad_address |= !was_denied;
        }
        if (!was_denied && (write || !(pieces[0].action.traits & ORIEL_ATOMIC))) {
            job->result.bytes += pieces[i].length;
        }
    }
}

oriel_sink_t *oriel_cma_begin(const oriel_proc_t *proc, oriel_stripes_t *stripes)
{
    job_t *job = oriel_free_list_alloc(ORIEL_SPARE_CMA_JOBS, sizeof *job);
    if (job == NULL) {
        return NULL;
    }
    oriel_iovec_begin(&job->super, move, stripes);
    job->pid = oriel_proc_address(proc)->pid;
    job->result = (oriel_cma_result_t){0};
    return &job->super.super;
}

bool oriel_cma_finish(oriel_sink_t *job)
{
    oriel_iovec_finish((oriel_iovec_t *) job);
    return !((job_t *) job)->result.was_denied;
}

oriel_cma_result_t oriel_cma_end(oriel_sink_t *job)
{
    (void) oriel_cma_finish(job);
    oriel_cma_result_t result = ((job_t *) job)->result;
    oriel_free_list_return(ORIEL_SPARE_CMA_JOBS, job, 1);
    return result;
}
