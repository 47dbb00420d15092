/* The device: the one BTL module that this process uses for RDMA, and the area of memory that it
 * has registered there for all windows, with its rings and its bounce buffers.
 *
 * The device may move the bytes of an operation in any order, but is trusted to move an aligned
 * word of up to 8 bytes in one piece. Any thread may call these functions.
 */
#ifndef ORIEL_OSC_TRANSPORT_RDMA_DEVICE_H
#define ORIEL_OSC_TRANSPORT_RDMA_DEVICE_H

#include "ompi/mca/osc/rdma/base/context.h"
#include "ompi/mca/osc/rdma/base/settings.h"
#include "ompi/mca/osc/rdma/transport/bml.h"
#include "opal/mca/common/oriel/compat/btl.h"

enum { ORIEL_RDMA_RING_SLOTS = 4, ORIEL_RDMA_FRAG_BYTES = 64 << 10, ORIEL_RDMA_SLOT_HEADER = 512 };

/** ring.c has the protocol. */
typedef struct {
    _Alignas(64) _Atomic uint64_t turn;
    _Atomic uint64_t cancelled;
    _Atomic uint64_t tags[ORIEL_RDMA_RING_SLOTS];
} oriel_rdma_ring_head_t;

typedef struct {
    _Alignas(64) unsigned char header[ORIEL_RDMA_SLOT_HEADER];
    unsigned char records[ORIEL_RDMA_FRAG_BYTES + 1024];
} oriel_rdma_slot_t;

/** The bounce buffers follow the slots of the rings that the process has. */
typedef struct {
    _Atomic uint64_t ring_owners; /* a bit for each ring that an origin has taken */
    _Atomic uint64_t away; /* a hint: set by a claim-back, cleared whenever the process polls */
    _Atomic uint64_t full_window;  /* another: the key of a window whose signals must be read */
    _Alignas(64) uint64_t ignored; /* what is fetched and not wanted goes here */
    oriel_rdma_ring_head_t heads[ORIEL_RINGS_MAX];
    oriel_rdma_slot_t slots[][ORIEL_RDMA_RING_SLOTS];
} oriel_rdma_area_t;

/** NULL on a device that needs no registration, where that is no failure. */
typedef mca_btl_base_registration_handle_t *oriel_registration_t;

/** Fixed once oriel_device_start has succeeded. */
typedef struct {
    mca_btl_base_module_t *btl; /* NULL if there is none */
    size_t handle_bytes;        /* a multiple of 8; 0 if it needs no registration */
    uint64_t get_alignment, get_limit;
    bool is_ordered;    /* as btl_extensions.h says */
    bool fences_writes; /* it is not, but has ORIEL_BTL_FENCES_WRITES */
    bool puts_need_flush, flush_needs_get, has_status, registers_read_only;
    bool flushes_by_empty_put;
    oriel_btl_passive_t passive;
    oriel_rdma_area_t *area;
    oriel_registration_t area_registration;
    unsigned ring_count;
    size_t bounce_bytes;
} oriel_device_t;

extern oriel_device_t oriel_device;

/** What another rank needs to reach registered memory. Its last byte says whether that is
 * read-only: a write would fail in the device and end the job, so the origin refuses it. */
typedef struct {
    _Alignas(8) unsigned char bytes[MCA_BTL_REG_HANDLE_MAX_SIZE + 8];
} oriel_handle_t;

ORIEL_INLINE bool oriel_handle_is_read_only(const void *handle)
{
    return oriel_device.handle_bytes != 0
           && ((const unsigned char *) handle)[oriel_device.handle_bytes - 1] != 0;
}

typedef struct {
    struct mca_btl_base_endpoint_t *endpoint;
    uint64_t address;
    const void *handle;
} oriel_remote_address_t;

ORIEL_INLINE oriel_remote_address_t oriel_remote_at(oriel_remote_address_t remote, uint64_t offset)
{
    remote.address += offset;
    return remote;
}

/** The handle size of a kind of device, as oriel_wireup_device gives it. */
ORIEL_INLINE size_t oriel_device_handle_bytes(int64_t kind)
{
    return (size_t) kind & UINT16_MAX;
}

/** And whether its operations are messages that the target's process answers. */
ORIEL_INLINE bool oriel_device_is_emulated(int64_t kind)
{
    return kind >> 16 & 1;
}

/** Make and register the area, unless that has been done. */
bool oriel_device_start(void);
void oriel_device_stop(void);

/** NULL if the device does not reach that member of the group. */
struct mca_btl_base_endpoint_t *oriel_device_endpoint(ompi_group_t *group, int rank);

/** The BTL's cache has evicted all that it can before this fails. */
bool oriel_device_register(uint64_t address, uint64_t length, uint32_t access,
                           oriel_registration_t *registration);
void oriel_device_deregister(oriel_registration_t registration);

/** Whether the device takes this GPU memory, as the origin's buffer or as a window's. If so,
 * `access` gets what registering it needs. */
bool oriel_device_takes_gpu(uint64_t address, uint64_t length, bool is_window, uint32_t *access);

/** Write the `handle_bytes` that another rank needs. */
void oriel_device_export(oriel_registration_t registration, bool is_read_only, void *handle);

/** Poll the device and nothing else, so that no handler runs. */
void oriel_device_poll(void);

/** A bounce buffer, aligned to a cache line; or NULL. One whose release depends on another rank's
 *  processor must `leave_reserve`, so that there is room to claim work back. */
unsigned char *oriel_bounce_alloc(size_t bytes, bool leave_reserve);
void oriel_bounce_free(const unsigned char *buffer, size_t bytes);

#endif /* ORIEL_OSC_TRANSPORT_RDMA_DEVICE_H */
