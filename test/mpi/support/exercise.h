/* A short proof that windows work, for tests whose subject is the surroundings. */
#ifndef ORIEL_TEST_EXERCISE_H
#define ORIEL_TEST_EXERCISE_H

#include "window.h"

/* Collective: every kind of operation and of epoch. */
void exercise(const struct window *window);

/* Collective: likewise on a new window of each flavor before `end`. */
void exercise_flavors(enum flavor end, size_t bytes);

#endif
