#include "opal/mca/btl/ucp/key_cache.h"

#include <stdlib.h>

static oriel_ucp_key_t **bucket_of(const oriel_ucp_key_cache_t *cache, const void *peer,
                                   uint64_t serial)
{
    const uint64_t golden = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t hash = ((uintptr_t) peer * golden + serial) * golden;
    return &cache->buckets[(hash >> 32) * cache->capacity >> 32];
}

static oriel_ucp_key_t *evict(oriel_ucp_key_cache_t *cache)
{
    oriel_ucp_key_t *key = ORIEL_LIST_OWNER(cache->idle.last, oriel_ucp_key_t, idle);
    oriel_ucp_key_t **link = bucket_of(cache, key->peer, key->serial);
    while (*link != key) {
        link = &(*link)->next_in_bucket;
    }
    *link = key->next_in_bucket;
    oriel_list_remove(&cache->idle, &key->idle);
    cache->destroy(key->unpacked);
    return key;
}

bool oriel_ucp_key_cache_init(oriel_ucp_key_cache_t *cache, size_t capacity,
                              void (*destroy)(void *unpacked))
{
    *cache = (oriel_ucp_key_cache_t){.destroy = destroy,
                                     .keys = calloc(capacity, sizeof(oriel_ucp_key_t)),
                                     .buckets = calloc(capacity, sizeof(oriel_ucp_key_t *)),
                                     .capacity = capacity};
    if (cache->keys == NULL || cache->buckets == NULL) {
        free(cache->keys);
        free(cache->buckets);
        return false;
    }
    return true;
}

void oriel_ucp_key_cache_destroy(oriel_ucp_key_cache_t *cache)
{
    for (size_t i = 0; i < cache->count; i++) {
        cache->destroy(cache->keys[i].unpacked);
    }
    free(cache->keys);
    free(cache->buckets);
    *cache = (oriel_ucp_key_cache_t){0};
}

oriel_ucp_key_t *oriel_ucp_key_find(oriel_ucp_key_cache_t *cache, const void *peer, uint64_t serial)
{
    oriel_ucp_key_t *key = *bucket_of(cache, peer, serial);
    while (key != NULL && (key->serial != serial || key->peer != peer)) {
        key = key->next_in_bucket;
    }
    if (key != NULL && key->holds++ == 0) {
        oriel_list_remove(&cache->idle, &key->idle);
    }
    return key;
}

bool oriel_ucp_key_cache_has_room(const oriel_ucp_key_cache_t *cache)
{
    return cache->count < cache->capacity || cache->idle.last != NULL;
}

oriel_ucp_key_t *oriel_ucp_key_add(oriel_ucp_key_cache_t *cache, const void *peer, uint64_t serial,
                                   void *unpacked)
{
    oriel_ucp_key_t *key =
        cache->count < cache->capacity ? &cache->keys[cache->count++] : evict(cache);
    oriel_ucp_key_t **bucket = bucket_of(cache, peer, serial);
    *key = (oriel_ucp_key_t){.unpacked = unpacked,
                             .peer = peer,
                             .serial = serial,
                             .holds = 1,
                             .next_in_bucket = *bucket};
    *bucket = key;
    return key;
}

void oriel_ucp_key_release(oriel_ucp_key_cache_t *cache, oriel_ucp_key_t *key)
{
    if (--key->holds == 0) {
        oriel_list_prepend(&cache->idle, &key->idle);
    }
}

void oriel_ucp_key_hold_for_put(oriel_ucp_key_t *key, oriel_ucp_key_t **put_keys, uint64_t number)
{
    if (key->last_put == 0) {
        key->holds++;
        key->next_put_key = *put_keys;
        *put_keys = key;
    }
    key->last_put = number;
}

void oriel_ucp_key_release_flushed(oriel_ucp_key_cache_t *cache, oriel_ucp_key_t **put_keys,
                                   uint64_t number)
{
    while (*put_keys != NULL) {
        oriel_ucp_key_t *key = *put_keys;
        if (key->last_put < number) {
            *put_keys = key->next_put_key;
            key->last_put = 0;
            oriel_ucp_key_release(cache, key);
        } else {
            put_keys = &key->next_put_key;
        }
    }
}
