#include "ompi/mca/osc/rdma/accelerator/apply.h"

#include "ompi/mca/osc/rdma/accelerator/accelerator.h"
#include "ompi/mca/osc/rdma/accelerator/copy.h"

static struct {
    oriel_sink_t super;
    oriel_gpu_side_t window, packed;
    const char *failure;
    oriel_iovec_t iovec;
} job;

static void copy(oriel_run_t run, const unsigned char *here, bool write)
{
    oriel_run_t packed = {oriel_address(here), run.length, run.count, (int64_t) run.length};
    if (write) {
        oriel_gpu_copy_run(&job.window, run, &job.packed, packed);
    } else {
        oriel_gpu_copy_run(&job.packed, packed, &job.window, run);
    }
}

static void finish(void)
{
    const char *failure = oriel_gpu_finish();
    job.failure = job.failure != NULL ? job.failure : failure;
}

/* The run that the first pieces make, whose copies lie end to end. */
static oriel_run_t run_of_pieces(const oriel_piece_t *pieces, uint64_t count)
{
    oriel_run_t run = oriel_run_of(pieces[0].address, pieces[0].length);
    run.stride = count > 1 ? (int64_t) (pieces[1].address - pieces[0].address) : 0;
    while (run.count < count && !pieces[run.count].skipped && pieces[run.count].length == run.length
           && pieces[run.count].address == oriel_run_block(&run, run.count)) {
        run.count++;
    }
    return run;
}

static void move(oriel_iovec_t *iovec, bool write)
{
    oriel_piece_t *pieces = iovec->pieces;
    unsigned count = iovec->count;
    for (uint64_t i = 0, taken = 1; i < count; i += taken) {
        oriel_run_t run = run_of_pieces(&pieces[i], count - i);
        taken = pieces[i].skipped ? 1 : run.count;
        if (pieces[i].skipped) {
            continue;
        }
        if (pieces[i].action.element != ORIEL_SHORT_INT) {
            copy(run, pieces[i].here, write);
            continue;
        }
        oriel_run_t ranges[2];
        (void) oriel_piece_ranges(&pieces[i], ranges);
        copy(ranges[0], pieces[i].here, write);
        copy(ranges[1], pieces[i].here + ranges[0].length, write);
        taken = 1;
    }
    finish();
    for (unsigned i = 0; job.failure != NULL && i < count; i++) {
        pieces[i].skipped = true;
    }
}

static void add(oriel_sink_t *sink, oriel_action_t action, const oriel_run_t *run,
                const unsigned char *operand, unsigned char *result)
{
    (void) sink;
    bool fetches = action.traits & ORIEL_FETCHES;
    if (action.traits & ORIEL_ATOMIC) {
        job.iovec.super.add(&job.iovec.super, action, run, operand, result);
    } else {
        copy(*run, fetches ? result : operand, !fetches);
    }
}

oriel_sink_t *oriel_gpu_job_begin(oriel_stripes_t *stripes, uint64_t shift)
{
    ORIEL_ASSERT_HELD(&oriel_gpu_mutex);
    job.super.add = add;
    job.window = (oriel_gpu_side_t){.shift = shift, .may_be_freed = true};
    job.packed = (oriel_gpu_side_t){0};
    job.failure = NULL;
    oriel_iovec_begin(&job.iovec, move, stripes);
    return &job.super;
}

const char *oriel_gpu_job_end(void)
{
    oriel_iovec_finish(&job.iovec);
    finish();
    return job.failure;
}

oriel_sink_t *oriel_accelerator_begin(oriel_stripes_t *stripes)
{
    oriel_mutex_lock(&oriel_gpu_mutex);
    return oriel_gpu_job_begin(stripes, 0);
}

bool oriel_accelerator_end(void)
{
    const char *failure = oriel_gpu_job_end();
    oriel_mutex_unlock(&oriel_gpu_mutex);
    return failure == NULL;
}
