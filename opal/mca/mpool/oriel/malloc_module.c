/* The module that serves MPI_Alloc_mem from malloc, for memory checkers. */
#include "opal/mca/mpool/oriel/mpool_oriel.h"

#include "opal/mca/common/oriel/compat/parameter.h"
#include "opal/mca/common/oriel/system.h"

#include <stdlib.h>
#include <string.h>

mca_mpool_base_module_t *oriel_malloc_module;

/* Zeros, because valgrind does not see another process or a NIC write: it would report each use
 * of what they wrote as uninitialised. */
static void *alloc_zeros(mca_mpool_base_module_t *module, size_t size, size_t alignment,
                         uint32_t flags)
{
    (void) module;
    (void) flags;
    if (alignment <= _Alignof(max_align_t)) {
        return calloc(1, size);
    }
    void *block;
    return posix_memalign(&block, alignment, size) == 0 ? memset(block, 0, size) : NULL;
}

static void *realloc_block(mca_mpool_base_module_t *module, void *block, size_t size)
{
    (void) module;
    return realloc(block, size);
}

static void free_block(mca_mpool_base_module_t *module, void *block)
{
    (void) module;
    free(block);
}

void oriel_malloc_module_register(mca_mpool_base_component_t *component)
{
    static mca_mpool_base_module_t module = {.mpool_alloc = alloc_zeros,
                                             .mpool_realloc = realloc_block,
                                             .mpool_free = free_block,
                                             .flags = MCA_MPOOL_FLAGS_MPI_ALLOC_MEM};
    static bool use_malloc;
    static const oriel_parameter_t parameter = {
        "use_malloc", &use_malloc, MCA_BASE_VAR_TYPE_BOOL, OPAL_INFO_LVL_4,
        .help = "Serve MPI_Alloc_mem from malloc, so that a memory checker sees its blocks. On by "
                "default under one, such as AddressSanitizer or valgrind"};
    use_malloc = oriel_memory_checker_is_active();
    oriel_parameter_register(&component->mpool_version, &parameter);
    module.mpool_component = component;
    oriel_malloc_module = use_malloc ? &module : NULL;
}
