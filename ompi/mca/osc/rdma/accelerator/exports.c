#include "ompi/mca/osc/rdma/accelerator/exports.h"

#include <stdlib.h>
#include <string.h>

#include "ompi/mca/osc/rdma/region/lookup.h"
#include "opal/mca/common/oriel/alloc/heap.h"
#include "opal/mca/common/oriel/list.h"

/* An entry's descriptor has the record's segment, and for its handle the offset in these units. */
enum { RECORD_ALIGNMENT = 128 };

typedef struct {
    oriel_gpu_export_t export; /* with identity 0 if there is none any more */
    oriel_list_item_t in_window;
} record_t;

struct oriel_gpu_exports {
    oriel_table_head_t *head;
    oriel_table_t *table;
    oriel_proc_t *self;
    oriel_list_t records;
};

oriel_whereabouts_t oriel_gpu_whereabouts(uint64_t base, uint64_t length, const char **defect)
{
    oriel_gpu_allocation_t found;
    uint64_t done = 0;
    while (done < length && oriel_gpu_find(base + done, &found)) {
        if (found.defect != NULL) {
            *defect = found.defect;
            return ORIEL_OUT_OF_REACH;
        }
        oriel_gpu->sync_memops(&found);
        done = found.base + found.length - base;
    }
    if (done >= length) {
        return ORIEL_ALL_ON_GPU;
    }
    return done != 0 || oriel_gpu_find(base + length - 1, &found) ? ORIEL_PARTLY_ON_GPU
                                                                  : ORIEL_ON_HOST;
}

bool oriel_gpu_is_shareable(uint64_t base, uint64_t length, oriel_gpu_allocation_t *found)
{
    return oriel_gpu_find(base, found) && oriel_gpu_can_share(found, base, length);
}

static record_t *record_of(oriel_proc_t *owner, const oriel_region_t *region)
{
    uint64_t offset = (uint64_t) oriel_descriptor_handle(region->descriptor) * RECORD_ALIGNMENT;
    return oriel_proc_at(owner,
                         oriel_ref_make(oriel_descriptor_segment(region->descriptor), offset),
                         sizeof(record_t));
}

static record_t *record_at(const oriel_table_head_t *head, oriel_proc_t *owner, uint64_t address)
{
    oriel_region_t region;
    return head != NULL && oriel_table_find(head, owner, address, &region) == ORIEL_TABLE_OK
               ? record_of(owner, &region)
               : NULL;
}

static oriel_gpu_exports_t *create(oriel_control_t *control, oriel_proc_t *self)
{
    oriel_gpu_exports_t *exports = calloc(1, sizeof *exports);
    oriel_table_head_t *head =
        oriel_heap_alloc(&oriel_control_arena, sizeof *head, ORIEL_CACHE_LINE);
    if (exports == NULL || head == NULL
        || (exports->table = oriel_table_create(memset(head, 0, sizeof *head))) == NULL) {
        oriel_heap_free(&oriel_control_arena, head);
        free(exports);
        return NULL;
    }
    exports->head = head;
    exports->self = self;
    atomic_store_explicit(&control->gpu_exports, oriel_segment_ref(head, sizeof *head),
                          memory_order_release);
    return exports;
}

static oriel_gpu_export_t export_of(const oriel_region_t *region)
{
    oriel_gpu_allocation_t found;
    oriel_gpu_export_t export = {0};
    if (oriel_gpu->export != NULL && oriel_gpu_is_shareable(region->base, region->length, &found)
        && oriel_gpu->export(&found, &export.handle)) {
        export.base = found.base;
        export.length = found.length;
        export.identity = found.identity;
    }
    return export;
}

