#include "ompi/mca/osc/rdma/region/lookup.h"

#include <inttypes.h>

#include "ompi/mca/osc/rdma/base/error.h"
#include "ompi/mca/osc/rdma/datatype/cursor.h"
#include "opal/mca/common/oriel/system.h"

uint32_t oriel_region_segment(const struct ompi_win_t *win, uint64_t base, uint64_t length,
                              bool has_local_peers)
{
    uint32_t segment = oriel_ref_segment(oriel_segment_ref(oriel_pointer(base), length));
    /* An origin that loads and stores asks nobody whether the memory is still there. */
    if (segment != 0 || length == 0 || !has_local_peers || !oriel_settings.xpmem
        || oriel_settings.check_memory) {
        return segment;
    }
    const char *obstacle = oriel_xpmem_obstacle();
    if (obstacle != NULL) {
        static atomic_bool has_told;
        if (!has_told && !atomic_exchange(&has_told, true)) {
            oriel_trace(ORIEL_TRACE_PEERS, win, "XPMEM is not used: %s", obstacle);
        }
        return 0;
    }
    bool is_offered = oriel_xpmem_offer(base, length);
    oriel_trace(is_offered ? ORIEL_TRACE_REGIONS : ORIEL_TRACE_FALLBACKS, win,
                "%" PRIu64 " bytes at 0x%" PRIx64 " are %s", length, base,
                is_offered ? "offered by XPMEM" : "not all private and writable, as XPMEM needs");
    return is_offered ? ORIEL_SEGMENT_XPMEM : 0;
}

static void drop_regions(oriel_lookup_cache_t *cache)
{
    cache->last = (oriel_cached_region_t){0};
    memset(cache->older, 0, sizeof cache->older);
}

/* A region must never turn from private to mapped: a direct accumulate would pass queued ones. */
static oriel_cached_region_t map_region(oriel_lookup_cache_t *cache, const oriel_region_t *region)
{
    oriel_cached_region_t cached = {.base = region->base,
                                    .length = region->length,
                                    .handle = oriel_descriptor_handle(region->descriptor)};
    uint32_t segment = oriel_descriptor_segment(region->descriptor);
    if (oriel_region_is_on_gpu(region)) {
        cached.on_gpu = true;
    } else if (cache->own) {
        cached.mapped_length = region->length;
    } else if (segment == ORIEL_SEGMENT_XPMEM) {
        if (oriel_settings.xpmem
            && oriel_xpmem_map(&cache->segments->attachments, cache->segments->owner,
                               cache->dynamic ? cache->table : NULL, region,
                               oriel_settings.xpmem_limit, &cached.shift)) {
            cached.mapped_length = region->length;
        }
    } else if (segment != 0 && !(cache->segments->unmappable >> segment % 64 & 1)) {
        const oriel_mapping_t *mapping =
            oriel_proc_use(cache->segments->owner, segment, &cache->segments->used);
        if (mapping != NULL) {
            cached.mapped_length = region->length;
            cached.shift = oriel_address(mapping->start) - mapping->owner_start;
        } else {
            cache->segments->unmappable |= UINT64_C(1) << segment % 64;
        }
    }
    return cached;
}

const oriel_lookup_cache_t oriel_no_regions;

void oriel_lookup_init(oriel_lookup_cache_t *cache, oriel_segment_map_t *segments, bool own,
                       const oriel_table_head_t *table, const oriel_region_t *whole,
                       oriel_stats_t *stats)
{
    *cache = (oriel_lookup_cache_t){
        .table = table, .segments = segments, .stats = stats, .dynamic = whole == NULL, .own = own};
    if (whole != NULL) {
        cache->last = map_region(cache, whole);
    }
}

static bool holds(const oriel_cached_region_t *cached, uint64_t address)
{
    return address - cached->base < cached->length;
}

void oriel_lookup_remember(oriel_lookup_cache_t *cache, const oriel_region_t *region)
{
    cache->older[cache->oldest++ % ORIEL_OLDER_REGIONS] = cache->last;
    cache->last = map_region(cache, region);
}

