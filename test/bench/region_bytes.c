/* region_bytes: what a window's table of attached regions costs in resident memory.
 *
 *   region_bytes [REGIONS] [shuffled|ascending|descending]
 *
 * Prints "region_bytes BYTES_PER_REGION". The regions are never touched, so all growth of the
 * process is the MPI library's. One rank is enough.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { REGION_BYTES = 64, SPACING = 128 };

static void expect(int holds, const char *problem)
{
    if (!holds) {
        fprintf(stderr, "region_bytes: %s\n", problem);
        MPI_Abort(MPI_COMM_WORLD, 1);
        abort();
    }
}

/* Counted from the page tables, and including shared memory. */
static double resident_bytes(void)
{
    char line[256];
    double kib = 0;
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    expect(file != NULL, "cannot read /proc/self/smaps_rollup");
    while (fgets(line, sizeof line, file)) {
        if (strncmp(line, "Rss:", 4) == 0) {
            kib = strtod(line + 4, NULL);
        }
    }
    fclose(file);
    expect(kib > 0, "found no resident size");
    return 1024 * kib;
}

/* The slots 0 to regions - 1. The order of attaching decides how full a tree's nodes get. */
static long *slots_in_order(long regions, const char *order)
{
    int shuffled = strcmp(order, "shuffled") == 0, descending = strcmp(order, "descending") == 0;
    expect(shuffled || descending || strcmp(order, "ascending") == 0, "unknown order");
    long *slots = malloc(regions * sizeof *slots);
    expect(slots != NULL, "out of memory");
    for (long i = 0; i < regions; i++) {
        slots[i] = descending ? regions - 1 - i : i;
    }
    for (long i = regions - 1; shuffled && i > 0; i--) {
        long other = random() % (i + 1), slot = slots[i];
        slots[i] = slots[other];
        slots[other] = slot;
    }
    return slots;
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Win window;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    long regions = argc > 1 ? strtol(argv[1], NULL, 10) : 1000000;
    expect(regions > 0, "usage: region_bytes [REGIONS] [shuffled|ascending|descending]");
    long *slots = slots_in_order(regions, argc > 2 ? argv[2] : "shuffled");
    char *arena = malloc(regions * SPACING);
    expect(arena != NULL, "out of memory");
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);

    double before = resident_bytes();
    for (long i = 0; i < regions; i++) {
        MPI_Win_attach(window, arena + slots[i] * SPACING, REGION_BYTES);
    }
    double after = resident_bytes();
    if (rank == 0) {
        printf("region_bytes %.1f\n", (after - before) / (double) regions);
    }

    MPI_Win_free(&window);
    free(arena);
    free(slots);
    MPI_Finalize();
    return 0;
}
