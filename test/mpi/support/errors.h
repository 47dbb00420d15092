/* For tests that misuse a window on purpose. */
#ifndef ORIEL_TEST_ERRORS_H
#define ORIEL_TEST_ERRORS_H

#include "access.h"
#include "window.h"

/* The call must return this class, and pass it to the window's error handler exactly once. */
#define EXPECT_ERROR(call, class) \
    (errors_allow(class), check_error(call, #call, __FILE__, __LINE__))

/* Installs a handler that counts the errors which are allowed, and fails the test on any other. */
void errors_catch(MPI_Win win);
void errors_allow(int class);
void check_error(int error, const char *call, const char *file, int line);

/* Collective: runs the access in an epoch of its own. The node and nic links must refuse it at
 * once; over messages the error may come as late as the end of the epoch. */
void expect_range_error(const struct window *window, enum epoch epoch, const struct access *access,
                        bool by_request);

/* Collective: the memory is all zero, and an epoch of each kind still works. Leaves it zero. */
void expect_unharmed(const struct window *window);

#endif
