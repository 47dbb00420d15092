/* A bounded cache of unpacked remote keys. Needs neither Open MPI nor UCX; callers serialize.
 *
 * A key is named by its peer and by the serial number that the peer gave the registration. Serials
 * are never reused, so a new registration cannot find an old one's key, even if its address and
 * packed bytes are the same. Keys of registrations that have ended just age out.
 *
 * UCX needs a key until the operations that use it have completed remotely. So a key is kept while
 * it is held, and after a put until a later flush has ended.
 */
#ifndef ORIEL_UCP_KEY_CACHE_H
#define ORIEL_UCP_KEY_CACHE_H

#include "opal/mca/common/oriel/list.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct oriel_ucp_key {
    void *unpacked;
    const void *peer;
    uint64_t serial;
    uint64_t last_put; /* the cache's count of puts just after the last with this key */
    unsigned holds;
    struct oriel_ucp_key *next_in_bucket;
    oriel_list_item_t idle; /* while holds == 0 */
} oriel_ucp_key_t;

typedef struct {
    void (*destroy)(void *unpacked);
    oriel_ucp_key_t *keys; /* the first `count` of `capacity` are in use */
    oriel_ucp_key_t **buckets;
    size_t count, capacity;
    oriel_list_t idle; /* most recently used first */
    uint64_t puts, flushed_puts;
} oriel_ucp_key_cache_t;

typedef enum {
    ORIEL_UCP_HAS_ROOM,
    ORIEL_UCP_NEEDS_FLUSH, /* the key that would go has a put that is not flushed */
    ORIEL_UCP_ALL_HELD,
} oriel_ucp_room_t;

/** `capacity` is at least 1. False if memory runs out. */
bool oriel_ucp_key_cache_init(oriel_ucp_key_cache_t *cache, size_t capacity,
                              void (*destroy)(void *unpacked));

/** Destroys every key, held or not. */
void oriel_ucp_key_cache_destroy(oriel_ucp_key_cache_t *cache);

/** The key, with one more hold; or NULL. */
oriel_ucp_key_t *oriel_ucp_key_find(oriel_ucp_key_cache_t *cache, const void *peer,
                                    uint64_t serial);

oriel_ucp_room_t oriel_ucp_key_room(const oriel_ucp_key_cache_t *cache);

/** Add a key that is absent, with one hold. There must be room, which may be another key's. */
oriel_ucp_key_t *oriel_ucp_key_add(oriel_ucp_key_cache_t *cache, const void *peer, uint64_t serial,
                                   void *unpacked);

void oriel_ucp_key_release(oriel_ucp_key_cache_t *cache, oriel_ucp_key_t *key);

static inline void oriel_ucp_key_note_put(oriel_ucp_key_cache_t *cache, oriel_ucp_key_t *key)
{
    key->last_put = ++cache->puts;
}

/** A flush of all peers has ended; `puts` is the cache's count from when it began. */
static inline void oriel_ucp_key_note_flush(oriel_ucp_key_cache_t *cache, uint64_t puts)
{
    cache->flushed_puts = puts > cache->flushed_puts ? puts : cache->flushed_puts;
}

#endif /* ORIEL_UCP_KEY_CACHE_H */
