/* The general path of every operation: check all of its arguments, and hand it to a transport. */
#ifndef ORIEL_OSC_API_ISSUE_H
#define ORIEL_OSC_API_ISSUE_H

#include "ompi/mca/osc/rdma/api/module.h"
#include "ompi/mca/osc/rdma/datatype/datatype.h"

typedef struct {
    const void *address;
    int count;
    MPI_Datatype type;
} oriel_data_t;

typedef struct {
    uint8_t traits; /* as in an action */
    oriel_op_t operation;
    MPI_Op op;            /* for messages; NULL if the call takes none */
    oriel_data_t operand; /* ignored for ORIEL_NO_OP; for a compare-and-swap, both values */
    oriel_data_t result;  /* ignored unless it fetches */
    int rank;
    ptrdiff_t disp;
    int target_count;
    MPI_Datatype target_type;
} oriel_call_t;

/** `request` is NULL for the calls that have none. */
int oriel_issue(ompi_win_t *win, const oriel_call_t *call, MPI_Request *request);

/** The unsigned integer type of that many bytes, or NULL. */
MPI_Datatype oriel_integer_of_size(size_t bytes);

/** The target's address for a displacement. False if it overflows. */
ORIEL_INLINE bool oriel_peer_address(const oriel_peer_t *peer, ptrdiff_t disp, uint64_t *address)
{
    int64_t offset = 0;
    if (ORIEL_UNLIKELY(__builtin_mul_overflow(disp, peer->disp_unit, &offset))) {
        return false;
    }
    *address = peer->base + (uint64_t) offset;
    return true;
}

#endif /* ORIEL_OSC_API_ISSUE_H */
