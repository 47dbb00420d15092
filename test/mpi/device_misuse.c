/* GPU memory that cannot be served, or is misused, gives an error and is never touched. */
// run: ranks=2 routes=direct,message,strict-fallback stderr=make the window. Only a part of
// run: ranks=2 routes=strict args=unserved stderr=No route serves the window's GPU memory
// run: ranks=2 routes=strict args=attach-aborts aborts stderr=No route serves the 4096 bytes of GPU
#include "support/errors.h"
#include "support/gpu_window.h"
#include "support/route.h"

enum { PAGE = 4096, LARGE = 1200 << 10 };

static int class_of(int error)
{
    int class = MPI_SUCCESS;
    MPI_Error_class(error, &class);
    return class;
}

/* Whatever the cause, the host gives MPI_ERR_WIN. */
static int create_on(void *memory, MPI_Aint bytes)
{
    MPI_Win win = MPI_WIN_NULL;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    return class_of(MPI_Win_create(memory, bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win));
}

/* The BTL declares no support, and ends the job if it is given GPU memory. */
static void unserved(void)
{
    struct window window = gpu_window_open(DYNAMIC, ON_HOST, PAGE, MPI_INFO_NULL);
    void *memory = gpu_allocate(GPU_PLAIN, PAGE);
    errors_catch(window.win);
    EXPECT_ERROR(MPI_Win_attach(window.win, memory, PAGE), MPI_ERR_RMA_ATTACH);
    EXPECT_ERROR(MPI_Win_detach(window.win, memory), MPI_ERR_BASE);
    EXPECT(create_on(memory, rank == 0 ? PAGE : 0), MPI_ERR_WIN);
    gpu_trial_run(trial_make(PUT, MPI_REPLACE, layout_times(100, layout_element(8)), 1), &window,
                  LOCK_ALL, false, GPU_PLAIN, GPU_PLAIN);
    gpu_free(memory);
    gpu_window_close(&window);
}

static void past_the_allocation(void)
{
    MPI_Win win = open_dynamic();
    void *memory = gpu_allocate(GPU_PLAIN, PAGE);
    errors_catch(win);
    EXPECT_ERROR(MPI_Win_attach(win, memory, (MPI_Aint) 1 << 30), MPI_ERR_RMA_ATTACH);
    EXPECT(create_on(memory, rank == 1 ? (MPI_Aint) 1 << 30 : PAGE), MPI_ERR_WIN);
    close_window(&win);
    gpu_free(memory);
}

/* The class that rank 0's put or get on rank 1 gives, at once or at the end of its epoch. */
static int outcome(const struct window *window, bool puts, void *buffer, int bytes, MPI_Aint offset)
{
    int error = MPI_SUCCESS;
    MPI_Win_set_errhandler(window->win, MPI_ERRORS_RETURN);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        MPI_Aint there = window->base[1] + offset;
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window->win);
        error = puts ? MPI_Put(buffer, bytes, MPI_BYTE, 1, there, bytes, MPI_BYTE, window->win)
                     : MPI_Get(buffer, bytes, MPI_BYTE, 1, there, bytes, MPI_BYTE, window->win);
        int late = MPI_Win_unlock(1, window->win);
        error = class_of(error != MPI_SUCCESS ? error : late);
    }
    MPI_Bcast(&error, 1, MPI_INT, 0, MPI_COMM_WORLD);
    return error;
}

/* Only the last byte is outside, and no piece before it may have been written. */
static void out_of_range(enum flavor flavor, enum place place)
{
    struct window window = gpu_window_open(flavor, place, LARGE, MPI_INFO_NULL);
    unsigned char *zeros = allocate(LARGE);
    unsigned char *ones = memset(allocate(LARGE), 1, LARGE);
    void *buffer = gpu_allocate(GPU_PLAIN, LARGE);
    gpu_write(buffer, ones, LARGE);
    for (int i = 0; i < 4; i++) {
        int bytes = i < 2 ? 8 : LARGE;
        describe("flavor %d, window in %d, case %d", flavor, place, i);
        EXPECT(outcome(&window, i % 2, buffer, bytes, LARGE - bytes + 1), MPI_ERR_RMA_RANGE);
        EXPECT_ON_GPU(window.memory, zeros, LARGE);
        EXPECT_ON_GPU(buffer, ones, LARGE);
    }
    EXPECT(outcome(&window, true, buffer, LARGE, 0), MPI_SUCCESS);
    EXPECT_ON_GPU(window.memory, rank == 1 ? ones : zeros, LARGE);
    gpu_free(buffer);
    free(zeros);
    free(ones);
    gpu_window_close(&window);
}

