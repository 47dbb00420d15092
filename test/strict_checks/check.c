#include "test/strict_checks/check.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int rank, ranks;

static struct {
    const char *name;
    int class;
    MPI_T_pvar_handle handle;
} counters[] = {
    {"operations", MPI_T_PVAR_CLASS_COUNTER, NULL},
    {"puts", MPI_T_PVAR_CLASS_COUNTER, NULL},
    {"gets", MPI_T_PVAR_CLASS_COUNTER, NULL},
    {"atomics", MPI_T_PVAR_CLASS_COUNTER, NULL},
    {"bytes_read", MPI_T_PVAR_CLASS_COUNTER, NULL},
    {"round_trips", MPI_T_PVAR_CLASS_COUNTER, NULL},
    {"completions", MPI_T_PVAR_CLASS_COUNTER, NULL},
    {"connections", MPI_T_PVAR_CLASS_COUNTER, NULL},
    {"refusals", MPI_T_PVAR_CLASS_COUNTER, NULL},
    {"registrations", MPI_T_PVAR_CLASS_COUNTER, NULL},
    {"registrations_live", MPI_T_PVAR_CLASS_LEVEL, NULL},
};
enum { COUNTERS = sizeof counters / sizeof *counters };

static MPI_T_pvar_session session;

void check_failed(const char *text, const char *file, int line)
{
    fprintf(stderr, "%s:%d: rank %d: check failed: %s\n", file, line, rank, text);
    exit(EXIT_FAILURE);
}

const char *btl_name(void)
{
    const char *name = getenv("ORIEL_TEST_BTL");
    return name ? name : "strict";
}

void check_start(bool threads)
{
    int level = threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, provided;
    MPI_Init_thread(NULL, NULL, level, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_T_init_thread(level, &provided);
    MPI_T_pvar_session_create(&session);
    for (int i = 0; i < COUNTERS; i++) {
        char name[64];
        int index, count;
        snprintf(name, sizeof name, "btl_%s_%s", btl_name(), counters[i].name);
        if (MPI_T_pvar_get_index(name, counters[i].class, &index) == MPI_SUCCESS) {
            MPI_T_pvar_handle_alloc(session, index, NULL, &counters[i].handle, &count);
        }
    }
    if (!counters[0].handle) {
        check_failed("the BTL is loaded", __FILE__, __LINE__);
    }
}

void check_finish(void)
{
    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
    MPI_Finalize();
}

unsigned long counter(const char *name)
{
    int i = 0;
    while (strcmp(counters[i].name, name) != 0) {
        i++;
        CHECK(i < COUNTERS);
    }
    unsigned long value;
    CHECK(counters[i].handle
          && MPI_T_pvar_read(session, counters[i].handle, &value) == MPI_SUCCESS);
    return value;
}
