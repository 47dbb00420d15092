#include "opal/mca/rcache/oriel/cache.h"

#include <stdlib.h>
#include <string.h>

typedef oriel_cache_entry_t entry_t;

/* What a search reads of an entry fits one cache line. */
enum { ENTRY_ALIGNMENT = 64 };

/* Changes of state. The caller holds cache->lock. */

static entry_t *next_overlapping(oriel_cache_client_t *client, oriel_span_t span, entry_t *after)
{
    return (entry_t *) oriel_interval_next(&client->tree, span, (oriel_interval_t *) after);
}

static void start_idling(oriel_cache_t *cache, entry_t *entry)
{
    oriel_list_prepend(&cache->idle, &entry->in_list);
    cache->idle_amount.count++;
    cache->idle_amount.bytes += oriel_span_size(entry->node.span);
}

static void stop_idling(oriel_cache_t *cache, entry_t *entry)
{
    oriel_list_remove(&cache->idle, &entry->in_list);
    cache->idle_amount.count--;
    cache->idle_amount.bytes -= oriel_span_size(entry->node.span);
}

static void list(entry_t *entry, oriel_span_t span)
{
    entry->node.span = span;
    entry->is_listed = true;
    oriel_interval_insert(&entry->client->tree, &entry->node);
}

static void unlist(entry_t *entry)
{
    if (entry->is_listed) {
        entry->is_listed = false;
        oriel_interval_remove(&entry->client->tree, &entry->node);
    }
}

/* `entry` is listed. It dies now, or with its last use. */
static void retire(oriel_cache_t *cache, entry_t *entry)
{
    unlist(entry);
    if (entry->uses == 0) {
        stop_idling(cache, entry);
        oriel_list_prepend(&cache->dead, &entry->in_list);
    }
}

static bool retire_oldest(oriel_cache_t *cache)
{
    if (cache->idle.last == NULL) {
        return false;
    }
    retire(cache, ORIEL_LIST_OWNER(cache->idle.last, entry_t, in_list));
    cache->counters[ORIEL_CACHE_EVICTIONS]++;
    return true;
}

static void invalidate(oriel_cache_t *cache, entry_t *entry)
{
    retire(cache, entry);
    cache->counters[ORIEL_CACHE_INVALIDATIONS] += entry->is_registered;
}

static bool is_over_limit(const oriel_cache_t *cache)
{
    return cache->idle_amount.count > cache->idle_limit.count
           || cache->idle_amount.bytes > cache->idle_limit.bytes;
}

static void end_last_use(oriel_cache_t *cache, entry_t *entry)
{
    /* One that can never fit must not push out all the others first. */
    if (!entry->is_listed || entry->reuse != ORIEL_REUSE_UNTIL_RELEASED
        || oriel_span_size(entry->node.span) > cache->idle_limit.bytes) {
        unlist(entry);
        oriel_list_prepend(&cache->dead, &entry->in_list);
        return;
    }
    start_idling(cache, entry);
    while (is_over_limit(cache) && retire_oldest(cache)) {
    }
}

static bool serves(const oriel_interval_t *node, oriel_span_t pages, uint32_t access)
{
    const entry_t *entry = (const entry_t *) node;
    return entry->is_registered && (access & ~entry->access) == 0
           && (entry->reuse == ORIEL_REUSE_UNTIL_RELEASED || oriel_span_covers(pages, node->span));
}

/* Widen the future `entry` over the idle entries that it overlaps, and retire those. Entries in use
 * are not merged: they stay registered, so a row of held neighbours would pin quadratically many
 * pages. The slack bounds the same growth for a buffer that slides through memory. */
static oriel_span_t merge(oriel_cache_t *cache, entry_t *entry, oriel_span_t wanted)
{
    size_t size = oriel_span_size(wanted);
    size_t slack = size > ORIEL_CACHE_MERGE_SLACK ? size : ORIEL_CACHE_MERGE_SLACK;
    oriel_span_t merged = wanted;
    for (entry_t *other = NULL; (other = next_overlapping(entry->client, wanted, other)) != NULL;) {
        oriel_span_t joined = oriel_span_join(merged, other->node.span);
        if (other->uses == 0 && oriel_span_size(joined) - size <= slack) {
            merged = joined;
            entry->access |= other->access;
            retire(cache, other);
        } else if (oriel_span_covers(other->node.span, wanted)) {
            entry->access |= other->access;
        }
    }
    return merged;
}

static void retire_superseded(oriel_cache_t *cache, const entry_t *entry)
{
    oriel_span_t span = entry->node.span;
    for (entry_t *other = NULL; (other = next_overlapping(entry->client, span, other)) != NULL;) {
        if (other != entry && other->is_registered && oriel_span_covers(span, other->node.span)
            && serves(&entry->node, other->node.span, other->access)) {
            retire(cache, other);
        }
    }
}

