/* The regions of one peer that this origin has used, with their handles, and the subscription that
 * keeps them valid: the origin's side of the invalidation in state.h. */
#include "ompi/mca/osc/rdma/transport/rdma/rdma.h"

enum { MOST_REGIONS = 1 << 20, FIRST_HANDLES = 4, RECENT_HANDLES = 32, MOST_CLAIM_ATTEMPTS = 4 };

typedef enum {
    LAPSED, /* nothing may be fetched before the next subscription */
    CLAIMING,
    SEARCHING,
    PUBLISHING,
    SUBSCRIBED,
    READING_GENERATION,
    DENIED, /* each operation is preceded by a read of the owner's generation */
} subscription_t;

typedef struct oriel_region_cache {
    oriel_table_head_t head; /* its generation rises with each drop */
    oriel_table_t *regions;  /* their descriptors number `handles` */
    oriel_segment_map_t no_segments;
    unsigned char *handles;
    uint32_t handle_count, handle_capacity;
    uint32_t recent[RECENT_HANDLES]; /* by the owner's number: where it may be already */
    oriel_remote_table_t *remote;
    bool is_fetching;

    subscription_t subscription;
    unsigned slot, attempts;
    uint64_t claim, expected; /* the value that this origin gives its slot, and the one before */
    uint64_t mark, fetched;
    oriel_subscriptions_t *all_slots; /* while searching */
    uint64_t invalidations;           /* this rank's word, as of the last drop */
    uint64_t generation;              /* the owner's, if denied */
    uint64_t validating, validated;   /* the last tickets that precede a read of that */
} cache_t;

void oriel_regions_destroy(cache_t *cache)
{
    if (cache != NULL) {
        oriel_table_destroy(cache->regions);
        oriel_remote_table_destroy(cache->remote);
        free(cache->all_slots);
        free(cache->handles);
        free(cache);
    }
}

static void drop(oriel_rdma_peer_t *rdma)
{
    cache_t *cache = rdma->regions;
    rdma->super.lookup.hint = (oriel_table_hint_t){0};
    oriel_table_destroy(cache->regions);
    cache->regions = NULL;
    cache->handle_count = 0;
    cache->head.root = 0;
    cache->head.attaches = 0;
    cache->head.detaches++;
}

static bool create(oriel_rdma_peer_t *rdma)
{
    oriel_window_t *window = rdma->super.window;
    cache_t *cache = aligned_alloc(_Alignof(cache_t), sizeof *cache);
    oriel_remote_table_t *remote = oriel_remote_table_create(rdma);
    if (cache == NULL || remote == NULL) {
        free(cache);
        oriel_remote_table_destroy(remote);
        return false;
    }
    unsigned slots = rdma->record->subscriber_count;
    *cache = (cache_t){.no_segments = {.owner = window->self->proc},
                       .remote = remote,
                       .slot = slots != 0 ? (unsigned) window->rank % slots : 0};
    oriel_lookup_init(&rdma->super.lookup, &cache->no_segments, false, &cache->head, NULL,
                      &window->stats);
    rdma->regions = cache;
    return true;
}

static oriel_remote_address_t claim_word(const oriel_rdma_peer_t *rdma)
{
    return oriel_rdma_part(rdma, ORIEL_PART_STATE,
                           offsetof(oriel_rdma_state_t, subscriptions.claims)
                               + rdma->regions->slot * sizeof(uint64_t));
}

/* A slot that was this origin's still has its address. */
static void claim(oriel_rdma_peer_t *rdma, uint64_t expected)
{
    cache_t *cache = rdma->regions;
    uint32_t name = (uint32_t) rdma->super.window->rank + 1;
    cache->expected = expected;
    cache->claim =
        ((expected >> 33) + 1) << 33 | ((uint32_t) expected == name ? ORIEL_CLAIM_READY : 0) | name;
    oriel_queue_compare_swap(&rdma->queue, claim_word(rdma), expected, cache->claim,
                             &cache->fetched, ORIEL_UNORDERED);
    cache->subscription = CLAIMING;
}

static void publish_address(oriel_rdma_peer_t *rdma)
{
    cache_t *cache = rdma->regions;
    const oriel_rkey_record_t *own = oriel_rdma_record(rdma->super.window->rdma, 0, 0);
    oriel_remote_address_t extent =
        oriel_rdma_part(rdma, ORIEL_PART_STATE, oriel_subscriber_offset(cache->slot));
    oriel_queue_write(&rdma->queue, extent, &own->addresses[ORIEL_PART_STATE], sizeof(uint64_t),
                      ORIEL_UNORDERED);
    oriel_queue_write(&rdma->queue, oriel_remote_at(extent, sizeof(oriel_rdma_extent_t)),
                      oriel_rkey_handle(own, ORIEL_PART_STATE), oriel_device.handle_bytes,
                      ORIEL_UNORDERED);
    oriel_queue_add(&rdma->queue, claim_word(rdma), ORIEL_CLAIM_READY, ORIEL_IN_ORDER);
    cache->claim |= ORIEL_CLAIM_READY;
    cache->subscription = PUBLISHING;
}

