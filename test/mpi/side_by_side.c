// A job keeps its windows' contents while another, of the same shape, makes and frees its own.
// tools/two_jobs.sh starts two, with the prefixes of the files by which they keep in step.
// run: ranks=2 routes=direct full
#include "support/exercise.h"

#include <unistd.h>

enum { BYTES = 4096 };

static void meet(char **prefixes, const char *stage)
{
    char path[4096];
    MPI_Barrier(MPI_COMM_WORLD);
    if (!prefixes[0] || !prefixes[1]) {
        return;
    }
    snprintf(path, sizeof path, "%s.%s", prefixes[0], stage);
    FILE *file = fopen(path, "w");
    EXPECT(file && fclose(file) == 0, true);
    snprintf(path, sizeof path, "%s.%s", prefixes[1], stage);
    while (access(path, F_OK) != 0) {
        usleep(1000);
    }
}

int main(int argc, char **argv)
{
    static unsigned char marks[BYTES];
    struct window windows[FLAVORS];
    start(1, argv, MPI_THREAD_SINGLE);
    int mark = 1 + (argc == 3 && strcmp(argv[1], argv[2]) < 0);
    memset(marks, mark, sizeof marks);
    meet(argv + 1, "started");
    for (enum flavor flavor = 0; flavor < FLAVORS; flavor++) {
        struct window *window = &windows[flavor];
        *window = window_open(flavor, BYTES);
        epoch_open(window, FENCE);
        MPI_Put(marks, BYTES, MPI_BYTE, next, window->base[next], BYTES, MPI_BYTE, window->win);
        epoch_close(window, FENCE);
    }
    meet(argv + 1, "marked");
    exercise_flavors(FLAVORS, BYTES);
    meet(argv + 1, "exercised");
    for (enum flavor flavor = 0; flavor < FLAVORS; flavor++) {
        EXPECT_FILLED(windows[flavor].memory, mark, BYTES);
        window_close(&windows[flavor]);
    }
    return finish();
}
