/* The cache's rules one by one: order of eviction, merging, widening, limits and growth. */
#include "test/rcache/device.h"

enum { READ = 1, WRITE = 2 };

static oriel_cache_t cache;
static device_t device;

/* Returns the serial number of the registration that served. */
static uint64_t use(size_t first, size_t count, uint32_t access)
{
    oriel_cache_entry_t *entry = hold(&device, pages_request(first, count, access));
    uint64_t serial = handle_of(entry)->serial;
    let_go(entry);
    return serial;
}

static void invalidate_page(size_t page)
{
    oriel_cache_invalidate(&device.registrant.client, pages_request(page, 1, 0).pages);
}

static void failure_evicts_the_oldest(void)
{
    device.limit.count = 3;
    uint64_t a = use(0, 1, READ), b = use(2, 1, READ), c = use(4, 1, READ);
    CHECK(use(0, 1, READ) == a);
    use(6, 1, READ);
    CHECK(use(0, 1, READ) == a && use(4, 1, READ) == c && use(2, 1, READ) != b);
    CHECK(oriel_cache_counter(&cache, ORIEL_CACHE_EVICTIONS) == 2);
}

static void limits_bound_the_unused(void)
{
    cache.idle_limit = (oriel_cache_amount_t){.count = 4, .bytes = 10 * PAGE};
    for (size_t i = 0; i < 9; i++) {
        use(i, 1, READ);
    }
    CHECK(device.pinned.count == 4);
    use(100, 11, READ);
    CHECK(device.pinned.count == 4 && device.pinned.bytes == 4 * PAGE);
    use(100, 9, READ);
    CHECK(device.pinned.count == 2 && device.pinned.bytes == 10 * PAGE);
}

static void overlaps_merge_and_access_widens(void)
{
    use(0, 2, READ);
    use(3, 2, READ);
    uint64_t merged = use(1, 3, WRITE);
    CHECK(device.pinned.count == 1 && use(0, 5, READ | WRITE) == merged);

    oriel_cache_entry_t *held = hold(&device, pages_request(10, 1, READ));
    uint64_t widened = use(10, 1, WRITE);
    CHECK(device.pinned.count == 3 && use(10, 1, READ) == widened);
    let_go(held);
    CHECK(device.pinned.count == 2);
}

static void widening_falls_back(void)
{
    uint64_t bystander = use(50, 1, READ);
    use(0, 4, READ);
    device.limit.bytes = 5 * PAGE;
    use(3, 4, READ);
    CHECK(device.pinned.bytes == 5 * PAGE && use(50, 1, READ) == bystander);

    device.refused_access = READ;
    use(3, 4, WRITE);
    CHECK(use(50, 1, READ) == bystander);
}

static void held_entry_outlives_invalidation(void)
{
    oriel_cache_entry_t *held = hold(&device, pages_request(0, 4, READ));
    use(8, 1, READ);
    invalidate_page(3);
    invalidate_page(8);
    CHECK(device.pinned.count == 2); /* invalidation itself must not call the device */
    CHECK(oriel_cache_evict(&cache) && !oriel_cache_evict(&cache));
    CHECK(use(0, 1, READ) != handle_of(held)->serial);
    let_go(held);
    CHECK(device.pinned.bytes == PAGE);
}

static void release_a_merged_page(handle_t *handle)
{
    (void) handle;
    invalidate_page(0);
}

static void release_during_registration_counts(void)
{
    use(0, 2, READ);
    device.after_pin = release_a_merged_page;
    use(1, 2, READ);
    CHECK(device.pinned.count == 0);
}

static void clients_share_room_but_no_handles(void)
{
    device_t other;
    device_init(&other, &cache);
    cache.idle_limit.count = 1;
    use(0, 1, READ);
    let_go(hold(&other, pages_request(0, 1, READ)));
    CHECK(other.pinned.count == 1 && device.pinned.count == 0);
    oriel_cache_leave(&device.registrant.client);
    CHECK(other.pinned.count == 1);
    oriel_cache_leave(&other.registrant.client);
}

static void a_million_uses(void)
{
    enum { USES = 1000000 / SLOWDOWN };
    oriel_cache_entry_t *entry = NULL;
    for (size_t i = 0; i < USES; i++) {
        entry = hold(&device, pages_request(0, 1, READ));
    }
    invalidate_page(0);
    for (size_t i = 0; i < USES; i++) {
        CHECK(device.pins == 1 && device.pinned.count == 1);
        let_go(entry);
    }
    CHECK(device.pinned.count == 0);
}

enum { REGIONS = 100000 / SLOWDOWN };

/* Each region shares a page with either neighbour. The strides give ascending, descending and
 * scattered order. */
static void held_neighbours_stay_linear(void)
{
    static oriel_cache_entry_t *held[REGIONS];
    const size_t strides[] = {1, REGIONS - 1, 7919};
    for (size_t order = 0; order < sizeof strides / sizeof *strides; order++) {
        device.bytes_ever_pinned = 0;
        for (size_t i = 0; i < REGIONS; i++) {
            held[i] = hold(&device, pages_request(i * strides[order] % REGIONS, 2, READ));
        }
        CHECK(device.bytes_ever_pinned == REGIONS * 2 * PAGE);
        CHECK(device.registrant.client.tree.root->height <= 24);
        for (size_t i = 0; i < REGIONS; i++) {
            let_go(held[i]);
        }
        oriel_cache_leave(&device.registrant.client);
    }
}

static void sliding_buffer_stays_linear(void)
{
    for (size_t i = 0; i < REGIONS; i++) {
        use(i, 2, READ);
    }
    CHECK(device.bytes_ever_pinned <= REGIONS * (2 * PAGE + ORIEL_CACHE_MERGE_SLACK));
    CHECK(device.pinned.bytes < REGIONS * PAGE * 11 / 10);
}

int main(void)
{
    void (*cases[])(void) = {
        failure_evicts_the_oldest,         limits_bound_the_unused,
        overlaps_merge_and_access_widens,  widening_falls_back,
        held_entry_outlives_invalidation,  release_during_registration_counts,
        clients_share_room_but_no_handles, a_million_uses,
        held_neighbours_stay_linear,       sliding_buffer_stays_linear,
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        oriel_cache_init(&cache, NO_LIMIT);
        device_init(&device, &cache);
        cases[i]();
        oriel_cache_leave(&device.registrant.client);
        CHECK(device.pinned.count == 0 && oriel_cache_counter(&cache, ORIEL_CACHE_BYTES) == 0);
        oriel_cache_destroy(&cache);
    }
    return 0;
}