static void read_generation(oriel_rdma_peer_t *rdma)
{
    cache_t *cache = rdma->regions;
    oriel_queue_read(
        &rdma->queue,
        oriel_rdma_part(rdma, ORIEL_PART_CONTROL, offsetof(oriel_control_t, table.detaches)),
        &cache->fetched, sizeof cache->fetched, ORIEL_UNORDERED);
    cache->validating = ORIEL_LOAD(rdma->super.issued);
}

static void deny(oriel_rdma_peer_t *rdma)
{
    oriel_trace(ORIEL_TRACE_FALLBACKS, rdma->super.window->win,
                "rank %d has no subscriber slot free, so each operation costs one more read",
                rdma->super.rank);
    read_generation(rdma);
    rdma->regions->claim = 0;
    rdma->regions->subscription = READING_GENERATION;
}

static void search_slots(oriel_rdma_peer_t *rdma)
{
    cache_t *cache = rdma->regions;
    if (++cache->attempts > MOST_CLAIM_ATTEMPTS
        || (cache->all_slots = malloc(sizeof *cache->all_slots)) == NULL) {
        deny(rdma);
        return;
    }
    oriel_queue_read(
        &rdma->queue,
        oriel_rdma_part(rdma, ORIEL_PART_STATE, offsetof(oriel_rdma_state_t, subscriptions)),
        cache->all_slots, sizeof *cache->all_slots, ORIEL_UNORDERED);
    cache->subscription = SEARCHING;
}

static void claim_free_slot(oriel_rdma_peer_t *rdma)
{
    cache_t *cache = rdma->regions;
    const oriel_subscriptions_t *all = cache->all_slots;
    unsigned count = rdma->record->subscriber_count;
    unsigned left = count;
    for (; left > 0 && all->claims[cache->slot] != all->invalidated[cache->slot]; left--) {
        cache->slot = (cache->slot + 1) % count;
    }
    if (left > 0) {
        claim(rdma, all->claims[cache->slot]);
    } else {
        deny(rdma);
    }
    free(cache->all_slots);
    cache->all_slots = NULL;
}

/* Whether the table may be read. */
static bool subscribe(oriel_rdma_peer_t *rdma)
{
    cache_t *cache = rdma->regions;
    if (!oriel_rdma_has_retired(rdma, cache->mark)) {
        return false;
    }
    if (cache->subscription == LAPSED) {
        cache->attempts = 0;
        if (rdma->record->subscriber_count != 0) {
            claim(rdma, cache->claim);
        } else {
            deny(rdma);
        }
    } else if (cache->subscription == CLAIMING && cache->fetched != cache->expected) {
        search_slots(rdma);
    } else if (cache->subscription == CLAIMING && !(cache->claim & ORIEL_CLAIM_READY)) {
        publish_address(rdma);
    } else if (cache->subscription == SEARCHING) {
        claim_free_slot(rdma);
    } else if (cache->subscription == READING_GENERATION) {
        cache->generation = cache->fetched;
        cache->validated = cache->validating;
        cache->subscription = DENIED;
        return true;
    } else {
        cache->subscription = cache->subscription == DENIED ? DENIED : SUBSCRIBED;
        return true;
    }
    cache->mark = oriel_rdma_end_step(rdma);
    return false;
}

static uint64_t invalidations_of(const oriel_rdma_peer_t *rdma)
{
    const oriel_rdma_state_t *state = rdma->super.window->rdma->state;
    return ORIEL_LOAD(state->invalidations[rdma->super.rank % ORIEL_INVALIDATION_WORDS]);
}

bool oriel_regions_are_current(const oriel_rdma_peer_t *rdma)
{
    const cache_t *cache = rdma->regions;
    return !rdma->super.window->dynamic
           || (cache != NULL && cache->subscription == SUBSCRIBED
               && cache->invalidations == invalidations_of(rdma));
}

/* One read serves all operations that were issued before it. A detach frees slots, so after one it
 * is worth asking again. */
static bool check_generation(oriel_rdma_peer_t *rdma, uint64_t ticket, bool *is_stale)
{
    cache_t *cache = rdma->regions;
    if (cache->validated < ticket && cache->validating == cache->validated) {
        read_generation(rdma);
        cache->mark = oriel_rdma_end_step(rdma);
    }
    if (cache->validated < ticket && oriel_rdma_has_retired(rdma, cache->mark)) {
        cache->validated = cache->validating;
        *is_stale = cache->fetched != cache->generation;
    }
    return cache->validated >= ticket;
}

bool oriel_regions_revalidate(oriel_rdma_peer_t *rdma, oriel_operation_t *operation)
{
    if (!rdma->super.window->dynamic) {
        return true;
    }
    if (rdma->regions == NULL && !create(rdma)) {
        return oriel_operation_lacks_memory(&rdma->super, operation);
    }
    cache_t *cache = rdma->regions;
    uint64_t invalidations = invalidations_of(rdma);
    bool is_stale = cache->subscription != DENIED && invalidations != cache->invalidations;
    if (cache->subscription == DENIED && !check_generation(rdma, operation->ticket, &is_stale)) {
        return false;
    }
    if (ORIEL_UNLIKELY(is_stale || ORIEL_LOAD(cache->head.attaches) > MOST_REGIONS)) {
        cache->invalidations = invalidations;
        cache->subscription = LAPSED;
        drop(rdma);
    }
    return true;
}

