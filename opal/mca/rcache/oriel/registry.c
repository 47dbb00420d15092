#include "opal/mca/rcache/oriel/registry.h"
#include "opal/mca/common/oriel/accelerator/gpu.h"
#include "opal/mca/common/oriel/shmem/segment.h"
#include "opal/mca/common/oriel/system.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Never freed, so that its counters outlast its clients. */
typedef struct named_cache {
    oriel_cache_t cache;
    struct named_cache *next;
    char name[];
} named_cache_t;

/* Guards `caches`, and serializes joining and leaving. Taken before every other lock. */
static pthread_mutex_t membership_lock = PTHREAD_MUTEX_INITIALIZER;
static named_cache_t *caches;

/* Guards `registrants`, whose writers hold membership_lock too. Taken inside free(), after a heap's
 * lock and before a cache's spin lock. */
static oriel_spin_lock_t registrants_lock;
static oriel_list_t registrants;

/* Constant while there is a registrant. */
static const oriel_monitor_t *monitor;
static size_t page_size, chunk_size;
static uint64_t pin_limit;

static pid_t owner; /* set once */
static bool is_child;

/* A child may have inherited a held lock, and can free memory before note_fork_in_child has run. */
static bool in_owner(void)
{
    return getpid() == owner;
}

static oriel_cache_client_t *client_at(oriel_list_item_t *item)
{
    return &ORIEL_LIST_OWNER(item, oriel_registrant_t, in_registry)->client;
}

static void invalidate_everywhere(oriel_span_t span)
{
    if (span.start == span.end || !in_owner()) {
        return;
    }
    oriel_spin_lock(&registrants_lock);
    for (oriel_list_item_t *item = registrants.first; item != NULL; item = item->next) {
        oriel_cache_invalidate(client_at(item), span);
    }
    oriel_spin_unlock(&registrants_lock);
}

static void note_hole(const void *pages, size_t size)
{
    invalidate_everywhere((oriel_span_t){(uintptr_t) pages, (uintptr_t) pages + size});
}

static bool is_outside_segments(oriel_span_t pages)
{
    return oriel_segment_ref((const void *) pages.start, oriel_span_size(pages)) == 0;
}

/* The parent's next write to a private page may move it to a copy. No lock is held across the fork
 * itself: fork waits for malloc's locks, whose holders may be waiting for ours. */
static void note_fork_in_parent(void)
{
    if (!in_owner()) {
        return;
    }
    oriel_spin_lock(&registrants_lock);
    for (oriel_list_item_t *item = registrants.first; item != NULL; item = item->next) {
        oriel_cache_invalidate_if(client_at(item), is_outside_segments);
    }
    oriel_spin_unlock(&registrants_lock);
}

static void note_fork_in_child(void)
{
    if (!is_child && monitor != NULL && monitor->abandon != NULL) {
        monitor->abandon();
    }
    is_child = true;
}

static bool start_watching(const oriel_registry_settings_t *settings)
{
    if (owner == 0) {
        if (pthread_atfork(NULL, note_fork_in_parent, note_fork_in_child) != 0) {
            return false;
        }
        owner = getpid();
        oriel_segment_report_holes(note_hole);
    }
    page_size = oriel_page_size();
    pin_limit = oriel_pin_limit();
    chunk_size = page_size;
    while (chunk_size <= settings->chunk_size / 2) {
        chunk_size *= 2;
    }
    const oriel_monitor_t *const *candidate = settings->monitors;
    while (!(*candidate)->start(invalidate_everywhere)) {
        candidate++;
    }
    monitor = *candidate;
    return true;
}

static oriel_cache_t *cache_named(const char *name, oriel_cache_amount_t idle_limit)
{
    for (named_cache_t *named = caches; named != NULL; named = named->next) {
        if (strcmp(named->name, name) == 0) {
            return &named->cache;
        }
    }
    named_cache_t *named = malloc(sizeof *named + strlen(name) + 1);
    if (named == NULL) {
        return NULL;
    }
    oriel_cache_init(&named->cache, idle_limit);
    memcpy(named->name, name, strlen(name) + 1);
    named->next = caches;
    caches = named;
    return &named->cache;
}

/* Returns false if no registration can serve these bytes. An empty range counts as one byte. */
static inline bool begin_request(const void *address, size_t size, oriel_span_t *pages)
{
    oriel_span_t bytes = {(uintptr_t) address, (uintptr_t) address + (size > 0 ? size : 1)};
    *pages = oriel_span_align(bytes, page_size);
    if (is_child || bytes.end <= bytes.start || pages->end < bytes.end) {
        return false;
    }
    if (monitor->catch_up != NULL) {
        monitor->catch_up();
    }
    return true;
}

/* A chunk that is in use cannot be evicted. So where the device's pins count against `ulimit -l`,
 * chunks are a small part of that, and there are none in its second half. */
static size_t chunk_for(oriel_span_t pages)
{
    enum { CHUNKS_IN_LIMIT = 64 };
    uint64_t pinned = pin_limit != UINT64_MAX ? oriel_pinned_bytes() : 0;
    if (pinned == 0) {
        return chunk_size;
    }
    size_t chunk = chunk_size;
    while (chunk > page_size && chunk > pin_limit / CHUNKS_IN_LIMIT) {
        chunk /= 2;
    }
    return pinned + oriel_span_size(oriel_span_align(pages, chunk)) <= pin_limit / 2 ? chunk
                                                                                     : page_size;
}

