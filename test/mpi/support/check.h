/* What every MPI test needs. Exit 0 means right. An optional argument names the one part to run. */
#ifndef ORIEL_TEST_CHECK_H
#define ORIEL_TEST_CHECK_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORD MPI_INT64_T
#define LENGTH(array) ((int) (sizeof(array) / sizeof((array)[0])))

#define EXPECT(got, want) \
    check((long long) (got), EQUAL, (long long) (want), #got, __FILE__, __LINE__)
#define AT_MOST(got, limit) \
    check((long long) (got), NOT_ABOVE, (long long) (limit), #got, __FILE__, __LINE__)
#define AT_LEAST(got, limit) \
    check((long long) (got), NOT_BELOW, (long long) (limit), #got, __FILE__, __LINE__)
#define EXPECT_BYTES(got, want, bytes) check_bytes(got, want, bytes, #got, __FILE__, __LINE__)
#define EXPECT_FILLED(got, byte, bytes) check_filled(got, byte, bytes, #got, __FILE__, __LINE__)

enum relation { EQUAL, NOT_ABOVE, NOT_BELOW };

/* In MPI_COMM_WORLD; `next` and `prev` are the neighbors on a ring. */
extern int rank, ranks, next, prev;

void start(int argc, char **argv, int thread_level);
bool part(const char *name);
int finish(void);

/* `count`; or a tenth of it, rounded up, on the routes that run under emulation. */
int affordable(int count);

/* False on the verbs routes. QEMU 10 loads and stores a long double that starts in a page's last
 * seven bytes partly in the guest's next physical page, which may be anyone's. */
bool may_misalign_long_doubles(void);

/* Says what the test is doing, for the message of a later failure. */
void describe(const char *format, ...) __attribute__((format(printf, 1, 2)));
_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

void check(long long got, enum relation relation, long long want, const char *what,
           const char *file, int line);
void check_bytes(const void *got, const void *want, size_t bytes, const char *what,
                 const char *file, int line);
void check_filled(const void *got, int byte, size_t bytes, const char *what, const char *file,
                  int line);

/* Zeroed heap memory; never NULL. */
void *allocate(size_t bytes);
/* From MPI_Alloc_mem. */
void *allocate_mpi(size_t bytes);

/* The same on every rank for the same state, so that one rank can replay another's choices. */
uint64_t random_next(uint64_t *state);
int random_below(uint64_t *state, int bound);
void fill_random(void *memory, size_t bytes, uint64_t seed);

MPI_Aint address_of(const void *memory);
/* Collective: the address that rank `owner` passed. */
MPI_Aint address_on(int owner, const void *mine);
/* Collective: the sum over all ranks. */
int64_t total(int64_t mine);
/* Collective: the ranks that share memory with this one. */
MPI_Comm split_by_host(void);

/* Collective: a dynamic window inside a lock_all epoch, and its end. */
MPI_Win open_dynamic(void);
void close_window(MPI_Win *win);
/* Collective, inside lock_all: every earlier operation and store becomes visible to everyone. */
void settle(MPI_Win win);

long resident_kib(void);

#endif
