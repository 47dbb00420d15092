// btl ucp's cache of keys stays bounded, tells registrations apart, and destroys no key that UCX
// still needs.
// sanitizers: asan
#include "opal/mca/btl/ucp/key_cache.h"
#include "test/unit/support/unit.h"

enum { PEERS = 3, SERIALS = 12, MOST_HELD = 8, STEPS = 100000 };

/* Stands for an unpacked key. */
typedef struct {
    bool exists, has_unflushed_put;
    unsigned holds;
} model_t;

static model_t models[PEERS][SERIALS];
static size_t existing;
static oriel_ucp_key_t *put_keys[PEERS];
static uint64_t last_number;

static void destroy(void *unpacked)
{
    model_t *model = unpacked;
    CHECK(model->exists && model->holds == 0 && !model->has_unflushed_put);
    model->exists = false;
    existing--;
}

static void flush(oriel_ucp_key_cache_t *cache)
{
    for (int peer = 0; peer < PEERS; peer++) {
        oriel_ucp_key_release_flushed(cache, &put_keys[peer], ++last_number);
    }
    for (int i = 0; i < PEERS * SERIALS; i++) {
        models[i / SERIALS][i % SERIALS].has_unflushed_put = false;
    }
}

static size_t keys_held(void)
{
    size_t count = 0;
    for (int i = 0; i < PEERS * SERIALS; i++) {
        count += models[i / SERIALS][i % SERIALS].holds > 0;
    }
    return count;
}

/* NULL if there is no room. */
static oriel_ucp_key_t *hold(oriel_ucp_key_cache_t *cache, uint64_t peer, uint64_t serial)
{
    model_t *model = &models[peer][serial];
    oriel_ucp_key_t *key = oriel_ucp_key_find(cache, models[peer], serial);
    CHECK((key != NULL) == model->exists);
    if (key == NULL) {
        if (!oriel_ucp_key_cache_has_room(cache)) {
            flush(cache);
        }
        if (!oriel_ucp_key_cache_has_room(cache)) {
            CHECK(keys_held() == cache->capacity);
            return NULL;
        }
        key = oriel_ucp_key_add(cache, models[peer], serial, model);
        model->exists = true;
        CHECK(++existing <= cache->capacity);
    }
    CHECK(key->unpacked == model);
    model->holds++;
    return key;
}

static void release(oriel_ucp_key_cache_t *cache, oriel_ucp_key_t *key)
{
    if (key != NULL) {
        ((model_t *) key->unpacked)->holds--;
        oriel_ucp_key_release(cache, key);
    }
}

static void random_use(size_t capacity)
{
    oriel_ucp_key_cache_t cache;
    oriel_ucp_key_t *held[MOST_HELD] = {0};
    uint64_t seed = capacity;
    CHECK(oriel_ucp_key_cache_init(&cache, capacity, destroy));
    for (int step = 0; step < STEPS; step++) {
        oriel_ucp_key_t **slot = &held[random_below(&seed, MOST_HELD)];
        uint64_t peer = random_below(&seed, PEERS);
        release(&cache, *slot);
        *slot = hold(&cache, peer, random_below(&seed, SERIALS));
        if (*slot != NULL && random_below(&seed, 2) == 0) {
            oriel_ucp_key_hold_for_put(*slot, &put_keys[peer], ++last_number);
            ((model_t *) (*slot)->unpacked)->has_unflushed_put = true;
        }
    }
    for (int i = 0; i < MOST_HELD; i++) {
        release(&cache, held[i]);
    }
    flush(&cache);
    oriel_ucp_key_cache_destroy(&cache);
    CHECK(existing == 0);
}

static void order_of_eviction(void)
{
    oriel_ucp_key_cache_t cache;
    CHECK(oriel_ucp_key_cache_init(&cache, 2, destroy));
    const uint64_t serials[] = {0, 1, 0, 2};
    for (int i = 0; i < 4; i++) {
        release(&cache, hold(&cache, 0, serials[i]));
    }
    CHECK(models[0][0].exists && !models[0][1].exists);
    oriel_ucp_key_cache_destroy(&cache);
}

static void put_during_flush(void)
{
    oriel_ucp_key_cache_t cache;
    CHECK(oriel_ucp_key_cache_init(&cache, 1, destroy));
    oriel_ucp_key_t *key = hold(&cache, 0, 0);
    oriel_ucp_key_hold_for_put(key, &put_keys[0], 1);
    oriel_ucp_key_hold_for_put(key, &put_keys[0], 3);
    release(&cache, key);
    oriel_ucp_key_release_flushed(&cache, &put_keys[0], 2);
    oriel_ucp_key_release_flushed(&cache, &put_keys[1], 4);
    CHECK(!oriel_ucp_key_cache_has_room(&cache));
    oriel_ucp_key_release_flushed(&cache, &put_keys[0], 5);
    CHECK(oriel_ucp_key_cache_has_room(&cache) && put_keys[0] == NULL);
    oriel_ucp_key_cache_destroy(&cache);
}

int main(void)
{
    const size_t capacities[] = {1, 5, 16, 64};
    for (int i = 0; i < 4; i++) {
        random_use(capacities[i]);
    }
    order_of_eviction();
    put_during_flush();
    return 0;
}
