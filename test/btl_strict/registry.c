#include "test/btl_strict/registry.h"

#include "opal/mca/common/oriel/system.h"
#include "opal/mca/rcache/base/base.h"
#include "test/btl_strict/fatal.h"
#include "test/gpu/cuda_calls.h"

#include <dlfcn.h>
#include <sys/mman.h>

enum {
    REMOTE_RIGHTS = MCA_BTL_REG_FLAG_REMOTE_READ | MCA_BTL_REG_FLAG_REMOTE_WRITE
                    | MCA_BTL_REG_FLAG_REMOTE_ATOMIC
};

/* Callers get a different pointer to the same handle if they ask for remote rights, which tells
 * strict_deregister what kind of user leaves. */
typedef struct registration registration_t;
typedef struct {
    strict_handle_t handle;
    registration_t *registration;
    unsigned users;
} view_t;

struct registration {
    mca_rcache_base_registration_t super;
    view_t local;
    view_t remote;
};

/* The strict_register call that this thread is in. The rights that the cache passes down may be
 * wider than that caller's. */
static _Thread_local struct {
    bool active;
    bool remote;
    registration_t *created;
} request;

static mca_rcache_base_module_t *cache;

/* Guards what follows, the views' counts and the device's slots. Never held around the cache. */
static oriel_spin_lock_t lock;
static uint64_t last_key;
static size_t slots_used;
static size_t first_free = STRICT_SLOTS; /* free slots are linked by their `base` */
static size_t registered_bytes;
static size_t in_use;  /* registrations that have a user */
static size_t exposed; /* registrations that have a user with remote rights */

static strict_slot_t *slot_of(const registration_t *registration)
{
    return &strict_self.device->slots[registration->local.handle.slot];
}

static view_t *requested_view(registration_t *registration)
{
    return request.remote ? &registration->remote : &registration->local;
}

static void add_user(view_t *view)
{
    exposed += view->users++ == 0 && view == &view->registration->remote;
    in_use += slot_of(view->registration)->users++ == 0;
}

static void remove_user(view_t *view)
{
    exposed -= --view->users == 0 && view == &view->registration->remote;
    in_use -= --slot_of(view->registration)->users == 0;
}

static bool has_spare_room(size_t live)
{
    if (strict_settings.spare_registrations < 0) {
        return true;
    }
    size_t limit = (size_t) strict_settings.spare_registrations;
    size_t spare = live - exposed;
    /* Exposed memory always fits, but only once the cache has given back what it holds too much. */
    return request.remote ? spare <= limit || live == in_use : spare < limit;
}

static bool has_room(size_t size)
{
    size_t live = strict_counters.registrations_live;
    size_t max_count = strict_settings.max_registrations;
    size_t max_bytes = strict_settings.max_registered_bytes;
    return live < STRICT_SLOTS && (max_count == 0 || live < max_count)
           && (max_bytes == 0 || size <= max_bytes - registered_bytes) && has_spare_room(live);
}

static void occupy_slot(registration_t *registration, uintptr_t base, size_t size,
                        uint64_t bus_shift)
{
    strict_device_t *device = strict_self.device;
    strict_handle_t handle = {.key = ++last_key, .slot = first_free};
    if (first_free == STRICT_SLOTS) {
        handle.slot = slots_used++;
    } else {
        first_free = device->slots[first_free].base;
    }
    registration->local = (view_t){.handle = handle, .registration = registration};
    registration->remote = registration->local;

    strict_slot_t *slot = slot_of(registration);
    slot->base = base;
    slot->size = size;
    slot->rights = (uint32_t) registration->super.access_flags;
    slot->bus_shift = bus_shift;
    slot->registered_at = strict_pages_watch(&device->pages, base + bus_shift, size);
    slot->users = 0;
    slot->key = handle.key;
    registered_bytes += size;
    strict_counters.registrations_live++;
}

static bool is_mapped(void *base, size_t size)
{
    size_t skew = (uintptr_t) base % STRICT_PAGE;
    return size > 0 && msync((char *) base - skew, size + skew, MS_ASYNC) == 0;
}

/* Asking faults a page in, and tests register gigabytes that they never touch. */
static bool page_allows(uintptr_t number, bool writes)
{
    void *page = (void *) (number * STRICT_PAGE);
    unsigned char is_resident = 0;
    return mincore(page, 1, &is_resident) == 0
           && (!(is_resident & 1) || oriel_pages_allow(page, 1, writes));
}

static bool allows(void *base, size_t size, int32_t access)
{
    enum {
        WRITES = MCA_BTL_REG_FLAG_LOCAL_WRITE | MCA_BTL_REG_FLAG_REMOTE_WRITE
                 | MCA_BTL_REG_FLAG_REMOTE_ATOMIC
    };
    uintptr_t first = (uintptr_t) base / STRICT_PAGE,
              last = ((uintptr_t) base + size - 1) / STRICT_PAGE;
    return page_allows(first, access & WRITES)
           && (last == first || page_allows(last, access & WRITES));
}

