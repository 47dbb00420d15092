/* A bounded cache of unpacked remote keys. Needs neither Open MPI nor UCX; callers serialize.
 *
 * A key is named by its peer and by the serial number that the peer gave the registration. Serials
 * are never reused, so a new registration cannot find an old one's key, even if its address and
 * packed bytes are the same. Keys of registrations that have ended just age out.
 *
 * UCX needs a key until the operations that use it have completed remotely. So a key is kept while
 * it is held, and a put holds it until a later flush has ended.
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
    uint64_t last_put; /* the number of the last put with this key; 0 once that is flushed */
    struct oriel_ucp_key *next_put_key; /* while last_put != 0 */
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
} oriel_ucp_key_cache_t;

/** `capacity` is at least 1. False if memory runs out. */
bool oriel_ucp_key_cache_init(oriel_ucp_key_cache_t *cache, size_t capacity,
                              void (*destroy)(void *unpacked));

/** Destroys every key, held or not. */
void oriel_ucp_key_cache_destroy(oriel_ucp_key_cache_t *cache);

/** The key, with one more hold; or NULL. */
oriel_ucp_key_t *oriel_ucp_key_find(oriel_ucp_key_cache_t *cache, const void *peer,
                                    uint64_t serial);

/** False if it is full, and every key is held. */
bool oriel_ucp_key_cache_has_room(const oriel_ucp_key_cache_t *cache);

/** Add a key that is absent, with one hold. There must be room, which may be another key's. */
oriel_ucp_key_t *oriel_ucp_key_add(oriel_ucp_key_cache_t *cache, const void *peer, uint64_t serial,
                                   void *unpacked);

void oriel_ucp_key_release(oriel_ucp_key_cache_t *cache, oriel_ucp_key_t *key);

/** A put starts with a key that is held. The key joins `put_keys`, its peer's list, with a hold of
 *  its own. Puts and flushes are numbered from 1, in the order in which they start. */
void oriel_ucp_key_hold_for_put(oriel_ucp_key_t *key, oriel_ucp_key_t **put_keys, uint64_t number);

/** That peer's flush has ended: release the keys whose last put started before it. */
void oriel_ucp_key_release_flushed(oriel_ucp_key_cache_t *cache, oriel_ucp_key_t **put_keys,
                                   uint64_t number);

#endif /* ORIEL_UCP_KEY_CACHE_H */
