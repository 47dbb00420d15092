/* What the checks of btl strict share that needs only MPI. */
#ifndef STRICT_CHECK_H
#define STRICT_CHECK_H

#include <mpi.h>
#include <stdbool.h>

#define CHECK(condition) ((condition) ? (void) 0 : check_failed(#condition, __FILE__, __LINE__))

extern int rank, ranks;

/** Starts MPI, with MPI_THREAD_MULTIPLE if `threads`, and MPI_T. */
void check_start(bool threads);
void check_finish(void);

_Noreturn void check_failed(const char *text, const char *file, int line);

/** "strict", or what ORIEL_TEST_BTL names. */
const char *btl_name(void);

/** The BTL's counter of that name: a sum since check_start, or a level. */
unsigned long counter(const char *name);

#endif /* STRICT_CHECK_H */
