/* mpool oriel: serves MPI_Alloc_mem from the pool, which the node's other processes can map. */
#include "opal_config.h"

#include "opal/constants.h"
#include "opal/mca/base/mca_base_pvar.h"
#include "opal/util/output.h"

#include "opal/mca/common/oriel/alloc/heap.h"
#include "opal/mca/common/oriel/compat/series.h"
#include "opal/mca/common/oriel/compat/parameter.h"
#include "opal/mca/common/oriel/system.h"
#include "opal/mca/mpool/oriel/mpool_oriel.h"

#include <pthread.h>

/* Open MPI's own allocator bids 50 and wins ties. Its hugepage pool bids 70 for a page size that it
 * has, and 100 when named. */
enum { DEFAULT_PRIORITY = 60, BONUS_FOR_PAGE_SIZE = 20, PRIORITY_WHEN_NAMED = 100 };

OPAL_DECLSPEC extern mca_mpool_base_component_t mca_mpool_oriel_component;

typedef struct {
    mca_mpool_base_module_t super;
    oriel_heap_t *heap;
} module_t;

static bool enable, fork_copy;
static int priority;
static size_t retention;
static size_t page_size, hinted_huge_page_size;
static int numa_policy;

static void *pool_alloc(mca_mpool_base_module_t *module, size_t size, size_t alignment,
                        uint32_t flags)
{
    (void) flags;
    return oriel_heap_alloc(((module_t *) module)->heap, size, alignment);
}

static void *pool_realloc(mca_mpool_base_module_t *module, void *block, size_t size)
{
    return oriel_heap_realloc(((module_t *) module)->heap, block, size);
}

static void pool_free(mca_mpool_base_module_t *module, void *block)
{
    oriel_heap_free(((module_t *) module)->heap, block);
}

static module_t pool_module = {
    .super = {.mpool_component = &mca_mpool_oriel_component,
              .mpool_alloc = pool_alloc,
              .mpool_realloc = pool_realloc,
              .mpool_free = pool_free,
              .flags = MCA_MPOOL_FLAGS_MPI_ALLOC_MEM},
    .heap = &oriel_pool,
};

/* A module for each page size that a hint has asked for, indexed by its logarithm. The lock guards
 * making them. */
static pthread_mutex_t hinted_lock = PTHREAD_MUTEX_INITIALIZER;
static module_t hinted_modules[64];

static void configure(oriel_heap_t *heap, size_t wanted_page_size)
{
    oriel_heap_set_retention(heap, retention);
    oriel_heap_set_huge_pages(heap, wanted_page_size > oriel_page_size() ? wanted_page_size : 0);
}

static module_t *module_for(size_t wanted_page_size)
{
    if (wanted_page_size == 0 || wanted_page_size == page_size) {
        return &pool_module;
    }
    module_t *module = &hinted_modules[__builtin_ctzll(wanted_page_size)];
    pthread_mutex_lock(&hinted_lock);
    if (module->heap == NULL && (module->heap = oriel_heap_create()) != NULL) {
        module->super = pool_module.super;
        configure(module->heap, wanted_page_size);
    }
    module = module->heap != NULL ? module : &pool_module;
    pthread_mutex_unlock(&hinted_lock);
    return module;
}

static int component_query(const char *text, int *bid, mca_mpool_base_module_t **module)
{
    if (text == NULL) {
        /* Open MPI asks again for every MPI_Alloc_mem. */
        *bid = priority;
        *module = oriel_malloc_module != NULL ? oriel_malloc_module : &pool_module.super;
        return OPAL_SUCCESS;
    }
    oriel_hints_t hints = oriel_hints_parse(text, hinted_huge_page_size);
    if (hints.wants_other_memory) {
        return OPAL_ERR_NOT_FOUND;
    }
    *bid = hints.names_oriel ? PRIORITY_WHEN_NAMED
                             : priority + (hints.page_size != 0 ? BONUS_FOR_PAGE_SIZE : 0);
    *module =
        oriel_malloc_module != NULL ? oriel_malloc_module : &module_for(hints.page_size)->super;
    return OPAL_SUCCESS;
}

static const mca_base_var_enum_value_t numa_policies[] = {{ORIEL_NUMA_FIRST_TOUCH, "first_touch"},
                                                          {ORIEL_NUMA_LOCAL, "local"},
                                                          {ORIEL_NUMA_INTERLEAVE, "interleave"},
                                                          {0, NULL}};

static const oriel_parameter_t parameters[] = {
    {"enable", &enable, MCA_BASE_VAR_TYPE_BOOL, OPAL_INFO_LVL_3,
     .help = "Serve MPI_Alloc_mem and MPI_Win_allocate from memory that the node's other ranks can "
             "map. Most systems give such memory no transparent huge pages at first touch"},
    {"fork_copy", &fork_copy, MCA_BASE_VAR_TYPE_BOOL, OPAL_INFO_LVL_4,
     .help = "Copy MPI_Alloc_mem memory for a forked child. With 0 a fork copies nothing; the "
             "child's writes stay its own, but it may see its parent's later writes"},
    {"priority", &priority, MCA_BASE_VAR_TYPE_INT, OPAL_INFO_LVL_6,
     .help = "Priority of this pool; it serves plain MPI_Alloc_mem only above 50"},
    {"retention", &retention, MCA_BASE_VAR_TYPE_SIZE_T, OPAL_INFO_LVL_4,
     .help = "Bytes of freed memory that each process keeps for reuse; the rest goes back to the "
             "system"},
    {"page_size", &page_size, MCA_BASE_VAR_TYPE_SIZE_T, OPAL_INFO_LVL_4,
     .help = "Size of the huge pages to use while the system has any, such as 2M; 0 for ordinary "
             "pages. They go back only when a whole segment is free"},
    {"numa", &numa_policy, MCA_BASE_VAR_TYPE_INT, OPAL_INFO_LVL_4, .choices = numa_policies,
     .help = "Where the pool's pages go: near whichever rank touches them first, to the NUMA node "
             "that their owner is bound to, or to all nodes in turn"},
};

