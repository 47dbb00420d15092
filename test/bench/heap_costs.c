/* What the shared heap costs a program that does no one-sided communication. Run it on one rank,
 * with and without orielrun --shared-heap; it prints the seconds that each part takes, or each one
 * that is named. `threads` does `allocations` on each processor that the rank may use. */
#include <mpi.h>

#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SIDE = 2048, SWEEPS = 400, LIVE_BLOCKS = 100000, ALLOCATIONS = 20000000 };
#define GIB ((size_t) 1 << 30)

static void *used(void *block)
{
    if (block == NULL) {
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    static _Thread_local void *volatile escaped; /* or clang-tidy sees a leak */
    escaped = block;
    block = escaped;
    __asm__ volatile("" : "+r"(block) : : "memory");
    return block;
}

static void stencil(void)
{
    double(*grids[2])[SIDE];
    for (int i = 0; i < 2; i++) {
        grids[i] = memset(used(malloc(SIDE * sizeof *grids[i])), 0x3f, SIDE * sizeof *grids[i]);
    }
    for (int sweep = 0; sweep < SWEEPS; sweep++) {
        double(*from)[SIDE] = grids[sweep % 2], (*to)[SIDE] = grids[!(sweep % 2)];
        for (int y = 1; y < SIDE - 1; y++) {
            for (int x = 1; x < SIDE - 1; x++) {
                to[y][x] = (from[y - 1][x] + from[y + 1][x] + from[y][x - 1] + from[y][x + 1]) / 4;
            }
        }
    }
    free(used(grids[0]));
    free(used(grids[1]));
}

static void allocations(void)
{
    char **blocks = used(calloc(LIVE_BLOCKS, sizeof *blocks));
    unsigned long state = 1;
    for (int i = 0; i < ALLOCATIONS; i++) {
        state = state * 6364136223846793005UL + 1442695040888963407UL;
        char **block = &blocks[(state >> 40) % LIVE_BLOCKS];
        free(*block);
        *block = used(malloc(16 + (state >> 20) % 500));
        **block = 1;
    }
}

static void *allocate_in_thread(void *unused)
{
    allocations();
    return unused;
}

static void threads(void)
{
    cpu_set_t cpus;
    pthread_t all[CPU_SETSIZE];
    int count = 0, wanted = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 1;
    while (count < wanted && pthread_create(&all[count], NULL, allocate_in_thread, NULL) == 0) {
        count++;
    }
    while (count > 0) {
        pthread_join(all[--count], NULL);
    }
}

static char *gib;

static void first_touch(void)
{
    gib = used(memset(used(malloc(GIB)), 1, GIB));
}

static void fork_and_wait(void)
{
    pid_t child = fork();
    if (child == 0) {
        _exit(0);
    }
    waitpid(child, NULL, 0);
}

static void measure(char **names, const char *name, void (*part)(void))
{
    int is_wanted = *names == NULL;
    for (; *names != NULL; names++) {
        is_wanted |= strcmp(*names, name) == 0;
    }
    if (!is_wanted) {
        return;
    }
    double start = MPI_Wtime();
    part();
    printf("%s %.3f\n", name, MPI_Wtime() - start);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    measure(argv + 1, "stencil", stencil);
    measure(argv + 1, "allocations", allocations);
    measure(argv + 1, "threads", threads);
    measure(argv + 1, "first_touch", first_touch);
    measure(argv + 1, "fork", fork_and_wait);
    free(gib);
    return MPI_Finalize();
}
