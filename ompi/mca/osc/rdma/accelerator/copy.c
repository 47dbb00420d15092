#include "ompi/mca/osc/rdma/accelerator/copy.h"

#include "mpi.h"

#include "ompi/mca/osc/rdma/base/error.h"
#include "ompi/mca/osc/rdma/region/lookup.h"
#include "opal/mca/common/oriel/accelerator/mappings.h"

/* No page is partly a GPU's and partly the host's. */
enum { PAGE_BYTES = 4096 };

oriel_mutex_t oriel_gpu_mutex;

static const char *refusal; /* why a copy has not been started, since the last were finished */
static bool has_copies_for_later;
static const char *failure_for_later;

static const char *finish_all(void)
{
    const char *failure = oriel_gpu != NULL ? oriel_gpu->finish() : NULL;
    failure = refusal != NULL ? refusal : failure;
    refusal = NULL;
    return failure;
}

/* A driver does not say which copy has failed, so those of two callers are never under way at once.
 */
static void set_aside(void)
{
    if (has_copies_for_later) {
        const char *failure = finish_all();
        failure_for_later = failure_for_later != NULL ? failure_for_later : failure;
        has_copies_for_later = false;
    }
}

/* NULL for host memory. */
static const oriel_gpu_allocation_t *locate(oriel_gpu_side_t *side, uint64_t address)
{
    oriel_gpu_allocation_t found;
    if (address - side->allocation.base < side->allocation.length) {
        return &side->allocation;
    }
    if (address / PAGE_BYTES + 1 == side->host_page || !oriel_gpu_find(address, &found)) {
        side->host_page = address / PAGE_BYTES + 1;
        return NULL;
    }
    side->is_mapping = oriel_gpu_recognize_mapping(&found);
    /* The driver has refused that when it was attached. */
    if (side->may_be_freed && !side->is_mapping && !found.syncs_memops) {
        oriel_gpu->sync_memops(&found);
    }
    side->allocation = found;
    return &side->allocation;
}

/* How many of these bytes lie with the first: in its allocation, or like it on the host. */
static uint64_t alike(oriel_gpu_side_t *side, uint64_t address, uint64_t length)
{
    const oriel_gpu_allocation_t *allocation = locate(side, address);
    if (allocation != NULL) {
        return oriel_min(length, allocation->base + allocation->length - address);
    }
    return locate(side, address + length - 1) == NULL ? length : PAGE_BYTES - address % PAGE_BYTES;
}

static oriel_run_t reversed(oriel_run_t run)
{
    return (oriel_run_t){oriel_run_block(&run, run.count - 1), run.length, run.count, -run.stride};
}

static bool is_in_one_place(oriel_gpu_side_t *side, oriel_run_t run)
{
    run = run.stride < 0 ? reversed(run) : run;
    uint64_t span = oriel_run_block(&run, run.count - 1) + run.length - run.address;
    return alike(side, run.address, span) == span;
}

static void survey(oriel_gpu_side_t *side, uint64_t address, oriel_gpu_allocation_t *first)
{
    if (locate(side, address) != NULL) {
        oriel_gpu->sync_memops(&side->allocation);
        side->allocation.syncs_memops = true;
        *first = first->length == 0 ? side->allocation : *first;
    }
}

bool oriel_gpu_holds_any(const oriel_buffer_t *buffer, oriel_gpu_allocation_t *first)
{
    oriel_gpu_side_t side = {0};
    oriel_cursor_t cursor;
    oriel_cursor_start(&cursor, buffer);
    first->length = 0;
    for (uint64_t left = buffer->bytes; left > 0;) {
        oriel_run_t run = oriel_cursor_next(&cursor, left);
        left -= oriel_run_bytes(&run);
        survey(&side, run.address, first);
        /* A type of absolute addresses may be made of any allocations. */
        for (uint64_t block = run.count == 1 || is_in_one_place(&side, run) ? run.count : 1;
             block < run.count; block++) {
            survey(&side, oriel_run_block(&run, block), first);
        }
    }
    return first->length != 0;
}

/* Why nobody can copy the run, or NULL. */
static const char *defect_of(const oriel_gpu_side_t *side, const oriel_gpu_allocation_t *allocation,
                             oriel_run_t run, oriel_action_t action)
{
    if (allocation != NULL) {
        return allocation->defect;
    }
    return !side->may_be_freed || oriel_run_is_usable(run, action)
               ? NULL
               : "it was freed while it was in a window";
}

/* A driver turns down a copy across the bounds of pinned memory, which may lie anywhere in it and
 * have any alignment. Halving finds them, and costs other copies nothing. */
static bool start(const oriel_gpu_allocation_t *near, oriel_gpu_rows_t rows)
{
    if (oriel_gpu->copy(near, &rows)) {
        oriel_shared_add(&oriel_counters.gpu_copies, 1);
        return true;
    }
    oriel_gpu_rows_t rest = rows;
    if (rows.count > 1) {
        rows.count /= 2;
        rest.count -= rows.count;
        rest.to += rows.count * rows.to_pitch;
        rest.from += rows.count * rows.from_pitch;
    } else {
        rows.length /= 2;
        rest.length -= rows.length;
        rest.to += rows.length;
        rest.from += rows.length;
    }
    return rows.length != 0 && start(near, rows) && start(near, rest);
}

