/* What the portable benchmarks share. Each is one file of plain MPI-3, and is called as
 *
 *   PROGRAM CASE [dynamic|create|allocate] [malloc|alloc_mem] [N]
 *
 * It prints "CASE NANOSECONDS_PER_OPERATION", the median of seven batches, and exits 1 on wrong
 * data. A case that has a baseline times it in turns with itself, and adds the ratio to the line.
 */
#ifndef ORIEL_BENCH_H
#define ORIEL_BENCH_H

#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { BATCHES = 7 };
#define BATCH_SECONDS 0.02

static const char *flavor = "dynamic";
static int use_alloc_mem;

static inline double now(void)
{
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return (double) t.tv_sec + 1e-9 * (double) t.tv_nsec;
}

static inline void expect(int holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "wrong data: %s\n", what);
        MPI_Abort(MPI_COMM_WORLD, 1);
        exit(1);
    }
}

static inline _Noreturn void usage(const char *cases)
{
    fprintf(stderr, "arguments: %s [dynamic|create|allocate] [malloc|alloc_mem] [N]\n", cases);
    exit(2);
}

/** Takes the flavor and the kind of memory; returns N. */
static inline long read_arguments(int argc, char **argv, long default_n)
{
    flavor = argc > 2 ? argv[2] : flavor;
    use_alloc_mem = argc > 3 && !strcmp(argv[3], "alloc_mem");
    return argc > 4 ? atol(argv[4]) : default_n;
}

static inline void *allocate(size_t bytes)
{
    void *memory = NULL;
    if (use_alloc_mem) {
        MPI_Alloc_mem((MPI_Aint) bytes, MPI_INFO_NULL, &memory);
    } else {
        memory = malloc(bytes);
    }
    expect(memory != NULL, "out of memory");
    return memory;
}

static inline void release(void *memory)
{
    if (use_alloc_mem) {
        MPI_Free_mem(memory);
    } else {
        free(memory);
    }
}

typedef struct {
    MPI_Win win;
    int64_t *words;  /* this rank's, zeroed */
    MPI_Aint *bases; /* the displacement of each rank's first word */
} window_t;

static inline window_t window_open(MPI_Comm comm, MPI_Aint bytes)
{
    window_t window;
    MPI_Aint base = 0;
    if (!strcmp(flavor, "allocate")) {
        MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, comm, &window.words, &window.win);
    } else if (!strcmp(flavor, "create")) {
        window.words = allocate((size_t) bytes);
        MPI_Win_create(window.words, bytes, 1, MPI_INFO_NULL, comm, &window.win);
    } else {
        window.words = allocate((size_t) bytes);
        MPI_Win_create_dynamic(MPI_INFO_NULL, comm, &window.win);
        MPI_Win_attach(window.win, window.words, bytes);
        MPI_Get_address(window.words, &base);
    }
    memset(window.words, 0, (size_t) bytes);

    int ranks;
    MPI_Comm_size(comm, &ranks);
    window.bases = malloc((size_t) ranks * sizeof base);
    MPI_Allgather(&base, 1, MPI_AINT, window.bases, 1, MPI_AINT, comm);
    return window;
}

static inline void window_close(window_t *window)
{
    MPI_Win_free(&window->win);
    if (strcmp(flavor, "allocate") != 0) {
        release(window->words);
    }
    free(window->bases);
}

static inline int ascending(const void *a, const void *b)
{
    return (*(const double *) a > *(const double *) b)
           - (*(const double *) a < *(const double *) b);
}

static inline double median(double values[BATCHES])
{
    qsort(values, BATCHES, sizeof *values, ascending);
    return values[BATCHES / 2];
}

/** Rank 0's time since `start`, on every rank, so that all size their batches alike. */
static inline double agreed_seconds_since(double start)
{
    double seconds = now() - start;
    MPI_Bcast(&seconds, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    return seconds;
}

/** Runs that many steps, and returns the seconds that they took. */
typedef double batch_t(long steps);

typedef struct {
    double seconds; /* per step */
    double ratio;   /* to the baseline; 0 without one */
} figure_t;

static inline long steps_that_last(batch_t *batch, double seconds)
{
    long steps = 1;
    batch(steps);
    /* A long batch is repeated, since one preemption can make it look so. */
    for (int long_batches = 0; long_batches < 2;) {
        if (batch(steps) < seconds) {
            steps *= 2;
            long_batches = 0;
        } else {
            long_batches++;
        }
    }
    return steps;
}

static inline figure_t time_steps(batch_t *batch, batch_t *baseline, double batch_seconds)
{
    double times[BATCHES], ratios[BATCHES];
    long steps = steps_that_last(batch, batch_seconds);
    long baseline_steps = baseline ? steps_that_last(baseline, batch_seconds) : 0;
    for (int i = 0; i < BATCHES; i++) {
        times[i] = batch(steps) / (double) steps;
        ratios[i] = baseline ? times[i] * (double) baseline_steps / baseline(baseline_steps) : 0;
    }
    return (figure_t){median(times), median(ratios)};
}

/** Collective, so that a figure appears only after every rank has checked its data. */
static inline void report(const char *name, figure_t figure)
{
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        printf("%s %.1f", name, 1e9 * figure.seconds);
        if (figure.ratio > 0) {
            printf(" %.3f", figure.ratio);
        }
        printf("\n");
        fflush(stdout);
    }
}

#endif /* ORIEL_BENCH_H */
