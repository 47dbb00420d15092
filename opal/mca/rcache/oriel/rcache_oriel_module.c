/* The host's rcache interface over the registry. An entry's payload is the BTL's registration. */
#include "opal/mca/rcache/oriel/rcache_oriel.h"

#include "opal/constants.h"
#include "opal/util/output.h"
#include "opal/util/proc.h"

#include "opal/mca/common/oriel/accelerator/gpu.h"
#include "opal/mca/common/oriel/compat/series.h"
#include "opal/mca/common/oriel/system.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

_Static_assert((int) ORIEL_CACHE_NO_MEMORY == (int) OPAL_ERR_OUT_OF_RESOURCE
                   && (int) ORIEL_CACHE_UNSUPPORTED == (int) OPAL_ERR_NOT_SUPPORTED
                   && (int) ORIEL_REGISTRY_BAD_REQUEST == (int) OPAL_ERR_BAD_PARAM,
               "errors pass through unchanged");

enum {
    /* A request's flags ride above its access bits, so that one for strong ordering, say, is never
     * served by a registration without. */
    FLAGS_SHIFT = 16,
    ACCESS_MASK = (1 << FLAGS_SHIFT) - 1,
};

typedef struct {
    mca_rcache_base_module_t super;
    oriel_registrant_t registrant;
    mca_rcache_base_resources_t resources;
    bool print_stats;
    char cache_name[];
} module_t;

static oriel_registrant_t *registrant_of(mca_rcache_base_module_t *module)
{
    return &((module_t *) module)->registrant;
}

static module_t *module_of(oriel_cache_client_t *client)
{
    return ORIEL_LIST_OWNER(client, module_t, registrant.client);
}

static mca_rcache_base_registration_t *registration_of(oriel_cache_entry_t *entry)
{
    return entry != NULL ? (mca_rcache_base_registration_t *) entry->payload : NULL;
}

static int pin(oriel_cache_client_t *client, oriel_span_t pages, uint32_t access, void *payload)
{
    module_t *module = module_of(client);
    mca_rcache_base_registration_t *registration = payload;
    OBJ_CONSTRUCT(registration, mca_rcache_base_registration_t);
    registration->rcache = &module->super;
    registration->base = (unsigned char *) pages.start;
    registration->bound = (unsigned char *) pages.end - 1;
    registration->ref_count = 1;
    registration->flags = access >> FLAGS_SHIFT;
    registration->access_flags = (int32_t) (access & ACCESS_MASK);
    int error = module->resources.register_mem(module->resources.reg_data, registration->base,
                                               oriel_span_size(pages), registration);
    if (error != OPAL_SUCCESS) {
        OBJ_DESTRUCT(registration);
    }
    return error;
}

/* A BTL reports its own failure to deregister, and nothing more can be done about it. */
static void unpin(oriel_cache_client_t *client, void *payload)
{
    module_t *module = module_of(client);
    mca_rcache_base_registration_t *registration = payload;
    module->resources.deregister_mem(module->resources.reg_data, registration);
    OBJ_DESTRUCT(registration);
}

/* Most BTLs report every refusal as a lack of resources. */
static bool is_hopeless(oriel_span_t pages, uint32_t access)
{
    bool writes = access
                  & (MCA_RCACHE_ACCESS_LOCAL_WRITE | MCA_RCACHE_ACCESS_REMOTE_WRITE
                     | MCA_RCACHE_ACCESS_REMOTE_ATOMIC);
    size_t size = oriel_span_size(pages);
    return !(access >> FLAGS_SHIFT & ORIEL_RCACHE_GPU_MEMORY)
           && (oriel_exceeds_locked_limit(size)
               || !oriel_pages_allow((void *) pages.start, size, writes));
}

/* A persistent registration ends when its owner says. */
static oriel_sharing_t sharing_for(uint32_t flags)
{
    if (flags & (MCA_RCACHE_FLAGS_CACHE_BYPASS | MCA_RCACHE_FLAGS_PERSIST)) {
        return ORIEL_SHARE_NEVER;
    }
    return flags & ORIEL_RCACHE_GPU_MEMORY ? ORIEL_SHARE_BY_IDENTITY : ORIEL_SHARE_ALWAYS;
}

