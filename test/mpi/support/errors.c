#include "errors.h"

#include "route.h"

static int allowed = MPI_SUCCESS;
static int caught;

static int class_of(int error)
{
    int class;
    MPI_Error_class(error, &class);
    return class;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the signature. */
static void handle(MPI_Win *win, int *error, ...)
{
    (void) win;
    if (class_of(*error) != allowed) {
        char text[MPI_MAX_ERROR_STRING];
        int length;
        MPI_Error_string(*error, text, &length);
        fail("the handler got class %d, expected %d: %s", class_of(*error), allowed, text);
    }
    caught++;
}

void errors_catch(MPI_Win win)
{
    MPI_Errhandler handler;
    MPI_Win_create_errhandler(handle, &handler);
    MPI_Win_set_errhandler(win, handler);
    MPI_Errhandler_free(&handler);
}

void errors_allow(int class)
{
    allowed = class;
    caught = 0;
}

void check_error(int error, const char *call, const char *file, int line)
{
    check(class_of(error), EQUAL, allowed, call, file, line);
    check(caught, EQUAL, 1, "the number of calls to the handler", file, line);
    errors_allow(MPI_SUCCESS);
}

void expect_range_error(const struct window *window, enum epoch epoch, const struct access *access,
                        bool by_request)
{
    MPI_Request request;
    epoch_open(window, epoch);
    errors_allow(MPI_ERR_RMA_RANGE);
    int error = issue(access, window->win, by_request ? &request : NULL);
    /* Where RDMA needs the target, a call with a request does not wait for its range check. */
    if (route_is_node() || (route_is_nic() && !(by_request && route() == ROUTE_UCP))) {
        EXPECT(class_of(error), MPI_ERR_RMA_RANGE);
    }
    if (by_request && error == MPI_SUCCESS) {
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    epoch_close(window, epoch);
    AT_LEAST(caught, 1);
    errors_allow(MPI_SUCCESS);
}

void expect_unharmed(const struct window *window)
{
    window_settle(window);
    EXPECT_FILLED(window->memory, 0, window->bytes);
    for (enum epoch epoch = 0; epoch < EPOCHS; epoch++) {
        int64_t value = 1 + epoch;
        epoch_open(window, epoch);
        put_word(window, &value, window->next, 0);
        epoch_close(window, epoch);
        EXPECT(window->words[0], value);
    }
    window->words[0] = 0;
    window_settle(window);
}
