/* What threads gain, and what they cost. Two ranks on one host, started with --bind-to none:
 *
 *   thread_scaling [regions|windows|lock|wait|fence]...     without a word, all five
 *   thread_scaling put8 single|multiple [CUDA_DRIVER]
 *
 * Rank 0 works on rank 1's MPI_Alloc_mem memory in dynamic windows, while rank 1 sleeps outside MPI
 * and leaves it the cores. A step is a put, a fetch-and-add and a flush: two operations.
 *
 * regions, windows   operations per second of one thread, and of two that use different regions of
 *                    one window, or different windows
 * lock, wait, fence  those of one thread alone, and beside a thread that is blocked in that call on
 *                    another window
 * put8               nanoseconds of a put with its flush, and of a put in a train, at that thread
 *                    level, and after that library has been loaded and initialized
 *
 * The two sides of a line run in turns. Each figure is the median of seven batches.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <unistd.h>

#include "bench.h"

enum { ORIGIN = 0, TARGET = 1, REGION_BYTES = 4096, STEP_OPERATIONS = 2, TRAIN = 64 };
enum { FIRST, SAME_WINDOW, OTHER_WINDOW, REGIONS };
enum { PUT_WORD, SUM_WORD };

#define THREAD_BATCH_SECONDS 0.1

typedef struct {
    _Alignas(128) MPI_Win win;
    MPI_Aint at;
    int64_t *words; /* this rank's */
    int64_t steps;  /* so far; the value of both words at the target */
} region_t;

typedef struct {
    region_t *region;
    long steps;
    pthread_barrier_t start;
} helper_t;

static int rank, target_pid;
static sigset_t wake_signal;
static MPI_Win windows[2], blocked_win;
static MPI_Group peer_group;
static region_t regions[REGIONS];

static void wake_target(void)
{
    expect(kill(target_pid, SIGUSR1) == 0, "cannot wake the target");
}

static void sleep_until_woken(void)
{
    int number;
    sigwait(&wake_signal, &number);
}

static void run_steps(region_t *region, long steps)
{
    for (long i = 0; i < steps; i++) {
        int64_t one = 1, old = -1, value = ++region->steps;
        MPI_Put(&value, 1, MPI_INT64_T, TARGET, region->at, 1, MPI_INT64_T, region->win);
        MPI_Fetch_and_op(&one, &old, MPI_INT64_T, TARGET, region->at + 8 * SUM_WORD, MPI_SUM,
                         region->win);
        MPI_Win_flush(TARGET, region->win);
        expect(old == value - 1, "fetched value");
    }
}

static double one_thread(long steps)
{
    double start = now();
    run_steps(&regions[FIRST], steps);
    return now() - start;
}

static void *help(void *argument)
{
    helper_t *helper = argument;
    run_steps(helper->region, 1);
    pthread_barrier_wait(&helper->start);
    run_steps(helper->region, helper->steps);
    return NULL;
}

/** Each runs that many steps. The time ends when both have finished. */
static double two_threads(region_t *second, long steps)
{
    helper_t helper = {.region = second, .steps = steps};
    pthread_t thread;
    pthread_barrier_init(&helper.start, NULL, 2);
    expect(pthread_create(&thread, NULL, help, &helper) == 0, "no second thread");
    pthread_barrier_wait(&helper.start);
    double start = now();
    run_steps(&regions[FIRST], steps);
    pthread_join(thread, NULL);
    double seconds = now() - start;
    pthread_barrier_destroy(&helper.start);
    return seconds;
}

static void print_rates(const char *name, const char *first_name, double first[BATCHES],
                        const char *second_name, double second[BATCHES])
{
    double before = median(first), after = median(second);
    printf("%s %s %.0f %s %.0f ratio %.3f\n", name, first_name, before, second_name, after,
           after / before);
    fflush(stdout);
}

