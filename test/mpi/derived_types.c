// Derived datatypes on the origin, the result and the target move exactly their own bytes. Each
// trial picks its own origin and result types, some from MPI_BOTTOM, and frees all three in use.
// run: ranks=1,2,3,8 routes=direct,mailbox
// run: ranks=3 routes=nocma,message
// run: ranks=8 routes=hosts
// run: ranks=1,2,8 routes=nocma,message full
// run: ranks=2,3 routes=hosts full
// run: ranks=4 routes=hosts-ucx,hosts-links
// run: ranks=2 routes=strict,strict-tight
// run: ranks=5 routes=strict,strict-tight,strict-mixed full
// run: ranks=3 routes=ucp full
// run: ranks=2 routes=ofi-message full
#include "support/trial.h"

enum { BYTES = 2 << 20, SHAPES = 18, RANDOM_TRIALS = 120 };

static uint64_t seed;

static struct layout shape(int which)
{
    struct layout e = layout_element(which % 2 ? 4 : 8);
    MPI_Aint size = e.element_size;
    switch (which) {
    case 0:
        return layout_times(3, layout_contiguous(5, e));
    case 1:
        return layout_times(2, layout_vector(4, 2, 5, layout_vector(3, 1, 2, e)));
    case 2:
        return layout_vector(9, 2, -3, e);
    case 3: /* negative extent */
        return layout_times(11, layout_resized(0, -3 * size, layout_contiguous(2, e)));
    case 4: /* zero extent */
        return layout_resized(0, 0, layout_vector(6, 1, 2, e));
    case 5: /* a transposition: the copies interleave */
        return layout_times(7, layout_resized(0, size, layout_vector(5, 1, 7, e)));
    case 6: /* an empty block, and one below the base */
        return layout_times(2, layout_indexed(4, (int[]){2, 0, 3, 1}, (int[]){9, 4, -5, 0}, e));
    case 7: /* no element is aligned like its neighbor */
        return layout_hvector(50, 1, size + 1, e);
    case 8:
        return layout_times(
            3, layout_struct(layout_vector(2, 1, 3, e), 5 * size, layout_element((int) size), 0));
    case 9:
        return layout_subarray((int[]){9, 12}, (int[]){4, 5}, (int[]){2, 6}, MPI_ORDER_C, e);
    case 10:
        return layout_times(
            2, layout_subarray((int[]){9, 12}, (int[]){4, 5}, (int[]){2, 6}, MPI_ORDER_FORTRAN, e));
    case 11:
        return layout_cyclic(100, 3, 1, 4, e);
    case 12: /* contiguous, but away from the base */
        return layout_times(4, layout_dup(layout_scattered(1, (MPI_Aint[]){1000}, e)));
    case 13: /* the bounds lie far outside the data */
        return layout_resized(-((MPI_Aint) 1 << 40), (MPI_Aint) 1 << 41, layout_contiguous(3, e));
    case 14: /* the rest span many batches */
        return layout_vector(affordable(20000), 1, 2, e);
    case 15:
        return layout_hvector(5, 10001, 50001, e);
    case 16:
        return layout_times(40, layout_vector(10, 3, 4, layout_hvector(7, 2, 3 * size + 1, e)));
    default:
        return layout_times(affordable(30000), layout_resized(0, -2 * size, e));
    }
}

static void run(struct trial trial, const struct window *window)
{
    enum epoch epoch = random_below(&seed, EPOCHS);
    bool by_request = epoch_is_passive(epoch) && random_below(&seed, 2);
    int margin = random_below(&seed, 2) ? 0 : random_below(&seed, 16);
    trial_run(trial, window, epoch, by_request, margin);
}

static void shapes_on_target(const struct window *window)
{
    for (int which = 0; which < SHAPES; which++) {
        for (enum kind kind = 0; kind < FETCH_AND_OP; kind++) {
            describe("shape %d, kind %d", which, kind);
            run(trial_make(kind, MPI_SUM, shape(which), random_next(&seed)), window);
        }
    }
}

