/* Open MPI's datatypes and operations, as Oriel's layouts, elements and reductions.
 *
 * A type is compiled on first use, and the result is usually kept while the type lives. It comes
 * from the type's plain description: Open MPI's raw convertor would give one entry per block, and
 * loses its place when it resumes inside one. Any thread may call these.
 */
#ifndef ORIEL_OSC_DATATYPE_DATATYPE_H
#define ORIEL_OSC_DATATYPE_DATATYPE_H

#include "ompi_config.h"

#include "ompi/datatype/ompi_datatype.h"
#include "ompi/op/op.h"

#include "ompi/mca/osc/rdma/datatype/layout.h"
#include "ompi/mca/osc/rdma/datatype/reduce.h"

typedef struct {
    uint8_t element;     /* an oriel_element_t */
    uint8_t plain_size;  /* the size, or 0 if an array of this type has gaps */
    uint16_t operations; /* a bit for each oriel_op_t that MPI defines on it */
} oriel_predefined_t;

enum { ORIEL_PREDEFINED_TYPES = 128 };

/* By Fortran handle, which Open MPI hands out to predefined objects first. */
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

/** ORIEL_OPS, which no type has, for MPI_OP_NULL and users' operations. */
ORIEL_INLINE oriel_op_t oriel_op_of(const ompi_op_t *op)
{
    unsigned handle =
        ORIEL_LIKELY(op != NULL) ? (unsigned) op->o_f_to_c_index : OMPI_OP_BASE_FORTRAN_NULL;
    return ORIEL_LIKELY(handle < OMPI_OP_BASE_FORTRAN_OP_MAX) ? oriel_predefined_operations[handle]
                                                              : ORIEL_OPS;
}

ORIEL_INLINE bool oriel_predefined_has(oriel_predefined_t type, oriel_op_t operation)
{
    return type.operations >> operation & 1;
}

typedef struct oriel_datatype {
    const ompi_datatype_t *base; /* the one predefined type that it is made of, or NULL */
    oriel_predefined_t element;
    bool is_transient;    /* it was compiled for one call, and goes with its release */
    _Atomic uint8_t uses; /* only the first few are counted, and threads may lose some */
    oriel_layout_t *layout;
} oriel_datatype_t;

/** The compiled form of a non-empty type; NULL if memory runs out or its bounds overflow. Release
 *  it within the same MPI call. */
const oriel_datatype_t *oriel_datatype_compiled(ompi_datatype_t *type);

void oriel_datatype_destroy_transient(const oriel_datatype_t *type);

/** Takes NULL. */
ORIEL_INLINE void oriel_datatype_release(const oriel_datatype_t *type)
{
    if (type != NULL && type->is_transient) {
        oriel_datatype_destroy_transient(type);
    }
}

/** `count` instances at `address`. The buffer has no layout if its bytes are contiguous. */
ORIEL_INLINE oriel_buffer_t oriel_datatype_buffer(const oriel_datatype_t *type, uint64_t address,
                                                  uint64_t count)
{
    const oriel_layout_t *layout = type->layout;
    bool one_block = layout->node_count == 1 && layout->nodes[0].count == 1;
    if (one_block && (count == 1 || layout->extent == (int64_t) layout->size)) {
        return oriel_buffer_of(address + (uint64_t) layout->low, layout->size * count);
    }
    return (oriel_buffer_t){address, layout->size * count, layout, count};
}

void oriel_datatype_finalize(void);

#endif /* ORIEL_OSC_DATATYPE_DATATYPE_H */
