/* rcache oriel: parameters, counters, and standing in for grdma. */
#include "opal/mca/rcache/oriel/rcache_oriel.h"

#include "opal/constants.h"
#include "opal/mca/base/mca_base_pvar.h"
#include "opal/mca/base/mca_base_var.h"
#include "opal/mca/rcache/base/base.h"
#include "opal/runtime/opal_params.h"

#include "opal/mca/common/oriel/compat/series.h"
#include "opal/mca/common/oriel/compat/parameter.h"
#include "opal/mca/common/oriel/compat/patches.h"

enum { HOOKS, USERFAULTFD, NONE };
enum { DEFAULT_MAX_COUNT = 1 << 18, DEFAULT_CHUNK_SIZE = 2 << 20 };

static const oriel_monitor_t *const monitors[] = {
    [HOOKS] = &oriel_monitor_hooks,
    [USERFAULTFD] = &oriel_monitor_userfaultfd,
    [NONE] = &oriel_monitor_none,
};

typedef struct {
    oriel_cache_counter_t counter;
    int class;
    const char *name, *help;
} counter_t;

static const counter_t counters[] = {
    {ORIEL_CACHE_HITS, MCA_BASE_PVAR_CLASS_COUNTER, "hits",
     "Requests that an existing registration served"},
    {ORIEL_CACHE_MISSES, MCA_BASE_PVAR_CLASS_COUNTER, "misses",
     "Requests that needed a new registration"},
    {ORIEL_CACHE_EVICTIONS, MCA_BASE_PVAR_CLASS_COUNTER, "evictions",
     "Unused registrations that were given up to make room"},
    {ORIEL_CACHE_INVALIDATIONS, MCA_BASE_PVAR_CLASS_COUNTER, "invalidations",
     "Registrations that were dropped because some of their memory was released"},
    {ORIEL_CACHE_BYTES, MCA_BASE_PVAR_CLASS_LEVEL, "bytes", "Bytes that are registered now"},
};

static bool replace_grdma, print_stats;
static int first_monitor;
static oriel_cache_amount_t idle_limit;
static size_t chunk_size;

static bool grdma_stats_are_wanted(void)
{
    const bool *value = NULL;
    int index = mca_base_var_find("opal", "rcache", "grdma", "print_stats");
    return index >= 0 && mca_base_var_get_value(index, &value, NULL, NULL) == OPAL_SUCCESS
           && value != NULL && *value;
}

static mca_rcache_base_module_t *component_init(mca_rcache_base_resources_t *resources)
{
    /* Read only now: the host settles mpi_leave_pinned just before it creates the first module. */
    bool is_lazy = opal_leave_pinned != 0 || opal_leave_pinned_pipeline;
    oriel_registry_settings_t settings = {
        .monitors = &monitors[is_lazy ? first_monitor : NONE],
        .idle_limit = is_lazy ? idle_limit : (oriel_cache_amount_t){0},
        .chunk_size = chunk_size,
    };
    return oriel_rcache_module_create(resources, &settings,
                                      print_stats || grdma_stats_are_wanted());
}

static int read_counter(const mca_base_pvar_t *variable, void *value, void *object)
{
    (void) object;
    const counter_t *counter = variable->ctx;
    *(unsigned long *) value = oriel_registry_counter(counter->counter);
    return OPAL_SUCCESS;
}

static void register_counters(void)
{
    for (size_t i = 0; i < sizeof counters / sizeof *counters; i++) {
        mca_base_component_pvar_register(
            &mca_rcache_oriel_component.rcache_version, counters[i].name, counters[i].help,
            OPAL_INFO_LVL_4, counters[i].class, MCA_BASE_VAR_TYPE_UNSIGNED_LONG, NULL,
            MCA_BASE_VAR_BIND_NO_OBJECT,
            MCA_BASE_PVAR_FLAG_READONLY | MCA_BASE_PVAR_FLAG_CONTINUOUS, read_counter, NULL, NULL,
            (void *) &counters[i]);
    }
}

static void register_parameter(const char *name, const char *help, mca_base_var_type_t type,
                               const mca_base_var_enum_value_t *values, void *storage)
{
    oriel_parameter_register(
        &mca_rcache_oriel_component.rcache_version,
        &(oriel_parameter_t){name, storage, type, OPAL_INFO_LVL_4, help, .choices = values});
}

static void register_monitor_parameter(void)
{
    const mca_base_var_enum_value_t names[] = {{HOOKS, monitors[HOOKS]->name},
                                               {USERFAULTFD, monitors[USERFAULTFD]->name},
                                               {NONE, monitors[NONE]->name},
                                               {0, NULL}};
    first_monitor = HOOKS;
    register_parameter("monitor",
                       "How to learn that memory was unmapped; one that is unavailable falls back "
                       "to the next. With none, only pool memory stays cached",
                       MCA_BASE_VAR_TYPE_INT, names, &first_monitor);
}

static int component_register(void)
{
    oriel_compat_announce_osc();
    replace_grdma = true;
    register_parameter("replace_grdma", "Serve the BTLs that ask for the cache named grdma",
                       MCA_BASE_VAR_TYPE_BOOL, NULL, &replace_grdma);
    idle_limit = (oriel_cache_amount_t){.count = DEFAULT_MAX_COUNT, .bytes = SIZE_MAX};
    register_parameter("max_count", "Most unused registrations that each cache keeps",
                       MCA_BASE_VAR_TYPE_SIZE_T, NULL, &idle_limit.count);
    register_parameter("max_bytes", "Most bytes of unused registrations that each cache keeps",
                       MCA_BASE_VAR_TYPE_SIZE_T, NULL, &idle_limit.bytes);
    chunk_size = DEFAULT_CHUNK_SIZE;
    register_parameter("chunk_size",
                       "Pool memory is registered in aligned chunks of this many bytes, rounded "
                       "down to a power of two; 0 registers only the pages that are asked for",
                       MCA_BASE_VAR_TYPE_SIZE_T, NULL, &chunk_size);
    print_stats = false;
    register_parameter("print_stats", "Print each cache's counters at the end of the run",
                       MCA_BASE_VAR_TYPE_BOOL, NULL, &print_stats);
    register_counters();
    register_monitor_parameter();
    return OPAL_SUCCESS;
}

static int component_open(void)
{
    oriel_compat_avoid_crashing_hooks();
    if (replace_grdma) {
        oriel_compat_replace_grdma(component_init);
    }
    return OPAL_SUCCESS;
}

mca_rcache_base_component_t mca_rcache_oriel_component = {
    .rcache_version =
        {
            MCA_RCACHE_BASE_VERSION_3_0_0,
            .mca_component_name = "oriel",
            MCA_BASE_MAKE_VERSION(component, OPAL_MAJOR_VERSION, OPAL_MINOR_VERSION,
                                  OPAL_RELEASE_VERSION),
            .mca_open_component = component_open,
            .mca_register_component_params = component_register,
        },
    .rcache_init = component_init,
};
