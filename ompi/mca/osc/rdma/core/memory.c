#include "ompi/mca/osc/rdma/core/memory.h"

#include "ompi/mca/osc/rdma/core/cursor.h"

static void drop_views(oriel_memory_t *memory)
{
    memory->last = (oriel_view_t){0};
    memset(memory->older, 0, sizeof memory->older);
}

/* A region must never turn from private to mapped: a direct accumulate would pass queued ones. */
static oriel_view_t view_of(oriel_memory_t *memory, const oriel_region_t *region)
{
    oriel_view_t view = {.base = region->base,
                         .length = region->length,
                         .handle = oriel_descriptor_handle(region->descriptor)};
    uint32_t segment = oriel_descriptor_segment(region->descriptor);
    if (oriel_region_is_on_gpu(region)) {
        view.on_gpu = true;
    } else if (memory->own) {
        view.mapped_length = region->length;
    } else if (segment != 0 && !memory->unmappable) {
        const oriel_mapping_t *mapping = oriel_proc_use(memory->owner, segment, &memory->usage);
        if (mapping != NULL) {
            view.mapped_length = region->length;
            view.shift = oriel_address(mapping->start) - mapping->owner_start;
        } else {
            memory->unmappable = true;
            drop_views(memory);
        }
    }
    return view;
}

void oriel_memory_init(oriel_memory_t *memory, oriel_proc_t *owner, bool own,
                       const oriel_table_head_t *table, const oriel_region_t *fixed,
                       oriel_tally_t *tally)
{
    *memory = (oriel_memory_t){
        .table = table, .owner = owner, .tally = tally, .dynamic = fixed == NULL, .own = own};
    if (fixed != NULL) {
        memory->last = view_of(memory, fixed);
    }
}

static bool view_holds(const oriel_view_t *view, uint64_t address)
{
    return address - view->base < view->length;
}

/* Make the region that holds `address` the last one hit. */
static oriel_table_status_t hit(oriel_memory_t *memory, uint64_t address)
{
    if (view_holds(&memory->last, address)) {
        return ORIEL_TABLE_OK;
    }
    if (!memory->dynamic) {
        return ORIEL_TABLE_ABSENT;
    }
    oriel_view_t previous = memory->last;
    for (unsigned i = 0; i < ORIEL_OLDER_VIEWS; i++) {
        if (view_holds(&memory->older[i], address)) {
            memory->last = memory->older[i];
            memory->older[i] = previous;
            return ORIEL_TABLE_OK;
        }
    }
    oriel_region_t region;
    oriel_table_hint_t *finger =
        memory->source == NULL ? &memory->finger : &(oriel_table_hint_t){0};
    oriel_table_status_t status =
        oriel_table_find_from(finger, memory->table, memory->owner, address, &region);
    memory->tally->events[ORIEL_TABLE_LOOKUPS]++;
    memory->tally->events[ORIEL_TABLE_MISSES] += status == ORIEL_TABLE_ABSENT;
    if (status == ORIEL_TABLE_ABSENT && memory->source != NULL) {
        status = memory->source->fetch(memory->source, address, &region);
    }
    if (status == ORIEL_TABLE_OK) {
        memory->older[memory->oldest++ % ORIEL_OLDER_VIEWS] = previous;
        memory->last = view_of(memory, &region);
    }
    return status;
}

static void drop_stale_views(oriel_memory_t *memory)
{
    uint64_t detaches = atomic_load_explicit(&memory->table->detaches, memory_order_acquire);
    if (detaches != memory->detaches) {
        memory->detaches = detaches;
        memory->tally->events[ORIEL_EPOCH_CHANGES] += memory->last.length != 0;
        drop_views(memory);
    }
}

static oriel_reach_t reach_of(const oriel_view_t *view)
{
    return (oriel_reach_t){.kind =
                               view->mapped_length != 0 ? ORIEL_REACH_MAPPED : ORIEL_REACH_PRIVATE,
                           .on_gpu = view->on_gpu,
                           .shift = view->shift};
}

