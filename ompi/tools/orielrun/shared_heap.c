/* oriel-shared-heap PROGRAM [ARGUMENT]...: starts a rank with the shared heap's library preloaded.
 *
 * mpirun puts it in front of each rank, so that its own daemons stay without the library. Without
 * arguments it is a task prolog for srun, and prints the variables instead.
 */
#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { CANNOT_START = 127 };

static bool only_prints;

static void give_up(const char *what)
{
    fprintf(stderr, "oriel-shared-heap: %s: %s\n", what, strerror(errno));
    exit(CANNOT_START);
}

static void append_to(const char *name, const char *item)
{
    const char *set = getenv(name);
    const char *before = set != NULL ? set : "";
    char *value;
    if (strstr(before, item) != NULL) {
        return;
    }
    if (asprintf(&value, "%s%s%s", before, before[0] != '\0' ? ":" : "", item) < 0
        || (only_prints ? printf("export %s=%s\n", name, value) : setenv(name, value, 1)) < 0) {
        give_up(name);
    }
    free(value);
}

static void execute_in(const char *directory, char **command)
{
    char path[PATH_MAX];
    if (directory != NULL && strchr(command[0], '/') == NULL
        && snprintf(path, sizeof path, "%s/%s", directory, command[0]) < (int) sizeof path) {
        execv(path, command);
    }
}

int main(int argc, char **argv)
{
    char *directory = realpath("/proc/self/exe", NULL), *library;
    if (directory == NULL
        || asprintf(&library, "%.*s/liboriel_shared_heap.so",
                    (int) (strrchr(directory, '/') - directory), directory)
               < 0) {
        give_up("/proc/self/exe");
    }
    only_prints = argc < 2;
    /* Last, so that an allocator which the user preloads keeps its place. */
    append_to("LD_PRELOAD", library);
    /* AddressSanitizer would abort, though the library passes every call on to it. */
    append_to("ASAN_OPTIONS", "verify_asan_link_order=0");
    free(library);
    free(directory);
    if (only_prints) {
        return 0;
    }
    /* As mpirun searches: its --path, then PATH, then the working directory. */
    execute_in(getenv("OMPI_exec_path"), argv + 1);
    execvp(argv[1], argv + 1);
    execute_in(".", argv + 1);
    give_up(argv[1]);
}