/* Make the region that holds `address` the last one hit. */
static oriel_table_status_t hit(oriel_lookup_cache_t *cache, uint64_t address)
{
    if (holds(&cache->last, address)) {
        return ORIEL_TABLE_OK;
    }
    if (!cache->dynamic) {
        return ORIEL_TABLE_ABSENT;
    }
    oriel_cached_region_t previous = cache->last;
    for (unsigned i = 0; i < ORIEL_OLDER_REGIONS; i++) {
        if (holds(&cache->older[i], address)) {
            cache->last = cache->older[i];
            cache->older[i] = previous;
            return ORIEL_TABLE_OK;
        }
    }
    oriel_region_t region;
    oriel_table_status_t status =
        oriel_table_find_from(&cache->hint, cache->table, cache->segments->owner, address, &region);
    oriel_own_add(&cache->stats->events[ORIEL_TABLE_LOOKUPS], 1);
    oriel_own_add(&cache->stats->events[ORIEL_TABLE_MISSES], status == ORIEL_TABLE_ABSENT);
    if (status == ORIEL_TABLE_OK) {
        oriel_lookup_remember(cache, &region);
    }
    return status;
}

static void revalidate(oriel_lookup_cache_t *cache)
{
    uint64_t detaches = atomic_load_explicit(&cache->table->detaches, memory_order_acquire);
    if (detaches != cache->generation) {
        cache->generation = detaches;
        oriel_own_add(&cache->stats->events[ORIEL_GENERATION_CHANGES], cache->last.length != 0);
        drop_regions(cache);
    }
}

static oriel_lookup_t result_of(const oriel_cached_region_t *cached)
{
    return (oriel_lookup_t){.kind = cached->mapped_length != 0 ? ORIEL_LOOKUP_MAPPED
                                                               : ORIEL_LOOKUP_PRIVATE,
                            .on_gpu = cached->on_gpu,
                            .shift = cached->shift};
}

static bool is_refused(const oriel_lookup_t *lookup)
{
    return lookup->kind == ORIEL_LOOKUP_OUTSIDE || lookup->kind == ORIEL_LOOKUP_NO_MEMORY;
}

static void combine(oriel_lookup_t *all, const oriel_lookup_t *part, bool first)
{
    if (first || is_refused(part)) {
        *all = *part;
    } else if (all->kind != part->kind || all->shift != part->shift) {
        all->kind = ORIEL_LOOKUP_MIXED;
    }
    all->on_gpu |= part->on_gpu;
}

/* A block may cross any number of adjacent regions. */
ORIEL_INLINE oriel_lookup_t look_up_block(oriel_lookup_cache_t *cache, uint64_t start,
                                          uint64_t length)
{
    oriel_lookup_t all = {0};
    for (uint64_t done = 0; done < length;) {
        oriel_table_status_t status = hit(cache, start + done);
        if (status != ORIEL_TABLE_OK) {
            return (oriel_lookup_t){.kind = status == ORIEL_TABLE_ABSENT ? ORIEL_LOOKUP_OUTSIDE
                                                                         : ORIEL_LOOKUP_NO_MEMORY,
                                    .start = start,
                                    .length = length};
        }
        if (ORIEL_LIKELY(
                done == 0
                && oriel_range_holds(cache->last.base, cache->last.length, start, length))) {
            return result_of(&cache->last);
        }
        oriel_lookup_t part = result_of(&cache->last);
        combine(&all, &part, done == 0);
        done = cache->last.base + cache->last.length - start;
    }
    return all;
}

static oriel_lookup_t look_up_each_block(oriel_lookup_cache_t *cache, const oriel_buffer_t *buffer)
{
    oriel_lookup_t all = {0};
    oriel_cursor_t cursor;
    oriel_cursor_start(&cursor, buffer);
    for (uint64_t done = 0; done < buffer->bytes && (done == 0 || !is_refused(&all));) {
        oriel_run_t block = oriel_cursor_next_block(&cursor, buffer->bytes - done);
        oriel_lookup_t part = look_up_block(cache, block.address, block.length);
        combine(&all, &part, done == 0);
        done += block.length;
    }
    return all;
}

