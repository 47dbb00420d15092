/* A datatype of unsigned integers with its type map. The map is worked out here, so that a test
 * does not rely on the datatype engine that it checks. */
#ifndef ORIEL_TEST_LAYOUT_H
#define ORIEL_TEST_LAYOUT_H

#include "check.h"

struct layout {
    /* What an operation is given. */
    MPI_Datatype type;
    int count;
    bool is_derived;
    int element_size;
    int elements;
    MPI_Aint *offsets;
    /* The data lies in [low, high). */
    MPI_Aint low, high;
};

/* One element of 1, 2, 4 or 8 bytes. */
struct layout layout_element(int size);

/* These mirror MPI's constructors, and free their children, whose count must be 1. */
struct layout layout_contiguous(int count, struct layout child);
struct layout layout_vector(int count, int block, int stride, struct layout child);
struct layout layout_hvector(int count, int block, MPI_Aint stride, struct layout child);
struct layout layout_indexed(int count, const int *blocks, const int *places, struct layout child);
struct layout layout_scattered(int count, const MPI_Aint *places, struct layout child);
struct layout layout_struct(struct layout first, MPI_Aint first_at, struct layout second,
                            MPI_Aint second_at);
struct layout layout_subarray(const int sizes[2], const int subsizes[2], const int starts[2],
                              int order, struct layout child);
/* Process `process`'s share of `length` children, dealt in blocks to `processes`. */
struct layout layout_cyclic(int length, int block, int process, int processes, struct layout child);
struct layout layout_resized(MPI_Aint lower_bound, MPI_Aint extent, struct layout child);
struct layout layout_dup(struct layout child);
/* The same type, with a count. */
struct layout layout_times(int count, struct layout child);

/* Neither has overlapping elements. The first is nested at random; the second takes one of a few
 * shapes, around a given number of elements. */
struct layout layout_random(int element_size, uint64_t *random);
struct layout layout_holding(int elements, int element_size, uint64_t *random);

/* Frees the datatype and keeps the map. */
void layout_free_type(struct layout *layout);
void layout_free(struct layout *layout);

#endif
