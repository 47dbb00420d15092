// Counts, displacements, sizes and extents at the ends of their types, and ranges that wrap round
// the address space, are refused with the right class and write nothing.
// run: ranks=2 routes=direct,mailbox,message,strict
// run: ranks=3 routes=nocma,hosts,strict-tight full
#include "support/errors.h"

#include <limits.h>

enum { WORDS = 64, BYTES = 8 * WORDS };

static int64_t ones[WORDS], result[WORDS];

static void refuse(const struct window *window, struct access access, int class)
{
    errors_allow(class);
    int error = issue(&access, window->win, NULL);
    int late_error = MPI_Win_flush(next, window->win);
    check_error(error != MPI_SUCCESS ? error : late_error, "the error", __FILE__, __LINE__);
    EXPECT_FILLED(result, 0, sizeof result);
}

static void displacements(const struct window *window, enum kind kind)
{
    /* The last two are addresses from which a word reaches or passes the end of all. */
    const MPI_Aint places[] = {INTPTR_MAX, INTPTR_MAX - 7, INTPTR_MIN, -8, -1};
    for (int i = 0; i < LENGTH(places); i++) {
        describe("flavor %d, kind %d, displacement %td", window->flavor, kind, places[i]);
        bool is_negative = places[i] < 0 && window->flavor != DYNAMIC;
        refuse(window, word_access(kind, ones, result, 1, next, places[i]),
               is_negative ? MPI_ERR_DISP : MPI_ERR_RMA_RANGE);
    }
}

/* The origin's buffers hold one word, so only the target's description is extreme. */
static void refuse_target(const struct window *window, enum kind kind, int count, MPI_Datatype type,
                          int class)
{
    struct access access = word_access(kind, ones, result, 1, next, window->base[next]);
    access.count = count;
    access.type = type;
    refuse(window, access, class);
}

static void counts(const struct window *window, enum kind kind)
{
    describe("flavor %d, kind %d, counts", window->flavor, kind);
    refuse(window, word_access(kind, ones, result, INT_MIN, next, window->base[next]),
           MPI_ERR_COUNT);
    bool fetches = kind == GET || kind == GET_ACCUMULATE;
    refuse_target(window, kind, INT_MAX, WORD, fetches ? MPI_ERR_TRUNCATE : MPI_ERR_RMA_RANGE);

    MPI_Datatype vast;
    MPI_Type_contiguous(INT_MAX, WORD, &vast);
    MPI_Type_commit(&vast);
    refuse_target(window, kind, INT_MAX, vast, MPI_ERR_COUNT);
    MPI_Type_free(&vast);
}

/* With an extent of 2^62 the fifth element is the first again, modulo 2^64. */
static void extents(const struct window *window, enum kind kind)
{
    const MPI_Aint extents[] = {(MPI_Aint) 1 << 62, INTPTR_MAX, -INTPTR_MAX,
                                -window->base[next] - 68};
    for (int i = 0; i < LENGTH(extents); i++) {
        describe("flavor %d, kind %d, extent %td", window->flavor, kind, extents[i]);
        struct access access = word_access(kind, ones, result, 5, next, window->base[next]);
        MPI_Type_create_resized(WORD, 0, extents[i], &access.type);
        MPI_Type_commit(&access.type);
        refuse(window, access, MPI_ERR_RMA_RANGE);
        MPI_Type_free(&access.type);
    }
}

static void attachments(const struct window *window)
{
    char *last_word = (char *) (UINTPTR_MAX - 7);
    EXPECT_ERROR(MPI_Win_attach(window->win, last_word, 8), MPI_ERR_RMA_ATTACH);
    EXPECT_ERROR(MPI_Win_attach(window->win, last_word, INTPTR_MAX), MPI_ERR_RMA_ATTACH);
    EXPECT_ERROR(MPI_Win_attach(window->win, ones, INTPTR_MIN), MPI_ERR_SIZE);
    EXPECT_ERROR(MPI_Win_detach(window->win, last_word + 7), MPI_ERR_BASE);
}

/* Two such parts of a shared window add up to nearly 2^64. */
static void sizes(void)
{
    MPI_Win win;
    void *memory;
    MPI_Comm host = split_by_host();
    MPI_Comm_set_errhandler(host, MPI_ERRORS_RETURN);
    MPI_Aint size = rank == 1 ? INTPTR_MAX : INTPTR_MAX - 4096;
    EXPECT(MPI_Win_allocate(size, 1, MPI_INFO_NULL, host, &memory, &win), MPI_ERR_WIN);
    EXPECT(MPI_Win_allocate_shared(size, 1, MPI_INFO_NULL, host, &memory, &win), MPI_ERR_NO_MEM);
    MPI_Comm_free(&host);
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    memset(ones, 1, sizeof ones);
    sizes();
    for (enum flavor flavor = 0; flavor < SHARED; flavor++) {
        struct window window = window_open(flavor, BYTES);
        errors_catch(window.win);
        epoch_open(&window, LOCK_ALL);
        for (enum kind kind = 0; kind < KINDS; kind++) {
            displacements(&window, kind);
            if (kind < FETCH_AND_OP) {
                counts(&window, kind);
                extents(&window, kind);
            }
        }
        if (flavor == DYNAMIC) {
            attachments(&window);
        }
        epoch_close(&window, LOCK_ALL);
        expect_unharmed(&window);
        window_close(&window);
    }
    return finish();
}
