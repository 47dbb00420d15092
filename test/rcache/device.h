/* A fake device for the cache's unit tests. It touches no memory, so any address will do. */
#ifndef ORIEL_TEST_DEVICE_H
#define ORIEL_TEST_DEVICE_H

#include "test/unit/support/unit.h"

#include "opal/mca/rcache/oriel/registry.h"

#define PAGE (4 * KIB)
#define NO_LIMIT ((oriel_cache_amount_t){SIZE_MAX, SIZE_MAX})

enum { DEVICE_REFUSES = -99 };

/** An entry's payload. */
typedef struct {
    oriel_span_t span;
    uint32_t access;
    uint64_t serial;    /* counts from 1 */
    atomic_int holders; /* kept by the test; deregistering it with any is a failure */
} handle_t;

/** Its fields are guarded by the cache's device lock. */
typedef struct {
    oriel_registrant_t registrant;
    oriel_cache_amount_t limit, pinned;
    uint32_t refused_access;
    uint64_t pins, bytes_ever_pinned;
    void (*after_pin)(handle_t *handle);
    void (*before_unpin)(handle_t *handle);
} device_t;

/** Without limits. `cache` is NULL for a device that will join the registry. */
void device_init(device_t *device, oriel_cache_t *cache);

handle_t *handle_of(oriel_cache_entry_t *entry);

/** Find or add, counting the holder. NULL if the device refuses. */
oriel_cache_entry_t *hold(device_t *device, oriel_cache_request_t request);

void let_go(oriel_cache_entry_t *entry);

/** A request for watched pages, by number. */
oriel_cache_request_t pages_request(size_t first, size_t count, uint32_t access);

#endif /* ORIEL_TEST_DEVICE_H */
