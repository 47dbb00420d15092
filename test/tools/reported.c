/* Known traffic for the report. The first argument names the scene. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { WORDS = 128, BYTES = 8 * WORDS, ROUNDS = 100 };

static const long values[WORDS];
static double start;

static int next_in(MPI_Comm comm)
{
    int rank = 0;
    int ranks = 0;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &ranks);
    return (rank + 1) % ranks;
}

static MPI_Aint address_on_next(const void *mine)
{
    MPI_Aint addresses[256];
    MPI_Aint address = (MPI_Aint) mine;
    MPI_Allgather(&address, 1, MPI_AINT, addresses, 1, MPI_AINT, MPI_COMM_WORLD);
    return addresses[next_in(MPI_COMM_WORLD)];
}

static void put(MPI_Win win, int target, MPI_Aint place, int words, int times)
{
    MPI_Win_lock(MPI_LOCK_SHARED, target, 0, win);
    for (int i = 0; i < times; i++) {
        MPI_Put(values, words, MPI_LONG, target, place, words, MPI_LONG, win);
        MPI_Win_flush(target, win);
    }
    MPI_Win_unlock(target, win);
}

/* Its windows all have one call site. */
__attribute__((noinline)) static MPI_Win used_window(MPI_Comm comm, const char *name, int times)
{
    MPI_Win win;
    void *memory = NULL;
    MPI_Win_allocate(BYTES, 1, MPI_INFO_NULL, comm, &memory, &win);
    put(win, next_in(comm), 0, 1, times);
    if (name != NULL) {
        MPI_Win_set_name(win, name);
    }
    return win;
}

static void use_and_free(MPI_Comm comm, const char *name, int times)
{
    MPI_Win win = used_window(comm, name, times);
    MPI_Win_free(&win);
}

static MPI_Win dynamic_window(const char *name)
{
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_set_name(win, name);
    return win;
}

/* 92 of each 100 operations go to private memory. */
static void mostly_private(void)
{
    static long private[WORDS];
    long *mapped = NULL;
    MPI_Alloc_mem(BYTES, MPI_INFO_NULL, &mapped);
    MPI_Win win = dynamic_window("halo");
    MPI_Win_attach(win, private, BYTES);
    MPI_Win_attach(win, mapped, BYTES);
    put(win, next_in(MPI_COMM_WORLD), address_on_next(private), WORDS, 92);
    put(win, next_in(MPI_COMM_WORLD), address_on_next(mapped), WORDS, 8);
    MPI_Win_free(&win);
    MPI_Free_mem(mapped);
}

static void regions(const char *name, int count, int detaches)
{
    int rank = 0;
    long *words = NULL;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Alloc_mem(BYTES, MPI_INFO_NULL, &words);
    MPI_Win win = dynamic_window(name);
    for (int i = 0; i < count; i++) {
        MPI_Win_attach(win, &words[i], sizeof *words);
    }
    for (int i = 0; i < ROUNDS; i++) {
        put(win, rank, (MPI_Aint) &words[i % count], 1, 1);
        if (detaches) {
            MPI_Win_detach(win, words);
            MPI_Win_attach(win, words, sizeof *words);
        }
    }
    MPI_Win_free(&win);
    MPI_Free_mem(words);
}

/* As a library does that cleans up when MPI_Finalize begins. */
static int use_at_the_end(MPI_Comm comm, int key, void *value, void *context)
{
    (void) comm, (void) key, (void) value, (void) context;
    use_and_free(MPI_COMM_WORLD, "late", 30);
    return MPI_SUCCESS;
}

static void variety(void)
{
    int rank = 0;
    int key = 0;
    MPI_Comm others;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, use_at_the_end, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    mostly_private();
    regions("scattered", ROUNDS, 0);
    regions("churn", 1, 1);
    use_and_free(MPI_COMM_WORLD, NULL, 1);
    use_and_free(MPI_COMM_WORLD, NULL, 2);
    use_and_free(MPI_COMM_WORLD, "%n\"\\\n\033[2J\xff\xc0\x80\xed\xa0\x80\xc2\x9b\xc3\xa9\xe2\x82",
                 4);
    MPI_Comm_split(MPI_COMM_WORLD, rank == 0 ? MPI_UNDEFINED : 0, 0, &others);
    if (others != MPI_COMM_NULL) {
        use_and_free(others, "without rank 0", 20);
        MPI_Comm_free(&others);
    }
    used_window(MPI_COMM_WORLD, "never freed", 40);
    if (chdir("/") != 0) {
        abort();
    }
}

