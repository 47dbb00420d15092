/* The component's MCA parameters and performance variables, of which parameters.c and
 * diagnostics/variables.c have the lists. */
#ifndef ORIEL_SETTINGS_H
#define ORIEL_SETTINGS_H

#include "ompi/mca/osc/rdma/core/tally.h"

enum { ORIEL_LINK_AUTO, ORIEL_LINK_MESSAGE, ORIEL_LINK_NIC };
enum { ORIEL_LOCK_ALL_AT_ONCE, ORIEL_LOCK_ALL_ON_DEMAND };

typedef struct {
    unsigned priority;
    int link;
    int locking_mode;
    bool progress_thread;
    unsigned progress_interval; /* microseconds */
    unsigned subscribers;
    bool acc_single_intrinsic;
    bool acc_use_amo;
    unsigned long network_max_amo;
    size_t minimum_memory_alignment;
    bool allow_unattached;
    bool check_memory;
    bool cma;
    bool no_locks;
    bool gpu;
    bool report;
    char *report_file; /* or NULL */
    bool audit;
    bool strict;
} oriel_settings_t;

/* Guarded by the process lock. */
typedef struct {
    unsigned long mailbox_batches;
    unsigned long messages_sent;
    unsigned long datatypes_sent;
    unsigned long nic_operations;
    unsigned long bounced_bytes;
    unsigned long gpu_copies, gpu_mappings, gpu_staged_bytes;
    unsigned long put_retries, get_retries; /* offers that a BTL had no room for */
    oriel_level_t regions;
} oriel_counters_t;

extern oriel_settings_t oriel_settings;
extern oriel_counters_t oriel_counters;

#endif /* ORIEL_SETTINGS_H */
