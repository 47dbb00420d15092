#include "test/rcache/device.h"

static int pin(oriel_cache_client_t *client, oriel_span_t pages, uint32_t access, void *payload)
{
    device_t *device = (device_t *) client;
    size_t size = oriel_span_size(pages);
    if (device->pinned.count >= device->limit.count
        || device->pinned.bytes + size > device->limit.bytes || (access & device->refused_access)) {
        return DEVICE_REFUSES;
    }
    device->pinned.count++;
    device->pinned.bytes += size;
    device->bytes_ever_pinned += size;
    handle_t *handle = payload;
    CHECK(handle->serial == 0);
    *handle = (handle_t){.span = pages, .access = access, .serial = ++device->pins};
    if (device->after_pin != NULL) {
        device->after_pin(handle);
    }
    return 0;
}

static void unpin(oriel_cache_client_t *client, void *payload)
{
    device_t *device = (device_t *) client;
    handle_t *handle = payload;
    CHECK(handle->serial != 0 && handle->holders == 0);
    if (device->before_unpin != NULL) {
        device->before_unpin(handle);
    }
    device->pinned.count--;
    device->pinned.bytes -= oriel_span_size(handle->span);
    handle->serial = 0;
}

void device_init(device_t *device, oriel_cache_t *cache)
{
    *device = (device_t){
        .registrant.client = {.cache = cache,
                              .payload_size = sizeof(handle_t),
                              .pin = pin,
                              .unpin = unpin},
        .limit = NO_LIMIT,
    };
}

handle_t *handle_of(oriel_cache_entry_t *entry)
{
    CHECK(entry != NULL);
    return (handle_t *) entry->payload;
}

oriel_cache_entry_t *hold(device_t *device, oriel_cache_request_t request)
{
    oriel_cache_client_t *client = &device->registrant.client;
    oriel_cache_entry_t *entry = request.reuse != ORIEL_REUSE_NEVER
                                     ? oriel_cache_find(client, request.pages, request.access)
                                     : NULL;
    int error = entry != NULL ? 0 : oriel_cache_add(client, &request, &entry);
    if (error != 0) {
        CHECK(error == DEVICE_REFUSES);
        return NULL;
    }
    handle_t *handle = handle_of(entry);
    CHECK(oriel_span_covers(handle->span, request.pages) && !(request.access & ~handle->access));
    handle->holders++;
    return entry;
}

void let_go(oriel_cache_entry_t *entry)
{
    handle_of(entry)->holders--;
    oriel_cache_release(entry);
}

oriel_cache_request_t pages_request(size_t first, size_t count, uint32_t access)
{
    oriel_span_t pages = {first * PAGE, (first + count) * PAGE};
    return (oriel_cache_request_t){pages, pages, access, ORIEL_REUSE_UNTIL_RELEASED};
}
