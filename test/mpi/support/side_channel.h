/* Words that all ranks share through a mapped file, on all test hosts. By them a test keeps a rank
 * out of MPI until another has done something, and so needs no clock to judge who waits for whom.
 */
#ifndef ORIEL_TEST_SIDE_CHANNEL_H
#define ORIEL_TEST_SIDE_CHANNEL_H

#include "check.h"

enum { SIDE_WORDS = 16 };

/* Zero at first. */
extern _Atomic int64_t *side;

/* All three are collective. */
void side_open(void);
void side_reset(void);
void side_close(void);

/* Wait for a word to reach a value: asleep outside MPI, or driving MPI's progress. If that takes
 * very long, the test fails and says what it was waiting for. */
void side_await(int word, int64_t at_least, const char *what);
void side_await_in_mpi(int word, int64_t at_least, const char *what);

/* One call of MPI that serves other ranks and does nothing else. */
void drive_progress(void);

#endif