__attribute__((noinline)) static int add(oriel_cache_client_t *client, oriel_span_t pages,
                                         uint32_t access, bool bypass, oriel_cache_entry_t **entry)
{
    oriel_cache_request_t request = {pages, pages, access, ORIEL_REUSE_NEVER};
    if (!bypass) {
        /* The heaps report their holes, so a segment needs no monitor; but the program might punch
         * one too. */
        bool is_watched = monitor->watch(pages);
        oriel_span_t segment;
        if (oriel_segment_bounds((const void *) pages.start, oriel_span_size(pages), &segment.start,
                                 &segment.end)) {
            request.preferred = oriel_span_clip(oriel_span_align(pages, chunk_for(pages)), segment);
            is_watched = true;
        }
        request.reuse = is_watched ? ORIEL_REUSE_UNTIL_RELEASED : ORIEL_REUSE_WHILE_HELD;
    }
    return oriel_cache_add(client, &request, entry);
}

static oriel_cache_client_t *host_client(oriel_cache_client_t *for_gpu)
{
    return &ORIEL_LIST_OWNER(for_gpu, oriel_registrant_t, for_gpu)->client;
}

static int pin_gpu(oriel_cache_client_t *client, oriel_span_t pages, uint32_t access, void *payload)
{
    return host_client(client)->pin(host_client(client), pages, access, payload);
}

static void unpin_gpu(oriel_cache_client_t *client, void *payload)
{
    host_client(client)->unpin(host_client(client), payload);
}

bool oriel_registry_join(oriel_registrant_t *registrant, const char *name,
                         const oriel_registry_settings_t *settings)
{
    pthread_mutex_lock(&membership_lock);
    registrant->client.cache = cache_named(name, settings->idle_limit);
    bool joins = registrant->client.cache != NULL && (monitor != NULL || start_watching(settings));
    if (joins) {
        registrant->for_gpu =
            (oriel_cache_client_t){.cache = registrant->client.cache,
                                   .payload_size = registrant->client.payload_size,
                                   .pin = pin_gpu,
                                   .unpin = unpin_gpu};
        oriel_spin_lock(&registrants_lock);
        oriel_list_prepend(&registrants, &registrant->in_registry);
        oriel_spin_unlock(&registrants_lock);
    }
    pthread_mutex_unlock(&membership_lock);
    return joins;
}

void oriel_registry_leave(oriel_registrant_t *registrant)
{
    if (is_child) {
        return;
    }
    oriel_cache_leave(&registrant->client);
    oriel_cache_leave(&registrant->for_gpu);
    pthread_mutex_lock(&membership_lock);
    oriel_spin_lock(&registrants_lock);
    oriel_list_remove(&registrants, &registrant->in_registry);
    oriel_spin_unlock(&registrants_lock);
    if (registrants.first == NULL) {
        if (monitor->stop != NULL) {
            monitor->stop();
        }
        monitor = NULL;
    }
    pthread_mutex_unlock(&membership_lock);
}

int oriel_registry_acquire(oriel_registrant_t *registrant, const void *address, size_t size,
                           uint32_t access, oriel_sharing_t sharing, oriel_cache_entry_t **entry)
{
    oriel_span_t pages;
    if (!begin_request(address, size, &pages)) {
        return ORIEL_REGISTRY_BAD_REQUEST;
    }
    oriel_gpu_allocation_t allocation;
    if (oriel_gpu_find((uintptr_t) address, &allocation)) {
        bool bypass = sharing == ORIEL_SHARE_NEVER
                      || !oriel_gpu_can_share(&allocation, (uintptr_t) address, size);
        return bypass ? add(&registrant->for_gpu, pages, access, true, entry)
                      : oriel_cache_add_allocated(&registrant->for_gpu, pages, access,
                                                  allocation.identity, entry);
    }
    bool bypass = sharing != ORIEL_SHARE_ALWAYS;
    if (!bypass && (*entry = oriel_cache_find(&registrant->client, pages, access)) != NULL) {
        return 0;
    }
    return add(&registrant->client, pages, access, bypass, entry);
}

oriel_cache_entry_t *oriel_registry_find(oriel_registrant_t *registrant, const void *address,
                                         size_t size)
{
    oriel_span_t pages;
    return begin_request(address, size, &pages) ? oriel_cache_find(&registrant->client, pages, 0)
                                                : NULL;
}

void oriel_registry_release(oriel_cache_entry_t *entry)
{
    if (!is_child) {
        oriel_cache_release(entry);
    }
}

bool oriel_registry_evict(oriel_registrant_t *registrant)
{
    return !is_child && oriel_cache_evict(registrant->client.cache);
}

void oriel_registry_invalidate(oriel_registrant_t *registrant, const void *address, size_t size)
{
    uintptr_t start = (uintptr_t) address;
    if (size > 0 && in_owner()) {
        uintptr_t end = size < UINTPTR_MAX - start ? start + size : UINTPTR_MAX;
        oriel_cache_invalidate(&registrant->client, (oriel_span_t){start, end});
    }
}

const oriel_monitor_t *oriel_registry_monitor(void)
{
    return monitor;
}

uint64_t oriel_registry_counter(oriel_cache_counter_t counter)
{
    uint64_t sum = 0;
    pthread_mutex_lock(&membership_lock);
    for (named_cache_t *named = caches; named != NULL; named = named->next) {
        sum += oriel_cache_counter(&named->cache, counter);
    }
    pthread_mutex_unlock(&membership_lock);
    return sum;
}