static void shapes_on_origin(const struct window *window)
{
    for (int which = 0; which < SHAPES; which++) {
        for (enum kind kind = PUT; kind <= ACCUMULATE; kind += ACCUMULATE - PUT) {
            describe("shape %d, kind %d", which, kind);
            struct layout origin = shape(which);
            struct layout target = layout_holding(origin.elements, origin.element_size, &seed);
            run(trial_make_from(kind, MPI_REPLACE, origin, target, random_next(&seed)), window);
        }
    }
}

/* A type that is only read may name an element many times. */
static void repeated_elements(const struct window *window)
{
    for (enum kind kind = 0; kind < FETCH_AND_OP; kind++) {
        describe("kind %d", kind);
        struct layout same = layout_times(100, layout_resized(0, 0, layout_element(8)));
        if (kind == GET) {
            run(trial_make(kind, MPI_NO_OP, same, random_next(&seed)), window);
        } else {
            struct layout target = layout_vector(50, 2, 3, layout_element(8));
            run(trial_make_from(kind, MPI_SUM, same, target, random_next(&seed)), window);
        }
    }
}

static void random_types(const struct window *window)
{
    const MPI_Op ops[] = {MPI_SUM, MPI_REPLACE, MPI_MAX, MPI_NO_OP};
    for (int i = 0; i < affordable(RANDOM_TRIALS); i++) {
        describe("trial %d", i);
        enum kind kind = i % FETCH_AND_OP;
        MPI_Op op = ops[random_below(&seed, kind == GET_ACCUMULATE ? 4 : 3)];
        struct layout target = layout_random(1 << random_below(&seed, 4), &seed);
        run(trial_make(kind, op, target, random_next(&seed)), window);
    }
}

/* Puts and gets may mix basic types. Here the target's type holds absolute addresses, too. */
static void mixed_struct(const struct window *window)
{
    struct record {
        char tag;
        double value;
        short code;
    };
    enum { RECORDS = 3000 };
    static struct record sent[RECORDS];
    static struct record expected[RECORDS];
    static struct record fetched[RECORDS];
    memset(window->memory, GUARD, sizeof expected);
    memset(expected, GUARD, sizeof expected);
    memset(fetched, GUARD, sizeof fetched);
    for (int i = 0; i < RECORDS; i++) {
        sent[i].tag = expected[i].tag = (char) (i % 100);
        sent[i].value = expected[i].value = i + 0.5;
        sent[i].code = expected[i].code = (short) -i;
    }
    MPI_Datatype record;
    MPI_Datatype absolute;
    const MPI_Aint fields[] = {offsetof(struct record, tag), offsetof(struct record, value),
                               offsetof(struct record, code)};
    MPI_Type_create_struct(3, (int[]){1, 1, 1}, fields,
                           (MPI_Datatype[]){MPI_CHAR, MPI_DOUBLE, MPI_SHORT}, &record);
    MPI_Type_create_hindexed(1, (int[]){RECORDS}, &window->base[next], record, &absolute);
    MPI_Type_commit(&record);
    MPI_Type_commit(&absolute);

    epoch_open(window, LOCK_EXCLUSIVE);
    MPI_Put(sent, RECORDS, record, next, 0, 1, absolute, window->win);
    MPI_Win_flush(next, window->win);
    MPI_Get(fetched, RECORDS, record, next, 0, 1, absolute, window->win);
    epoch_close(window, LOCK_EXCLUSIVE);
    EXPECT_BYTES(window->memory, expected, sizeof expected);
    EXPECT_BYTES(fetched, expected, sizeof expected);
    MPI_Type_free(&record);
    MPI_Type_free(&absolute);
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    struct window window = window_open(DYNAMIC, BYTES);
    if (part("target")) {
        shapes_on_target(&window);
    }
    if (part("origin")) {
        shapes_on_origin(&window);
    }
    if (part("repeated")) {
        repeated_elements(&window);
    }
    if (part("mixed")) {
        mixed_struct(&window);
    }
    window_close(&window);

    window = window_open(CREATED, BYTES);
    if (part("random")) {
        random_types(&window);
    }
    window_close(&window);
    return finish();
}
