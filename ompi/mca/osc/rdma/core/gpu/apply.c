#include "ompi/mca/osc/rdma/core/gpu/apply.h"

#include "ompi/mca/osc/rdma/core/gpu/copy.h"
#include "ompi/mca/osc/rdma/core/group.h"

static struct {
    oriel_applier_t applier;
    oriel_gpu_side_t window, packed;
    const char *failure;
    oriel_group_t group;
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

static void move(oriel_piece_t *pieces, unsigned count, bool write)
{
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

static void take_stripe(uint64_t address)
{
    oriel_applier_hold(&job.applier, address);
}

static void release_stripe(uint64_t address)
{
    (void) address;
    oriel_applier_rest(&job.applier);
}

void oriel_gpu_job_begin(oriel_control_t *control, uint64_t shift)
{
    static const oriel_mover_t mover = {move, take_stripe, release_stripe};
    job.applier = (oriel_applier_t){.control = control};
    job.window = (oriel_gpu_side_t){.shift = shift, .may_be_freed = true};
    job.packed = (oriel_gpu_side_t){0};
    job.failure = NULL;
    job.group.mover = &mover;
}

void oriel_gpu_job_add(oriel_action_t action, const oriel_run_t *run, const unsigned char *operand,
                       unsigned char *result)
{
    bool fetches = action.traits & ORIEL_FETCHES;
    if (action.traits & ORIEL_ATOMIC) {
        oriel_group_add(&job.group, action, run, operand, result);
    } else {
        copy(*run, fetches ? result : operand, !fetches);
    }
}

uint64_t oriel_gpu_job_add_next(oriel_action_t action, oriel_cursor_t *target, uint64_t bytes,
                                const unsigned char *operand, unsigned char *result)
{
    uint64_t done = 0;
    while (done < bytes) {
        oriel_run_t run = oriel_cursor_next_elements(target, action.element, bytes - done);
        if (run.length == 0) {
            break;
        }
        oriel_gpu_job_add(action, &run, oriel_pointer(oriel_address(operand) + done),
                          oriel_pointer(oriel_address(result) + done));
        done += oriel_run_bytes(&run);
    }
    return done;
}

const char *oriel_gpu_job_end(void)
{
    oriel_group_finish(&job.group);
    finish();
    return job.failure;
}

bool oriel_gpu_apply(oriel_applier_t *applier, oriel_action_t action, const oriel_run_t *run,
                     const unsigned char *operand, unsigned char *result)
{
    oriel_applier_rest(applier);
    oriel_gpu_job_begin(applier->control, 0);
    oriel_gpu_job_add(action, run, operand, result);
    return oriel_gpu_job_end() == NULL;
}
