/* Serves MPI_Alloc_mem from malloc, the only allocator whose blocks a memory checker knows. */
#ifndef ORIEL_MALLOC_MODULE_H
#define ORIEL_MALLOC_MODULE_H

#include "opal/mca/common/oriel/compat/mpool.h"

/** Registers the parameter `use_malloc`, which is on by default under a memory checker. */
void oriel_malloc_module_register(mca_mpool_base_component_t *component);

/** NULL unless that parameter is on. */
extern mca_mpool_base_module_t *oriel_malloc_module;

#endif /* ORIEL_MALLOC_MODULE_H */