oriel_lookup_t oriel_lookup(oriel_lookup_cache_t *cache, const oriel_buffer_t *buffer)
{
    revalidate(cache);
    if (buffer->layout == NULL) {
        return look_up_block(cache, buffer->address, buffer->bytes);
    }
    oriel_lookup_t outside = {.kind = ORIEL_LOOKUP_OUTSIDE};
    if (!oriel_buffer_span(buffer, &outside.start, &outside.length)) {
        return outside;
    }
    if (hit(cache, outside.start) == ORIEL_TABLE_OK
        && oriel_range_holds(cache->last.base, cache->last.length, outside.start, outside.length)) {
        return result_of(&cache->last);
    }
    /* Only a type that overlaps itself has more bytes than are attached, and a few bytes of a
     * message can describe one that takes years to walk. */
    enum { MOST_REREAD_BYTES = 16 << 20 };
    if (cache->own
        && buffer->bytes
               > __atomic_load_n(&cache->table->bytes, __ATOMIC_RELAXED) + MOST_REREAD_BYTES) {
        return outside;
    }
    /* The gaps need not be attached. */
    return cache->dynamic ? look_up_each_block(cache, buffer) : outside;
}

const oriel_cached_region_t *oriel_lookup_region(oriel_lookup_cache_t *cache, uint64_t address)
{
    revalidate(cache);
    return hit(cache, address) == ORIEL_TABLE_OK ? &cache->last : NULL;
}

oriel_region_t oriel_lookup_nearest(const oriel_lookup_cache_t *cache, uint64_t address)
{
    oriel_region_t region = {.base = cache->last.base, .length = cache->last.length};
    if (!cache->dynamic) {
        return region;
    }
    oriel_table_status_t status =
        oriel_table_nearest(cache->table, cache->segments->owner, address, &region);
    region.length = status == ORIEL_TABLE_OK ? region.length : 0;
    return region;
}

typedef struct {
    bool writes;
    uint64_t start, end; /* the pages found usable last */
} probe_t;

static bool is_usable(probe_t *probe, uint64_t address, uint64_t length)
{
    if (address + length <= address) {
        return false;
    }
    if (address >= probe->start && address + length <= probe->end) {
        return true;
    }
    uint64_t page = oriel_page_size();
    probe->start = address / page * page;
    probe->end = (address + length + page - 1) / page * page;
    return oriel_pages_allow(oriel_pointer(probe->start), address + length - probe->start,
                             probe->writes);
}

static bool blocks_are_usable(probe_t *probe, const oriel_run_t *run)
{
    for (uint64_t block = 0; block < run->count; block++) {
        if (!is_usable(probe, oriel_run_block(run, block), run->length)) {
            return false;
        }
    }
    return true;
}

bool oriel_run_is_usable(oriel_run_t run, oriel_action_t action)
{
    probe_t probe = {.writes = action.operation != ORIEL_NO_OP};
    if (action.element == ORIEL_SHORT_INT) {
        run.length = ORIEL_GAP_TAIL_OFFSET + ORIEL_GAP_TAIL;
    }
    return blocks_are_usable(&probe, &run);
}

bool oriel_buffer_is_usable(const oriel_buffer_t *buffer, oriel_action_t action)
{
    probe_t probe = {.writes = action.operation != ORIEL_NO_OP};
    oriel_cursor_t cursor;
    oriel_cursor_start(&cursor, buffer);
    for (uint64_t left = buffer->bytes; left > 0;) {
        oriel_run_t run = oriel_cursor_next(&cursor, left);
        if (!blocks_are_usable(&probe, &run)) {
            return false;
        }
        left -= oriel_run_bytes(&run);
    }
    return true;
}
