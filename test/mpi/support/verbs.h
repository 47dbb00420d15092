/* Evidence that a job in test/guest went by btl verbs. */
#ifndef ORIEL_TEST_VERBS_H
#define ORIEL_TEST_VERBS_H

#include "check.h"

bool route_is_verbs(void);

/* Those that the Soft-RoCE device has sent for all hosts, since the guest started. */
long verbs_packets(void);

/* A counter of MPI_T's, such as "btl_verbs_operations", which is read as a difference. */
struct verbs_counter {
    MPI_T_pvar_session session;
    MPI_T_pvar_handle handle;
};
struct verbs_counter verbs_counter_open(const char *name);
long verbs_counter_close(struct verbs_counter *counter);

/* For the shim, on any route. The second is collective. */
void verbs_watch(void);
void expect_verbs_used(bool reached_other_host);

#endif
