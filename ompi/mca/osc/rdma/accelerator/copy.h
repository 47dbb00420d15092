/* Copying between buffers that may lie, in any part, on a GPU. Callers hold oriel_gpu_mutex. */
#ifndef ORIEL_OSC_ACCELERATOR_COPY_H
#define ORIEL_OSC_ACCELERATOR_COPY_H

#include "ompi/mca/osc/rdma/base/context.h"
#include "ompi/mca/osc/rdma/datatype/cursor.h"

/** Guards the driver, its mappings, the exports, and what this directory keeps. */
extern oriel_mutex_t oriel_gpu_mutex;

/** One side of a series of copies, within one MPI call. It remembers what the driver has said. */
typedef struct {
    uint64_t shift;    /* from the addresses that are given to those here */
    bool may_be_freed; /* a window's: see that what is no longer on a GPU exists at all */
    oriel_gpu_allocation_t allocation;
    bool is_mapping;
    uint64_t host_page;
} oriel_gpu_side_t;

/** Whether any of the buffer's bytes are on a GPU; `first` then has some. The program's blocking
 *  copies to them are complete when they return, from now on. */
bool oriel_gpu_holds_any(const oriel_buffer_t *buffer, oriel_gpu_allocation_t *first);

/** Start copying one run to another of the same length and count. */
void oriel_gpu_copy_run(oriel_gpu_side_t *to_side, oriel_run_t to, oriel_gpu_side_t *from_side,
                        oriel_run_t from);

/** Start copying the next `bytes` of one buffer to those of another. */
void oriel_gpu_copy(oriel_gpu_side_t *to_side, oriel_cursor_t *to, oriel_gpu_side_t *from_side,
                    oriel_cursor_t *from, uint64_t bytes);

/** The same between a buffer and packed host memory. */
void oriel_gpu_pack(oriel_cursor_t *cursor, void *packed, uint64_t bytes);
void oriel_gpu_unpack(oriel_cursor_t *cursor, const void *packed, uint64_t bytes);

/** Complete these copies, before dropping the mutex. Returns NULL, or why one has failed. */
const char *oriel_gpu_finish(void);

/** As those two, for copies that stay under way. Other copies neither get nor clear their failure.
 */
void oriel_gpu_copy_for_later(oriel_gpu_side_t *to_side, oriel_cursor_t *to,
                              oriel_gpu_side_t *from_side, oriel_cursor_t *from, uint64_t bytes);
const char *oriel_gpu_finish_earlier(void);

struct ompi_win_t;

/** The MPI error class for what either has returned, having reported it. */
int oriel_gpu_report(struct ompi_win_t *win, const char *failure);

#endif /* ORIEL_OSC_ACCELERATOR_COPY_H */
