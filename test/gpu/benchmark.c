/* Rank 0 puts to and gets from the GPU memory of the last rank, beside a bare copy on its own GPU.
 * Each figure is the best of several rounds, and includes the wait for completion. The goal
 * is 90% of the bare copy's bandwidth. */
#include "support/gpu.h"
#include "support/route.h"

enum { SMALL = 8, LARGE = 64 << 20, ROUNDS = 5 };
enum way { BARE, PUT, GET, WAYS };

static MPI_Win win;
static MPI_Aint there;
static void *here, *beside;
static oriel_cu_stream_t stream;

static void move(enum way way, int bytes)
{
    if (way == BARE) {
        CUDA(cuMemcpyAsync((uintptr_t) beside, (uintptr_t) here, bytes, stream));
        CUDA(cuStreamSynchronize(stream));
        return;
    }
    if (way == PUT) {
        MPI_Put(here, bytes, MPI_BYTE, ranks - 1, there, bytes, MPI_BYTE, win);
    } else {
        MPI_Get(beside, bytes, MPI_BYTE, ranks - 1, there, bytes, MPI_BYTE, win);
    }
    MPI_Win_flush(ranks - 1, win);
}

static double seconds(enum way way, int bytes)
{
    int repeats = gpu_is_standin() ? 1 : bytes == SMALL ? 2000 : 20;
    double best = 0;
    for (int round = 0; round < ROUNDS; round++) {
        double start = MPI_Wtime();
        for (int i = 0; i < repeats; i++) {
            move(way, bytes);
        }
        double each = (MPI_Wtime() - start) / repeats;
        best = round == 0 || each < best ? each : best;
    }
    return best;
}

static void measure(void)
{
    static const char *const names[WAYS] = {"bare copy", "put + flush", "get + flush"};
    unsigned char *data = allocate(LARGE);
    double bare = 0;
    fill_random(data, LARGE, 1);
    gpu_write(here, data, LARGE);
    CUDA(cuStreamCreate(&stream, ORIEL_CU_STREAM_NON_BLOCKING));
    printf("%s\n%-12s %10s %14s %10s\n",
           gpu_is_standin() ? "The stand-in driver: these figures say nothing about a GPU."
                            : "The CUDA driver; the goal is 90% of the bare copy's bandwidth.",
           "", "8 B, us", "64 MiB, GB/s", "of bare");
    for (enum way way = BARE; way < WAYS; way++) {
        double small = seconds(way, SMALL);
        double large = seconds(way, LARGE);
        bare = way == BARE ? large : bare;
        printf("%-12s %10.2f %14.1f %9.0f%%\n", names[way], small * 1e6, LARGE / large / 1e9,
               100 * bare / large);
        if (way == BARE) {
            gpu_fill(beside, 0, LARGE);
        }
    }
    EXPECT_ON_GPU(beside, data, LARGE);
    free(data);
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    here = gpu_allocate(GPU_PLAIN, LARGE);
    beside = gpu_allocate(GPU_PLAIN, LARGE);
    void *exposed = gpu_allocate(GPU_PLAIN, LARGE);
    win = open_dynamic();
    MPI_Win_attach(win, exposed, LARGE);
    there = address_on(ranks - 1, exposed);
    if (rank == 0) {
        measure();
        if (route() == ROUTE_DIRECT) {
            EXPECT(counter_read(GPU_MAPPINGS), ranks > 1);
            EXPECT(counter_read(GPU_STAGED_BYTES), 0);
        }
    }
    MPI_Barrier(MPI_COMM_WORLD);
    close_window(&win);
    return finish();
}
