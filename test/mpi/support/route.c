#include "route.h"

#include <pthread.h>

#include "check.h"

bool route_may_fall_back;

static MPI_T_pvar_session session;
static MPI_T_pvar_handle handles[COUNTERS];

enum route route(void)
{
    static const struct {
        const char *name;
        enum route route;
    } known[] = {
        {"direct", ROUTE_DIRECT},
        {"shared-heap", ROUTE_DIRECT},
        {"mailbox", ROUTE_MAILBOX},
        {"nocma", ROUTE_NOCMA},
        {"message", ROUTE_MESSAGE},
        {"ofi-message", ROUTE_MESSAGE},
        {"hosts", ROUTE_HOSTS},
        {"hosts-ucx", ROUTE_HOSTS},
        {"hosts-links", ROUTE_HOSTS},
        {"hosts-small-buffers", ROUTE_HOSTS},
        {"strict", ROUTE_STRICT},
        {"strict-tight", ROUTE_STRICT},
        {"strict-mixed", ROUTE_STRICT_MIXED},
        {"strict-fallback", ROUTE_HOSTS},
        {"ofi", ROUTE_OFI},
        {"ucp", ROUTE_UCP},
        {"ucp-pml-ucx", ROUTE_UCP},
        /* The same is expected of these, and what verbs.h adds. */
        {"verbs", ROUTE_UCP},
        {"verbs-pml-ucx", ROUTE_UCP},
    };
    const char *name = getenv("ORIEL_TEST_ROUTE");
    if (!WITH_ORIEL || !name) {
        return ROUTE_UNKNOWN;
    }
    for (int i = 0; i < LENGTH(known); i++) {
        if (strcmp(name, known[i].name) == 0) {
            return known[i].route;
        }
    }
    fail("ORIEL_TEST_ROUTE=%s is not a route", name);
}

bool route_is_node(void)
{
    return route() == ROUTE_DIRECT || route() == ROUTE_MAILBOX || route() == ROUTE_NOCMA;
}

bool route_has_shared_heap(void)
{
    const char *name = getenv("ORIEL_TEST_ROUTE");
    return name && strcmp(name, "shared-heap") == 0;
}

bool route_is_nic(void)
{
    return route() == ROUTE_STRICT || route() == ROUTE_STRICT_MIXED || route() == ROUTE_OFI
           || route() == ROUTE_UCP;
}

bool route_is_mixed(void)
{
    const char *name = getenv("ORIEL_TEST_ROUTE");
    return route_may_fall_back || (name && strcmp(name, "strict-fallback") == 0);
}

static int counters_on_route(void)
{
    if (!route_is_nic()) {
        return RCACHE_HITS;
    }
    return route() == ROUTE_OFI || route() == ROUTE_UCP ? STRICT_OPERATIONS : COUNTERS;
}

void counters_open(void)
{
    static const char *const names[COUNTERS] = {
        "osc_rdma_mailbox_batches",    "osc_rdma_claim_backs",
        "osc_rdma_messages_sent",      "osc_rdma_datatypes_sent",
        "osc_rdma_nic_operations",     "osc_rdma_bounced_bytes",
        "osc_rdma_gpu_copies",         "osc_rdma_gpu_mappings",
        "osc_rdma_gpu_staged_bytes",   "osc_rdma_direct_operations",
        "osc_rdma_mailbox_operations", "osc_rdma_message_operations",
        "osc_rdma_rdma_operations",    "rcache_oriel_hits",
        "rcache_oriel_misses",         "btl_strict_operations",
        "btl_strict_atomics",          "btl_strict_bytes_read",
        "btl_strict_registrations",    "btl_strict_registrations_live",
    };
    /* Open MPI 4.1 applies this thread level to the whole library, so keep the present one. */
    int level;
    MPI_Query_thread(&level);
    EXPECT(MPI_T_init_thread(level, &level), MPI_SUCCESS);
    EXPECT(MPI_T_pvar_session_create(&session), MPI_SUCCESS);
    for (int i = 0; i < counters_on_route(); i++) {
        int index;
        int count;
        int class =
            i == STRICT_REGISTRATIONS_LIVE ? MPI_T_PVAR_CLASS_LEVEL : MPI_T_PVAR_CLASS_COUNTER;
        if (MPI_T_pvar_get_index(names[i], class, &index) != MPI_SUCCESS) {
            fail("there is no counter named %s", names[i]);
        }
        EXPECT(MPI_T_pvar_handle_alloc(session, index, NULL, &handles[i], &count), MPI_SUCCESS);
        EXPECT(count, 1);
    }
    /* Passes over the counters that always run. */
    MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES);
}

long counter_read(enum counter counter)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* a read writes to its handle */
    unsigned long value;
    AT_MOST(counter, counters_on_route() - 1);
    pthread_mutex_lock(&lock);
    EXPECT(MPI_T_pvar_read(session, handles[counter], &value), MPI_SUCCESS);
    pthread_mutex_unlock(&lock);
    return (long) value;
}

void counters_close(void)
{
    for (int i = 0; i < counters_on_route(); i++) {
        MPI_T_pvar_handle_free(session, &handles[i]);
    }
    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
}