static void time_scaling(const char *name, region_t *second)
{
    if (rank == TARGET) {
        sleep_until_woken();
        return;
    }
    double one[BATCHES], two[BATCHES];
    long steps = steps_that_last(one_thread, THREAD_BATCH_SECONDS);
    for (int i = 0; i < BATCHES; i++) {
        one[i] = STEP_OPERATIONS * (double) steps / one_thread(steps);
        two[i] = 2 * STEP_OPERATIONS * (double) steps / two_threads(second, steps);
    }
    print_rates(name, "one_thread", one, "two_threads", two);
    wake_target();
}

/** Returns only after the target has been woken. */
static void *block(void *call)
{
    if (!strcmp(call, "lock")) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, TARGET, 0, blocked_win);
        MPI_Win_unlock(TARGET, blocked_win);
    } else if (!strcmp(call, "wait")) {
        MPI_Win_post(peer_group, 0, blocked_win);
        MPI_Win_wait(blocked_win);
    } else {
        MPI_Win_fence(MPI_MODE_NOSUCCEED, blocked_win);
    }
    return NULL;
}

/** The target's side of block(). */
static void keep_blocked(const char *call)
{
    if (!strcmp(call, "lock")) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, TARGET, 0, blocked_win);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    sleep_until_woken();
    if (!strcmp(call, "lock")) {
        MPI_Win_unlock(TARGET, blocked_win);
    } else if (!strcmp(call, "wait")) {
        MPI_Win_start(peer_group, 0, blocked_win);
        MPI_Win_complete(blocked_win);
    } else {
        MPI_Win_fence(MPI_MODE_NOSUCCEED, blocked_win);
    }
}

static void time_beside_blocked(const char *call)
{
    double alone[BATCHES], beside[BATCHES];
    long steps = 0;
    for (int i = 0; i < BATCHES; i++) {
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == TARGET) {
            keep_blocked(call);
            continue;
        }
        MPI_Barrier(MPI_COMM_WORLD);
        steps = steps ? steps : steps_that_last(one_thread, THREAD_BATCH_SECONDS);
        alone[i] = STEP_OPERATIONS * (double) steps / one_thread(steps);

        pthread_t thread;
        expect(pthread_create(&thread, NULL, block, (void *) call) == 0, "no second thread");
        usleep(10000);
        beside[i] = STEP_OPERATIONS * (double) steps / one_thread(steps);
        expect(pthread_tryjoin_np(thread, NULL) != 0, "the call did not block");
        wake_target();
        pthread_join(thread, NULL);
    }
    if (rank == ORIGIN) {
        print_rates(call, "alone", alone, "beside_blocked", beside);
    }
}

static inline double put_trains(long trains, int length)
{
    static int64_t values[TRAIN];
    const region_t *region = &regions[FIRST];
    MPI_Aint at = region->at + 8 * (SUM_WORD + 1);
    double start = now();
    for (long train = 0; train < trains; train++) {
        for (int i = 0; i < length; i++) {
            MPI_Put(&values[i], 1, MPI_INT64_T, TARGET, at + 8 * i, 1, MPI_INT64_T, region->win);
        }
        MPI_Win_flush(TARGET, region->win);
    }
    return now() - start;
}

static double put8_flush(long steps)
{
    return put_trains(steps, 1);
}

static double put8_train(long steps)
{
    return put_trains(steps, TRAIN);
}

static void time_put8(void)
{
    if (rank == TARGET) {
        sleep_until_woken();
        return;
    }
    printf("put8_flush %.2f\n", 1e9 * time_steps(put8_flush, NULL, BATCH_SECONDS).seconds);
    printf("put8_train %.2f\n", 1e9 * time_steps(put8_train, NULL, BATCH_SECONDS).seconds / TRAIN);
    wake_target();
}

