#include "watch.h"

#include "route.h"

#include <stdatomic.h>

/* Only the first calls of each operation are looked at, so as not to slow the tests' races. */
enum { WATCHED_CALLS = 200 };

enum operation {
    PUT,
    GET,
    ACCUMULATE,
    GET_ACCUMULATE,
    FETCH_AND_OP,
    COMPARE_AND_SWAP,
    RPUT,
    RGET,
    RACCUMULATE,
    RGET_ACCUMULATE,
    OPERATIONS
};

static const char *const names[OPERATIONS] = {"MPI_Put",          "MPI_Get",
                                              "MPI_Accumulate",   "MPI_Get_accumulate",
                                              "MPI_Fetch_and_op", "MPI_Compare_and_swap",
                                              "MPI_Rput",         "MPI_Rget",
                                              "MPI_Raccumulate",  "MPI_Rget_accumulate"};

static atomic_int calls[OPERATIONS];
/* Sets of targets. A call that Oriel refuses or that moves nothing is counted on no route. */
static atomic_uint_least64_t accessed, carried, strayed[OPERATIONS];

struct watch {
    bool is_on;
    enum operation operation;
    long on_route, on_all_routes;
};

static struct watch read_counts(enum operation operation)
{
    return (struct watch){true, operation,
                          counter_read(route_is_nic() ? RDMA_OPERATIONS : MESSAGE_OPERATIONS),
                          counter_read(DIRECT_OPERATIONS) + counter_read(MAILBOX_OPERATIONS)
                              + counter_read(MESSAGE_OPERATIONS) + counter_read(RDMA_OPERATIONS)};
}

static struct watch watch_begin(enum operation operation)
{
    bool is_on = calls[operation] < WATCHED_CALLS && route() != ROUTE_UNKNOWN;
    return is_on ? read_counts(operation) : (struct watch){0};
}

static uint64_t bit_of_target(MPI_Win win, int target)
{
    int *flavor;
    int found;
    MPI_Win_get_attr(win, MPI_WIN_CREATE_FLAVOR, &flavor, &found);
    if (*flavor == MPI_WIN_FLAVOR_SHARED) {
        return 0;
    }
    MPI_Group group;
    MPI_Group world;
    int member;
    MPI_Win_get_group(win, &group);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_translate_ranks(group, 1, &target, world, &member);
    MPI_Group_free(&world);
    MPI_Group_free(&group);
    return bit_of(member);
}

static int watch_end(struct watch before, int error, int target, int count, MPI_Win win)
{
    if (!before.is_on) {
        return error;
    }
    calls[before.operation]++;
    if (error != MPI_SUCCESS || target == MPI_PROC_NULL || count == 0) {
        return error;
    }
    struct watch after = read_counts(before.operation);
    uint64_t bit = bit_of_target(win, target);
    accessed |= bit;
    if (after.on_route != before.on_route) {
        carried |= bit;
    } else if (after.on_all_routes != before.on_all_routes) {
        strayed[before.operation] |= bit;
    }
    return error;
}

bool accessed_any(uint64_t targets)
{
    return total((accessed & targets) != 0) > 0;
}

void expect_carried(uint64_t targets)
{
    bool is_due = accessed_any(targets);
    AT_LEAST(total((carried & targets) != 0), is_due);
    for (enum operation operation = 0; operation < OPERATIONS; operation++) {
        uint64_t strays = strayed[operation] & targets;
        if (strays != 0 && !route_is_mixed()) {
            fail("%s on rank %d took another route", names[operation], __builtin_ctzll(strays));
        }
    }
}

int MPI_Put(const void *origin_addr, int origin_count, MPI_Datatype origin_datatype,
            int target_rank, MPI_Aint target_disp, int target_count, MPI_Datatype target_datatype,
            MPI_Win win)
{
    struct watch watch = watch_begin(PUT);
    int error = PMPI_Put(origin_addr, origin_count, origin_datatype, target_rank, target_disp,
                         target_count, target_datatype, win);
    return watch_end(watch, error, target_rank, target_count, win);
}

int MPI_Get(void *origin_addr, int origin_count, MPI_Datatype origin_datatype, int target_rank,
            MPI_Aint target_disp, int target_count, MPI_Datatype target_datatype, MPI_Win win)
{
    struct watch watch = watch_begin(GET);
    int error = PMPI_Get(origin_addr, origin_count, origin_datatype, target_rank, target_disp,
                         target_count, target_datatype, win);
    return watch_end(watch, error, target_rank, target_count, win);
}