/* Each run is in one place, and its blocks ascend without overlap. */
static void copy_rows(oriel_gpu_side_t *to_side, oriel_run_t to, oriel_gpu_side_t *from_side,
                      oriel_run_t from)
{
    set_aside();
    const oriel_gpu_allocation_t *writes = locate(to_side, to.address);
    const oriel_gpu_allocation_t *reads = locate(from_side, from.address);
    const char *defect = defect_of(to_side, writes, to, ORIEL_PUT);
    defect = defect != NULL ? defect : defect_of(from_side, reads, from, ORIEL_GET);
    if (defect != NULL) {
        refusal = defect;
    } else if (writes == NULL && reads == NULL) {
        oriel_copy_blocks(to.address, to.stride, from.address, from.stride, to.length, to.count);
    } else {
        oriel_gpu_rows_t rows = {
            to.address, from.address, (uint64_t) to.stride, (uint64_t) from.stride,
            to.length,  to.count};
        /* Of two, the one that is not a peer's. */
        if (!start(writes == NULL || (reads != NULL && to_side->is_mapping) ? reads : writes,
                   rows)) {
            refusal = "the driver turns the copy down";
        }
    }
}

static void copy_block(oriel_gpu_side_t *to_side, uint64_t to, oriel_gpu_side_t *from_side,
                       uint64_t from, uint64_t length)
{
    for (uint64_t done = 0, bytes = 0; done < length; done += bytes) {
        bytes = alike(from_side, from + done, alike(to_side, to + done, length - done));
        copy_rows(to_side, oriel_run_of(to + done, bytes), from_side,
                  oriel_run_of(from + done, bytes));
    }
}

static bool makes_rows(oriel_gpu_side_t *side, oriel_run_t run)
{
    return run.stride >= (int64_t) run.length && is_in_one_place(side, run);
}

void oriel_gpu_copy_run(oriel_gpu_side_t *to_side, oriel_run_t to, oriel_gpu_side_t *from_side,
                        oriel_run_t from)
{
    to.address += to_side->shift;
    from.address += from_side->shift;
    if (to.stride < 0 && from.stride < 0) {
        to = reversed(to);
        from = reversed(from);
    }
    if (to.count > 1 && makes_rows(to_side, to) && makes_rows(from_side, from)) {
        copy_rows(to_side, to, from_side, from);
        return;
    }
    for (uint64_t block = 0; block < to.count; block++) {
        copy_block(to_side, oriel_run_block(&to, block), from_side, oriel_run_block(&from, block),
                   to.length);
    }
}

/* A longer block is taken as rows that touch. */
static oriel_run_t in_rows_of(oriel_run_t run, uint64_t length)
{
    return run.length == length
               ? run
               : (oriel_run_t){run.address, length, run.length / length, (int64_t) length};
}

void oriel_gpu_copy(oriel_gpu_side_t *to_side, oriel_cursor_t *to, oriel_gpu_side_t *from_side,
                    oriel_cursor_t *from, uint64_t bytes)
{
    while (bytes > 0) {
        oriel_run_t writes = oriel_cursor_ahead(to);
        oriel_run_t reads = oriel_cursor_ahead(from);
        uint64_t length = oriel_min(bytes, oriel_min(writes.length, reads.length));
        writes = in_rows_of(writes, length);
        reads = in_rows_of(reads, length);
        writes.count = reads.count =
            oriel_min(bytes / length, oriel_min(writes.count, reads.count));
        oriel_gpu_copy_run(to_side, writes, from_side, reads);
        (void) oriel_cursor_next(to, oriel_run_bytes(&writes));
        (void) oriel_cursor_next(from, oriel_run_bytes(&writes));
        bytes -= oriel_run_bytes(&writes);
    }
}

void oriel_gpu_copy_for_later(oriel_gpu_side_t *to_side, oriel_cursor_t *to,
                              oriel_gpu_side_t *from_side, oriel_cursor_t *from, uint64_t bytes)
{
    has_copies_for_later = false;
    oriel_gpu_copy(to_side, to, from_side, from, bytes);
    has_copies_for_later = true;
}

static void copy_packed(oriel_cursor_t *cursor, const void *packed, uint64_t bytes, bool packs)
{
    oriel_gpu_side_t sides[2] = {0};
    oriel_buffer_t buffer = oriel_buffer_of(oriel_address(packed), bytes);
    oriel_cursor_t row;
    oriel_cursor_start(&row, &buffer);
    oriel_gpu_copy(&sides[0], packs ? &row : cursor, &sides[1], packs ? cursor : &row, bytes);
}

void oriel_gpu_pack(oriel_cursor_t *cursor, void *packed, uint64_t bytes)
{
    copy_packed(cursor, packed, bytes, true);
}

void oriel_gpu_unpack(oriel_cursor_t *cursor, const void *packed, uint64_t bytes)
{
    copy_packed(cursor, packed, bytes, false);
}

const char *oriel_gpu_finish(void)
{
    return has_copies_for_later ? NULL : finish_all();
}

const char *oriel_gpu_finish_earlier(void)
{
    set_aside();
    const char *failure = failure_for_later;
    failure_for_later = NULL;
    return failure;
}

int oriel_gpu_report(struct ompi_win_t *win, const char *failure)
{
    return failure == NULL
               ? MPI_SUCCESS
               : oriel_fail(win, MPI_ERR_OTHER, "GPU memory could not be copied: %s.", failure);
}
