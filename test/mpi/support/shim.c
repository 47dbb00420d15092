/* Through the profiling interface, makes every test prove that Oriel served its windows, and that
 * the route under test carried its operations.
 *
 * On a route with messages or RDMA it reads the route's count round the first calls of each
 * operation (watch.h). In the guest it also holds the BTL's count against the device's packets.
 */
#include "check.h"
#include "process.h"
#include "route.h"
#include "verbs.h"
#include "watch.h"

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
    bool reached_peer = accessed_any(~bit_of(rank));
    bool reached_other_host = accessed_any(~host);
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
        expect_carried(~bit_of(rank));
    }
    if (route() == ROUTE_STRICT) {
        EXPECT(batches + claim_backs, 0);
        expect_carried(~bit_of(rank));
    }
    if (route() == ROUTE_STRICT_MIXED || route() == ROUTE_OFI) {
        AT_LEAST(total(counter_read(RDMA_OPERATIONS)), reached_other_host);
        expect_carried(~host);
    }
    if (route() == ROUTE_OFI) {
        AT_LEAST(total(counter_read(RCACHE_HITS)), 1);
        AT_LEAST(total(counter_read(RCACHE_MISSES)), 1);
    }
    if (route() == ROUTE_UCP) {
        expect_carried(~host);
        AT_LEAST(total(counter_read(RCACHE_MISSES)), reached_other_host);
    }
    expect_verbs_used(reached_other_host);
    if (route() == ROUTE_HOSTS) {
        expect_carried(~host);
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
        verbs_watch();
    }
    if (route_has_shared_heap()) {
        void *block = calloc(1, 1);
        EXPECT(is_shared_mapping(block), true);
        free(block);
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
