// Hundreds of thousands of regions, attached in any order, are each reachable; and a peer keeps
// finding the regions that stay while their owner attaches and detaches all around them.
// run: ranks=2 routes=direct,mailbox,nocma,message
// run: ranks=3 routes=hosts
// run: ranks=1,3,8 routes=direct,mailbox full
// run: ranks=2 routes=strict,strict-tight
// run: ranks=4 routes=strict,strict-tight,strict-mixed full
// run: ranks=3 routes=ucp full
#include "support/errors.h"
#include "support/route.h"

/* STEP is coprime to each count, so stepping by it visits each region once, in a scattered order.
 */
enum { MOST_REGIONS = 300000, NIC_REGIONS = 12000, STEP = 104729, KEPT_EVERY = 64 };

/* The second word is never attached. */
struct slot {
    int64_t value, guard;
};

static int regions;
static struct window window;
static struct slot *slots;
static MPI_Aint base;

static int scattered(int i)
{
    return (int) ((int64_t) i * STEP % regions);
}

static MPI_Aint slot_at(int i)
{
    return base + i * (MPI_Aint) sizeof(struct slot);
}

static void put_to_all(void)
{
    int64_t *values = allocate(regions * sizeof *values);
    epoch_open(&window, LOCK_ALL);
    for (int i = 0; i < regions; i++) {
        values[i] = (int64_t) rank * regions + i + 1;
        MPI_Put(&values[i], 1, WORD, next, slot_at(i), 1, WORD, window.win);
    }
    epoch_close(&window, LOCK_ALL);
    for (int i = 0; i < regions; i++) {
        EXPECT(slots[i].value, (int64_t) prev * regions + i + 1);
        EXPECT(slots[i].guard, 0);
    }
    free(values);
}

static void churn_while_reading(bool attach)
{
    static int64_t seen[MOST_REGIONS / KEPT_EVERY + 1];
    memset(seen, 0, sizeof seen);
    epoch_open(&window, LOCK_ALL);
    for (int i = 0; i < regions; i++) {
        int slot = attach ? regions - 1 - i : scattered(i);
        if (slot % KEPT_EVERY == 0) {
            MPI_Get(&seen[slot / KEPT_EVERY], 1, WORD, next, slot_at(slot), 1, WORD, window.win);
        } else if (attach) {
            MPI_Win_attach(window.win, &slots[slot], 8);
        } else {
            MPI_Win_detach(window.win, &slots[slot]);
        }
    }
    epoch_close(&window, LOCK_ALL);
    for (int slot = 0; slot < regions; slot += KEPT_EVERY) {
        EXPECT(seen[slot / KEPT_EVERY], (int64_t) rank * regions + slot + 1);
    }
}

static void expect_gone(MPI_Aint address)
{
    int64_t value;
    struct access get = word_access(GET, NULL, &value, 1, next, address);
    expect_range_error(&window, LOCK_ALL, &get, false);
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    /* By RDMA, each first access to a region is several round trips. */
    regions = route_is_nic() ? affordable(NIC_REGIONS) : MOST_REGIONS;
    window = window_open(DYNAMIC, 8);
    errors_catch(window.win);
    slots = allocate_mpi(regions * sizeof *slots);
    memset(slots, 0, regions * sizeof *slots);
    base = address_on(next, slots);

    for (int i = 0; i < regions; i++) {
        MPI_Win_attach(window.win, &slots[scattered(i)], 8);
    }
    put_to_all();
    expect_gone(slot_at(regions / 2) + 8);
    churn_while_reading(false);
    expect_gone(slot_at(regions - 1));
    churn_while_reading(true);
    memset(slots, 0, regions * sizeof *slots);
    put_to_all();
    for (int i = 0; i < regions; i++) {
        MPI_Win_detach(window.win, &slots[i]);
    }
    expect_gone(slot_at(0));

    window_close(&window);
    MPI_Free_mem(slots);
    return finish();
}
