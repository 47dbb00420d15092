/* Any one-sided operation as a value, so that a test can loop over all of them. */
#ifndef ORIEL_TEST_ACCESS_H
#define ORIEL_TEST_ACCESS_H

#include "check.h"

/* Those before FETCH_AND_OP take counts and derived types, and have a request form. */
enum kind { PUT, GET, ACCUMULATE, GET_ACCUMULATE, FETCH_AND_OP, COMPARE_AND_SWAP, KINDS };

struct buffer {
    void *address;
    int count;
    MPI_Datatype type;
};

struct access {
    enum kind kind;
    MPI_Op op;
    /* A get fills `result`, like the other operations that fetch. */
    struct buffer origin, result;
    const void *compare;
    int target;
    MPI_Aint displacement;
    int count;
    MPI_Datatype type;
};

/* On `count` words at each place, with MPI_SUM. A compare-and-swap compares with zero. */
struct access word_access(enum kind kind, int64_t *origin, int64_t *result, int count, int target,
                          MPI_Aint displacement);

/* Uses the request form unless `request` is NULL. Returns MPI's error code. */
int issue(const struct access *access, MPI_Win win, MPI_Request *request);

/* What `op` does to an integer of 1, 2, 4 or 8 bytes, at any alignment. */
void reduce_integer(MPI_Op op, int size, bool is_signed, void *target, const void *operand);
void store_integer(void *memory, int size, uint64_t value);

#endif