static void time_threads(const char *name)
{
    if (!strcmp(name, "regions") || !strcmp(name, "windows")) {
        time_scaling(name, &regions[!strcmp(name, "regions") ? SAME_WINDOW : OTHER_WINDOW]);
    } else {
        time_beside_blocked(name);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

static _Noreturn void refuse(const char *why)
{
    fprintf(stderr,
            "%s\narguments: [regions|windows|lock|wait|fence]... | put8 single|multiple [DRIVER]\n",
            why);
    exit(2);
}

static void load_driver(const char *path)
{
    void *library = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
    if (!library) {
        refuse(dlerror());
    }
    int (*cu_init)(unsigned);
    *(void **) &cu_init = dlsym(library, "cuInit");
    if (!cu_init || cu_init(0) != 0) {
        refuse("the library has no cuInit, or it failed");
    }
}

static void find_peer(void)
{
    int ranks, on_host, peer = 1 - rank;
    MPI_Comm host;
    MPI_Group world;
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &on_host);
    MPI_Comm_free(&host);
    if (ranks != 2 || on_host != 2) {
        refuse("this needs two ranks on one host");
    }
    target_pid = getpid();
    MPI_Bcast(&target_pid, 1, MPI_INT, TARGET, MPI_COMM_WORLD);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 1, &peer, &peer_group);
    MPI_Group_free(&world);
}

static void open_windows(void)
{
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &blocked_win);
    for (int i = 0; i < 2; i++) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &windows[i]);
        MPI_Win_lock_all(0, windows[i]);
    }
    for (int i = 0; i < REGIONS; i++) {
        region_t *region = &regions[i];
        region->win = windows[i == OTHER_WINDOW];
        MPI_Alloc_mem(REGION_BYTES, MPI_INFO_NULL, &region->words);
        memset(region->words, 0, REGION_BYTES);
        MPI_Win_attach(region->win, region->words, REGION_BYTES);
        MPI_Get_address(region->words, &region->at);
        MPI_Bcast(&region->at, 1, MPI_AINT, TARGET, MPI_COMM_WORLD);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

static void check_and_close_windows(void)
{
    for (region_t *region = regions; region < regions + REGIONS; region++) {
        MPI_Bcast(&region->steps, 1, MPI_INT64_T, ORIGIN, MPI_COMM_WORLD);
        MPI_Win_sync(region->win);
        expect(rank == ORIGIN || region->words[PUT_WORD] == region->steps, "the last put");
        expect(rank == ORIGIN || region->words[SUM_WORD] == region->steps, "the sum");
        MPI_Win_detach(region->win, region->words);
        MPI_Free_mem(region->words);
    }
    for (int i = 0; i < 2; i++) {
        MPI_Win_unlock_all(windows[i]);
        MPI_Win_free(&windows[i]);
    }
    MPI_Win_free(&blocked_win);
}

int main(int argc, char **argv)
{
    enum { CASES = 5 };
    static char *cases[CASES] = {"regions", "windows", "lock", "wait", "fence"};
    int put8 = argc > 1 && !strcmp(argv[1], "put8"), level = MPI_THREAD_MULTIPLE, provided;
    if (put8 && argc > 2 && !strcmp(argv[2], "single")) {
        level = MPI_THREAD_SINGLE;
    } else if (put8 && (argc < 3 || strcmp(argv[2], "multiple") != 0)) {
        refuse("put8 needs a thread level");
    }
    for (int i = 1; !put8 && i < argc; i++) {
        int known = 0;
        for (int k = 0; k < CASES; k++) {
            known |= !strcmp(argv[i], cases[k]);
        }
        if (!known) {
            refuse("no such case");
        }
    }
    cpu_set_t cores;
    if (!put8 && sched_getaffinity(0, sizeof cores, &cores) == 0 && CPU_COUNT(&cores) < 2) {
        refuse("two threads need two cores: use --bind-to none");
    }

    /* Blocked before any thread starts, so that only sigwait receives it. */
    sigemptyset(&wake_signal);
    sigaddset(&wake_signal, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &wake_signal, NULL);
    if (put8 && argc > 3) {
        load_driver(argv[3]);
    }
    MPI_Init_thread(&argc, &argv, level, &provided);
    expect(provided == level, "not the thread level asked for");
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    find_peer();
    open_windows();

    if (put8) {
        time_put8();
    }
    for (int i = 0; !put8 && i < (argc > 1 ? argc - 1 : CASES); i++) {
        time_threads(argc > 1 ? argv[i + 1] : cases[i]);
    }
    check_and_close_windows();
    MPI_Group_free(&peer_group);
    MPI_Finalize();
    return 0;
}
