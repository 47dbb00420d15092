/* Through the profiling interface, makes every test prove that Oriel served its windows, and that
 * the route under test carried its operations. */
#include "check.h"
#include "route.h"

#include <stdatomic.h>

/* Only the first operations are looked at, so that the shim does not slow the tests' races. */
enum { WATCHED_OPERATIONS = 2000 };

/* Past 64 ranks several share a bit, and fewer accesses are seen to leave a rank or host. */
static uint64_t bit_of(int member)
{
    return UINT64_C(1) << member % 64;
}

static atomic_int watched;
/* One bit for each rank of MPI_COMM_WORLD whose unshared window this rank accessed. */
static atomic_uint_least64_t accessed;

static int expect_oriel(int error, const MPI_Win *win)
{
    if (!WITH_ORIEL || error != MPI_SUCCESS) {
        return error;
    }
    MPI_Info info;
    int length;
    int found;
    MPI_Win_get_info(*win, &info);
    MPI_Info_get_valuelen(info, "oriel_version", &length, &found);
    MPI_Info_free(&info);
    if (!found) {
        fail("a window has no oriel_version key: another component made it");
    }
    return error;
}

static int world_rank(MPI_Group group, int member)
{
    MPI_Group world;
    int translated;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_translate_ranks(group, 1, &member, world, &translated);
    MPI_Group_free(&world);
    return translated;
}

static int note_access(int error, int target, int count, MPI_Win win)
{
    if (error != MPI_SUCCESS || target == MPI_PROC_NULL || count == 0
        || watched >= WATCHED_OPERATIONS) {
        return error;
    }
    watched++;
    int *flavor;
    int found;
    MPI_Win_get_attr(win, MPI_WIN_CREATE_FLAVOR, &flavor, &found);
    if (*flavor != MPI_WIN_FLAVOR_SHARED) {
        MPI_Group group;
        MPI_Win_get_group(win, &group);
        accessed |= bit_of(world_rank(group, target));
        MPI_Group_free(&group);
    }
    return error;
}

/* Collective: one bit for each rank on this host. */
static uint64_t ranks_on_host(void)
{
    uint64_t bits = bit_of(rank);
    MPI_Comm host = split_by_host();
    MPI_Allreduce(MPI_IN_PLACE, &bits, 1, MPI_UINT64_T, MPI_BOR, host);
    MPI_Comm_free(&host);
    return bits;
}

/* Collective. The direct route may use the mailbox too, for stack and heap memory. */
static void expect_route_used(void)
{
    describe("checking that the route was used");
    uint64_t host = ranks_on_host();
    bool reached_peer = total((accessed & ~bit_of(rank)) != 0) > 0;
    bool reached_other_host = total((accessed & ~host) != 0) > 0;
    int64_t batches = total(counter_read(MAILBOX_BATCHES));
    int64_t claim_backs = total(counter_read(CLAIM_BACKS));
    int64_t messages = total(counter_read(MESSAGES_SENT));
    int64_t nic_operations = total(counter_read(NIC_OPERATIONS));

    if ((route_is_node() || route_is_nic()) && !route_may_fall_back) {
        EXPECT(messages, 0);
    }
    if (route() == ROUTE_MAILBOX && reached_peer) {
        AT_LEAST(batches + claim_backs, 1);
    }
    if (route() == ROUTE_NOCMA) {
        EXPECT(claim_backs, 0);
        AT_LEAST(batches, reached_peer);
    }
    if (route() == ROUTE_MESSAGE) {
        EXPECT(batches + claim_backs, 0);
        EXPECT(nic_operations, 0);
        AT_LEAST(messages, reached_peer);
    }
    if (route() == ROUTE_STRICT) {
        EXPECT(batches + claim_backs, 0);
        AT_LEAST(nic_operations, reached_peer);
    }
    if (route() == ROUTE_STRICT_MIXED || route() == ROUTE_OFI) {
        AT_LEAST(nic_operations, 1);
    }
    if (route() == ROUTE_OFI) {
        AT_LEAST(total(counter_read(RCACHE_HITS)), 1);
        AT_LEAST(total(counter_read(RCACHE_MISSES)), 1);
    }
    if (route() == ROUTE_UCP) {
        AT_LEAST(nic_operations, reached_other_host);
        AT_LEAST(total(counter_read(RCACHE_MISSES)), reached_other_host);
    }
    if (route() == ROUTE_HOSTS) {
        AT_LEAST(messages, reached_other_host);
        if (ranks >= 3) {
            AT_MOST(__builtin_popcountll(host), ranks - 1);
        }
    }
}

