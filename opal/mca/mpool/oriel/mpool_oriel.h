/* The parts of mpool oriel, which serves MPI_Alloc_mem. */
#ifndef ORIEL_MPOOL_H
#define ORIEL_MPOOL_H

#include "opal/mca/common/oriel/compat/series.h"

/** What a program asks for in MPI_Alloc_mem's info key mpool_hints, a list of key=value. */
typedef struct {
    bool names_oriel;
    bool wants_other_memory; /* that of another mpool, or of memkind */
    size_t page_size;        /* 0 unless a possible one was asked for */
} oriel_hints_t;

/** `text` may be NULL. What is not understood is ignored. mpool=hugepage means `huge_page_size`. */
oriel_hints_t oriel_hints_parse(const char *text, size_t huge_page_size);

/** Whether some system might have pages of this size. */
bool oriel_is_page_size(size_t size);

/** The module that serves MPI_Alloc_mem from malloc, the only allocator whose blocks a memory
 *  checker knows. NULL unless the parameter `use_malloc` is on. */
extern mca_mpool_base_module_t *oriel_malloc_module;

/** Register that parameter, which is on by default under a memory checker. */
void oriel_malloc_module_register(mca_mpool_base_component_t *component);

/** On which NUMA nodes the pool's pages go. A policy belongs to the segment's file, so it also
 *  governs pages that another process touches first, or that are freed and used again. It is a
 *  preference: a full node spills over, and if the kernel refuses it, first touch decides. */
typedef enum {
    ORIEL_NUMA_FIRST_TOUCH,
    ORIEL_NUMA_LOCAL, /* first touch, unless this process is bound within one node */
    ORIEL_NUMA_INTERLEAVE,
} oriel_numa_policy_t;

/** Apply the policy to the segments that are made between these two calls. */
void oriel_numa_start(oriel_numa_policy_t policy);
void oriel_numa_stop(void);

#endif /* ORIEL_MPOOL_H */
