// An access that leaves the window, if only by a byte, gives MPI_ERR_RMA_RANGE and writes nothing.
// Its epoch still closes, and the window stays usable.
// run: ranks=3 routes=direct,mailbox,nocma,message
// run: ranks=4 routes=hosts
// run: ranks=1,2,8 routes=direct,mailbox,nocma,message full
// run: ranks=8 routes=hosts full
// run: ranks=1 routes=direct
// run: ranks=2 routes=strict,strict-tight
// run: ranks=3 routes=ofi full
// run: ranks=5 routes=strict,strict-tight,strict-mixed full
// run: ranks=2 routes=ucp
// run: ranks=4 routes=ucp,ucp-pml-ucx full
// run: ranks=2 routes=ofi-message
#include "support/errors.h"
#include "support/route.h"

enum { WORDS = 64, BYTES = 8 * WORDS };

static int64_t ones[WORDS + 1];
static int64_t result[WORDS + 1];

/* An allocated window includes its guards. */
static MPI_Aint end_of(const struct window *window)
{
    bool has_guards = window->flavor == ALLOCATED || window->flavor == SHARED;
    return window->base[window->next] + BYTES + (has_guards ? GUARD_BYTES : 0);
}

static void refuse(const struct window *window, enum epoch epoch, struct access access,
                   bool by_request)
{
    describe("flavor %d, epoch %d, kind %d, request %d", window->flavor, epoch, access.kind,
             by_request);
    memset(result, GUARD, sizeof result);
    expect_range_error(window, epoch, &access, by_request);
    EXPECT_FILLED(result, GUARD, sizeof result);
    EXPECT_FILLED(window->memory, 0, BYTES);
}

static void one_byte_over(const struct window *window)
{
    for (enum kind kind = 0; kind < KINDS; kind++) {
        struct access access = word_access(kind, ones, result, 1, window->next, end_of(window) - 7);
        refuse(window, (kind + window->flavor) % EPOCHS, access, false);
        if (kind < FETCH_AND_OP) {
            refuse(window, LOCK_ALL, access, true);
        }
    }
}

static void far_outside(const struct window *window)
{
    const MPI_Aint places[] = {end_of(window), end_of(window) + ((MPI_Aint) 1 << 32) - 8 * WORDS,
                               INTPTR_MAX - 3};
    for (int i = 0; i < LENGTH(places); i++) {
        refuse(window, LOCK_ALL, word_access(PUT, ones, result, 1, window->next, places[i]), false);
    }
    refuse(window, LOCK_ALL,
           word_access(PUT, ones, result, WORDS + 1, window->next, end_of(window) - BYTES), false);
}

/* The first element lies inside the window, and the second beyond one of its ends. */
static void partly_outside(const struct window *window)
{
    const MPI_Aint strides[] = {BYTES + GUARD_BYTES, -GUARD_BYTES - 8};
    for (int i = 0; i < LENGTH(strides); i++) {
        for (enum kind kind = 0; kind < FETCH_AND_OP; kind++) {
            struct access access =
                word_access(kind, ones, result, 2, window->next, window->base[window->next]);
            MPI_Type_create_hvector(2, 1, strides[i], WORD, &access.type);
            MPI_Type_commit(&access.type);
            access.count = 1;
            refuse(window, LOCK_ALL, access, false);
            MPI_Type_free(&access.type);
        }
    }
}

/* Only the target can refuse this. The wait always says so, and a flush if it comes first. */
static void late_request_error(bool flush_first)
{
    MPI_Request request;
    struct window window = window_open(DYNAMIC, BYTES);
    errors_catch(window.win);
    epoch_open(&window, LOCK_ALL);
    MPI_Rget(result, 1, WORD, next, end_of(&window), 1, WORD, window.win, &request);
    if (flush_first) {
        EXPECT_ERROR(MPI_Win_flush(next, window.win), MPI_ERR_RMA_RANGE);
        EXPECT_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_RMA_RANGE);
    } else {
        EXPECT_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_RMA_RANGE);
        EXPECT(MPI_Win_flush(next, window.win), MPI_SUCCESS);
    }
    epoch_close(&window, LOCK_ALL);
    window_close(&window);
}

/* Multiplied by the unit, this displacement wraps around to 0. */
static void overflowing_displacement(void)
{
    struct window window = window_open(CREATED, BYTES);
    struct window scaled = window;
    MPI_Win_create(window.memory, BYTES, 8, MPI_INFO_NULL, MPI_COMM_WORLD, &scaled.win);
    errors_catch(scaled.win);
    refuse(&scaled, LOCK_ALL, word_access(PUT, ones, result, 1, next, (MPI_Aint) 1 << 61), false);
    MPI_Win_free(&scaled.win);
    window_close(&window);
}

/* Both ends of the access are attached, but not one byte between them. */
static void hole(void)
{
    struct window window = window_open(DYNAMIC, BYTES);
    errors_catch(window.win);
    MPI_Win_detach(window.win, window.memory);
    MPI_Win_attach(window.win, window.memory, 100);
    MPI_Win_attach(window.win, window.memory + 101, BYTES - 101);
    for (enum kind kind = 0; kind < FETCH_AND_OP; kind++) {
        refuse(&window, LOCK_ALL, word_access(kind, ones, result, WORDS, next, window.base[next]),
               false);
    }
    refuse(&window, LOCK_ALL, word_access(PUT, ones, result, 1, next, window.base[next] - 1),
           false);
    refuse(&window, LOCK_ALL, word_access(PUT, ones, result, 1, next, 0), false);
    expect_unharmed(&window);
    window_close(&window);
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    memset(ones, 1, sizeof ones);
    for (enum flavor flavor = 0; flavor < FLAVORS; flavor++) {
        struct window window = window_open(flavor, BYTES);
        errors_catch(window.win);
        if (part("one_byte")) {
            one_byte_over(&window);
        }
        if (part("far")) {
            far_outside(&window);
        }
        if (part("partly")) {
            partly_outside(&window);
        }
        expect_unharmed(&window);
        window_close(&window);
    }
    if (part("overflow")) {
        overflowing_displacement();
    }
    if (part("hole")) {
        hole();
    }
    if (part("late") && route() == ROUTE_MESSAGE && ranks > 1) {
        late_request_error(true);
        late_request_error(false);
    }
    return finish();
}