int MPI_Init_thread(int *argc, char ***argv, int required, int *provided)
{
    int error = PMPI_Init_thread(argc, argv, required, provided);
    if (route() != ROUTE_UNKNOWN) {
        counters_open();
    }
    return error;
}

int MPI_Finalize(void)
{
    if (route() != ROUTE_UNKNOWN) {
        expect_route_used();
        counters_close();
    }
    return PMPI_Finalize();
}

int MPI_Win_create(void *base, MPI_Aint size, int disp_unit, MPI_Info info, MPI_Comm comm,
                   MPI_Win *win)
{
    return expect_oriel(PMPI_Win_create(base, size, disp_unit, info, comm, win), win);
}

int MPI_Win_allocate(MPI_Aint size, int disp_unit, MPI_Info info, MPI_Comm comm, void *baseptr,
                     MPI_Win *win)
{
    return expect_oriel(PMPI_Win_allocate(size, disp_unit, info, comm, baseptr, win), win);
}

int MPI_Win_allocate_shared(MPI_Aint size, int disp_unit, MPI_Info info, MPI_Comm comm,
                            void *baseptr, MPI_Win *win)
{
    return expect_oriel(PMPI_Win_allocate_shared(size, disp_unit, info, comm, baseptr, win), win);
}

int MPI_Win_create_dynamic(MPI_Info info, MPI_Comm comm, MPI_Win *win)
{
    return expect_oriel(PMPI_Win_create_dynamic(info, comm, win), win);
}

int MPI_Put(const void *origin_addr, int origin_count, MPI_Datatype origin_datatype,
            int target_rank, MPI_Aint target_disp, int target_count, MPI_Datatype target_datatype,
            MPI_Win win)
{
    int error = PMPI_Put(origin_addr, origin_count, origin_datatype, target_rank, target_disp,
                         target_count, target_datatype, win);
    return note_access(error, target_rank, origin_count, win);
}

int MPI_Get(void *origin_addr, int origin_count, MPI_Datatype origin_datatype, int target_rank,
            MPI_Aint target_disp, int target_count, MPI_Datatype target_datatype, MPI_Win win)
{
    int error = PMPI_Get(origin_addr, origin_count, origin_datatype, target_rank, target_disp,
                         target_count, target_datatype, win);
    return note_access(error, target_rank, target_count, win);
}

int MPI_Accumulate(const void *origin_addr, int origin_count, MPI_Datatype origin_datatype,
                   int target_rank, MPI_Aint target_disp, int target_count,
                   MPI_Datatype target_datatype, MPI_Op op, MPI_Win win)
{
    int error = PMPI_Accumulate(origin_addr, origin_count, origin_datatype, target_rank,
                                target_disp, target_count, target_datatype, op, win);
    return note_access(error, target_rank, origin_count, win);
}

int MPI_Fetch_and_op(const void *origin_addr, void *result_addr, MPI_Datatype datatype,
                     int target_rank, MPI_Aint target_disp, MPI_Op op, MPI_Win win)
{
    int error =
        PMPI_Fetch_and_op(origin_addr, result_addr, datatype, target_rank, target_disp, op, win);
    return note_access(error, target_rank, 1, win);
}
