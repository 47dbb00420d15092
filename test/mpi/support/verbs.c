#include "verbs.h"

static struct verbs_counter operations;
static long packets_at_start;

bool route_is_verbs(void)
{
    const char *name = getenv("ORIEL_TEST_ROUTE");
    return name != NULL && strncmp(name, "verbs", strlen("verbs")) == 0;
}

long verbs_packets(void)
{
    char text[32] = "";
    FILE *file = fopen("/sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts", "r");
    if (file == NULL || fgets(text, sizeof text, file) == NULL) {
        fail("there is no Soft-RoCE device; run this in test/guest");
    }
    fclose(file);
    return strtol(text, NULL, 10);
}

struct verbs_counter verbs_counter_open(const char *name)
{
    struct verbs_counter counter;
    int index, count;
    EXPECT(MPI_T_pvar_session_create(&counter.session), MPI_SUCCESS);
    if (MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_COUNTER, &index) != MPI_SUCCESS) {
        fail("there is no counter named %s", name);
    }
    MPI_T_pvar_handle_alloc(counter.session, index, NULL, &counter.handle, &count);
    return counter;
}

long verbs_counter_close(struct verbs_counter *counter)
{
    unsigned long value = 0;
    EXPECT(MPI_T_pvar_read(counter->session, counter->handle, &value), MPI_SUCCESS);
    MPI_T_pvar_session_free(&counter->session);
    return (long) value;
}

void verbs_watch(void)
{
    if (route_is_verbs()) {
        operations = verbs_counter_open("btl_verbs_operations");
        packets_at_start = verbs_packets();
    }
}

void expect_verbs_used(bool reached_other_host)
{
    if (route_is_verbs()) {
        long completed = verbs_counter_close(&operations);
        AT_LEAST(total(completed), reached_other_host);
        AT_LEAST(verbs_packets() - packets_at_start, completed);
    }
}
