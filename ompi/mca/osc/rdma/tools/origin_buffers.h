/* Origin buffers: those that a window's operations have from the program until they complete.
 *
 * A buffer is hashed when its operation has been issued, and again in the first call that tells the
 * program of its completion. What would still write to it is waited for first, so any difference is
 * the program's doing. Any thread may call these.
 */
#ifndef ORIEL_OSC_TOOLS_ORIGIN_BUFFERS_H
#define ORIEL_OSC_TOOLS_ORIGIN_BUFFERS_H

#include <limits.h>

#include "ompi/mca/osc/rdma/api/issue.h"

enum { ORIEL_ALL_RANKS = INT_MIN };

/** All zeros but `window` is empty. */
typedef struct {
    oriel_window_t *window;
    oriel_list_t *by_rank; /* NULL before the first entry */
    uint64_t bytes;        /* of the records */
} oriel_origin_buffers_t;

enum { ORIEL_ORIGIN_BUFFER, ORIEL_COMPARE_BUFFER, ORIEL_RESULT_BUFFER, ORIEL_BUFFER_ROLES };

typedef struct {
    const char *call;
    int rank;
    bool fetches;
    oriel_data_t data[ORIEL_BUFFER_ROLES]; /* count 0 for what the call lacks */
} oriel_call_buffers_t;

/** After an operation was issued without an error. `request` is NULL or its request, which may be
 *  replaced by one that ends the entry. */
void oriel_origin_buffers_add(oriel_origin_buffers_t *buffers, const oriel_call_buffers_t *given,
                              MPI_Request *request);

/** Before `call` completes the operations on `rank`, which may be any number. */
void oriel_origin_buffers_end(oriel_origin_buffers_t *buffers, int rank, const char *call);

/** Forget them unchecked. The window may be gone. */
void oriel_origin_buffers_close(oriel_origin_buffers_t *buffers);

#endif /* ORIEL_OSC_TOOLS_ORIGIN_BUFFERS_H */