static int module_register(mca_rcache_base_module_t *module, void *address, size_t size,
                           uint32_t flags, int32_t access,
                           mca_rcache_base_registration_t **registration)
{
    oriel_cache_entry_t *entry = NULL;
    int error = oriel_registry_acquire(registrant_of(module), address, size,
                                       flags << FLAGS_SHIFT | ((uint32_t) access & ACCESS_MASK),
                                       sharing_for(flags), &entry);
    *registration = registration_of(entry);
    return error;
}

static int module_deregister(mca_rcache_base_module_t *module,
                             mca_rcache_base_registration_t *registration)
{
    (void) module;
    oriel_registry_release(oriel_cache_entry_of(registration));
    return OPAL_SUCCESS;
}

/* As in the host's caches, finding nothing is no error. */
static int module_find(mca_rcache_base_module_t *module, void *address, size_t size,
                       mca_rcache_base_registration_t **registration)
{
    *registration = registration_of(oriel_registry_find(registrant_of(module), address, size));
    return OPAL_SUCCESS;
}

/* Any other result would end the process, and a registration in use may well lose pages that its
 * holders do not use. */
static int module_invalidate(mca_rcache_base_module_t *module, void *address, size_t size)
{
    oriel_registry_invalidate(registrant_of(module), address, size);
    return OPAL_SUCCESS;
}

static bool module_evict(mca_rcache_base_module_t *module)
{
    return oriel_registry_evict(registrant_of(module));
}

static void print_counters(const module_t *module)
{
    oriel_cache_t *cache = module->registrant.client.cache;
    opal_output(0,
                "%s rcache oriel: cache=%s monitor=%s hits=%" PRIu64 " misses=%" PRIu64
                " evictions=%" PRIu64 " invalidations=%" PRIu64 " bytes=%" PRIu64,
                OPAL_NAME_PRINT(OPAL_PROC_MY_NAME), module->cache_name,
                oriel_registry_monitor()->name, oriel_cache_counter(cache, ORIEL_CACHE_HITS),
                oriel_cache_counter(cache, ORIEL_CACHE_MISSES),
                oriel_cache_counter(cache, ORIEL_CACHE_EVICTIONS),
                oriel_cache_counter(cache, ORIEL_CACHE_INVALIDATIONS),
                oriel_cache_counter(cache, ORIEL_CACHE_BYTES));
}

static void module_finalize(mca_rcache_base_module_t *module)
{
    if (((module_t *) module)->print_stats) {
        print_counters((module_t *) module);
    }
    oriel_registry_leave(registrant_of(module));
    OBJ_DESTRUCT(&module->lock);
    free(module);
}

mca_rcache_base_module_t *oriel_rcache_module_create(const mca_rcache_base_resources_t *resources,
                                                     const oriel_registry_settings_t *settings,
                                                     bool print_stats)
{
    const char *name = resources->cache_name != NULL ? resources->cache_name : "";
    module_t *module = malloc(sizeof *module + strlen(name) + 1);
    if (module == NULL) {
        return NULL;
    }
    oriel_gpu_start(oriel_compat_accelerator());
    size_t least = sizeof(mca_rcache_base_registration_t);
    *module = (module_t){
        .super = {.rcache_component = &mca_rcache_oriel_component,
                  .rcache_register = module_register,
                  .rcache_deregister = module_deregister,
                  .rcache_find = module_find,
                  .rcache_invalidate_range = module_invalidate,
                  .rcache_finalize = module_finalize,
                  .rcache_evict = module_evict},
        .registrant.client = {.payload_size =
                                  resources->sizeof_reg > least ? resources->sizeof_reg : least,
                              .pin = pin,
                              .unpin = unpin,
                              .is_hopeless = is_hopeless},
        .resources = *resources,
        .print_stats = print_stats,
    };
    memcpy(module->cache_name, name, strlen(name) + 1);
    if (!oriel_registry_join(&module->registrant, name, settings)) {
        free(module);
        return NULL;
    }
    OBJ_CONSTRUCT(&module->super.lock, opal_mutex_t);
    return &module->super;
}
