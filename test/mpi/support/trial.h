/* One operation with its own random buffers, and a model of what it must do. Every choice comes
 * from the seed, so a target can work out what an origin does to it. */
#ifndef ORIEL_TEST_TRIAL_H
#define ORIEL_TEST_TRIAL_H

#include "access.h"
#include "layout.h"
#include "window.h"

struct trial_buffer {
    struct layout layout;
    size_t bytes;
    unsigned char *memory, *expected;
    /* Where in `memory` the layout's offset 0 lies. */
    MPI_Aint zero;
};

struct trial {
    enum kind kind;
    MPI_Op op;
    struct layout target;
    struct trial_buffer origin, result;
    bool swap_matches, from_bottom;
    uint64_t compare;
};

/* Takes over `target`, which for the single-element operations must be a plain element. */
struct trial trial_make(enum kind kind, MPI_Op op, struct layout target, uint64_t seed);
/* The same with a given origin layout, whose elements may overlap. */
struct trial trial_make_from(enum kind kind, MPI_Op op, struct layout origin, struct layout target,
                             uint64_t seed);

/* Applies the operation to a copy of the target's memory, and notes what it must fetch. */
void trial_model(struct trial *trial, unsigned char *image, MPI_Aint offset);
/* After trial_model. Frees the datatypes at once, while the operation may still need them. */
void trial_issue(struct trial *trial, int target, MPI_Aint displacement, MPI_Win win,
                 MPI_Request *request);
/* After local completion: checks both buffers, gaps and guards included, and then spoils them. */
void trial_check(struct trial *trial);
void trial_free(struct trial *trial);

/* Collective, and every rank passes the same trial: runs it on the next rank in an epoch of its
 * own, with its data `margin` bytes into the memory. Checks both sides, and frees the trial. */
void trial_run(struct trial trial, const struct window *window, enum epoch epoch, bool by_request,
               int margin);

/* For memory that is not the processor's. */
struct trial_memory {
    void (*write)(void *memory, const void *data, size_t bytes);
    void (*read)(void *data, const void *memory, size_t bytes);
    /* Called before the epoch unless it is NULL, and in the place of trial_check. */
    void (*prepare)(struct trial *trial);
    void (*check)(struct trial *trial);
};

void trial_run_in(const struct trial_memory *memory, struct trial trial,
                  const struct window *window, enum epoch epoch, bool by_request, int margin);

#endif