int MPI_Accumulate(const void *origin_addr, int origin_count, MPI_Datatype origin_datatype,
                   int target_rank, MPI_Aint target_disp, int target_count,
                   MPI_Datatype target_datatype, MPI_Op op, MPI_Win win)
{
    struct watch watch = watch_begin(ACCUMULATE);
    int error = PMPI_Accumulate(origin_addr, origin_count, origin_datatype, target_rank,
                                target_disp, target_count, target_datatype, op, win);
    return watch_end(watch, error, target_rank, target_count, win);
}

int MPI_Get_accumulate(const void *origin_addr, int origin_count, MPI_Datatype origin_datatype,
                       void *result_addr, int result_count, MPI_Datatype result_datatype,
                       int target_rank, MPI_Aint target_disp, int target_count,
                       MPI_Datatype target_datatype, MPI_Op op, MPI_Win win)
{
    struct watch watch = watch_begin(GET_ACCUMULATE);
    int error = PMPI_Get_accumulate(origin_addr, origin_count, origin_datatype, result_addr,
                                    result_count, result_datatype, target_rank, target_disp,
                                    target_count, target_datatype, op, win);
    return watch_end(watch, error, target_rank, target_count, win);
}

int MPI_Fetch_and_op(const void *origin_addr, void *result_addr, MPI_Datatype datatype,
                     int target_rank, MPI_Aint target_disp, MPI_Op op, MPI_Win win)
{
    struct watch watch = watch_begin(FETCH_AND_OP);
    int error =
        PMPI_Fetch_and_op(origin_addr, result_addr, datatype, target_rank, target_disp, op, win);
    return watch_end(watch, error, target_rank, 1, win);
}

int MPI_Compare_and_swap(const void *origin_addr, const void *compare_addr, void *result_addr,
                         MPI_Datatype datatype, int target_rank, MPI_Aint target_disp, MPI_Win win)
{
    struct watch watch = watch_begin(COMPARE_AND_SWAP);
    int error = PMPI_Compare_and_swap(origin_addr, compare_addr, result_addr, datatype, target_rank,
                                      target_disp, win);
    return watch_end(watch, error, target_rank, 1, win);
}

int MPI_Rput(const void *origin_addr, int origin_count, MPI_Datatype origin_datatype,
             int target_rank, MPI_Aint target_disp, int target_count, MPI_Datatype target_datatype,
             MPI_Win win, MPI_Request *request)
{
    struct watch watch = watch_begin(RPUT);
    int error = PMPI_Rput(origin_addr, origin_count, origin_datatype, target_rank, target_disp,
                          target_count, target_datatype, win, request);
    return watch_end(watch, error, target_rank, target_count, win);
}

int MPI_Rget(void *origin_addr, int origin_count, MPI_Datatype origin_datatype, int target_rank,
             MPI_Aint target_disp, int target_count, MPI_Datatype target_datatype, MPI_Win win,
             MPI_Request *request)
{
    struct watch watch = watch_begin(RGET);
    int error = PMPI_Rget(origin_addr, origin_count, origin_datatype, target_rank, target_disp,
                          target_count, target_datatype, win, request);
    return watch_end(watch, error, target_rank, target_count, win);
}

int MPI_Raccumulate(const void *origin_addr, int origin_count, MPI_Datatype origin_datatype,
                    int target_rank, MPI_Aint target_disp, int target_count,
                    MPI_Datatype target_datatype, MPI_Op op, MPI_Win win, MPI_Request *request)
{
    struct watch watch = watch_begin(RACCUMULATE);
    int error = PMPI_Raccumulate(origin_addr, origin_count, origin_datatype, target_rank,
                                 target_disp, target_count, target_datatype, op, win, request);
    return watch_end(watch, error, target_rank, target_count, win);
}

int MPI_Rget_accumulate(const void *origin_addr, int origin_count, MPI_Datatype origin_datatype,
                        void *result_addr, int result_count, MPI_Datatype result_datatype,
                        int target_rank, MPI_Aint target_disp, int target_count,
                        MPI_Datatype target_datatype, MPI_Op op, MPI_Win win, MPI_Request *request)
{
    struct watch watch = watch_begin(RGET_ACCUMULATE);
    int error = PMPI_Rget_accumulate(origin_addr, origin_count, origin_datatype, result_addr,
                                     result_count, result_datatype, target_rank, target_disp,
                                     target_count, target_datatype, op, win, request);
    return watch_end(watch, error, target_rank, target_count, win);
}
