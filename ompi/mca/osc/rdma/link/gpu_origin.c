#include "ompi/mca/osc/rdma/link/gpu_origin.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "ompi/mca/osc/rdma/core/error.h"
#include "ompi/mca/osc/rdma/core/gpu/copy.h"
#include "ompi/mca/osc/rdma/core/settings.h"
#include "ompi/mca/osc/rdma/link/window.h"

enum {
    PIECE_BYTES = 512 << 10,
    SLOTS = 2, /* the GPU copies one while the link moves the other */
    PIECE_RUNS = 900,
    /* The last element of a piece may take a few more runs. */
    LAYOUT_BYTES = sizeof(oriel_layout_t)
                   + (PIECE_RUNS + ORIEL_ELEMENT_MAX_SIZE) * sizeof(oriel_layout_node_t),
};

/* There is one for each thread that has been in here at the same time. */
typedef struct stage {
    unsigned char operands[SLOTS][PIECE_BYTES], results[SLOTS][PIECE_BYTES];
    struct stage *next_free;
    _Alignas(oriel_layout_t) unsigned char layout[LAYOUT_BYTES];
} stage_t;

typedef struct {
    uint64_t result_bytes;
    uint64_t batch; /* until which the link uses the slot; 0 if it does not */
} slot_t;

typedef struct {
    oriel_target_t *target;
    oriel_staged_route_t *route;
    stage_t *stage;
    oriel_walk_t walk;
    slot_t slots[SLOTS];
    oriel_request_t verdict; /* is told if the target refuses to send a result */
} job_t;

static stage_t *free_stages;

static stage_t *take_stage(const oriel_gpu_allocation_t *near)
{
    stage_t *stage = free_stages;
    if (stage != NULL) {
        free_stages = stage->next_free;
    } else if ((stage = mmap(NULL, sizeof *stage, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))
               == MAP_FAILED) {
        return NULL;
    }
    oriel_gpu->pin(near, stage, offsetof(stage_t, next_free));
    return stage;
}

/* The target's next bytes, at most `most`, as a buffer of their own. */
static oriel_buffer_t next_runs(job_t *job, uint64_t most)
{
    /* Those of datatypes count up from 0. */
    static uint64_t last_serial;
    oriel_layout_t *layout = (oriel_layout_t *) job->stage->layout;
    uint64_t size = oriel_element_size(job->walk.transfer->action);
    oriel_buffer_t buffer = {.layout = layout, .count = 1};
    *layout = (oriel_layout_t){.serial = --last_serial};
    while (buffer.bytes < most) {
        oriel_run_t run = oriel_cursor_next(&job->walk.target, most - buffer.bytes);
        layout->nodes[layout->node_count++] = (oriel_layout_node_t){
            (int64_t) run.address, run.stride, run.length, (uint32_t) run.count, 0};
        buffer.bytes += oriel_run_bytes(&run);
        if (layout->node_count == PIECE_RUNS) {
            most = (buffer.bytes + size - 1) / size * size;
        }
    }
    (void) oriel_layout_measure(layout);
    return buffer;
}

static oriel_transfer_t next_piece(job_t *job)
{
    const oriel_transfer_t *whole = job->walk.transfer;
    oriel_transfer_t piece = *whole;
    if (whole->bytes > PIECE_BYTES) {
        uint64_t most = oriel_min(job->walk.left, oriel_whole_elements(whole->action, PIECE_BYTES));
        piece.target =
            whole->target.layout != NULL
                ? next_runs(job, most)
                : oriel_buffer_of(oriel_address(oriel_cursor_take(&job->walk.target, most)), most);
        piece.bytes = piece.target.bytes;
    }
    job->walk.left -= piece.bytes;
    return piece;
}

static int issue(job_t *job, unsigned slot, oriel_transfer_t piece)
{
    oriel_target_t *target = job->target;
    uint64_t borrowings = target->borrowings;
    piece.operand = oriel_buffer_of(oriel_address(job->stage->operands[slot]),
                                    oriel_operand_bytes(piece.action, piece.bytes));
    piece.result = oriel_buffer_of(oriel_address(job->stage->results[slot]),
                                   oriel_result_bytes(piece.action, piece.bytes));
    piece.action.traits |= piece.result.bytes != 0 ? ORIEL_REQUESTED : 0;
    piece.request = &job->verdict;
    int error = job->route(target, &piece);
    job->slots[slot] = (slot_t){error == MPI_SUCCESS ? piece.result.bytes : 0,
                                target->borrowings != borrowings ? target->borrowed : 0};
    return error;
}

