/* The info key mpool_hints of MPI_Alloc_mem: a comma-separated list of key=value. */
#ifndef ORIEL_HINTS_H
#define ORIEL_HINTS_H

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    bool names_oriel;
    bool wants_other_memory;
    size_t page_size; /* 0 unless a possible one was asked for */
} oriel_hints_t;

/** `text` may be NULL. What is not understood is ignored. mpool=hugepage means `huge_page_size`. */
oriel_hints_t oriel_hints_parse(const char *text, size_t huge_page_size);

/** Whether some system might have pages of this size. */
bool oriel_is_page_size(size_t size);

#endif /* ORIEL_HINTS_H */
