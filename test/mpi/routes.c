// Each kind of memory takes the route meant for it, and a datatype crosses the message link once.
// run: ranks=2 routes=direct,shared-heap,mailbox,nocma,message,hosts
// run: ranks=2 routes=strict,strict-tight
// run: ranks=2 routes=ucp full
#include "support/route.h"
#include "support/trial.h"

enum { BYTES = 4096 };

static int64_t indirect_transfers(void)
{
    return total(counter_read(MAILBOX_BATCHES) + counter_read(CLAIM_BACKS)
                 + counter_read(MESSAGES_SENT) + counter_read(NIC_OPERATIONS));
}

static bool goes_direct(const struct window *window)
{
    int64_t before = indirect_transfers();
    for (enum kind kind = 0; kind < KINDS; kind++) {
        trial_run(trial_make(kind, MPI_SUM, layout_element(8), kind), window, LOCK_ALL, false, 0);
    }
    return indirect_transfers() == before;
}

static void heap_memory(struct window window)
{
    MPI_Aint base[2];
    window.memory = allocate(BYTES);
    window.base = base;
    base[next] = address_on(next, window.memory);
    MPI_Win_attach(window.win, window.memory, BYTES);
    EXPECT(goes_direct(&window), route_has_shared_heap());
    MPI_Win_detach(window.win, window.memory);
    free(window.memory);
}

static void datatype_reuse(const struct window *window)
{
    const int64_t values[4] = {1, 2, 3, 4};
    MPI_Datatype irregular;
    MPI_Type_indexed(3, (int[]){1, 2, 1}, (int[]){7, 0, 4}, WORD, &irregular);
    MPI_Type_commit(&irregular);
    memset(window->memory, 0, BYTES);
    long before = counter_read(DATATYPES_SENT);
    for (int round = 1; round <= 10; round++) {
        epoch_open(window, LOCK_ALL);
        MPI_Accumulate(values, 4, WORD, next, window->base[next], 1, irregular, MPI_SUM,
                       window->win);
        epoch_close(window, LOCK_ALL);
        EXPECT(window->words[4], 4 * round);
    }
    EXPECT(counter_read(DATATYPES_SENT) - before, 1);
    MPI_Type_free(&irregular);
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    EXPECT(ranks, 2);
    if (route() == ROUTE_UNKNOWN) {
        fail("this test needs Oriel and ORIEL_TEST_ROUTE");
    }
    for (enum flavor flavor = 0; flavor < FLAVORS; flavor++) {
        struct window window = window_open(flavor, BYTES);
        if (flavor != SHARED) {
            EXPECT(goes_direct(&window), route() == ROUTE_DIRECT);
        } else if (route_is_node()) {
            EXPECT(goes_direct(&window), true);
        }
        if (flavor == DYNAMIC) {
            heap_memory(window);
        }
        if (flavor == DYNAMIC && !route_is_node() && !route_is_nic()) {
            datatype_reuse(&window);
        }
        window_close(&window);
    }
    return finish();
}
