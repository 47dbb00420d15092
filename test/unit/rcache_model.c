/* Seeded random calls against a naive model: a flat list of what the device has registered. */
#include "test/rcache/device.h"

#include <stdio.h>

enum { SEEDS = 40, STEPS = 20000 / SLOWDOWN, PAGES = 200, SLOTS = 24, MOST_PINNED = 4096 };

typedef struct {
    handle_t *handle;
    oriel_reuse_t reuse;
    bool is_stale; /* one of its pages was released since it was made */
} record_t;

static oriel_cache_t cache;
static device_t device;
static record_t records[MOST_PINNED];
static size_t record_count;
static oriel_reuse_t current_reuse;
static uint64_t hits, misses;

static record_t *record_of(const handle_t *handle)
{
    record_t *record = records;
    for (; record->handle != handle; record++) {
        CHECK(record + 1 < records + record_count);
    }
    return record;
}

static void add_record(handle_t *handle)
{
    CHECK(record_count < MOST_PINNED);
    records[record_count++] = (record_t){.handle = handle, .reuse = current_reuse};
}

static void drop_record(handle_t *handle)
{
    record_t *record = record_of(handle);
    *record = records[--record_count];
}

static bool may_serve(const record_t *record, const oriel_cache_request_t *request)
{
    const handle_t *handle = record->handle;
    return !record->is_stale && record->reuse != ORIEL_REUSE_NEVER
           && request->reuse != ORIEL_REUSE_NEVER && !(request->access & ~handle->access)
           && oriel_span_covers(handle->span, request->pages)
           && (record->reuse == ORIEL_REUSE_UNTIL_RELEASED
               || oriel_span_covers(request->pages, handle->span));
}

/* One in use may have been superseded, so only an unused one is sure to be found. */
static bool must_hit(const oriel_cache_request_t *request)
{
    for (size_t i = 0; i < record_count; i++) {
        if (records[i].handle->holders == 0 && may_serve(&records[i], request)) {
            return true;
        }
    }
    return false;
}

static oriel_cache_amount_t unused(void)
{
    oriel_cache_amount_t amount = {0};
    for (size_t i = 0; i < record_count; i++) {
        if (records[i].handle->holders == 0) {
            CHECK(!records[i].is_stale && records[i].reuse == ORIEL_REUSE_UNTIL_RELEASED);
            amount.count++;
            amount.bytes += oriel_span_size(records[i].handle->span);
        }
    }
    return amount;
}

static oriel_cache_entry_t *acquire(uint64_t *random)
{
    size_t first = random_below(random, PAGES);
    size_t count = 1 + random_below(random, random_below(random, 8) == 0 ? 60 : 4);
    oriel_cache_request_t request = pages_request(first, count, random_below(random, 8));
    uint64_t kind = random_below(random, 10);
    if (kind < 2) {
        request.reuse = kind == 0 ? ORIEL_REUSE_NEVER : ORIEL_REUSE_WHILE_HELD;
    } else if (kind == 2) {
        request.preferred = oriel_span_align(request.pages, 16 * PAGE);
    }

    current_reuse = request.reuse;
    bool expects_hit = must_hit(&request);
    uint64_t pins = device.pins;
    oriel_cache_entry_t *entry = hold(&device, request);
    if (entry != NULL && device.pins == pins) {
        CHECK(may_serve(record_of(handle_of(entry)), &request));
        hits++;
        return entry;
    }
    CHECK(!expects_hit);
    misses++;
    if (entry == NULL) {
        CHECK(unused().count == 0);
        CHECK(device.pinned.count == device.limit.count
              || device.pinned.bytes + count * PAGE > device.limit.bytes);
    }
    return entry;
}

static void release_pages(uint64_t *random)
{
    size_t first = random_below(random, PAGES);
    oriel_span_t span = pages_request(first, 1 + random_below(random, 6), 0).pages;
    oriel_cache_invalidate(&device.registrant.client, span);
    for (size_t i = 0; i < record_count; i++) {
        oriel_span_t pinned = records[i].handle->span;
        records[i].is_stale |= pinned.start < span.end && span.start < pinned.end;
    }
}

/* Returns the height. */
static int check_tree(const oriel_interval_t *node, uintptr_t *start, uintptr_t *reach)
{
    if (node == NULL) {
        return 0;
    }
    uintptr_t highest = node->span.end;
    int left = check_tree(node->left, start, &highest);
    CHECK(*start <= node->span.start);
    *start = node->span.start;
    int right = check_tree(node->right, start, &highest);
    CHECK(node->reach == highest && left - right <= 1 && right - left <= 1);
    CHECK(node->height == 1 + (left > right ? left : right));
    *reach = highest > *reach ? highest : *reach;
    return node->height;
}

static void check_state(void)
{
    uintptr_t start = 0, reach = 0;
    check_tree(device.registrant.client.tree.root, &start, &reach);
    oriel_cache_amount_t idle = unused();
    CHECK(idle.count <= cache.idle_limit.count && idle.bytes <= cache.idle_limit.bytes);
    CHECK(oriel_cache_counter(&cache, ORIEL_CACHE_BYTES) == device.pinned.bytes);
    CHECK(oriel_cache_counter(&cache, ORIEL_CACHE_HITS) == hits);
    CHECK(oriel_cache_counter(&cache, ORIEL_CACHE_MISSES) == misses);
}

static void run(uint64_t seed)
{
    oriel_cache_init(
        &cache, (oriel_cache_amount_t){seed & 1 ? 6 : SIZE_MAX, seed & 2 ? 50 * PAGE : SIZE_MAX});
    device_init(&device, &cache);
    device.limit = (oriel_cache_amount_t){seed & 4 ? 10 : MOST_PINNED, seed & 8 ? 120 * PAGE : GIB};
    device.after_pin = add_record;
    device.before_unpin = drop_record;
    hits = misses = 0;

    oriel_cache_entry_t *held[SLOTS] = {0};
    for (int step = 0; step < STEPS; step++) {
        if (random_below(&seed, 16) == 0) {
            release_pages(&seed);
        }
        oriel_cache_entry_t **slot = &held[random_below(&seed, SLOTS)];
        if (*slot != NULL) {
            let_go(*slot);
            *slot = NULL;
        } else {
            *slot = acquire(&seed);
        }
        check_state();
    }
    for (int i = 0; i < SLOTS; i++) {
        if (held[i] != NULL) {
            let_go(held[i]);
        }
    }
    oriel_cache_leave(&device.registrant.client);
    CHECK(record_count == 0);
    oriel_cache_destroy(&cache);
}

int main(void)
{
    for (unsigned seed = 0; seed < SEEDS; seed++) {
        fprintf(stderr, "seed %u\n", seed);
        run(seed);
    }
    return 0;
}
