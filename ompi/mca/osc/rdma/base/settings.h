/* The values of the component's MCA parameters, which parameters.c lists. */
#ifndef ORIEL_OSC_BASE_SETTINGS_H
#define ORIEL_OSC_BASE_SETTINGS_H

#include "ompi/mca/osc/rdma/base/compiler.h"

enum { ORIEL_TRANSPORT_AUTO, ORIEL_TRANSPORT_MESSAGE, ORIEL_TRANSPORT_RDMA };
enum { ORIEL_SUBSCRIBERS_MAX = 64, ORIEL_EAGER_RANKS_MAX = 64, ORIEL_RINGS_MAX = 32 };
enum { ORIEL_LOCK_ALL_AT_ONCE, ORIEL_LOCK_ALL_ON_DEMAND };

typedef struct {
    unsigned priority;
    int transport;
    int locking_mode;
    bool progress_thread;
    unsigned progress_interval; /* microseconds */
    unsigned subscribers;
    unsigned eager_ranks;
    unsigned rings;
    bool acc_single_intrinsic;
    bool acc_use_amo;
    unsigned long network_max_amo;
    size_t minimum_memory_alignment;
    bool allow_unattached;
    bool check_memory;
    bool cma;
    bool xpmem;
    unsigned xpmem_limit;
    bool no_locks;
    bool gpu;
    bool report;
    char *report_file; /* or NULL */
    bool audit;
    bool audit_fail;
    unsigned audit_lock_seconds;
    bool strict;
} oriel_settings_t;

extern oriel_settings_t oriel_settings;

#endif /* ORIEL_OSC_BASE_SETTINGS_H */