static void failing_driver(enum place place)
{
    struct window window = gpu_window_open(DYNAMIC, place, PAGE, MPI_INFO_NULL);
    int64_t word = 5;
    for (int puts = 0; puts < 2; puts++) {
        setenv(STANDIN_COPIES_FAIL, "1", 1);
        EXPECT(outcome(&window, puts, &word, sizeof word, 0), MPI_ERR_OTHER);
        unsetenv(STANDIN_COPIES_FAIL);
    }
    word = 6;
    EXPECT(outcome(&window, true, &word, sizeof word, 0), MPI_SUCCESS);
    EXPECT(gpu_word(window.memory), rank == 1 ? word : 0);
    gpu_window_close(&window);
}

/* A put fails in the background, while another window has each kind of operation. */
static void failure_stays_with_its_window(void)
{
    struct window failing = gpu_window_open(DYNAMIC, GPU_PLAIN, PAGE, MPI_INFO_NULL);
    struct window other = gpu_window_open(DYNAMIC, GPU_PLAIN, PAGE, MPI_INFO_NULL);
    const int64_t one = 1;
    void *on_gpu = gpu_allocate(GPU_PLAIN, sizeof one);
    gpu_write(on_gpu, &one, sizeof one);
    MPI_Win_set_errhandler(failing.win, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, failing.win);
    MPI_Win_lock_all(0, other.win);
    for (int i = 0; rank == 0 && i < 5; i++) {
        MPI_Request request = MPI_REQUEST_NULL;
        describe("case %d", i);
        setenv(STANDIN_COPIES_FAIL, "1", 1);
        EXPECT(MPI_Put(&one, 1, WORD, 1, failing.base[1], 1, WORD, failing.win), MPI_SUCCESS);
        unsetenv(STANDIN_COPIES_FAIL);
        if (i < 2) {
            MPI_Put(&one, 1, WORD, 1, other.base[1], 1, WORD, other.win);
        } else if (i == 2) {
            MPI_Rput(&one, 1, WORD, 1, other.base[1], 1, WORD, other.win, &request);
        } else {
            MPI_Accumulate(i == 3 ? &one : on_gpu, 1, WORD, 1, other.base[1], 1, WORD, MPI_SUM,
                           other.win);
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Win_flush(1, other.win);
        EXPECT(class_of(MPI_Win_flush(1, failing.win)), MPI_ERR_OTHER);
    }
    MPI_Win_unlock_all(other.win);
    EXPECT(MPI_Win_unlock_all(failing.win), MPI_SUCCESS);
    MPI_Barrier(MPI_COMM_WORLD);
    EXPECT(gpu_word(other.memory), rank == 1 ? 3 : 0);
    gpu_free(on_gpu);
    gpu_window_close(&other);
    gpu_window_close(&failing);
}

/* Memory from a pool is served by its owner, which finds that it has gone. */
static void freed_while_attached(void)
{
    struct window window = gpu_window_open(DYNAMIC, GPU_POOLED, PAGE, MPI_INFO_NULL);
    int64_t word = 5;
    gpu_free(window.memory - GUARD_BYTES);
    EXPECT(outcome(&window, true, &word, sizeof word, 0), MPI_ERR_OTHER);
    MPI_Win_free(&window.win);
    free(window.base);
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    if (route_is_nic() && part("unserved")) {
        unserved();
    }
    if (route_is_nic() && part("attach-aborts")) {
        MPI_Win_attach(open_dynamic(), gpu_allocate(GPU_PLAIN, PAGE), PAGE);
    }
    if (part("allocation")) {
        past_the_allocation();
    }
    if (part("range")) {
        out_of_range(DYNAMIC, ON_HOST);
        out_of_range(DYNAMIC, GPU_PLAIN);
        out_of_range(CREATED, GPU_POOLED);
    }
    if (gpu_is_standin() && part("driver")) {
        failing_driver(GPU_PLAIN);
        failing_driver(GPU_POOLED);
        freed_while_attached();
    }
    if (gpu_is_standin() && route_is_node() && part("blame")) {
        failure_stays_with_its_window();
    }
    return finish();
}
