#include "opal/mca/common/oriel/accelerator/mappings.h"

/* When the driver refuses a handle, that is slow and usually final. But it may only have lacked a
 * context or memory, so it is asked again after this many uses. */
enum { USES_PER_ATTEMPT = 256 };

typedef struct {
    oriel_gpu_source_t source;
    oriel_gpu_export_t export;
    oriel_gpu_opened_t opened; /* at 0 if the driver has refused it */
    uint64_t identity_here;
    bool was_tried_near;
    unsigned uses_while_refused;
    uint64_t last_use;
} mapping_t;

static mapping_t mappings[ORIEL_GPU_MAPPINGS];
static int count;
static uint64_t uses;

/* A mapping goes with its context, which the program may reset at any time. */
static bool is_alive(const mapping_t *mapping)
{
    oriel_gpu_allocation_t here;
    return mapping->opened.address != 0 && oriel_gpu_find(mapping->opened.address, &here)
           && here.identity == mapping->identity_here;
}

/* The last mapping takes the freed place, so loops that unmap run backwards. */
static void unmap(mapping_t *mapping)
{
    if (is_alive(mapping)) {
        oriel_gpu->close(&mapping->opened);
    }
    *mapping = mappings[--count];
}

static mapping_t *use(oriel_gpu_source_t source, const oriel_gpu_export_t *export)
{
    for (mapping_t *mapping = mappings; mapping < mappings + count; mapping++) {
        if (mapping->source.owner == source.owner && mapping->export.identity == export->identity) {
            mapping->source = source;
            mapping->last_use = ++uses;
            return mapping;
        }
    }
    return NULL;
}

bool oriel_gpu_is_mapped(oriel_gpu_source_t source, const oriel_gpu_export_t *export,
                         uint64_t *shift)
{
    const mapping_t *mapping = use(source, export);
    *shift = mapping != NULL ? mapping->opened.address - export->base : 0;
    return mapping != NULL && is_alive(mapping);
}

static bool stays_refused(mapping_t *mapping, const oriel_gpu_allocation_t *near)
{
    return mapping != NULL && mapping->opened.address == 0
           && (near == NULL || mapping->was_tried_near)
           && ++mapping->uses_while_refused < USES_PER_ATTEMPT;
}

/* The owner must have freed older allocations at the same addresses, and a driver may refuse to
 * map both. Close those, and the least recently used if the table is full. */
static void make_room(const oriel_proc_t *owner, const oriel_gpu_export_t *export)
{
    for (int i = count - 1; i >= 0; i--) {
        const oriel_gpu_export_t *old = &mappings[i].export;
        if (mappings[i].source.owner == owner && old->base < export->base + export->length
            && export->base < old->base + old->length) {
            unmap(&mappings[i]);
        }
    }
    if (count == ORIEL_GPU_MAPPINGS) {
        mapping_t *oldest = mappings;
        for (mapping_t *mapping = mappings; mapping < mappings + count; mapping++) {
            oldest = mapping->last_use < oldest->last_use ? mapping : oldest;
        }
        unmap(oldest);
    }
}

bool oriel_gpu_map(oriel_gpu_source_t source, const oriel_gpu_export_t *export,
                   const oriel_gpu_allocation_t *near, uint64_t *shift)
{
    const oriel_gpu_driver_t *driver = oriel_gpu;
    oriel_gpu_opened_t opened;
    oriel_gpu_allocation_t here;
    if (driver == NULL || driver->open == NULL || stays_refused(use(source, export), near)) {
        return false;
    }
    make_room(source.owner, export);
    mapping_t *mapping = &mappings[count++];
    *mapping = (mapping_t){
        .source = source, .export = *export, .was_tried_near = near != NULL, .last_use = ++uses};
    if (!driver->open(&export->handle, near, &opened)) {
        return false;
    }
    if (!driver->find(opened.address, &here) || here.identity == 0) {
        driver->close(&opened);
        return false;
    }
    mapping->opened = opened;
    mapping->identity_here = here.identity;
    *shift = opened.address - export->base;
    return true;
}

bool oriel_gpu_recognize_mapping(oriel_gpu_allocation_t *found)
{
    for (const mapping_t *mapping = mappings; mapping < mappings + count; mapping++) {
        if (mapping->opened.address != 0 && mapping->identity_here == found->identity) {
            found->context = mapping->opened.context;
            return true;
        }
    }
    return false;
}

void oriel_gpu_unmap_all(const oriel_proc_t *owner)
{
    for (int i = count - 1; i >= 0; i--) {
        if (mappings[i].source.owner == owner) {
            unmap(&mappings[i]);
        }
    }
}

int oriel_gpu_unmap_unless(oriel_gpu_stays_t *stays)
{
    int before = count;
    for (int i = count - 1; i >= 0; i--) {
        if (!stays(&mappings[i].source, &mappings[i].export)) {
            unmap(&mappings[i]);
        }
    }
    return before - count;
}
