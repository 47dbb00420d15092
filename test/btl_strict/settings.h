/* The MCA parameters and the MPI_T counters. settings.c describes each. */
#ifndef STRICT_SETTINGS_H
#define STRICT_SETTINGS_H

#include "opal_config.h"

#include "opal/mca/common/oriel/btl_extensions.h"

enum { STRICT_EARLY_NEVER, STRICT_EARLY_FROM_PROGRESS, STRICT_EARLY_FROM_PUT };

typedef struct {
    size_t max_registrations;
    size_t max_registered_bytes;
    int spare_registrations;
    unsigned latency;
    unsigned refuse_percent;
    unsigned reorder_percent;
    unsigned reorder_delay;
    unsigned atomic_pause;
    unsigned queue_depth;
    unsigned seed;
    unsigned early_completion;
    bool ordered;
    bool flush_callbacks;
    bool thread;
    bool gpu, gpu_buffers;
} strict_settings_t;

/** Each is written under the lock of the queue or of the registry. */
typedef struct {
    unsigned long operations;
    unsigned long puts;
    unsigned long gets;
    unsigned long atomics;
    unsigned long bytes_read;
    unsigned long round_trips;
    unsigned long refusals;
    unsigned long registrations;
    unsigned long registrations_live;
} strict_counters_t;

extern strict_settings_t strict_settings;
extern strict_counters_t strict_counters;

/** The limits that a BTL publishes go straight into `module`. Ends the job on a bad value. */
void strict_settings_register(oriel_btl_module_t *module);

#endif /* STRICT_SETTINGS_H */
