// The progress thread has stopped before MPI_Finalize takes the BTLs' endpoints apart.
// run: ranks=2 routes=message mca=osc_rdma_progress_thread=1
#define _GNU_SOURCE
#include "support/window.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <unistd.h>

void **ompi_proc_get_allocated(size_t *count);

static atomic_long polls;
static bool is_ending;
static long polls_at_teardown = -1;

static int count_poll(void)
{
    polls += gettid() != getpid();
    return 0;
}

/* MPI_Finalize calls this for the list of processes that it gives to del_procs. */
void **ompi_proc_get_allocated(size_t *count)
{
    if (is_ending) {
        long before = polls;
        usleep(50 * 1000);
        polls_at_teardown = polls - before;
        is_ending = false;
    }
    void **(*real)(size_t *) = dlsym(RTLD_NEXT, "ompi_proc_get_allocated");
    return real(count);
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    int (*add_callback)(int (*)(void)) = dlsym(RTLD_DEFAULT, "opal_progress_register");
    add_callback(count_poll);
    struct window window = window_open(DYNAMIC, sizeof(int64_t));
    epoch_open(&window, LOCK_ALL);
    EXPECT(get_word(&window, next, 0), 0);
    epoch_close(&window, LOCK_ALL);
    window_close(&window);
    while (polls == 0) {
        usleep(1000);
    }
    is_ending = true;
    int error = finish();
    if (polls_at_teardown != 0) {
        fprintf(stderr, "WRONG: %ld polls during the teardown; -1 if unseen\n", polls_at_teardown);
    }
    return error != MPI_SUCCESS || polls_at_teardown != 0;
}
