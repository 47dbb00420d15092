/* What the programs share that call the host's rcache framework as a BTL does. */
#ifndef ORIEL_TEST_DRIVER_H
#define ORIEL_TEST_DRIVER_H

#include "opal_config.h"

#include "opal/mca/rcache/base/base.h"

#include <mpi.h>

#define CHECK(condition) ((condition) ? (void) 0 : check_failed(#condition, __FILE__, __LINE__))

_Noreturn void check_failed(const char *condition, const char *file, int line);

typedef struct {
    mca_rcache_base_registration_t super;
    long serial; /* counts from 1, over all devices */
} registration_t;

/** Starts as all zeros. */
typedef struct {
    mca_rcache_base_module_t *rcache;
    long pinned;
    long room; /* for registrations; 0 is no limit */
} device_t;

/** Ask for grdma. */
void open_device(device_t *device, const char *cache_name);

/** Nothing may stay registered. */
void close_device(device_t *device);

registration_t *hold(device_t *device, void *address, size_t size, uint32_t flags);

void let_go(registration_t *registration);

/** Hold and let go. Returns the serial number of the registration that served. */
long use(device_t *device, void *address, size_t size);

/** The serial number of the latest registration. */
long latest_serial(void);

/** Fresh private pages, anywhere if `address` is NULL. */
char *map_pages(void *address, size_t size, int flags);

#endif /* ORIEL_TEST_DRIVER_H */
