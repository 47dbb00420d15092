// Each flavor reports its attributes and group, and carries data between all pairs of ranks.
// Past 64 ranks, windows are made with other collectives.
// run: ranks=66 routes=direct,message full
// run: ranks=1,2,3,8 routes=direct,mailbox
// run: ranks=3 routes=nocma,message
// run: ranks=8 routes=hosts
// run: ranks=1,2,8 routes=nocma,message full
// run: ranks=2,3 routes=hosts full
// run: ranks=3 routes=strict,strict-tight
// run: ranks=2 routes=ofi
// run: ranks=5 routes=strict,strict-tight,strict-mixed full
// run: ranks=3 routes=ucp-pml-ucx
// run: ranks=3 routes=ucp full
// run: ranks=2 routes=ofi-message
#include "support/window.h"

enum { BYTES = 1000 };

static void *attribute(MPI_Win win, int key)
{
    void *value;
    int found;
    MPI_Win_get_attr(win, key, &value, &found);
    EXPECT(found, true);
    return value;
}

static void expect_attributes(MPI_Win win, MPI_Comm comm, int flavor, const void *base,
                              MPI_Aint size, int unit)
{
    EXPECT(*(int *) attribute(win, MPI_WIN_CREATE_FLAVOR), flavor);
    EXPECT(*(int *) attribute(win, MPI_WIN_MODEL), MPI_WIN_UNIFIED);
    EXPECT(*(MPI_Aint *) attribute(win, MPI_WIN_SIZE), size);
    EXPECT(*(int *) attribute(win, MPI_WIN_DISP_UNIT), unit);
    if (size > 0 || flavor == MPI_WIN_FLAVOR_DYNAMIC) {
        EXPECT(attribute(win, MPI_WIN_BASE) == base, true);
    }

    MPI_Group got;
    MPI_Group want;
    int likeness;
    MPI_Win_get_group(win, &got);
    MPI_Comm_group(comm, &want);
    MPI_Group_compare(got, want, &likeness);
    EXPECT(likeness, MPI_IDENT);
    MPI_Group_free(&got);
    MPI_Group_free(&want);
}

static void attributes(MPI_Aint size, int unit)
{
    MPI_Win win;
    void *base = size ? allocate_mpi(size) : NULL;
    MPI_Win_create(base, size, unit, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    expect_attributes(win, MPI_COMM_WORLD, MPI_WIN_FLAVOR_CREATE, base, size, unit);
    MPI_Win_free(&win);
    if (size) {
        MPI_Free_mem(base);
    }

    MPI_Win_allocate(size, unit, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win);
    expect_attributes(win, MPI_COMM_WORLD, MPI_WIN_FLAVOR_ALLOCATE, base, size, unit);
    MPI_Win_free(&win);

    MPI_Comm host = split_by_host();
    MPI_Win_allocate_shared(size, unit, MPI_INFO_NULL, host, &base, &win);
    expect_attributes(win, host, MPI_WIN_FLAVOR_SHARED, base, size, unit);
    MPI_Win_free(&win);
    MPI_Comm_free(&host);

    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    expect_attributes(win, MPI_COMM_WORLD, MPI_WIN_FLAVOR_DYNAMIC, MPI_BOTTOM, 0, 1);
    MPI_Win_free(&win);
}

static void all_pairs(enum flavor flavor)
{
    struct window window = window_open(flavor, ranks * sizeof(int64_t));
    int64_t values[ranks];
    for (enum epoch epoch = 0; epoch < LOCK_EXCLUSIVE; epoch++) {
        epoch_open(&window, epoch);
        for (int target = 0; target < window.ranks; target++) {
            values[target] = 10000 * (epoch + 1) + 100 * window.rank + target;
            put_word(&window, &values[target], target, window.rank);
        }
        epoch_close(&window, epoch);
        for (int origin = 0; origin < window.ranks; origin++) {
            EXPECT(window.words[origin], 10000 * (epoch + 1) + 100 * origin + window.rank);
        }
    }
    window_close(&window);
}

int main(int argc, char **argv)
{
    start(argc, argv, MPI_THREAD_SINGLE);
    if (part("attributes")) {
        attributes(BYTES + rank, 1 + rank);
        attributes(rank % 2 ? BYTES : 0, 8);
        attributes(0, 1);
    }
    if (part("all_pairs")) {
        for (enum flavor flavor = 0; flavor < FLAVORS; flavor++) {
            all_pairs(flavor);
        }
    }
    return finish();
}
