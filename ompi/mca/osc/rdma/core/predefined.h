/* The host's predefined datatypes and operations, as elements and reductions. */
#ifndef ORIEL_PREDEFINED_H
#define ORIEL_PREDEFINED_H

#include "ompi_config.h"

#include "ompi/datatype/ompi_datatype.h"
#include "ompi/op/op.h"

#include "ompi/mca/osc/rdma/core/compiler.h"
#include "ompi/mca/osc/rdma/core/reduce.h"

typedef struct {
    uint8_t element;     /* an oriel_element_t */
    uint8_t plain_size;  /* the size, or 0 if an array of this type has gaps */
    uint16_t operations; /* a bit for each oriel_operation_t that MPI defines on it */
} oriel_predefined_t;

enum { ORIEL_PREDEFINED_TYPES = 128 };

/* By Fortran handle, which the host hands out to predefined objects first. */
extern ORIEL_HIDDEN oriel_predefined_t oriel_predefined_types[ORIEL_PREDEFINED_TYPES];
extern ORIEL_HIDDEN const uint8_t oriel_predefined_operations[OMPI_OP_BASE_FORTRAN_OP_MAX];

void oriel_predefined_init(void);

/** Describe any predefined type. NULL stands for a mixture, which can only be moved as bytes. */
oriel_predefined_t oriel_predefined_classify(const ompi_datatype_t *type);

/** The quick way, for the named types; all zeros for any other. */
ORIEL_INLINE oriel_predefined_t oriel_predefined_of(const ompi_datatype_t *type)
{
    unsigned handle = (unsigned) type->d_f_to_c_index;
    return ORIEL_LIKELY(handle < ORIEL_PREDEFINED_TYPES) ? oriel_predefined_types[handle]
                                                         : (oriel_predefined_t){0};
}

/** ORIEL_OPERATIONS, which no type has, for MPI_OP_NULL and users' operations. */
ORIEL_INLINE oriel_operation_t oriel_operation_of(const ompi_op_t *op)
{
    unsigned handle =
        ORIEL_LIKELY(op != NULL) ? (unsigned) op->o_f_to_c_index : OMPI_OP_BASE_FORTRAN_NULL;
    return ORIEL_LIKELY(handle < OMPI_OP_BASE_FORTRAN_OP_MAX) ? oriel_predefined_operations[handle]
                                                              : ORIEL_OPERATIONS;
}

ORIEL_INLINE bool oriel_predefined_has(oriel_predefined_t type, oriel_operation_t operation)
{
    return type.operations >> operation & 1;
}

#endif /* ORIEL_PREDEFINED_H */
