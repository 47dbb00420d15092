// A target that cannot map one neighbor's channel still serves the others, whether they first
// called before that neighbor or after it, and serves that one too once it can.
// run: ranks=4 routes=mailbox
#include "support/process.h"
#include "support/window.h"

#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* EARLIER and LATER have no CMA, so only the target can carry out their operations. */
enum { TARGET, EARLIER, UNMAPPED, LATER };

static void give_up_cma(void)
{
    EXPECT(refuse_call(SYS_process_vm_readv), 0);
    EXPECT(refuse_call(SYS_process_vm_writev), 0);
}

static uint64_t lowest_free_descriptor(void)
{
    int descriptor = dup(STDERR_FILENO);
    close(descriptor);
    return descriptor;
}

/* The ranks take turns; the target stays outside MPI until EARLIER and UNMAPPED have called. */
static void call_in_turn(const struct window *window, const struct beacon *beacon)
{
    static const int64_t turns[] = {[TARGET] = 3, [EARLIER] = 1, [UNMAPPED] = 2, [LATER] = 4};
    int64_t value = rank;
    if (rank == TARGET) {
        *beacon->word = 1;
    }
    beacon_await(beacon, turns[rank]);
    if (rank == TARGET) {
        MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &(int){0}, MPI_STATUS_IGNORE);
    } else {
        put_word(window, &value, TARGET, rank);
    }
    ++*beacon->word;
    MPI_Win_flush(TARGET, window->win);
}

int main(int argc, char **argv)
{
    keep_btls_from_cma();
    start(argc, argv, MPI_THREAD_SINGLE);
    EXPECT(ranks, 4);
    struct beacon beacon = beacon_open();
    struct window window = window_open(CREATED, ranks * sizeof(int64_t));
    if (rank == UNMAPPED) {
        fill_control_segment();
    } else if (rank != TARGET) {
        give_up_cma();
    }
    epoch_open(&window, LOCK_ALL);
    total(0);
    int mappings = count_segment_mappings();
    uint64_t former =
        set_limit(RLIMIT_NOFILE, rank == TARGET ? lowest_free_descriptor() : UINT64_MAX);
    call_in_turn(&window, &beacon);
    settle(window.win);
    set_limit(RLIMIT_NOFILE, former);
    for (int origin = EARLIER; rank == TARGET && origin <= LATER; origin++) {
        EXPECT(window.words[origin], origin);
    }
    if (rank == TARGET) {
        EXPECT(count_segment_mappings(), mappings);
    }

    total(0);
    if (rank == UNMAPPED) {
        give_up_cma();
        EXPECT(get_word(&window, TARGET, LATER), LATER);
    }
    epoch_close(&window, LOCK_ALL);
    if (rank == TARGET) {
        AT_LEAST(count_segment_mappings(), mappings + 1);
    }
    window_close(&window);
    beacon_close(&beacon);
    return finish();
}
