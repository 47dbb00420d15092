// The unnamed types of MPI_Type_create_f90_* are predefined, so every atomic call takes them.
// run: ranks=2 routes=direct,message
// run: ranks=2 routes=mailbox,strict full
#include "support/window.h"

struct cells {
    int64_t counter, swapped;
    double reals[3];
};

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    MPI_Datatype integer;
    MPI_Datatype real;
    MPI_Datatype alternate;
    MPI_Type_create_f90_integer(18, &integer);
    MPI_Type_create_f90_real(15, MPI_UNDEFINED, &real);
    MPI_Type_vector(2, 1, 2, real, &alternate);
    MPI_Type_commit(&alternate);

    const struct cells operands = {.counter = 5, .swapped = 7, .reals = {0.5, 1.5}};
    const int64_t zero = 0;
    struct cells old = {.counter = -1, .swapped = -1};
    struct window window = window_open(ALLOCATED, sizeof old);
    epoch_open(&window, FENCE);
    MPI_Fetch_and_op(&operands.counter, &old.counter, integer, next, word_at(&window, next, 0),
                     MPI_SUM, window.win);
    MPI_Compare_and_swap(&operands.swapped, &zero, &old.swapped, integer, next,
                         word_at(&window, next, 1), window.win);
    for (int round = 0; round < 2; round++) {
        MPI_Accumulate(operands.reals, 2, real, next, word_at(&window, next, 2), 1, alternate,
                       MPI_SUM, window.win);
    }
    epoch_close(&window, FENCE);

    const struct cells expected = {.counter = 5, .swapped = 7, .reals = {1, 0, 3}};
    EXPECT_BYTES(window.memory, &expected, sizeof expected);
    EXPECT_FILLED(&old, 0, sizeof old);
    window_close(&window);
    MPI_Type_free(&alternate);
    return finish();
}
