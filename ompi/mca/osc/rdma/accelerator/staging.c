/* Origin and result buffers on a GPU, for all transports.
 *
 * A transport that can move such a buffer where it lies is given the chance. Otherwise the
 * operation goes through pinned host memory, piece by piece, so that the transport sees only that;
 * it has then completed locally on return.
 */
#include <stdlib.h>
#include <sys/mman.h>

#include "ompi/mca/osc/rdma/accelerator/accelerator.h"
#include "ompi/mca/osc/rdma/accelerator/copy.h"
#include "ompi/mca/osc/rdma/accelerator/local.h"
#include "ompi/mca/osc/rdma/transport/window.h"

enum {
    PIECE_BYTES = 512 << 10,
    SLOTS = 2, /* the GPU copies one while the transport moves the other */
    PIECE_RUNS = 900,
    /* The last element of a piece may take a few more runs. */
    LAYOUT_BYTES = sizeof(oriel_layout_t)
                   + (PIECE_RUNS + ORIEL_ELEMENT_MAX_SIZE) * sizeof(oriel_layout_node_t),
};

/* There is one for each thread that has been in here at the same time. */
typedef struct stage {
    unsigned char operands[SLOTS][PIECE_BYTES], results[SLOTS][PIECE_BYTES];
    struct stage *next_free;
    _Alignas(oriel_layout_t) unsigned char layouts[SLOTS][LAYOUT_BYTES];
} stage_t;

typedef struct {
    oriel_completion_t completion; /* is told if the target refuses to send a result */
    atomic_bool is_free;           /* set by its callback */
    uint64_t result_bytes;
} slot_t;

