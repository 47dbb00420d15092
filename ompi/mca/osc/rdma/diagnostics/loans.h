/* Loans: the buffers that a window's operations have from the program until they complete.
 *
 * A buffer is hashed when its operation has been issued, and again in the first call that tells the
 * program of its completion. What would still write to it is waited for first, so any difference is
 * the program's doing. These functions take the process lock.
 */
#ifndef ORIEL_LOANS_H
#define ORIEL_LOANS_H

#include <limits.h>

#include "ompi/mca/osc/rdma/api/issue.h"

enum { ORIEL_ALL_RANKS = INT_MIN };

/** All zeros but `window` is empty. */
typedef struct {
    oriel_window_t *window;
    oriel_list_t *by_rank; /* NULL before the first loan */
    uint64_t bytes;        /* of the records */
} oriel_loans_t;

enum { ORIEL_LENT_ORIGIN, ORIEL_LENT_COMPARE, ORIEL_LENT_RESULT, ORIEL_LENT_MAX };

typedef struct {
    const char *call;
    int rank;
    bool fetches;
    oriel_data_t data[ORIEL_LENT_MAX]; /* count 0 for what the call lacks */
} oriel_lending_t;

/** After an operation was issued without an error. `request` is NULL or its request, which may be
 *  replaced by one that ends the loan. */
void oriel_loans_add(oriel_loans_t *loans, const oriel_lending_t *lending, MPI_Request *request);

/** Before `call` completes the operations on `rank`, which may be any number. */
void oriel_loans_end(oriel_loans_t *loans, int rank, const char *call);

/** Forget them unchecked. The window may be gone. */
void oriel_loans_close(oriel_loans_t *loans);

#endif /* ORIEL_LOANS_H */
