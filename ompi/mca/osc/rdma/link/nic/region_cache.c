#include "ompi/mca/osc/rdma/link/nic/region_cache.h"

#include <stdlib.h>

#include "ompi/mca/osc/rdma/link/nic/payload.h"

enum { MAX_REGIONS = 1 << 20, FIRST_HANDLES = 4 };

static oriel_region_cache_t *cache_of(oriel_region_source_t *source)
{
    return (oriel_region_cache_t *) ((char *) source - offsetof(oriel_region_cache_t, source));
}

static void drop(oriel_region_cache_t *cache)
{
    oriel_table_destroy(cache->regions);
    cache->regions = NULL;
    cache->handle_count = 0;
    cache->head.root = 0;
    cache->head.attaches = 0;
    cache->head.detaches++;
}

static uint64_t read_epoch(const oriel_region_cache_t *cache)
{
    uint64_t epoch = 0;
    oriel_payload_read(
        oriel_place_at(cache->remote.control, offsetof(oriel_control_t, table.detaches)), &epoch,
        sizeof epoch);
    oriel_queue_settle();
    return epoch;
}

static void subscribe(oriel_region_cache_t *cache)
{
    oriel_place_t section = cache->remote.section;
    uint64_t slot_count = 0;
    int32_t rank = cache->exposure->window->rank;
    oriel_payload_read(oriel_place_at(section, offsetof(oriel_section_t, slot_count)), &slot_count,
                       sizeof slot_count);
    cache->slot =
        oriel_queue_atomic(oriel_place_at(section, offsetof(oriel_section_t, subscriptions)),
                           MCA_BTL_ATOMIC_ADD, 1, sizeof(uint64_t));
    cache->subscription = cache->slot < slot_count ? ORIEL_SLOT_TAKEN : ORIEL_SLOT_DENIED;
    if (cache->subscription == ORIEL_SLOT_TAKEN) {
        oriel_payload_write(oriel_place_at(section, offsetof(oriel_section_t, subscribers)
                                                        + cache->slot * sizeof rank),
                            &rank, sizeof rank);
        oriel_queue_settle();
    }
}

/* The flag lands with a look-up's first get, and so before the one that validates its leaf. */
static void arm(oriel_region_cache_t *cache)
{
    uint8_t set = 1;
    if (cache->subscription == ORIEL_SLOT_TAKEN && !cache->is_armed) {
        oriel_payload_write(
            oriel_place_at(cache->remote.section, offsetof(oriel_section_t, armed) + cache->slot),
            &set, sizeof set);
        cache->is_armed = true;
    }
}

static uint64_t pushed_epoch(const oriel_region_cache_t *cache)
{
    return atomic_load_explicit(&cache->exposure->section->stale[cache->rank % ORIEL_STALE_WORDS],
                                memory_order_acquire);
}

void oriel_region_cache_revalidate(oriel_region_cache_t *cache)
{
    if (ORIEL_UNLIKELY(cache->subscription == ORIEL_SLOT_UNASKED)) {
        subscribe(cache);
    }
    uint64_t epoch =
        cache->subscription == ORIEL_SLOT_TAKEN ? pushed_epoch(cache) : read_epoch(cache);
    if (ORIEL_UNLIKELY(epoch != cache->epoch
                       || atomic_load_explicit(&cache->head.attaches, memory_order_relaxed)
                              > MAX_REGIONS)) {
        cache->epoch = epoch;
        cache->is_armed = false;
        drop(cache);
    }
}

/* Most regions share their handle with one that was fetched lately. False if memory runs out. */
static bool keep_handle(oriel_region_cache_t *cache, const oriel_handle_t *handle, uint32_t *number)
{
    size_t bytes = oriel_device.handle_bytes;
    uint32_t *recent = &cache->recent[*number % ORIEL_RECENT_HANDLES];
    if (*recent >= cache->handle_count
        || memcmp(oriel_region_cache_handle(cache, *recent), handle, bytes) != 0) {
        if (cache->handle_count == cache->handle_capacity) {
            uint32_t capacity =
                cache->handle_capacity == 0 ? FIRST_HANDLES : 2 * cache->handle_capacity;
            unsigned char *grown =
                capacity < ORIEL_NO_HANDLE ? realloc(cache->handles, capacity * bytes + 1) : NULL;
            if (grown == NULL) {
                return false;
            }
            cache->handles = grown;
            cache->handle_capacity = capacity;
        }
        *recent = cache->handle_count++;
        memcpy(cache->handles + *recent * bytes, handle, bytes);
    }
    *number = *recent;
    return true;
}

static oriel_table_status_t fetch(oriel_region_source_t *source, uint64_t address,
                                  oriel_region_t *found)
{
    oriel_region_cache_t *cache = cache_of(source);
    oriel_handle_t handle;
    oriel_region_t clash;
    arm(cache);
    oriel_table_status_t status = oriel_remote_table_find(&cache->remote, address, found, &handle);
    if (status != ORIEL_TABLE_OK) {
        return status;
    }
    uint32_t number = oriel_descriptor_handle(found->descriptor);
    if (number != ORIEL_NO_HANDLE && !keep_handle(cache, &handle, &number)) {
        return ORIEL_TABLE_NO_MEMORY;
    }
    found->descriptor =
        oriel_descriptor_make(oriel_region_is_on_gpu(found) ? ORIEL_SEGMENT_GPU : 0, number);
    /* If it cannot be kept, or clashes with a region whose detach is still being pushed, it is
     * fetched again next time. */
    if (cache->regions != NULL || (cache->regions = oriel_table_create(&cache->head)) != NULL) {
        (void) oriel_table_insert(cache->regions, found, &clash);
    }
    return ORIEL_TABLE_OK;
}

static oriel_table_status_t nearest(oriel_region_source_t *source, uint64_t address,
                                    oriel_region_t *found)
{
    return oriel_remote_table_nearest(&cache_of(source)->remote, address, found);
}

void oriel_region_cache_init(oriel_region_cache_t *cache, oriel_exposure_t *exposure, int rank)
{
    *cache = (oriel_region_cache_t){
        .source = {fetch, nearest},
        .exposure = exposure,
        .rank = rank,
        .remote = {.control = oriel_exposure_place(exposure, rank, ORIEL_PART_CONTROL),
                   .section = oriel_exposure_place(exposure, rank, ORIEL_PART_SECTION),
                   .ranks = exposure->window->size}};
}

void oriel_region_cache_destroy(oriel_region_cache_t *cache)
{
    oriel_table_destroy(cache->regions);
    oriel_remote_table_destroy(&cache->remote);
    free(cache->handles);
}
