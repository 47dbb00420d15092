/* Drivers that lack a call or have failed: GPU memory is served or refused, and never touched. */
// run: ranks=2 routes=direct args=without-ipc
// run: ranks=2 routes=direct args=incomplete stderr=the CUDA driver lacks cuMemcpy3DAsync_v2
// run: ranks=2 routes=direct,message args=crashed stderr=reach all of .* CUDA_ERROR_ILLEGAL_ADDRESS
#include "support/errors.h"
#include "support/gpu_window.h"
#include "support/route.h"

enum { PAGE = 4096 };

static void without_ipc(void)
{
    struct window window = gpu_window_open(DYNAMIC, GPU_PLAIN, PAGE, MPI_INFO_NULL);
    gpu_trial_run(trial_make(PUT, MPI_REPLACE, layout_times(100, layout_element(8)), 1), &window,
                  LOCK_ALL, false, GPU_PLAIN, GPU_PLAIN);
    EXPECT(counter_read(GPU_MAPPINGS), 0);
    gpu_window_close(&window);
}

/* A copy from mapped memory is left under way, so its failure comes with the flush. */
static int get_and_flush(void *on_gpu, MPI_Aint there, MPI_Win win)
{
    int error = MPI_Get(on_gpu, 1, WORD, next, there, 1, WORD, win);
    return error != MPI_SUCCESS ? error : MPI_Win_flush(next, win);
}

static void serves_only_the_host(void *on_gpu)
{
    int64_t word = 0;
    int64_t *mapped = allocate_mpi(sizeof *mapped);
    const int64_t one = 1;
    MPI_Win win = open_dynamic();
    MPI_Win_attach(win, &word, sizeof word);
    MPI_Aint there = address_on(next, &word);
    MPI_Win_attach(win, mapped, sizeof *mapped);
    MPI_Aint mapped_there = address_on(next, mapped);
    errors_catch(win);
    EXPECT_ERROR(MPI_Win_attach(win, on_gpu, PAGE), MPI_ERR_RMA_ATTACH);
    EXPECT_ERROR(MPI_Accumulate(on_gpu, 1, WORD, next, there, 1, WORD, MPI_SUM, win),
                 MPI_ERR_OTHER);
    EXPECT_ERROR(MPI_Get(on_gpu, 1, WORD, next, there, 1, WORD, win), MPI_ERR_OTHER);
    long direct = counter_read(DIRECT_OPERATIONS);
    EXPECT_ERROR(get_and_flush(on_gpu, mapped_there, win), MPI_ERR_OTHER);
    EXPECT(counter_read(DIRECT_OPERATIONS) - direct, route() == ROUTE_DIRECT);
    MPI_Accumulate(&one, 1, WORD, next, there, 1, WORD, MPI_SUM, win);
    settle(win);
    EXPECT(word, 1);
    close_window(&win);
    MPI_Free_mem(mapped);
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    if (argc > 1 && part("without-ipc")) {
        gpu_standin_file = "without_cuIpcOpenMemHandle_v2.so";
        without_ipc();
    }
    if (argc > 1 && part("incomplete")) {
        gpu_standin_file = "without_cuMemcpy3DAsync_v2.so";
        serves_only_the_host(gpu_allocate(GPU_PLAIN, PAGE));
    }
    if (part("crashed")) {
        void *memory = gpu_allocate(GPU_PLAIN, PAGE);
        setenv(STANDIN_HAS_CRASHED, "1", 1);
        serves_only_the_host(memory);
    }
    return finish();
}
