/* What each rank's device knows, in shared memory, so that an origin can act for it.
 *
 * The memory is a sparse memfd, which leaves no file behind. Only the owner writes it, except for
 * the locks of the atomics.
 */
#ifndef STRICT_DEVICE_H
#define STRICT_DEVICE_H

#include "opal/mca/common/oriel/spin.h"
#include "test/btl_strict/pages.h"

#include <sys/types.h>

enum { STRICT_SLOTS = 1 << 21, STRICT_ATOMIC_LOCKS = 61 };

struct mca_btl_base_registration_handle_t {
    uint64_t key;
    uint64_t slot;
};
typedef struct mca_btl_base_registration_handle_t strict_handle_t;

/** One registration. The store to `key` publishes the rest. */
typedef struct {
    _Atomic uint64_t key; /* never used twice; 0 while the slot is free */
    uint64_t base;
    uint64_t size;
    uint64_t bus_shift;     /* from GPU addresses to where their bytes are; 0 for host memory */
    uint64_t registered_at; /* by the clock of `pages` */
    uint32_t rights;
    _Atomic uint32_t users; /* btl_register_mem calls not yet undone; 0 while merely cached */
} strict_slot_t;

typedef struct {
    uint64_t cookie;
    struct {
        _Alignas(64) oriel_spin_lock_t lock;
    } atomics[STRICT_ATOMIC_LOCKS];
    strict_pages_t pages;
    strict_slot_t slots[STRICT_SLOTS];
} strict_device_t;

/** What a peer needs to find a device. */
typedef struct {
    uint64_t cookie;
    pid_t pid;
    int fd;
} strict_address_t;

/** What the operations posted to one endpoint so far mean for the next. Each field is the greatest
 *  among them; a fetch is a get or an atomic. The queue's lock guards it. */
typedef struct {
    uint64_t start_at, put_act_at, fetch_act_at, fetch_complete_at;
    unsigned long depth, fetch_depth, fence_depth; /* in round trips */
} strict_history_t;

struct mca_btl_base_endpoint_t {
    strict_device_t *device;
    pid_t pid;
    unsigned rank;
    strict_history_t history;
    struct mca_btl_base_endpoint_t *next;
};
typedef struct mca_btl_base_endpoint_t strict_endpoint_t;

/** This process's own. Its device stays mapped until exit, for the sake of late memory hooks. */
extern strict_endpoint_t strict_self;

/** Set up `strict_self`, or end the job. */
strict_address_t strict_device_create(unsigned rank);

/** NULL if that process is not visible from here. Lives until strict_device_disconnect_all. */
strict_endpoint_t *strict_device_connect(const strict_address_t *address, unsigned rank);

/** Orders the caller after every connection made so far. Open MPI does that too, as it hands an
 *  endpoint from one thread to another, but by a barrier that TSan cannot see. */
void strict_device_acquire_endpoints(void);

void strict_device_disconnect_all(void);

#endif /* STRICT_DEVICE_H */
