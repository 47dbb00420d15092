// MPI_Win_shared_query gives each rank's size, unit and a usable address; on the other flavors it
// gives either that or size 0.
// run: ranks=3 routes=direct,mailbox,nocma,message
// run: ranks=4 routes=hosts
// run: ranks=1,2,8 routes=direct,mailbox,nocma,message full
// run: ranks=8 routes=hosts full
// run: ranks=1,8 routes=direct
// run: ranks=3 routes=strict,strict-tight
// run: ranks=5 routes=strict,strict-tight,strict-mixed full
// run: ranks=3 routes=ucp full
#include "support/errors.h"
#include "support/route.h"

struct segment {
    unsigned char *memory;
    MPI_Aint size;
    int unit;
};

static struct segment query(MPI_Win win, int owner)
{
    struct segment segment = {NULL, -1, -1};
    MPI_Win_shared_query(win, owner, &segment.size, &segment.unit, &segment.memory);
    return segment;
}

/* Ranks 0, 3 and 6 have nothing. */
static MPI_Aint size_on(int owner)
{
    return owner % 3 * (1001 + 2048 * (MPI_Aint) owner);
}

static void share(MPI_Win win, MPI_Comm host)
{
    MPI_Win_sync(win);
    MPI_Barrier(host);
    MPI_Win_sync(win);
}

static void shared(bool is_contiguous)
{
    MPI_Comm host = split_by_host();
    int me;
    int size;
    MPI_Comm_rank(host, &me);
    MPI_Comm_size(host, &size);
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "alloc_shared_noncontig", is_contiguous ? "false" : "true");
    MPI_Win win;
    unsigned char *mine;
    MPI_Win_allocate_shared(size_on(me), 1 + me, info, host, &mine, &win);
    MPI_Info_free(&info);

    MPI_Win_lock_all(MPI_MODE_NOCHECK, win);
    if (size_on(me) > 0) {
        EXPECT(query(win, me).memory == mine, true);
        memset(mine, me, size_on(me));
    }
    share(win, host);
    unsigned char *end = NULL;
    for (int owner = 0; owner < size; owner++) {
        struct segment segment = query(win, owner);
        EXPECT(segment.size, size_on(owner));
        EXPECT(segment.unit, 1 + owner);
        EXPECT_FILLED(segment.memory, owner, segment.size);
        if (segment.size > 0) {
            if (is_contiguous && end) {
                EXPECT(segment.memory - end, 0);
            }
            end = segment.memory + segment.size;
        }
    }
    share(win, host);
    struct segment neighbor = query(win, (me + 1) % size);
    if (neighbor.size > 0) {
        memset(neighbor.memory, GUARD, neighbor.size);
    }
    share(win, host);
    EXPECT_FILLED(mine, GUARD, size_on(me));
    MPI_Win_unlock_all(win);

    /* MPI_PROC_NULL stands for the lowest rank that has memory. */
    struct segment first = query(win, MPI_PROC_NULL);
    EXPECT(first.size, size > 1 ? size_on(1) : 0);
    if (size > 1) {
        EXPECT(first.unit, 2);
        EXPECT(first.memory == query(win, 1).memory, true);
    }
    MPI_Win_free(&win);
    MPI_Comm_free(&host);
}

static void unshared(enum flavor flavor)
{
    struct window window = window_open(flavor, 100);
    memset(window.memory, 1 + rank, window.bytes);
    window_settle(&window);
    for (int owner = 0; owner < ranks; owner++) {
        struct segment segment = query(window.win, owner);
        if (owner == rank || route() == ROUTE_DIRECT) {
            AT_LEAST(segment.size, 1);
        }
        if (segment.size != 0) {
            EXPECT(segment.size, window.bytes + 2 * window.base[owner]);
            EXPECT(segment.unit, 1);
            EXPECT_FILLED(segment.memory + window.base[owner], 1 + owner, window.bytes);
        }
    }
    window_close(&window);
}

/* The lowest rank's memory cannot be mapped, and no other rank's may pass for it. */
static void lowest_of_private(void)
{
    MPI_Comm host = split_by_host();
    int me;
    MPI_Comm_rank(host, &me);
    unsigned char on_stack[8];
    unsigned char *pooled = allocate_mpi(sizeof on_stack);
    MPI_Win win;
    MPI_Win_create(me == 0 ? on_stack : pooled, sizeof on_stack, 1 + me, MPI_INFO_NULL,
                   MPI_COMM_WORLD, &win);
    struct segment first = query(win, MPI_PROC_NULL);
    EXPECT(first.unit, 1);
    EXPECT(first.size, me == 0 ? sizeof on_stack : 0);
    EXPECT(first.memory == (me == 0 ? on_stack : NULL), true);
    MPI_Win_free(&win);
    MPI_Free_mem(pooled);
    MPI_Comm_free(&host);
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    if (part("contiguous")) {
        shared(true);
    }
    if (part("noncontiguous")) {
        shared(false);
    }
    if (part("allocated")) {
        unshared(ALLOCATED);
    }
    if (part("created")) {
        unshared(CREATED);
    }
    if (part("lowest")) {
        lowest_of_private();
    }
    if (part("dynamic")) {
        struct window window = window_open(DYNAMIC, 8);
        struct segment segment;
        errors_catch(window.win);
        EXPECT_ERROR(
            MPI_Win_shared_query(window.win, 0, &segment.size, &segment.unit, &segment.memory),
            MPI_ERR_RMA_FLAVOR);
        window_close(&window);
    }
    return finish();
}