static oriel_remote_region_t remote_region(const cache_t *cache, uint64_t base, uint64_t length,
                                           uint32_t handle, bool on_gpu)
{
    return (oriel_remote_region_t){
        base, length,
        handle != ORIEL_NO_HANDLE ? cache->handles + handle * oriel_device.handle_bytes : NULL,
        on_gpu};
}

bool oriel_regions_find(oriel_rdma_peer_t *rdma, uint64_t address, oriel_remote_region_t *region)
{
    const oriel_rkey_record_t *record = rdma->record;
    oriel_window_t *window = rdma->super.window;
    if (!window->dynamic) {
        *region = (oriel_remote_region_t){
            record->addresses[ORIEL_PART_MEMORY], record->memory_length,
            oriel_rkey_handle(record, ORIEL_PART_MEMORY), record->is_on_gpu};
        return address - region->base < region->length;
    }
    if (oriel_has_threads()) {
        rdma->super.lookup.stats = oriel_window_stats_of_thread(window);
    }
    const oriel_cached_region_t *cached = oriel_lookup_region(&rdma->super.lookup, address);
    if (cached != NULL) {
        *region = remote_region(rdma->regions, cached->base, cached->length, cached->handle,
                                cached->on_gpu);
    }
    return cached != NULL;
}

/* Most regions share their handle with one that was fetched lately. False if memory runs out. */
static bool keep_handle(cache_t *cache, const oriel_handle_t *handle, uint32_t *number)
{
    size_t bytes = oriel_device.handle_bytes;
    uint32_t *recent = &cache->recent[*number % RECENT_HANDLES];
    if (*recent >= cache->handle_count
        || memcmp(cache->handles + *recent * bytes, handle, bytes) != 0) {
        if (cache->handle_count == cache->handle_capacity) {
            uint32_t capacity = (uint32_t) oriel_max(FIRST_HANDLES, 2 * cache->handle_capacity);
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

/* A region clashes with one whose detach has not been heard of yet, which then must go. */
static oriel_table_status_t keep(oriel_rdma_peer_t *rdma, oriel_region_t found,
                                 const oriel_handle_t *handle, oriel_remote_region_t *region)
{
    cache_t *cache = rdma->regions;
    oriel_region_t kept = found;
    oriel_region_t clash;
    uint32_t number = oriel_descriptor_handle(found.descriptor);
    bool on_gpu = oriel_region_is_on_gpu(&found);
    if ((number != ORIEL_NO_HANDLE && !keep_handle(cache, handle, &number))
        || (cache->regions == NULL
            && (cache->regions = oriel_table_create(&cache->head)) == NULL)) {
        return ORIEL_TABLE_NO_MEMORY;
    }
    kept.descriptor = oriel_descriptor_make(on_gpu ? ORIEL_SEGMENT_GPU : 0, number);
    oriel_table_status_t status = oriel_table_insert(cache->regions, &kept, &clash);
    if (status == ORIEL_TABLE_OVERLAP) {
        drop(rdma);
        return keep(rdma, found, handle, region);
    }
    *region = remote_region(cache, found.base, found.length, number, on_gpu);
    if (status == ORIEL_TABLE_OK) {
        oriel_lookup_remember(&rdma->super.lookup, &kept);
    }
    return status;
}

bool oriel_regions_fetch(oriel_rdma_peer_t *rdma, oriel_operation_t *operation, uint64_t address,
                         oriel_run_t block, oriel_remote_region_t *region)
{
    cache_t *cache = rdma->regions;
    oriel_table_status_t status = ORIEL_TABLE_ABSENT;
    oriel_region_t found = {rdma->record->addresses[ORIEL_PART_MEMORY], rdma->record->memory_length,
                            0};
    oriel_handle_t handle;
    if ((cache == NULL || !cache->is_fetching) && oriel_regions_find(rdma, address, region)) {
        return true;
    }
    if (cache != NULL) {
        cache->is_fetching =
            !subscribe(rdma)
            || !oriel_remote_table_find(cache->remote, address, &status, &found, &handle);
        if (cache->is_fetching) {
            return false;
        }
        status = status == ORIEL_TABLE_OK ? keep(rdma, found, &handle, region) : status;
    }
    if (status != ORIEL_TABLE_OK) {
        oriel_lookup_t lookup = {.kind = status == ORIEL_TABLE_ABSENT ? ORIEL_LOOKUP_OUTSIDE
                                                                      : ORIEL_LOOKUP_NO_MEMORY,
                                 .start = block.address,
                                 .length = block.length};
        operation->error = oriel_peer_refuse(&rdma->super, &lookup, found);
    }
    return status == ORIEL_TABLE_OK;
}
