/* A window of any flavor between guard bytes, and epochs of any kind on it. */
#ifndef ORIEL_TEST_WINDOW_H
#define ORIEL_TEST_WINDOW_H

#include "check.h"

enum { GUARD_BYTES = 64, GUARD = 0xa5 };

enum flavor { CREATED, ALLOCATED, DYNAMIC, SHARED, FLAVORS };
enum epoch { FENCE, PSCW, LOCK_ALL, LOCK_SHARED, LOCK_EXCLUSIVE, EPOCHS };

/* A shared window spans one host, so a window has its own ranks. The displacement unit is 1. */
struct window {
    MPI_Win win;
    MPI_Comm comm;
    enum flavor flavor;
    int rank, ranks, next, prev;
    size_t bytes;
    /* The same zeroed memory, seen in two ways. */
    unsigned char *memory;
    int64_t *words;
    /* The displacement of each rank's memory. */
    MPI_Aint *base;
};

/* All of these are collective over MPI_COMM_WORLD. The guards of created and dynamic windows lie
 * outside the window; closing checks them. */
struct window window_open(enum flavor flavor, size_t bytes);
struct window window_open_with(enum flavor flavor, size_t bytes, MPI_Info info);
void window_close(struct window *window);

/* Outside any epoch: every earlier operation and store becomes visible to everyone. */
void window_settle(const struct window *window);

/* Loads and stores before the opening and after the closing conflict with no operation.
 * LOCK_EXCLUSIVE gives access to the next rank only; the other kinds, to every rank. */
void epoch_open(const struct window *window, enum epoch epoch);
void epoch_close(const struct window *window, enum epoch epoch);
bool epoch_is_passive(enum epoch epoch);

/* Holds back one rank, by turns, so that the others run ahead. No result may depend on it. */
void lag(const struct window *window, int turn);

/* The caller frees the group. */
MPI_Group window_group(const struct window *window, int count, const int *members);
MPI_Aint word_at(const struct window *window, int target, int index);
void put_word(const struct window *window, const int64_t *value, int target, int index);
/* Inside a passive epoch; complete on return. */
int64_t get_word(const struct window *window, int target, int index);
int64_t fetch_word(const struct window *window, MPI_Op op, int64_t operand, int target, int index);

#endif
