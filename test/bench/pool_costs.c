/* What MPI_Alloc_mem costs in memory and time. Run it on one rank, under orielrun and under
 * orielrun --stock, for one case at a time:
 *
 *   survivors    MiB that stay resident when 96 MiB of blocks of each size in turn, from 256 bytes
 *                to 1 MiB, are written and all but a random 1% freed
 *   cycle        seconds to allocate, write and free 192 MiB, ten times
 *   first_touch  seconds to allocate and write 1 GiB
 *
 * Each prints "CASE FIGURE"; a time is followed by the seconds of processor time.
 */
#include "bench.h"

#define MIB ((size_t) 1 << 20)

static double resident_mib(void)
{
    char line[256];
    double kib = 0;
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    expect(file != NULL, "cannot read /proc/self/smaps_rollup");
    while (fgets(line, sizeof line, file)) {
        kib = strncmp(line, "Rss:", 4) == 0 ? strtod(line + 4, NULL) : kib;
    }
    fclose(file);
    return kib / 1024;
}

static void *written(size_t bytes)
{
    return memset(allocate(bytes), 1, bytes);
}

static void survivors(void)
{
    enum { BYTES_PER_SIZE = 96 << 20, SMALLEST = 256, LARGEST = 1 << 20 };
    static void *blocks[BYTES_PER_SIZE / SMALLEST];
    static void *kept[BYTES_PER_SIZE / SMALLEST / 20];
    size_t kept_count = 0;
    memset((void *) blocks, 1, sizeof blocks);
    double before = resident_mib();
    for (size_t size = SMALLEST; size <= LARGEST; size *= 2) {
        for (size_t i = 0; i < BYTES_PER_SIZE / size; i++) {
            blocks[i] = written(size);
        }
        for (size_t i = 0; i < BYTES_PER_SIZE / size; i++) {
            if (random() % 100 == 0) {
                kept[kept_count++] = blocks[i];
            } else {
                release(blocks[i]);
            }
        }
    }
    printf("survivors %.0f\n", resident_mib() - before);
    while (kept_count > 0) {
        release(kept[--kept_count]);
    }
}

static void write_blocks(const char *name, size_t bytes, int rounds)
{
    double start = now();
    clock_t processor_start = clock();
    void *block = written(bytes);
    for (int round = 1; round < rounds; round++) {
        release(block);
        block = written(bytes);
    }
    printf("%s %.3f %.3f\n", name, now() - start,
           (double) (clock() - processor_start) / CLOCKS_PER_SEC);
    release(block);
}

int main(int argc, char **argv)
{
    const char *name = argc == 2 ? argv[1] : "";
    use_alloc_mem = 1;
    MPI_Init(&argc, &argv);
    if (strcmp(name, "survivors") == 0) {
        survivors();
    } else if (strcmp(name, "cycle") == 0) {
        write_blocks(name, 192 * MIB, 10);
    } else if (strcmp(name, "first_touch") == 0) {
        write_blocks(name, 1024 * MIB, 1);
    } else {
        fprintf(stderr, "arguments: survivors|cycle|first_touch\n");
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    return MPI_Finalize();
}