/* Each has a name of its own, and the busiest is in their midst. */
static void many(int count)
{
    for (int i = 0; i < count; i++) {
        char name[MPI_MAX_OBJECT_NAME];
        (void) snprintf(name, sizeof name, "step %d", i);
        use_and_free(MPI_COMM_SELF, name, i == count / 2 ? ROUNDS : 1);
    }
}

static void counter(void)
{
    long old = 0;
    MPI_Win win = used_window(MPI_COMM_WORLD, "counter", 0);
    MPI_Win_lock_all(0, win);
    for (int i = 0; i < ROUNDS; i++) {
        MPI_Fetch_and_op(values, &old, MPI_LONG, next_in(MPI_COMM_WORLD), 0, MPI_SUM, win);
        MPI_Win_flush_all(win);
    }
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
}

__attribute__((noinline)) static void create_and_free(int bytes)
{
    static char memory[BYTES];
    MPI_Win win;
    MPI_Win_create(memory, bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_free(&win);
}

static void unnamed(void)
{
    static char memory[BYTES];
    MPI_Win win;
    create_and_free(8);
    create_and_free(600);
    create_and_free(BYTES);
    MPI_Win_create(memory, BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_free(&win);
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_free(&win);
}

/* Pauses grow with the run so far, so that their share does not depend on the machine's load. */
static void pause_for(double times_the_run)
{
    double seconds = 0.4 + times_the_run * (MPI_Wtime() - start);
    time_t whole = (time_t) seconds;
    nanosleep(&(struct timespec){whole, (long) ((seconds - (double) whole) * 1e9)}, NULL);
}

/* Rank 0 computes, while rank 1 waits for it in a fence or with puts. */
static void late_target(int is_passive)
{
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Win win = used_window(MPI_COMM_WORLD, "late", 0);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        pause_for(4);
    }
    if (!is_passive) {
        MPI_Win_fence(0, win);
        for (int i = 0; i < ROUNDS; i++) {
            MPI_Put(values, 1, MPI_LONG, i % 2, rank * (MPI_Aint) sizeof *values, 1, MPI_LONG, win);
        }
        MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    } else if (rank == 1) {
        for (int i = 0; i < ROUNDS; i++) {
            put(win, 0, 0, WORDS, 1);
        }
    }
    MPI_Win_free(&win);
}

/* Tiny puts, each flushed, take most of the run or hardly any of it. */
static void tiny(int take_most)
{
    MPI_Win win = used_window(MPI_COMM_WORLD, "tiny", 0);
    double setup = MPI_Wtime() - start;
    for (int goes_on = 1; goes_on;) {
        put(win, next_in(MPI_COMM_WORLD), 0, 1, take_most ? ROUNDS : 8);
        goes_on = take_most && MPI_Wtime() - start < 0.1 + 4 * setup;
        MPI_Allreduce(MPI_IN_PLACE, &goes_on, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD);
    }
    MPI_Win_free(&win);
    if (!take_most) {
        pause_for(10);
    }
}

/* A window for each exchange. Rank 1 spends most of the run in making the last. */
static void short_lived(void)
{
    enum { WINDOWS = 16 };
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int i = 1; i <= WINDOWS; i++) {
        if (i == WINDOWS && rank == 0) {
            pause_for(4);
        }
        use_and_free(MPI_COMM_WORLD, NULL, 1);
    }
}

static void family(char *program)
{
    MPI_Comm relatives;
    MPI_Comm all;
    MPI_Comm_get_parent(&relatives);
    int is_child = relatives != MPI_COMM_NULL;
    if (!is_child) {
        MPI_Comm_spawn(program, (char *[]){"family", NULL}, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD,
                       &relatives, MPI_ERRCODES_IGNORE);
    }
    MPI_Intercomm_merge(relatives, is_child, &all);
    use_and_free(all, "family", is_child ? 7 : 5);
    use_and_free(all, "family", 0);
    MPI_Comm_free(&all);
    MPI_Comm_disconnect(&relatives);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    start = MPI_Wtime();
    const char *scene = argc > 1 ? argv[1] : "";
    if (strcmp(scene, "variety") == 0) {
        variety();
    } else if (strcmp(scene, "many") == 0) {
        many((int) strtol(argv[2], NULL, 10));
    } else if (strcmp(scene, "counter") == 0) {
        counter();
    } else if (strcmp(scene, "unnamed") == 0) {
        unnamed();
    } else if (strcmp(scene, "late") == 0) {
        late_target(strcmp(argv[2], "passive") == 0);
    } else if (strcmp(scene, "tiny") == 0) {
        tiny(strcmp(argv[2], "often") == 0);
    } else if (strcmp(scene, "short-lived") == 0) {
        short_lived();
    } else if (strcmp(scene, "family") == 0) {
        family(argv[0]);
    }
    MPI_Finalize();
    return 0;
}
