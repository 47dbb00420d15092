/* The host's datatypes as layouts, compiled on first use and kept for as long as the type lives.
 *
 * A layout comes from the type's plain description. The host's raw convertor would give one vector
 * entry per block, and loses its place when it resumes inside one. Callers hold the process lock.
 */
#ifndef ORIEL_DATATYPE_H
#define ORIEL_DATATYPE_H

#include "ompi/mca/osc/rdma/core/layout.h"
#include "ompi/mca/osc/rdma/core/predefined.h"

typedef struct {
    const ompi_datatype_t *base; /* the one predefined type that it is made of, or NULL */
    oriel_predefined_t element;
    oriel_layout_t *layout;
} oriel_datatype_t;

/** The compiled form of a non-empty type; NULL if memory runs out or its bounds overflow. */
const oriel_datatype_t *oriel_datatype_compiled(ompi_datatype_t *type);

/** `count` instances at `address`. The buffer has no layout if its bytes are contiguous. */
oriel_buffer_t oriel_datatype_buffer(const oriel_datatype_t *type, uint64_t address,
                                     uint64_t count);

void oriel_datatype_finalize(void);

#endif /* ORIEL_DATATYPE_H */
