/* The device: the one BTL module that this process uses for RDMA.
 *
 * It may move the bytes of an operation in any order, but is trusted to move an aligned word of up
 * to 8 bytes in one piece. Callers hold the process lock.
 */
#ifndef ORIEL_DEVICE_H
#define ORIEL_DEVICE_H

#include "ompi/mca/osc/rdma/core/compiler.h"
#include "ompi/mca/osc/rdma/link/bml.h"

typedef struct {
    mca_btl_base_module_t *btl; /* NULL if there is none */
    size_t handle_bytes;        /* a multiple of 8; 0 if it needs no registration */
} oriel_device_t;

extern oriel_device_t oriel_device;

typedef struct {
    _Alignas(8) unsigned char bytes[MCA_BTL_REG_HANDLE_MAX_SIZE + 8];
} oriel_handle_t;

/** A place in another rank's registered memory. */
typedef struct {
    struct mca_btl_base_endpoint_t *endpoint;
    uint64_t address;
    const void *handle;
} oriel_place_t;

ORIEL_INLINE oriel_place_t oriel_place_at(oriel_place_t place, uint64_t offset)
{
    place.address += offset;
    return place;
}

/** Choose the device if that has not been done. Equal for two that can talk; 0 if there is none. */
uint32_t oriel_device_kind(void);

/** NULL if the device does not reach that member of the group. */
struct mca_btl_base_endpoint_t *oriel_device_endpoint(ompi_group_t *group, int rank);

/** NULL on a device that needs no registration, where that is no failure. */
typedef mca_btl_base_registration_handle_t *oriel_registration_t;

/** The BTL's cache has evicted all that it can before this fails. */
bool oriel_device_register(uint64_t address, uint64_t length, uint32_t access,
                           oriel_registration_t *registration);
void oriel_device_deregister(oriel_registration_t registration);

/** Whether its puts and gets take this GPU memory. If so, `access` gets what registering it needs.
 */
bool oriel_device_takes_gpu(uint64_t address, uint64_t length, uint32_t *access);

/** Likewise for being the target of other ranks' puts and gets. */
bool oriel_device_exposes_gpu(uint64_t address, uint64_t length, uint32_t *access);

/** Write the `handle_bytes` that another rank needs. */
void oriel_device_export(oriel_registration_t registration, bool is_read_only, void *handle);

/** The last of those bytes is not the BTL's. */
ORIEL_INLINE bool oriel_device_is_read_only(const void *handle)
{
    return oriel_device.handle_bytes != 0
           && ((const unsigned char *) handle)[oriel_device.handle_bytes - 1] != 0;
}

/** Poll the device and nothing else, so that no handler runs. Needs no lock. */
void oriel_device_poll(void);

#endif /* ORIEL_DEVICE_H */