static uint64_t bus_shift_of(uintptr_t address)
{
    standin_bus_address_t *translate = NULL;
    *(void **) &translate = dlsym(RTLD_DEFAULT, "standin_bus_address");
    uintptr_t on_bus = translate ? (uintptr_t) translate(address) : 0;
    if (on_bus && !strict_settings.gpu) {
        strict_fatal("btl_register_mem of GPU memory, for which this BTL declares no support");
    }
    return on_bus ? on_bus - address : 0;
}

static int device_register(void *context, void *base, size_t size,
                           mca_rcache_base_registration_t *entry)
{
    (void) context;
    registration_t *registration = (registration_t *) entry;
    uint64_t bus_shift = bus_shift_of((uintptr_t) base);
    int status = is_mapped(base, size) ? OPAL_SUCCESS : OPAL_ERR_BAD_PARAM;
    if (status == OPAL_SUCCESS && !allows((char *) base + bus_shift, size, entry->access_flags)) {
        status = OPAL_ERR_OUT_OF_RESOURCE;
    }
    oriel_spin_lock(&lock);
    strict_counters.registrations++;
    if (status == OPAL_SUCCESS && !has_room(size)) {
        status = OPAL_ERR_OUT_OF_RESOURCE;
    }
    if (status == OPAL_SUCCESS) {
        occupy_slot(registration, (uintptr_t) base, size, bus_shift);
        /* At once, or other threads would count it as something that the cache could evict. */
        if (request.active) {
            add_user(requested_view(registration));
            request.created = registration;
        }
    }
    oriel_spin_unlock(&lock);
    return status;
}

static int device_deregister(void *context, mca_rcache_base_registration_t *entry)
{
    (void) context;
    registration_t *registration = (registration_t *) entry;
    oriel_spin_lock(&lock);
    strict_slot_t *slot = slot_of(registration);
    if (slot->key != registration->local.handle.key) {
        strict_fatal("the cache deregistered the same registration twice");
    }
    if (request.created == registration) {
        request.created = NULL;
    }
    exposed -= registration->remote.users > 0;
    in_use -= slot->users > 0;
    registration->local.users = registration->remote.users = 0;
    registered_bytes -= slot->size;
    strict_counters.registrations_live--;
    slot->key = 0;
    slot->base = first_free;
    first_free = registration->local.handle.slot;
    oriel_spin_unlock(&lock);
    return OPAL_SUCCESS;
}

strict_handle_t *strict_register(mca_btl_base_module_t *module, strict_endpoint_t *endpoint,
                                 void *base, size_t size, uint32_t flags)
{
    (void) module;
    (void) endpoint;
    mca_rcache_base_registration_t *entry;
    request.active = true;
    request.remote = flags & REMOTE_RIGHTS;
    request.created = NULL;
    int status =
        cache->rcache_register(cache, base, size, 0, flags & MCA_BTL_REG_FLAG_ACCESS_ANY, &entry);
    request.active = false;

    view_t *view = status == OPAL_SUCCESS ? requested_view((registration_t *) entry) : NULL;
    view_t *counted = request.created ? requested_view(request.created) : NULL;
    if (view != counted) {
        oriel_spin_lock(&lock);
        if (counted) {
            remove_user(counted);
        }
        if (view) {
            add_user(view);
        }
        oriel_spin_unlock(&lock);
    }
    return view ? &view->handle : NULL;
}

int strict_deregister(mca_btl_base_module_t *module, strict_handle_t *handle)
{
    (void) module;
    view_t *view = (view_t *) handle;
    oriel_spin_lock(&lock);
    if (view->users == 0) {
        strict_fatal("btl_deregister_mem of a handle that is not registered");
    }
    remove_user(view);
    oriel_spin_unlock(&lock);
    cache->rcache_deregister(cache, &view->registration->super);
    return OPAL_SUCCESS;
}

void strict_registry_start(void)
{
    /* A random start, so that one rank's keys mean nothing to another's device. */
    last_key = strict_self.device->cookie >> 1;
    mca_rcache_base_resources_t resources = {
        .cache_name = "strict",
        .sizeof_reg = sizeof(registration_t),
        .register_mem = device_register,
        .deregister_mem = device_deregister,
    };
    cache = mca_rcache_base_module_create("grdma", NULL, &resources);
    if (!cache) {
        strict_fatal("cannot create the registration cache named grdma");
    }
}

void strict_registry_stop(void)
{
    mca_rcache_base_module_destroy(cache);
}