typedef struct {
    const char *name;
    int class;
    size_t offset;
    const char *help;
} counter_t;

static const counter_t counters[] = {
    {"allocations", MCA_BASE_PVAR_CLASS_COUNTER, offsetof(oriel_heap_stats_t, allocations),
     "Blocks handed out for MPI_Alloc_mem and for allocated windows"},
    {"failures", MCA_BASE_PVAR_CLASS_COUNTER, offsetof(oriel_heap_stats_t, failures),
     "Requests that the pool had no room for, and left to private memory"},
    {"bytes", MCA_BASE_PVAR_CLASS_LEVEL, offsetof(oriel_heap_stats_t, bytes),
     "Bytes in the blocks that are in use now"},
    {"bytes_peak", MCA_BASE_PVAR_CLASS_LEVEL, offsetof(oriel_heap_stats_t, peak_bytes),
     "Most bytes that were in use at once, added up over the page sizes"},
};

static unsigned long counter_of(const counter_t *counter, oriel_heap_t *heap)
{
    oriel_heap_stats_t stats = heap != NULL ? oriel_heap_stats(heap) : (oriel_heap_stats_t){0};
    return *(const unsigned long *) ((const char *) &stats + counter->offset);
}

static int read_counter(const mca_base_pvar_t *variable, void *value, void *object)
{
    (void) object;
    const counter_t *counter = variable->ctx;
    unsigned long sum = counter_of(counter, &oriel_pool);
    unsigned long of_windows = counter_of(counter, &oriel_window_pool);
    if (counter->offset != offsetof(oriel_heap_stats_t, peak_bytes)) {
        sum += of_windows;
    } else if (of_windows > sum) {
        sum = of_windows;
    }
    pthread_mutex_lock(&hinted_lock);
    for (size_t i = 0; i < sizeof hinted_modules / sizeof *hinted_modules; i++) {
        sum += counter_of(counter, hinted_modules[i].heap);
    }
    pthread_mutex_unlock(&hinted_lock);
    *(unsigned long *) value = sum;
    return OPAL_SUCCESS;
}

static int component_register(void)
{
    const mca_base_component_t *component = &mca_mpool_oriel_component.mpool_version;
    oriel_compat_announce_osc();
    enable = fork_copy = true;
    priority = DEFAULT_PRIORITY;
    retention = ORIEL_HEAP_DEFAULT_RETENTION;
    page_size = 0;
    numa_policy = ORIEL_NUMA_FIRST_TOUCH;
    for (size_t i = 0; i < sizeof parameters / sizeof *parameters; i++) {
        oriel_parameter_register(component, &parameters[i]);
    }
    oriel_malloc_module_register(&mca_mpool_oriel_component);
    for (size_t i = 0; i < sizeof counters / sizeof *counters; i++) {
        mca_base_component_pvar_register(
            component, counters[i].name, counters[i].help, OPAL_INFO_LVL_4, counters[i].class,
            MCA_BASE_VAR_TYPE_UNSIGNED_LONG, NULL, MCA_BASE_VAR_BIND_NO_OBJECT,
            MCA_BASE_PVAR_FLAG_READONLY | MCA_BASE_PVAR_FLAG_CONTINUOUS, read_counter, NULL, NULL,
            (void *) &counters[i]);
    }
    return OPAL_SUCCESS;
}

/* What the hint mpool=hugepage means to Open MPI's pool of that name, which registers an int. */
static size_t stock_huge_page_size(void)
{
    enum { STOCK_DEFAULT = 2 << 20 };
    const int *value = NULL;
    int index = mca_base_var_find("opal", "mpool", "hugepage", "page_size");
    return index >= 0 && mca_base_var_get_value(index, &value, NULL, NULL) == OPAL_SUCCESS
                   && value != NULL && oriel_is_page_size((size_t) *value)
               ? (size_t) *value
               : STOCK_DEFAULT;
}

static int component_open(void)
{
    if (!enable || oriel_fork_snapshot_enable(fork_copy) != 0) {
        return OPAL_ERR_NOT_AVAILABLE;
    }
    if (page_size != 0 && !oriel_is_page_size(page_size)) {
        opal_output(0, "Oriel: ignoring mpool_oriel_page_size: %zu is no page size", page_size);
        page_size = 0;
    }
    oriel_heap_uses_threads = &opal_uses_threads;
    hinted_huge_page_size = stock_huge_page_size();
    configure(&oriel_pool, page_size);
    configure(&oriel_window_pool, page_size);
    oriel_numa_start((oriel_numa_policy_t) numa_policy);
    oriel_pool_enabled = true;
    return OPAL_SUCCESS;
}

static int component_close(void)
{
    oriel_pool_enabled = false;
    oriel_numa_stop();
    return OPAL_SUCCESS;
}

mca_mpool_base_component_t mca_mpool_oriel_component = {
    .mpool_version =
        {
            ORIEL_MPOOL_VERSION,
            .mca_component_name = "oriel",
            MCA_BASE_MAKE_VERSION(component, OPAL_MAJOR_VERSION, OPAL_MINOR_VERSION,
                                  OPAL_RELEASE_VERSION),
            .mca_open_component = component_open,
            .mca_close_component = component_close,
            .mca_register_component_params = component_register,
        },
    .mpool_query = component_query,
};
