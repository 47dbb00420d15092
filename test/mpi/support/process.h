/* Looking at the test's own process, and taking things away from it. */
#ifndef ORIEL_TEST_PROCESS_H
#define ORIEL_TEST_PROCESS_H

#include "check.h"

int count_descriptors(void);

/* Whether /proc shows one of Oriel's segments under this name. */
bool names_a_segment(const char *text);
bool is_shared_mapping(const void *memory);
/* Its own and those of its peers. */
int count_segment_mappings(void);
/* The next channel or parcel of this process then lies in a segment that no other has mapped. */
void fill_control_segment(void);

/* The system call fails with EPERM from now on. Returns 0, or -1 if that cannot be arranged. */
int refuse_call(int number);

/* Root could look into any process, and lock any amount of memory. */
void drop_capabilities(void);

/* Before MPI starts, in a test that takes CMA away. */
void keep_btls_from_cma(void);

/* Sets the soft limit, and returns the former one. */
uint64_t set_limit(int resource, uint64_t value);

/* Collective: ends the test as skipped unless it is `possible` on every rank. */
void skip_unless(bool possible, const char *reason);

/* A word that all ranks of one host share, by which one can wait for another outside MPI. */
struct beacon {
    MPI_Win win;
    _Atomic int64_t *word;
};

/* Both are collective. */
struct beacon beacon_open(void);
void beacon_close(struct beacon *beacon);
void beacon_await(const struct beacon *beacon, int64_t at_least);

#endif