/* Calls to the device. The caller does not hold cache->lock. */

/* Returns whether any entry was dead. */
static bool deregister_dead(oriel_cache_t *cache)
{
    pthread_mutex_lock(&cache->device_lock);
    oriel_spin_lock(&cache->lock);
    oriel_list_item_t *first = cache->dead.first;
    cache->dead = (oriel_list_t){0};
    oriel_spin_unlock(&cache->lock);

    bool found = first != NULL;
    size_t bytes = 0;
    while (first != NULL) {
        entry_t *entry = ORIEL_LIST_OWNER(first, entry_t, in_list);
        first = first->next;
        bytes += oriel_span_size(entry->node.span);
        entry->client->unpin(entry->client, entry->payload);
        free(entry);
    }

    oriel_spin_lock(&cache->lock);
    cache->counters[ORIEL_CACHE_BYTES] -= bytes;
    oriel_spin_unlock(&cache->lock);
    pthread_mutex_unlock(&cache->device_lock);
    return found;
}

static inline void unlock_and_tidy(oriel_cache_t *cache)
{
    bool has_dead = cache->dead.first != NULL;
    oriel_spin_unlock(&cache->lock);
    if (has_dead) {
        deregister_dead(cache);
    }
}

typedef struct {
    oriel_span_t span;
    uint32_t access;
} attempt_t;

static int pin(entry_t *entry, attempt_t attempt)
{
    memset(entry->payload, 0, entry->client->payload_size);
    return entry->client->pin(entry->client, attempt.span, attempt.access, entry->payload);
}

/* The question is slow, and a device that limits the number of registrations needs one eviction. */
static bool evict_for(const oriel_cache_client_t *client, attempt_t attempt, size_t evicted)
{
    bool is_in_vain = evicted == 1 && client->is_hopeless != NULL
                      && client->is_hopeless(attempt.span, attempt.access);
    return !is_in_vain && oriel_cache_evict(client->cache);
}

/* Nothing is evicted for the sake of the wide attempt alone. It is repeated after each eviction,
 * because a device that limits the number of registrations then takes either. */
static int pin_either(entry_t *entry, attempt_t wide, attempt_t exact, attempt_t *pinned)
{
    bool differ = !oriel_span_covers(exact.span, wide.span) || exact.access != wide.access;
    size_t evicted = 0;
    int error;
    do {
        if (differ && pin(entry, wide) == 0) {
            *pinned = wide;
            return 0;
        }
        error = pin(entry, exact);
    } while (error != 0 && error != ORIEL_CACHE_UNSUPPORTED
             && evict_for(entry->client, exact, evicted++));
    *pinned = exact;
    return error;
}

/* The entry is listed before it is registered, though it serves nobody yet. So if another thread
 * releases some of its extra pages meanwhile, it is unlisted like any other, and stays so. */
static int register_entry(oriel_cache_t *cache, entry_t *entry,
                          const oriel_cache_request_t *request)
{
    attempt_t exact = {request->pages, request->access}, wide = exact, pinned;
    oriel_spin_lock(&cache->lock);
    cache->counters[ORIEL_CACHE_MISSES]++;
    if (entry->reuse == ORIEL_REUSE_UNTIL_RELEASED) {
        wide.span = merge(cache, entry, request->preferred);
        wide.access = entry->access;
    }
    if (entry->reuse != ORIEL_REUSE_NEVER) {
        list(entry, wide.span);
    }
    unlock_and_tidy(cache);

    int error = pin_either(entry, wide, exact, &pinned);

    oriel_spin_lock(&cache->lock);
    bool is_intact = entry->is_listed;
    unlist(entry);
    if (error == 0) {
        entry->node.span = pinned.span;
        entry->access = pinned.access;
        entry->is_registered = true;
        cache->counters[ORIEL_CACHE_BYTES] += oriel_span_size(pinned.span);
        if (is_intact) {
            list(entry, pinned.span);
            retire_superseded(cache, entry);
        }
    }
    unlock_and_tidy(cache);
    return error;
}

static int add_entry(oriel_cache_client_t *client, const oriel_cache_request_t *request,
                     entry_t **added)
{
    void *memory;
    if (posix_memalign(&memory, ENTRY_ALIGNMENT, sizeof(entry_t) + client->payload_size) != 0) {
        return ORIEL_CACHE_NO_MEMORY;
    }
    entry_t *entry = memory;
    *entry =
        (entry_t){.access = request->access, .reuse = request->reuse, .uses = 1, .client = client};
    int error = register_entry(client->cache, entry, request);
    if (error != 0) {
        free(entry);
        return error;
    }
    *added = entry;
    return 0;
}

