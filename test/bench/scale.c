/* What one more region, block or window costs when there are N. Arguments are as in bench.h, but
 * each case prints "NAME FIGURE" lines of its own: nanoseconds or bytes, for one of the N.
 *
 *   regions, regions_ascending   rank 1 attaches all; rank 0 gets from some, rank 1 detaches some
 *   blocks                       rank 0 puts to rank 1 through a type of irregular blocks
 *   windows                      any number of ranks; before and after each has put to all others
 */
#include "bench.h"

enum { REGION_WORDS = 2, MOST_SAMPLES = 200000 };

static int rank, ranks;

/* Collective: heap and shared memory of all ranks, with each shared page counted once. */
static double bytes_in_use(void)
{
    char line[128];
    double bytes = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    FILE *rollup = fopen("/proc/self/smaps_rollup", "r");
    while (rollup && fgets(line, sizeof line, rollup)) {
        if (!strncmp(line, "Pss_Anon:", 9) || !strncmp(line, "Pss_Shmem:", 10)) {
            bytes += 1024 * strtod(strchr(line, ':') + 1, NULL);
        }
    }
    expect(bytes > 0, "/proc/self/smaps_rollup gives no sizes");
    fclose(rollup);
    MPI_Allreduce(MPI_IN_PLACE, &bytes, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return bytes;
}

static void show(const char *name, double figure)
{
    if (rank == 0) {
        printf("%s %.1f\n", name, figure);
    }
}

/* Collective, once the rank that works is done. */
static void show_time(const char *name, double start, long count)
{
    MPI_Barrier(MPI_COMM_WORLD);
    show(name, 1e9 * (now() - start) / (double) count);
}

/* All ranks draw the same order. */
static long *numbers_in_order(long count, int shuffled)
{
    long *numbers = calloc((size_t) count, sizeof *numbers);
    expect(numbers != NULL, "out of memory");
    for (long i = 0; i < count; i++) {
        long place = shuffled ? random() % (i + 1) : i;
        numbers[i] = numbers[place];
        numbers[place] = i;
    }
    return numbers;
}

static void regions(long count, int shuffled)
{
    MPI_Win win;
    MPI_Aint base;
    long *order = numbers_in_order(count, shuffled);
    int64_t(*arena)[REGION_WORDS] = allocate((size_t) count * sizeof *arena);
    for (long i = 0; rank == 1 && i < count; i++) {
        arena[i][0] = i;
    }
    MPI_Get_address(arena, &base);
    MPI_Bcast(&base, 1, MPI_AINT, 1, MPI_COMM_WORLD);
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_lock_all(0, win);

    double before = bytes_in_use(), start = now();
    for (long i = 0; rank == 1 && i < count; i++) {
        MPI_Win_attach(win, arena[order[i]], sizeof(int64_t));
    }
    show_time("attach_ns", start, count);
    show("bytes", (bytes_in_use() - before) / (double) count);

    /* The first pass takes the page faults, of which the larger table has more for each get. */
    long samples = count < MOST_SAMPLES ? count : MOST_SAMPLES;
    for (int pass = 0; pass < 2; pass++) {
        start = now();
        for (long i = 0; rank == 0 && i < samples; i++) {
            int64_t word = -1;
            long region = order[(pass * samples + i) % count];
            MPI_Get(&word, 1, MPI_INT64_T, 1, base + region * (MPI_Aint) sizeof *arena, 1,
                    MPI_INT64_T, win);
            MPI_Win_flush(1, win);
            expect(word == region, "a region's word");
        }
        show_time(pass == 0 ? "first_get_ns" : "get_ns", start, samples);
    }

    start = now();
    for (long i = 0; rank == 1 && i < samples; i++) {
        MPI_Win_detach(win, arena[order[i]]);
    }
    show_time("detach_ns", start, samples);
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
    release(arena);
    free(order);
}

/* Blocks of one and two words by turns, so that no stride describes any two neighbors. */
static void blocks(int count)
{
    int *lengths = malloc((size_t) count * sizeof(int));
    int *places = malloc((size_t) count * sizeof(int));
    int64_t *data = malloc(2 * (size_t) count * sizeof *data);
    expect(lengths && places && data, "out of memory");
    int words = 0;
    for (int i = 0; i < count; i++) {
        lengths[i] = 1 + i % 2;
        places[i] = words + i;
        for (int end = words + lengths[i]; words < end; words++) {
            data[words] = words + 1;
        }
    }
    MPI_Datatype type;
    MPI_Type_indexed(count, lengths, places, MPI_INT64_T, &type);
    MPI_Type_commit(&type);
    window_t window = window_open(MPI_COMM_WORLD, (words + count) * (MPI_Aint) sizeof *data);
    MPI_Win_lock_all(0, window.win);

    double before = bytes_in_use();
    for (int pass = 0; pass < 2; pass++) {
        double start = now();
        if (rank == 0) {
            MPI_Put(data, words, MPI_INT64_T, 1, window.bases[1], 1, type, window.win);
            MPI_Win_flush(1, window.win);
        }
        show_time(pass == 0 ? "first_put_ns" : "put_ns", start, count);
    }
    show("bytes", (bytes_in_use() - before) / count);

    MPI_Win_sync(window.win);
    for (int i = 0; rank == 1 && i < count; i++) {
        const int64_t *block = &window.words[places[i]];
        expect(block[0] == places[i] - i + 1 && block[lengths[i]] == 0, "a block and its gap");
    }
    MPI_Win_unlock_all(window.win);
    window_close(&window);
    MPI_Type_free(&type);
    free(lengths);
    free(places);
    free(data);
}

/* All windows expose the same words, so the program's own memory does not grow with them. */
static MPI_Win open_over(int64_t *words)
{
    MPI_Win win;
    MPI_Aint bytes = ranks * (MPI_Aint) sizeof *words;
    if (!strcmp(flavor, "create")) {
        MPI_Win_create(words, bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    } else {
        MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
        MPI_Win_attach(win, words, bytes);
    }
    return win;
}

static void put_to_all(MPI_Win win, const int64_t *words, const MPI_Aint *bases, int64_t value)
{
    MPI_Win_fence(0, win);
    for (int target = 0; target < ranks; target++) {
        MPI_Put(&value, 1, MPI_INT64_T, target, bases[target] + rank * (MPI_Aint) sizeof value, 1,
                MPI_INT64_T, win);
    }
    MPI_Win_fence(0, win);
    for (int origin = 0; origin < ranks; origin++) {
        expect(words[origin] == value, "a word from each rank");
    }
}

static void windows(int count)
{
    int64_t *words = allocate((size_t) ranks * sizeof *words);
    MPI_Aint *bases = calloc((size_t) ranks, sizeof *bases);
    MPI_Win *wins = calloc((size_t) count, sizeof(MPI_Win));
    expect(bases && wins, "out of memory");
    if (strcmp(flavor, "create") != 0) {
        MPI_Get_address(words, &bases[rank]);
        MPI_Allgather(MPI_IN_PLACE, 1, MPI_AINT, bases, 1, MPI_AINT, MPI_COMM_WORLD);
    }
    /* What a process or a pair of them pays once is not a window's. */
    MPI_Win first = open_over(words);
    put_to_all(first, words, bases, -1);

    double before = bytes_in_use();
    for (int i = 0; i < count; i++) {
        wins[i] = open_over(words);
    }
    show("fresh_bytes", (bytes_in_use() - before) / count / ranks);
    for (int i = 0; i < count; i++) {
        put_to_all(wins[i], words, bases, i);
    }
    show("all_to_all_bytes", (bytes_in_use() - before) / count / ranks);

    for (int i = 0; i < count; i++) {
        MPI_Win_free(&wins[i]);
    }
    MPI_Win_free(&first);
    release(words);
    free(bases);
    free(wins);
}

int main(int argc, char **argv)
{
    static const char cases[] = "regions|regions_ascending|blocks|windows";
    long count = read_arguments(argc, argv, 1000);
    if (argc < 2 || count < 1 || count > 100000000) {
        usage(cases);
    }
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    expect(ranks > 1, "this needs two ranks");
    if (!strcmp(argv[1], "regions") || !strcmp(argv[1], "regions_ascending")) {
        regions(count, !strcmp(argv[1], "regions"));
    } else if (!strcmp(argv[1], "blocks")) {
        blocks((int) count);
    } else if (!strcmp(argv[1], "windows")) {
        windows((int) count);
    } else {
        usage(cases);
    }
    MPI_Finalize();
    return 0;
}
