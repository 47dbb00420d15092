#include "opal/mca/common/oriel/gpu/mappings.h"

/* A refusal is slow and usually for good, but may be for want of a context or of memory. */
enum { USES_PER_ATTEMPT = 256 };

typedef struct {
    const void *owner; /* NULL while it is free */
    uint64_t base, length, identity;
    uint64_t address, identity_here; /* 0 if the driver has refused it */
    bool was_tried_near;
    unsigned uses_while_refused;
    uint64_t last_use; /* 0 while it is free */
} mapping_t;

static mapping_t mappings[ORIEL_GPU_MAPPINGS];
static uint64_t uses;

/* A mapping goes with its context, which the program may reset at any time. */
static bool is_alive(const mapping_t *mapping, oriel_gpu_allocation_t *here)
{
    return mapping->address != 0 && oriel_gpu_find(mapping->address, here)
           && here->identity == mapping->identity_here;
}

static void unmap(mapping_t *mapping)
{
    oriel_gpu_allocation_t here;
    if (is_alive(mapping, &here)) {
        here.base = mapping->address;
        oriel_gpu->close(&here);
    }
    *mapping = (mapping_t){0};
}

static mapping_t *use(const void *owner, const oriel_gpu_export_t *export)
{
    for (mapping_t *mapping = mappings; mapping < mappings + ORIEL_GPU_MAPPINGS; mapping++) {
        if (mapping->owner == owner && mapping->identity == export->identity) {
            mapping->last_use = ++uses;
            return mapping;
        }
    }
    return NULL;
}

bool oriel_gpu_is_mapped(const void *owner, const oriel_gpu_export_t *export, uint64_t *shift)
{
    oriel_gpu_allocation_t here;
    const mapping_t *mapping = use(owner, export);
    *shift = mapping != NULL ? mapping->address - mapping->base : 0;
    return mapping != NULL && is_alive(mapping, &here);
}

static bool stays_refused(mapping_t *mapping, const oriel_gpu_allocation_t *near)
{
    return mapping != NULL && mapping->address == 0 && (near == NULL || mapping->was_tried_near)
           && ++mapping->uses_while_refused < USES_PER_ATTEMPT;
}

/* What the owner had at these addresses it has freed, and a driver may refuse to map both. */
static mapping_t *make_room(const void *owner, const oriel_gpu_export_t *export)
{
    mapping_t *oldest = mappings;
    for (mapping_t *mapping = mappings; mapping < mappings + ORIEL_GPU_MAPPINGS; mapping++) {
        if (mapping->owner == owner && mapping->base < export->base + export->length
            && export->base < mapping->base + mapping->length) {
            unmap(mapping);
        }
        oldest = mapping->last_use < oldest->last_use ? mapping : oldest;
    }
    unmap(oldest);
    return oldest;
}

bool oriel_gpu_map(const void *owner, const oriel_gpu_export_t *export,
                   const oriel_gpu_allocation_t *near, uint64_t *shift)
{
    const oriel_gpu_driver_t *driver = oriel_gpu;
    uint64_t address = 0;
    oriel_gpu_allocation_t here;
    if (driver == NULL || driver->open == NULL || stays_refused(use(owner, export), near)) {
        return false;
    }
    mapping_t *mapping = make_room(owner, export);
    *mapping = (mapping_t){.owner = owner,
                           .base = export->base,
                           .length = export->length,
                           .identity = export->identity,
                           .was_tried_near = near != NULL,
                           .last_use = ++uses};
    if (!driver->open(&export->handle, near, &address) || !driver->find(address, &here)) {
        return false;
    }
    mapping->address = address;
    mapping->identity_here = here.identity;
    *shift = address - export->base;
    return true;
}

void oriel_gpu_unmap_all(const void *owner)
{
    for (mapping_t *mapping = mappings; uses != 0 && mapping < mappings + ORIEL_GPU_MAPPINGS;
         mapping++) {
        if (mapping->owner == owner) {
            unmap(mapping);
        }
    }
}