static bool is_refused(const oriel_reach_t *reach)
{
    return reach->kind == ORIEL_REACH_OUTSIDE || reach->kind == ORIEL_REACH_NO_MEMORY;
}

static void combine(oriel_reach_t *all, const oriel_reach_t *part, bool first)
{
    if (first || is_refused(part)) {
        *all = *part;
    } else if (all->kind != part->kind || all->shift != part->shift) {
        all->kind = ORIEL_REACH_MIXED;
    }
    all->on_gpu |= part->on_gpu;
}

/* A block may cross any number of adjacent regions. */
ORIEL_INLINE oriel_reach_t reach_block(oriel_memory_t *memory, uint64_t start, uint64_t length)
{
    oriel_reach_t all = {0};
    for (uint64_t done = 0; done < length;) {
        oriel_table_status_t status = hit(memory, start + done);
        if (status != ORIEL_TABLE_OK) {
            return (oriel_reach_t){.kind = status == ORIEL_TABLE_ABSENT ? ORIEL_REACH_OUTSIDE
                                                                        : ORIEL_REACH_NO_MEMORY,
                                   .start = start,
                                   .length = length};
        }
        if (ORIEL_LIKELY(
                done == 0
                && oriel_range_holds(memory->last.base, memory->last.length, start, length))) {
            return reach_of(&memory->last);
        }
        oriel_reach_t part = reach_of(&memory->last);
        combine(&all, &part, done == 0);
        done = memory->last.base + memory->last.length - start;
    }
    return all;
}

static oriel_reach_t reach_each_block(oriel_memory_t *memory, const oriel_buffer_t *buffer)
{
    oriel_reach_t all = {0};
    oriel_cursor_t cursor;
    oriel_cursor_start(&cursor, buffer);
    for (uint64_t done = 0; done < buffer->bytes && (done == 0 || !is_refused(&all));) {
        oriel_run_t block = oriel_cursor_next_block(&cursor, buffer->bytes - done);
        oriel_reach_t part = reach_block(memory, block.address, block.length);
        combine(&all, &part, done == 0);
        done += block.length;
    }
    return all;
}

oriel_reach_t oriel_memory_reach(oriel_memory_t *memory, const oriel_buffer_t *buffer)
{
    drop_stale_views(memory);
    if (buffer->layout == NULL) {
        return reach_block(memory, buffer->address, buffer->bytes);
    }
    oriel_reach_t outside = {.kind = ORIEL_REACH_OUTSIDE};
    if (!oriel_buffer_span(buffer, &outside.start, &outside.length)) {
        return outside;
    }
    if (hit(memory, outside.start) == ORIEL_TABLE_OK
        && oriel_range_holds(memory->last.base, memory->last.length, outside.start,
                             outside.length)) {
        return reach_of(&memory->last);
    }
    /* Only a type that overlaps itself has more bytes than are attached, and a few bytes of a
     * message can describe one that takes years to walk. */
    enum { MOST_REREAD_BYTES = 16 << 20 };
    if (memory->own && buffer->bytes > memory->table->bytes + MOST_REREAD_BYTES) {
        return outside;
    }
    /* The gaps need not be attached. */
    return memory->dynamic ? reach_each_block(memory, buffer) : outside;
}

const oriel_view_t *oriel_memory_view(oriel_memory_t *memory, uint64_t address)
{
    drop_stale_views(memory);
    return hit(memory, address) == ORIEL_TABLE_OK ? &memory->last : NULL;
}

oriel_region_t oriel_memory_nearest(const oriel_memory_t *memory, uint64_t address)
{
    oriel_region_t region = {.base = memory->last.base, .length = memory->last.length};
    if (!memory->dynamic) {
        return region;
    }
    oriel_table_status_t status =
        memory->source != NULL
            ? memory->source->nearest(memory->source, address, &region)
            : oriel_table_nearest(memory->table, memory->owner, address, &region);
    region.length = status == ORIEL_TABLE_OK ? region.length : 0;
    return region;
}
