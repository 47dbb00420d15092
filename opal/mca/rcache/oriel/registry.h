/* The registry: this process's caches by name, tied to whatever releases memory under them.
 *
 * That is the monitor, the heaps, and fork. None of them is set up before the first client joins,
 * and the monitor stops when the last one leaves. The registry also decides how far the
 * registration of each kind of memory may be reused. It knows nothing of Open MPI. A failed
 * registration evicts only from its own cache, though all share `ulimit -l`.
 *
 * A forked child has its parent's entries but not the registrations, so there every request fails
 * and the other calls do nothing.
 */
#ifndef ORIEL_REGISTRY_H
#define ORIEL_REGISTRY_H

#include "opal/mca/rcache/oriel/cache.h"
#include "opal/mca/rcache/oriel/monitor.h"

typedef struct {
    const oriel_monitor_t *const
        *monitors;                   /* in the order to try; the last is oriel_monitor_none */
    oriel_cache_amount_t idle_limit; /* of each cache */
    size_t chunk_size;               /* rounded down to a power of two */
} oriel_registry_settings_t;

typedef struct {
    oriel_cache_client_t client;
    oriel_cache_client_t for_gpu; /* the same device, with a tree that no monitor looks at */
    oriel_list_item_t in_registry;
} oriel_registrant_t;

enum { ORIEL_REGISTRY_BAD_REQUEST = -5 };

/** Make `registrant`, whose callbacks and payload size are set, a client of the cache `name`. Only
 *  the first to join chooses the monitor and the chunks. False if there is no memory. */
bool oriel_registry_join(oriel_registrant_t *registrant, const char *name,
                         const oriel_registry_settings_t *settings);

void oriel_registry_leave(oriel_registrant_t *registrant);

typedef enum {
    ORIEL_SHARE_ALWAYS,
    ORIEL_SHARE_NEVER,
    /** For what the caller says is GPU memory. No monitor would report its release, so it is shared
     *  only if the GPU interface knows its allocation. */
    ORIEL_SHARE_BY_IDENTITY,
} oriel_sharing_t;

/** Take a use of a registration that covers these bytes. Returns as oriel_cache_add does, or
 * ORIEL_REGISTRY_BAD_REQUEST. */
int oriel_registry_acquire(oriel_registrant_t *registrant, const void *address, size_t size,
                           uint32_t access, oriel_sharing_t sharing, oriel_cache_entry_t **entry);

/** The same if there is one already, with any access; else NULL. */
oriel_cache_entry_t *oriel_registry_find(oriel_registrant_t *registrant, const void *address,
                                         size_t size);

void oriel_registry_release(oriel_cache_entry_t *entry);

bool oriel_registry_evict(oriel_registrant_t *registrant);

/** Safe inside free(). */
void oriel_registry_invalidate(oriel_registrant_t *registrant, const void *address, size_t size);

/** The running monitor. Some client must have joined. */
const oriel_monitor_t *oriel_registry_monitor(void);

/** Summed over all caches that there have been. */
uint64_t oriel_registry_counter(oriel_cache_counter_t counter);

#endif /* ORIEL_REGISTRY_H */