static int await(job_t *job, unsigned slot, bool is_last)
{
    oriel_target_t *target = job->target;
    oriel_wait_t wait = {.on_network = target->link->on_network};
    if (is_last && target->completed < job->slots[slot].batch) {
        target->link->push(target, ORIEL_LOCALLY);
    }
    while (target->completed < job->slots[slot].batch) {
        oriel_wait_step(&wait);
    }
    return job->verdict.super.req_status.MPI_ERROR;
}

/* A link checks all of a target buffer, however little of it is moved. So after this get of one
 * byte no piece will be refused, and an operation that is refused has written nothing. */
static int check_range(job_t *job)
{
    int error = issue(
        job, 0,
        (oriel_transfer_t){.action = ORIEL_GET, .bytes = 1, .target = job->walk.transfer->target});
    int verdict = await(job, 0, true);
    job->slots[0] = (slot_t){0};
    return error != MPI_SUCCESS ? error : verdict;
}

static int finish_copies(const job_t *job)
{
    return oriel_gpu_report(job->target->window->win, oriel_gpu_finish());
}

static int send_piece(job_t *job, unsigned slot)
{
    oriel_transfer_t piece = next_piece(job);
    oriel_gpu_pack(&job->walk.operand, job->stage->operands[slot],
                   oriel_operand_bytes(piece.action, piece.bytes));
    oriel_counters.gpu_staged_bytes += piece.bytes;
    int error = finish_copies(job);
    return error == MPI_SUCCESS ? issue(job, slot, piece) : error;
}

/* Returns `error` if there is one; the link has left the slot in any case. */
static int receive_piece(job_t *job, unsigned slot, bool is_last, int error)
{
    int verdict = await(job, slot, is_last);
    uint64_t bytes = job->slots[slot].result_bytes;
    job->slots[slot] = (slot_t){0};
    if (error != MPI_SUCCESS || verdict != MPI_SUCCESS) {
        return error != MPI_SUCCESS ? error : verdict;
    }
    oriel_gpu_unpack(&job->walk.result, job->stage->results[slot], bytes);
    return finish_copies(job);
}

static int pipeline(job_t *job)
{
    int error = job->walk.left > PIECE_BYTES ? check_range(job) : MPI_SUCCESS;
    unsigned slot = 0;
    while (job->walk.left > 0 && error == MPI_SUCCESS) {
        error = send_piece(job, slot);
        slot = (slot + 1) % SLOTS;
        error = receive_piece(job, slot, false, error);
    }
    return receive_piece(job, (slot + 1) % SLOTS, true, error);
}

static ORIEL_NOINLINE int stage(oriel_target_t *target, const oriel_transfer_t *transfer,
                                oriel_staged_route_t *route, const oriel_gpu_allocation_t *near)
{
    job_t job = {.target = target, .route = route, .stage = take_stage(near)};
    if (job.stage == NULL) {
        return oriel_fail(target->window->win, MPI_ERR_NO_MEM,
                          "There is no host memory to pass GPU memory through.");
    }
    oriel_walk_start(&job.walk, transfer);
    int error = pipeline(&job);
    job.stage->next_free = free_stages;
    free_stages = job.stage;
    return error;
}

int oriel_gpu_transfer(oriel_target_t *target, const oriel_transfer_t *transfer,
                       oriel_staged_route_t *route)
{
    oriel_gpu_allocation_t sent;
    oriel_gpu_allocation_t fetched;
    bool sends = oriel_gpu_holds_any(&transfer->operand, &sent);
    if (!oriel_gpu_holds_any(&transfer->result, &fetched) && !sends) {
        return route(target, transfer);
    }
    const oriel_gpu_allocation_t *near = sends ? &sent : &fetched;
    int error = MPI_SUCCESS;
    if (!(transfer->action.traits & ORIEL_ATOMIC) && target->link->move_gpu != NULL
        && target->link->move_gpu(target, transfer, near, &error)) {
        return error;
    }
    return stage(target, transfer, route, near);
}
