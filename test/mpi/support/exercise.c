#include "exercise.h"

#include "trial.h"

void exercise(const struct window *window)
{
    for (enum kind kind = 0; kind < KINDS; kind++) {
        trial_run(trial_make(kind, MPI_SUM, layout_element(8), kind), window, kind % EPOCHS, false,
                  0);
    }
}

void exercise_flavors(enum flavor end, size_t bytes)
{
    for (enum flavor flavor = 0; flavor < end; flavor++) {
        struct window window = window_open(flavor, bytes);
        exercise(&window);
        window_close(&window);
    }
}
