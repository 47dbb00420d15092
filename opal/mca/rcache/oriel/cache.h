/* The registration cache proper. It knows neither Open MPI nor how memory is watched.
 *
 * A *client* registers memory with one device, and has a tree of the entries that can serve its
 * requests. The clients of one cache share its limits, its counters and the order of eviction.
 *
 *                 listed in the tree            not listed
 *     uses > 0    serves requests               serves only those who hold it
 *     uses = 0    idle, in the order of use     dead: the next call that may deregisters it
 *
 * An entry that is in use is never deregistered. Every function may be called from any thread.
 */
#ifndef ORIEL_CACHE_H
#define ORIEL_CACHE_H

#include "opal/mca/common/oriel/list.h"
#include "opal/mca/common/oriel/spin.h"
#include "opal/mca/rcache/oriel/interval_tree.h"

#include <pthread.h>

typedef enum {
    /** Belongs to one request. */
    ORIEL_REUSE_NEVER,
    /** Nobody would report its pages' release. It serves requests for exactly the same pages, and
     *  only while it is held: each holder then vouches for every page. */
    ORIEL_REUSE_WHILE_HELD,
    /** Serves whatever it covers, until oriel_cache_invalidate is told of one of its pages. */
    ORIEL_REUSE_UNTIL_RELEASED,
} oriel_reuse_t;

typedef struct oriel_cache_client oriel_cache_client_t;

typedef struct {
    oriel_interval_t node; /* the registered pages */
    uint32_t access;
    oriel_reuse_t reuse;
    bool is_listed;
    bool is_registered;
    size_t uses;
    oriel_list_item_t in_list; /* idle or dead */
    oriel_cache_client_t *client;
    uint64_t identity;                    /* see oriel_cache_add_allocated */
    _Alignas(16) unsigned char payload[]; /* the client's; zeros when `pin` gets it */
} oriel_cache_entry_t;

typedef enum {
    ORIEL_CACHE_HITS,
    ORIEL_CACHE_MISSES,
    ORIEL_CACHE_EVICTIONS,
    ORIEL_CACHE_INVALIDATIONS,
    ORIEL_CACHE_BYTES, /* registered now */
    ORIEL_CACHE_COUNTERS
} oriel_cache_counter_t;

typedef struct {
    size_t count, bytes;
} oriel_cache_amount_t;

typedef struct {
    /* Held over every call of `pin` and `unpin`, so that a request fails only when no other thread
     * is about to make room. Recursive, since `pin` may evict. Taken before `lock`. */
    pthread_mutex_t device_lock;
    /* Guards the rest, the clients' trees and the entries. Invalidation takes it inside free(), so
     * its holder calls neither the allocator nor a client. */
    oriel_spin_lock_t lock;
    oriel_list_t idle; /* most recently used first */
    oriel_list_t dead;
    oriel_cache_amount_t idle_amount, idle_limit;
    uint64_t counters[ORIEL_CACHE_COUNTERS];
} oriel_cache_t;

/** Starts with an empty tree. */
struct oriel_cache_client {
    oriel_cache_t *cache;
    oriel_interval_tree_t tree;
    size_t payload_size;
    /** Returns 0 or an error. After any but ORIEL_CACHE_UNSUPPORTED, an eviction may help. */
    int (*pin)(oriel_cache_client_t *client, oriel_span_t pages, uint32_t access, void *payload);
    void (*unpin)(oriel_cache_client_t *client, void *payload);
    /** Whether `pin` would refuse this even with an empty cache. May be NULL. */
    bool (*is_hopeless)(oriel_span_t pages, uint32_t access);
};

enum { ORIEL_CACHE_NO_MEMORY = -2, ORIEL_CACHE_UNSUPPORTED = -8 };

/** Merging adds to a request at most this many bytes, or its own size if that is more. */
enum { ORIEL_CACHE_MERGE_SLACK = 128 << 10 };

typedef struct {
    oriel_span_t pages;
    oriel_span_t preferred; /* covers `pages`; registered instead if the device takes it */
    uint32_t access;        /* bits; an entry serves requests for any subset of its own */
    oriel_reuse_t reuse;
} oriel_cache_request_t;

void oriel_cache_init(oriel_cache_t *cache, oriel_cache_amount_t idle_limit);

/** Every client must have left. */
void oriel_cache_destroy(oriel_cache_t *cache);

/** Take a use of an entry that serves the request; NULL if there is none. */
oriel_cache_entry_t *oriel_cache_find(oriel_cache_client_t *client, oriel_span_t pages,
                                      uint32_t access);

/** After a failed find: register, and take a use of the result. Returns 0; or the error of `pin`,
 *  once it has refused the exact request with nothing left to evict. */
int oriel_cache_add(oriel_cache_client_t *client, const oriel_cache_request_t *request,
                    oriel_cache_entry_t **entry);

/** Find or add, for a client of memory whose release nobody reports, but whose allocations have
 *  identities that are never reused. Entries of other allocations at these pages are invalidated.
 */
int oriel_cache_add_allocated(oriel_cache_client_t *client, oriel_span_t pages, uint32_t access,
                              uint64_t identity, oriel_cache_entry_t **entry);

/** Give one use back. */
void oriel_cache_release(oriel_cache_entry_t *entry);

/** No entry that overlaps `span` serves another request. Safe inside free(). */
void oriel_cache_invalidate(oriel_cache_client_t *client, oriel_span_t span);

/** The same for every entry that `is_affected` agrees to. It is called under the lock. */
void oriel_cache_invalidate_if(oriel_cache_client_t *client, bool (*is_affected)(oriel_span_t));

/** Deregister the dead entries or, if there are none, the idle one that was used longest ago.
 *  Returns whether there was any. */
bool oriel_cache_evict(oriel_cache_t *cache);

/** Deregister the client's unused entries. Those still in use are abandoned. */
void oriel_cache_leave(oriel_cache_client_t *client);

uint64_t oriel_cache_counter(oriel_cache_t *cache, oriel_cache_counter_t counter);

static inline oriel_cache_entry_t *oriel_cache_entry_of(void *payload)
{
    return ORIEL_LIST_OWNER(payload, oriel_cache_entry_t, payload);
}

#endif /* ORIEL_CACHE_H */