static void add_record(oriel_gpu_exports_t *exports, oriel_region_t region,
                       const oriel_gpu_export_t *export)
{
    oriel_region_t clash;
    record_t *record = oriel_heap_alloc(&oriel_control_arena, sizeof *record, RECORD_ALIGNMENT);
    if (record == NULL) {
        return;
    }
    oriel_ref_t ref = oriel_segment_ref(record, sizeof *record);
    uint64_t number = oriel_ref_offset(ref) / RECORD_ALIGNMENT;
    record->export = *export;
    region.descriptor = oriel_descriptor_make(oriel_ref_segment(ref), (uint32_t) number);
    if (number < ORIEL_HANDLES_MAX
        && oriel_table_insert(exports->table, &region, &clash) == ORIEL_TABLE_OK) {
        oriel_list_prepend(&exports->records, &record->in_window);
    } else {
        oriel_heap_free(&oriel_control_arena, record);
    }
}

void oriel_gpu_exports_add(oriel_gpu_exports_t **exports, oriel_control_t *control,
                           oriel_proc_t *self, oriel_region_t region)
{
    oriel_gpu_export_t export = export_of(&region);
    record_t *known = *exports != NULL ? record_at((*exports)->head, self, region.base) : NULL;
    if (known != NULL) {
        /* The same range again; the program may have freed and allocated it in between. */
        oriel_region_t clash;
        (void) oriel_table_insert((*exports)->table, &region, &clash);
        if (known->export.identity != export.identity) {
            known->export = export;
        }
    } else if (export.identity != 0
               && (*exports != NULL || (*exports = create(control, self)) != NULL)) {
        add_record(*exports, region, &export);
    }
}

static void free_record(oriel_gpu_exports_t *exports, record_t *record)
{
    oriel_list_remove(&exports->records, &record->in_window);
    oriel_heap_free(&oriel_control_arena, record);
}

void oriel_gpu_exports_remove(oriel_gpu_exports_t *exports, uint64_t base)
{
    record_t *record = exports != NULL ? record_at(exports->head, exports->self, base) : NULL;
    if (record != NULL && oriel_table_remove(exports->table, base) == ORIEL_TABLE_OK
        && record_at(exports->head, exports->self, base) == NULL) {
        free_record(exports, record);
    }
}

void oriel_gpu_exports_destroy(oriel_gpu_exports_t *exports)
{
    if (exports == NULL) {
        return;
    }
    while (exports->records.first != NULL) {
        free_record(exports, ORIEL_LIST_OWNER(exports->records.first, record_t, in_window));
    }
    oriel_table_destroy(exports->table);
    oriel_heap_free(&oriel_control_arena, exports->head);
    free(exports);
}

static const oriel_table_head_t *head_of(const oriel_control_t *control, oriel_proc_t *owner)
{
    oriel_ref_t head = atomic_load_explicit(&control->gpu_exports, memory_order_acquire);
    return oriel_proc_at(owner, head, sizeof(oriel_table_head_t));
}

oriel_gpu_source_t oriel_gpu_source_of(const oriel_control_t *control, oriel_proc_t *owner)
{
    return (oriel_gpu_source_t){
        owner, control, atomic_load_explicit(&control->table.detaches, memory_order_acquire)};
}

/* An export goes before its detach is counted, so a record that is freed while it is read here is
 * looked for again. No region outside an allocation is as close to its middle as one inside. */
bool oriel_gpu_is_still_exported(oriel_gpu_source_t *source, const oriel_gpu_export_t *export)
{
    uint64_t detaches = source->version;
    *source = oriel_gpu_source_of(source->publisher, source->owner);
    if (source->version == detaches) {
        return true;
    }
    oriel_region_t region;
    const oriel_table_head_t *head = head_of(source->publisher, source->owner);
    if (head == NULL
        || oriel_table_nearest(head, source->owner, export->base + export->length / 2, &region)
               != ORIEL_TABLE_OK) {
        return false;
    }
    const record_t *record = record_of(source->owner, &region);
    return record != NULL && record->export.identity == export->identity;
}

const oriel_gpu_export_t *oriel_gpu_export_at(const oriel_control_t *control, oriel_proc_t *owner,
                                              uint64_t address)
{
    const record_t *record = record_at(head_of(control, owner), owner, address);
    return record != NULL && record->export.identity != 0 ? &record->export : NULL;
}
