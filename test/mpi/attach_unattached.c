// With osc_rdma_allow_unattached, memory that is not attached, or only partly, is served too.
// run: ranks=1,3 routes=direct,mailbox,nocma,message mca=osc_rdma_allow_unattached=1
// run: ranks=4 routes=hosts mca=osc_rdma_allow_unattached=1
// run: ranks=2 routes=strict-fallback mca=osc_rdma_allow_unattached=1 mca=osc_rdma_link=nic
#include "support/errors.h"
#include "support/trial.h"

#include <sys/mman.h>

enum { BYTES = 256 << 10 };

/* The trials need only a window's memory and bases, so other memory can stand in. */
static void exercise(struct window window, unsigned char *memory)
{
    uint64_t seed = 1;
    window.memory = memory;
    window.bytes = BYTES;
    window.base = allocate(ranks * sizeof(MPI_Aint));
    window.base[next] = address_on(next, memory);
    for (enum kind kind = 0; kind < KINDS; kind++) {
        describe("kind %d", kind);
        trial_run(trial_make(kind, MPI_SUM, layout_element(8), ++seed), &window, LOCK_EXCLUSIVE,
                  false, 8);
        if (kind < FETCH_AND_OP) {
            trial_run(trial_make(kind, MPI_SUM, layout_times(20000, layout_element(8)), ++seed),
                      &window, FENCE, false, 8);
            trial_run(
                trial_make(kind, MPI_SUM, layout_vector(100, 2, 3, layout_element(4)), ++seed),
                &window, LOCK_ALL, true, 8);
        }
    }
    free(window.base);
}

/* Whoever carries the access out, the owner must survive it. */
static void protected_memory(const struct window *window, int protection)
{
    int64_t operand = 1;
    int64_t result = -1;
    void *page = mmap(NULL, sizeof result, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MPI_Aint theirs = address_on(next, page);
    for (enum kind kind = 0; kind < KINDS; kind++) {
        struct access access = word_access(kind, &operand, &result, 1, next, theirs);
        bool allowed = kind == GET && protection == PROT_READ;
        describe("protection %d, kind %d", protection, kind);
        epoch_open(window, LOCK_ALL);
        errors_allow(allowed ? MPI_SUCCESS : MPI_ERR_RMA_RANGE);
        int error = issue(&access, window->win, NULL);
        int late_error = MPI_Win_flush(next, window->win);
        if (allowed) {
            EXPECT(result, 0);
        } else {
            check_error(error != MPI_SUCCESS ? error : late_error, "the error", __FILE__, __LINE__);
        }
        epoch_close(window, LOCK_ALL);
    }
    munmap(page, sizeof result);
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    struct window window = window_open(DYNAMIC, 8);
    unsigned char *const kinds[] = {allocate(BYTES), allocate_mpi(BYTES)};
    for (int k = 0; k < LENGTH(kinds); k++) {
        if (part("never")) {
            exercise(window, kinds[k]);
        }
        MPI_Win_attach(window.win, kinds[k] + 12, 500);
        if (part("partly")) {
            exercise(window, kinds[k]);
        }
        MPI_Win_detach(window.win, kinds[k] + 12);
        if (part("no_longer")) {
            exercise(window, kinds[k]);
        }
    }
    if (part("protected")) {
        errors_catch(window.win);
        protected_memory(&window, PROT_NONE);
        protected_memory(&window, PROT_READ);
    }
    window_close(&window);
    free(kinds[0]);
    MPI_Free_mem(kinds[1]);
    return finish();
}