void oriel_cache_init(oriel_cache_t *cache, oriel_cache_amount_t idle_limit)
{
    *cache = (oriel_cache_t){.device_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP,
                             .idle_limit = idle_limit};
}

void oriel_cache_destroy(oriel_cache_t *cache)
{
    pthread_mutex_destroy(&cache->device_lock);
}

oriel_cache_entry_t *oriel_cache_find(oriel_cache_client_t *client, oriel_span_t pages,
                                      uint32_t access)
{
    oriel_cache_t *cache = client->cache;
    oriel_spin_lock(&cache->lock);
    entry_t *entry = (entry_t *) oriel_interval_covering(&client->tree, pages, serves, access);
    if (entry != NULL) {
        if (entry->uses++ == 0) {
            stop_idling(cache, entry);
        }
        cache->counters[ORIEL_CACHE_HITS]++;
    }
    unlock_and_tidy(cache);
    return entry;
}

int oriel_cache_add(oriel_cache_client_t *client, const oriel_cache_request_t *request,
                    oriel_cache_entry_t **entry)
{
    pthread_mutex_lock(&client->cache->device_lock);
    /* Another thread may have registered the same while this one waited. */
    *entry = request->reuse != ORIEL_REUSE_NEVER
                 ? oriel_cache_find(client, request->pages, request->access)
                 : NULL;
    int error = *entry != NULL ? 0 : add_entry(client, request, entry);
    pthread_mutex_unlock(&client->cache->device_lock);
    return error;
}

int oriel_cache_add_allocated(oriel_cache_client_t *client, oriel_span_t pages, uint32_t access,
                              uint64_t identity, oriel_cache_entry_t **entry)
{
    oriel_cache_t *cache = client->cache;
    oriel_cache_request_t request = {pages, pages, access, ORIEL_REUSE_UNTIL_RELEASED};
    /* It guards the identities too. */
    pthread_mutex_lock(&cache->device_lock);
    oriel_spin_lock(&cache->lock);
    for (entry_t *other = NULL; (other = next_overlapping(client, pages, other)) != NULL;) {
        if (other->identity != identity) {
            invalidate(cache, other);
        }
    }
    unlock_and_tidy(cache);
    int error = oriel_cache_add(client, &request, entry);
    if (error == 0) {
        (*entry)->identity = identity;
    }
    pthread_mutex_unlock(&cache->device_lock);
    return error;
}

void oriel_cache_release(oriel_cache_entry_t *entry)
{
    oriel_cache_t *cache = entry->client->cache;
    oriel_spin_lock(&cache->lock);
    if (--entry->uses == 0) {
        end_last_use(cache, entry);
    }
    unlock_and_tidy(cache);
}

void oriel_cache_invalidate(oriel_cache_client_t *client, oriel_span_t span)
{
    oriel_spin_lock(&client->cache->lock);
    for (entry_t *entry = NULL; (entry = next_overlapping(client, span, entry)) != NULL;) {
        invalidate(client->cache, entry);
    }
    oriel_spin_unlock(&client->cache->lock);
}

void oriel_cache_invalidate_if(oriel_cache_client_t *client, bool (*is_affected)(oriel_span_t))
{
    oriel_spin_lock(&client->cache->lock);
    for (entry_t *entry = NULL;
         (entry = next_overlapping(client, ORIEL_SPAN_ALL, entry)) != NULL;) {
        if (is_affected(entry->node.span)) {
            invalidate(client->cache, entry);
        }
    }
    oriel_spin_unlock(&client->cache->lock);
}

bool oriel_cache_evict(oriel_cache_t *cache)
{
    pthread_mutex_lock(&cache->device_lock);
    oriel_spin_lock(&cache->lock);
    if (cache->dead.first == NULL) {
        retire_oldest(cache);
    }
    oriel_spin_unlock(&cache->lock);
    bool found = deregister_dead(cache);
    pthread_mutex_unlock(&cache->device_lock);
    return found;
}

void oriel_cache_leave(oriel_cache_client_t *client)
{
    oriel_spin_lock(&client->cache->lock);
    while (client->tree.root != NULL) {
        retire(client->cache, (entry_t *) client->tree.root);
    }
    oriel_spin_unlock(&client->cache->lock);
    /* Even if none is dead: this waits for a thread that is deregistering the client's entries. */
    deregister_dead(client->cache);
}

uint64_t oriel_cache_counter(oriel_cache_t *cache, oriel_cache_counter_t counter)
{
    oriel_spin_lock(&cache->lock);
    uint64_t value = cache->counters[counter];
    oriel_spin_unlock(&cache->lock);
    return value;
}
