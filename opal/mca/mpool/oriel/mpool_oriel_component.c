/* mpool oriel: serves MPI_Alloc_mem from the pool, which the node's other processes can map. */
#include "opal_config.h"

#include "opal/constants.h"
#include "opal/mca/base/mca_base_var.h"
#include "opal/mca/mpool/mpool.h"

#include "opal/mca/common/oriel/heap.h"
#include "opal/mca/common/oriel/host/version.h"

#include <string.h>
#include <strings.h>

/* The host's own allocator bids 50 and wins ties; hugepage bids 70 for a page size that it has. */
enum { DEFAULT_PRIORITY = 60, PRIORITY_WHEN_NAMED = 100 };

OPAL_DECLSPEC extern mca_mpool_base_component_t mca_mpool_oriel_component;

static bool enable;
static int priority;
static size_t retention;

static void *pool_alloc(mca_mpool_base_module_t *module, size_t size, size_t alignment,
                        uint32_t flags)
{
    (void) module;
    (void) flags;
    return oriel_heap_alloc(&oriel_pool, size, alignment);
}

static void *pool_realloc(mca_mpool_base_module_t *module, void *block, size_t size)
{
    (void) module;
    return oriel_heap_realloc(&oriel_pool, block, size);
}

static void pool_free(mca_mpool_base_module_t *module, void *block)
{
    (void) module;
    oriel_heap_free(&oriel_pool, block);
}

static mca_mpool_base_module_t pool_module = {
    .mpool_component = &mca_mpool_oriel_component,
    .mpool_alloc = pool_alloc,
    .mpool_realloc = pool_realloc,
    .mpool_free = pool_free,
    .flags = MCA_MPOOL_FLAGS_MPI_ALLOC_MEM,
};

static bool starts_with(const char *text, const char *prefix)
{
    return strncasecmp(text, prefix, strlen(prefix)) == 0;
}

/* Hints are a comma-separated list of key=value. Returns -1 if one asks for other memory. */
static int bid_for(const char *hints)
{
    static const char own_name[] = "mpool=oriel";
    int bid = priority;
    while (hints != NULL && *hints != '\0') {
        hints += strspn(hints, ", ");
        size_t length = strcspn(hints, ", ");
        if (length == strlen(own_name) && starts_with(hints, own_name)) {
            bid = PRIORITY_WHEN_NAMED;
        } else if (starts_with(hints, "mpool=") || starts_with(hints, "page_size=")
                   || starts_with(hints, "memkind_")) {
            return -1;
        }
        hints += length;
    }
    return bid;
}

static int component_query(const char *hints, int *bid, mca_mpool_base_module_t **module)
{
    *bid = bid_for(hints);
    *module = &pool_module;
    return *bid >= 0 ? OPAL_SUCCESS : OPAL_ERR_NOT_FOUND;
}

static void register_parameter(const char *name, const char *help, mca_base_var_type_t type,
                               mca_base_var_info_lvl_t level, void *storage)
{
    mca_base_component_var_register(&mca_mpool_oriel_component.mpool_version, name, help, type,
                                    NULL, 0, 0, level, MCA_BASE_VAR_SCOPE_READONLY, storage);
}

static int component_register(void)
{
    if (!oriel_host_matches("mpool oriel")) {
        return OPAL_ERR_NOT_AVAILABLE;
    }
    enable = true;
    register_parameter("enable",
                       "Serve MPI_Alloc_mem and MPI_Win_allocate from memory that the node's other "
                       "ranks can map. Such memory is shared with a forked child and gets no "
                       "transparent huge pages",
                       MCA_BASE_VAR_TYPE_BOOL, OPAL_INFO_LVL_3, &enable);
    priority = DEFAULT_PRIORITY;
    register_parameter("priority",
                       "Priority of this pool; it serves plain MPI_Alloc_mem only above 50",
                       MCA_BASE_VAR_TYPE_INT, OPAL_INFO_LVL_6, &priority);
    retention = ORIEL_HEAP_DEFAULT_RETENTION;
    register_parameter("retention",
                       "Bytes of freed memory that each process keeps for reuse; the rest goes "
                       "back to the system",
                       MCA_BASE_VAR_TYPE_SIZE_T, OPAL_INFO_LVL_4, &retention);
    return OPAL_SUCCESS;
}

static int component_open(void)
{
    if (!enable) {
        return OPAL_ERR_NOT_AVAILABLE;
    }
    oriel_heap_set_retention(&oriel_pool, retention);
    oriel_pool_enabled = true;
    return OPAL_SUCCESS;
}

static int component_close(void)
{
    oriel_pool_enabled = false;
    return OPAL_SUCCESS;
}

mca_mpool_base_component_t mca_mpool_oriel_component = {
    .mpool_version =
        {
            MCA_MPOOL_BASE_VERSION_3_0_0,
            .mca_component_name = "oriel",
            MCA_BASE_MAKE_VERSION(component, OPAL_MAJOR_VERSION, OPAL_MINOR_VERSION,
                                  OPAL_RELEASE_VERSION),
            .mca_open_component = component_open,
            .mca_close_component = component_close,
            .mca_register_component_params = component_register,
        },
    .mpool_query = component_query,
};
