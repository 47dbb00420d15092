/* The registry: chunks of the heaps, their holes, memory that nobody watches, and the reader thread
 * of userfaultfd. Each case has a process to itself. */
#include "test/rcache/device.h"

#include "opal/mca/common/oriel/alloc/heap.h"
#include "opal/mca/common/oriel/system.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

enum { CHUNK = 2 << 20 };

static device_t device;

static void join(const oriel_monitor_t *monitor)
{
    const oriel_monitor_t *monitors[] = {monitor, &oriel_monitor_none};
    oriel_registry_settings_t settings = {monitors, NO_LIMIT, CHUNK + 1};
    device_init(&device, NULL);
    CHECK(oriel_registry_join(&device.registrant, "device", &settings));
}

static oriel_cache_entry_t *acquire(const void *address, size_t size)
{
    oriel_cache_entry_t *entry;
    CHECK(oriel_registry_acquire(&device.registrant, address, size, 1, ORIEL_SHARE_ALWAYS, &entry)
          == 0);
    oriel_span_t bytes = {(uintptr_t) address, (uintptr_t) address + size};
    CHECK(oriel_span_covers(handle_of(entry)->span, bytes));
    return entry;
}

static uint64_t use(const void *address, size_t size)
{
    oriel_cache_entry_t *entry = acquire(address, size);
    uint64_t serial = handle_of(entry)->serial;
    oriel_registry_release(entry);
    return serial;
}

static void check_within_a_segment(handle_t *handle)
{
    CHECK(oriel_segment_ref((void *) handle->span.start, oriel_span_size(handle->span)) != 0);
}

static void pool_is_registered_by_the_chunk(void)
{
    join(&oriel_monitor_none);
    device.after_pin = check_within_a_segment;
    for (size_t total = 0; total < 12 * MIB; total += KIB) {
        use(oriel_heap_alloc(&oriel_pool, KIB, 0), KIB);
    }
    /* Three segments, each with a clipped chunk at either end. */
    CHECK(device.pins <= 12 * MIB / CHUNK + 3 && device.pinned.bytes == 12 * MIB);
}

static void refused_chunk_yields_pages(void)
{
    join(&oriel_monitor_none);
    device.limit.bytes = oriel_page_size();
    char *block = oriel_heap_alloc(&oriel_pool, 4 * MIB, 0);
    uint64_t serial = use(block + 2 * MIB, 8);
    CHECK(use(block + 2 * MIB, 8) == serial);
}

static void holes_invalidate(oriel_heap_t *heap)
{
    oriel_heap_set_retention(heap, 0);
    char *block = oriel_heap_alloc(heap, MIB, 0);
    uint64_t serial = use(block, MIB);
    CHECK(use(block, MIB) == serial);
    oriel_heap_free(heap, block);
    CHECK(oriel_heap_alloc(heap, MIB, 0) == block && use(block, MIB) != serial);

    oriel_cache_entry_t *held = acquire(block, MIB);
    memset(block, 1, MIB);
    oriel_heap_clear(heap, block, MIB - 1);
    CHECK(block[0] == 0 && block[MIB / 2] == 0 && block[MIB - 2] == 0 && block[MIB - 1] == 1);
    CHECK(oriel_overcommit_is_strict() || use(block, MIB) != handle_of(held)->serial);
    oriel_registry_release(held);

    serial = use(block, MIB);
    memset(block, 1, KIB);
    oriel_heap_clear(heap, block, KIB);
    CHECK(block[KIB - 1] == 0 && use(block, MIB) == serial);
}

static void holes_of_both_heaps_invalidate(void)
{
    join(&oriel_monitor_none);
    holes_invalidate(&oriel_pool);
    holes_invalidate(&oriel_control_arena);
}

static void unwatched_memory_is_shared_only_while_held(void)
{
    join(&oriel_monitor_none);
    size_t page = oriel_page_size();
    char *memory = shared_with_children(2 * page);
    oriel_cache_entry_t *held = acquire(memory, 2 * page);
    uint64_t serial = handle_of(held)->serial;
    CHECK(use(memory + 8, page) == serial && use(memory, page) != serial);
    oriel_registry_release(held);
    CHECK(device.pinned.count == 0);
}

static void wrapping_ranges_are_refused(void)
{
    join(&oriel_monitor_none);
    oriel_cache_entry_t *entry;
    const oriel_span_t bad[] = {{PAGE, 0}, {PAGE, PAGE - 1}, {UINTPTR_MAX - 8, UINTPTR_MAX}};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        CHECK(oriel_registry_acquire(&device.registrant, (void *) bad[i].start,
                                     oriel_span_size(bad[i]), 1, ORIEL_SHARE_ALWAYS, &entry)
              == ORIEL_REGISTRY_BAD_REQUEST);
    }
}

/* The threads keep getting each other's addresses. */
static void *map_use_unmap(void *unused)
{
    for (int round = 0; round < 4000 / SLOWDOWN; round++) {
        char *memory = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        use(memory, PAGE);
        CHECK(munmap(memory, PAGE) == 0);
    }
    return unused;
}

static void userfaultfd_never_lags(void)
{
    join(&oriel_monitor_userfaultfd);
    if (oriel_registry_monitor() != &oriel_monitor_userfaultfd) {
        puts("userfaultfd is unavailable, so this ran without a monitor");
    }
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) {
        CHECK(pthread_create(&threads[i], NULL, map_use_unmap, NULL) == 0);
    }
    for (int i = 0; i < 3; i++) {
        pthread_join(threads[i], NULL);
    }
    CHECK(oriel_registry_counter(ORIEL_CACHE_HITS) == 0);
    oriel_registry_leave(&device.registrant);
    CHECK(device.pinned.count == 0);
}

int main(void)
{
    void (*cases[])(void) = {
        pool_is_registered_by_the_chunk, refused_chunk_yields_pages,
        holes_of_both_heaps_invalidate,  unwatched_memory_is_shared_only_while_held,
        wrapping_ranges_are_refused,     userfaultfd_never_lags,
    };
    setbuf(stdout, NULL);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        finish_child(start_child(cases[i]));
    }
    return 0;
}