typedef struct {
    oriel_peer_t *peer;
    stage_t *stage;
    oriel_walk_t walk;
    slot_t slots[SLOTS];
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
static oriel_buffer_t next_runs(job_t *job, unsigned slot, uint64_t most)
{
    /* Those of datatypes count up from 0. */
    static _Atomic uint64_t last_serial;
    oriel_layout_t *layout = (oriel_layout_t *) job->stage->layouts[slot];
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

static oriel_transfer_t next_piece(job_t *job, unsigned slot)
{
    const oriel_transfer_t *whole = job->walk.transfer;
    oriel_transfer_t piece = *whole;
    if (whole->bytes > PIECE_BYTES) {
        uint64_t most = oriel_min(job->walk.left, oriel_whole_elements(whole->action, PIECE_BYTES));
        piece.target =
            whole->target.layout != NULL
                ? next_runs(job, slot, most)
                : oriel_buffer_of(oriel_address(oriel_cursor_take(&job->walk.target, most)), most);
        piece.bytes = piece.target.bytes;
    }
    job->walk.left -= piece.bytes;
    return piece;
}

static void free_slot(oriel_completion_t *completion)
{
    ORIEL_STORE(((slot_t *) completion)->is_free, true);
}

static int issue(job_t *job, unsigned index, oriel_transfer_t piece)
{
    slot_t *slot = &job->slots[index];
    *slot = (slot_t){.completion.callback = free_slot};
    piece.operand = oriel_buffer_of(oriel_address(job->stage->operands[index]),
                                    oriel_operand_bytes(piece.action, piece.bytes));
    piece.result = oriel_buffer_of(oriel_address(job->stage->results[index]),
                                   oriel_result_bytes(piece.action, piece.bytes));
    piece.action.traits |= piece.result.bytes != 0 ? ORIEL_REQUESTED : 0;
    piece.completion = &slot->completion;
    int error = oriel_window_issue(job->peer, &piece);
    if (error != MPI_SUCCESS) {
        oriel_peer_flush(job->peer, ORIEL_LOCALLY);
    }
    slot->result_bytes = error == MPI_SUCCESS ? piece.result.bytes : 0;
    return error;
}

static int await(job_t *job, slot_t *slot)
{
    oriel_wait_t wait = {.arrival = job->peer->transport->arrival};
    if (slot->completion.is_taken && !ORIEL_LOAD(slot->is_free)) {
        oriel_peer_push(job->peer);
    }
    while (slot->completion.is_taken && !ORIEL_LOAD(slot->is_free)) {
        oriel_wait_step(&wait);
    }
    return slot->completion.error;
}

/* A transport checks all of a target buffer, however little of it is moved. So after this get of
 * one byte no piece will be refused, and an operation that is refused has written nothing. */
static int check_range(job_t *job)
{
    int error = issue(job, 0,
                      (oriel_transfer_t){.action = ORIEL_GET,
                                         .is_uncounted = true,
                                         .bytes = 1,
                                         .target = job->walk.transfer->target});
    int status = await(job, &job->slots[0]);
    job->slots[0] = (slot_t){0};
    return error != MPI_SUCCESS ? error : status;
}

/* Copy between the origin's buffer and a slot. */
static int copy_piece(job_t *job, unsigned slot, uint64_t bytes, bool is_result)
{
    oriel_mutex_lock(&oriel_gpu_mutex);
    if (is_result) {
        oriel_gpu_unpack(&job->walk.result, job->stage->results[slot], bytes);
    } else {
        oriel_gpu_pack(&job->walk.operand, job->stage->operands[slot], bytes);
    }
    const char *failure = oriel_gpu_finish();
    oriel_mutex_unlock(&oriel_gpu_mutex);
    return oriel_gpu_report(job->peer->window->win, failure);
}

static int send_piece(job_t *job, unsigned slot)
{
    oriel_transfer_t piece = next_piece(job, slot);
    oriel_shared_add(&oriel_counters.gpu_staged_bytes, (long) piece.bytes);
    int error = copy_piece(job, slot, oriel_operand_bytes(piece.action, piece.bytes), false);
    return error == MPI_SUCCESS ? issue(job, slot, piece) : error;
}

/* Returns `error` if there is one; the transport has left the slot in any case. */
static int receive_piece(job_t *job, unsigned slot, int error)
{
    int status = await(job, &job->slots[slot]);
    uint64_t bytes = job->slots[slot].result_bytes;
    job->slots[slot] = (slot_t){0};
    if (error != MPI_SUCCESS || status != MPI_SUCCESS) {
        return error != MPI_SUCCESS ? error : status;
    }
    return bytes != 0 ? copy_piece(job, slot, bytes, true) : MPI_SUCCESS;
}

static int pipeline(job_t *job)
{
    int error = job->walk.left > PIECE_BYTES ? check_range(job) : MPI_SUCCESS;
    unsigned slot = 0;
    while (job->walk.left > 0 && error == MPI_SUCCESS) {
        error = send_piece(job, slot);
        slot = (slot + 1) % SLOTS;
        error = receive_piece(job, slot, error);
    }
    return receive_piece(job, (slot + 1) % SLOTS, error);
}

static ORIEL_NOINLINE int stage(oriel_peer_t *peer, const oriel_transfer_t *transfer,
                                const oriel_gpu_allocation_t *near)
{
    oriel_mutex_lock(&oriel_gpu_mutex);
    job_t job = {.peer = peer, .stage = take_stage(near)};
    oriel_mutex_unlock(&oriel_gpu_mutex);
    if (job.stage == NULL) {
        return oriel_fail(peer->window->win, MPI_ERR_NO_MEM,
                          "There is no host memory to pass GPU memory through.");
    }
    oriel_walk_start(&job.walk, transfer);
    int error = pipeline(&job);
    oriel_mutex_lock(&oriel_gpu_mutex);
    job.stage->next_free = free_stages;
    free_stages = job.stage;
    oriel_mutex_unlock(&oriel_gpu_mutex);
    return error;
}

static bool is_on_gpu(const oriel_buffer_t *buffer, oriel_gpu_allocation_t *first)
{
    if (buffer->bytes == 0
        || (buffer->layout == NULL
            && oriel_accelerator_is_host(oriel_pointer(buffer->address), buffer->bytes))) {
        return false;
    }
    oriel_mutex_lock(&oriel_gpu_mutex);
    bool holds_any = oriel_gpu_holds_any(buffer, first);
    oriel_mutex_unlock(&oriel_gpu_mutex);
    return holds_any;
}

static int move_in_place(oriel_peer_t *peer, const oriel_transfer_t *transfer,
                         const oriel_gpu_allocation_t *near)
{
    if (transfer->action.traits & ORIEL_ATOMIC) {
        return ORIEL_DECLINED;
    }
    if (peer->control != NULL) {
        return oriel_gpu_move_local(peer, transfer, near);
    }
    oriel_transfer_t marked = *transfer;
    marked.action.traits |= ORIEL_GPU_ORIGIN;
    return peer->transport->takes_gpu_buffers && oriel_transfer_is_plain(transfer)
               ? peer->transport->issue(peer, &marked)
               : ORIEL_DECLINED;
}

int oriel_accelerator_issue(oriel_peer_t *peer, const oriel_transfer_t *transfer)
{
    oriel_gpu_allocation_t sent;
    oriel_gpu_allocation_t fetched;
    bool sends = is_on_gpu(&transfer->operand, &sent);
    if (!is_on_gpu(&transfer->result, &fetched) && !sends) {
        return oriel_window_issue(peer, transfer);
    }
    const oriel_gpu_allocation_t *near = sends ? &sent : &fetched;
    int error = move_in_place(peer, transfer, near);
    return error != ORIEL_DECLINED ? error : stage(peer, transfer, near);
}
