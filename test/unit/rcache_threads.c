/* Threads share a cache on a small device. Each owns every fourth run of pages and releases them
 * now and then, while the others' wide requests cover those too. */
#include "test/rcache/device.h"

enum { THREADS = 4, RUN = 4, RUNS = 64, STEPS = 200000 / SLOWDOWN };

static oriel_cache_t cache;
static device_t device;
static _Atomic uint64_t latest_serial;

static void note_serial(handle_t *handle)
{
    latest_serial = handle->serial;
}

static void *work(void *argument)
{
    size_t self = (size_t) argument;
    uint64_t random = self, newest_stale[RUNS] = {0};
    for (int step = 0; step < STEPS; step++) {
        size_t run = random_below(&random, RUNS / THREADS) * THREADS + self;
        oriel_cache_request_t request = pages_request(run * RUN, RUN, random_below(&random, 4));
        if (step % 8 == 0) {
            newest_stale[run] = latest_serial;
            oriel_cache_invalidate(&device.registrant.client, request.pages);
        } else if (step % 61 == 0) {
            oriel_cache_evict(&cache);
        }
        request.preferred = oriel_span_align(request.pages, 2 * RUN * PAGE);
        /* The device has room for one each, so no request may fail. */
        oriel_cache_entry_t *entry = hold(&device, request);
        CHECK(handle_of(entry)->serial > newest_stale[run]);
        let_go(entry);
    }
    return NULL;
}

static void run_with_room_for(size_t count)
{
    oriel_cache_init(&cache, (oriel_cache_amount_t){.count = 20, .bytes = SIZE_MAX});
    device_init(&device, &cache);
    device.limit.count = count;
    device.after_pin = note_serial;
    latest_serial = 0;
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        CHECK(pthread_create(&threads[i], NULL, work, (void *) i) == 0);
    }
    for (size_t i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
    }
    oriel_cache_leave(&device.registrant.client);
    CHECK(device.pinned.count == 0 && oriel_cache_counter(&cache, ORIEL_CACHE_HITS) > 0);
    oriel_cache_destroy(&cache);
}

int main(void)
{
    run_with_room_for(THREADS);
    run_with_room_for(SIZE_MAX);
    return 0;
}
