#include "ompi/mca/osc/rdma/datatype/datatype.h"

#include "opal/class/opal_pointer_array.h"

_Static_assert(ORIEL_OPS < 16, "each operation, and the lack of one, needs a bit");

oriel_predefined_t oriel_predefined_types[ORIEL_PREDEFINED_TYPES];

const uint8_t oriel_predefined_operations[OMPI_OP_BASE_FORTRAN_OP_MAX] = {
    [OMPI_OP_BASE_FORTRAN_NULL] = ORIEL_OPS,      [OMPI_OP_BASE_FORTRAN_MAX] = ORIEL_MAX,
    [OMPI_OP_BASE_FORTRAN_MIN] = ORIEL_MIN,       [OMPI_OP_BASE_FORTRAN_SUM] = ORIEL_SUM,
    [OMPI_OP_BASE_FORTRAN_PROD] = ORIEL_PROD,     [OMPI_OP_BASE_FORTRAN_LAND] = ORIEL_LAND,
    [OMPI_OP_BASE_FORTRAN_BAND] = ORIEL_BAND,     [OMPI_OP_BASE_FORTRAN_LOR] = ORIEL_LOR,
    [OMPI_OP_BASE_FORTRAN_BOR] = ORIEL_BOR,       [OMPI_OP_BASE_FORTRAN_LXOR] = ORIEL_LXOR,
    [OMPI_OP_BASE_FORTRAN_BXOR] = ORIEL_BXOR,     [OMPI_OP_BASE_FORTRAN_MAXLOC] = ORIEL_MAXLOC,
    [OMPI_OP_BASE_FORTRAN_MINLOC] = ORIEL_MINLOC, [OMPI_OP_BASE_FORTRAN_REPLACE] = ORIEL_REPLACE,
    [OMPI_OP_BASE_FORTRAN_NO_OP] = ORIEL_NO_OP,
};

enum { MOVES = 1 << ORIEL_REPLACE | 1 << ORIEL_NO_OP };

/* The element of this size among first..last, or ORIEL_ELEMENTS. */
static oriel_element_t sized(oriel_element_t first, oriel_element_t last, size_t size)
{
    for (oriel_element_t element = first; element <= last; element++) {
        if (oriel_elements[element].size == size) {
            return element;
        }
    }
    return ORIEL_ELEMENTS;
}

static bool is_fortran(const ompi_datatype_t *type)
{
    return (type->super.flags & OMPI_DATATYPE_FLAG_DATA_LANGUAGE)
           == OMPI_DATATYPE_FLAG_DATA_FORTRAN;
}

/* `kind` is Open MPI's class of the type for reductions. */
static oriel_element_t element_of(const ompi_datatype_t *type, int kind)
{
    size_t size = type->super.size;
    /* Open MPI takes REAL*16 for C's long double, which on x86-64 has another format. */
    bool quad = is_fortran(type);
    switch (kind) {
    case OMPI_OP_BASE_TYPE_UINT8_T:
    case OMPI_OP_BASE_TYPE_UINT16_T:
    case OMPI_OP_BASE_TYPE_UINT32_T:
    case OMPI_OP_BASE_TYPE_UINT64_T:
    case OMPI_OP_BASE_TYPE_UNSIGNED_LONG:
    case OMPI_OP_BASE_TYPE_BOOL:
    case OMPI_OP_BASE_TYPE_LOGICAL:
        return type == MPI_OFFSET ? sized(ORIEL_INT8, ORIEL_INT64, size)
                                  : sized(ORIEL_UINT8, ORIEL_UINT64, size);
    case OMPI_OP_BASE_TYPE_INT8_T:
    case OMPI_OP_BASE_TYPE_INT16_T:
    case OMPI_OP_BASE_TYPE_INT32_T:
    case OMPI_OP_BASE_TYPE_INT64_T:
    case OMPI_OP_BASE_TYPE_LONG:
    case OMPI_OP_BASE_TYPE_INTEGER:
    case OMPI_OP_BASE_TYPE_WCHAR:
        return sized(ORIEL_INT8, ORIEL_INT64, size);
    case OMPI_OP_BASE_TYPE_FLOAT:
    case OMPI_OP_BASE_TYPE_DOUBLE:
    case OMPI_OP_BASE_TYPE_REAL:
    case OMPI_OP_BASE_TYPE_DOUBLE_PRECISION:
        return sized(ORIEL_FLOAT, ORIEL_DOUBLE, size);
    case OMPI_OP_BASE_TYPE_LONG_DOUBLE:
        return quad ? ORIEL_QUAD : ORIEL_LONG_DOUBLE;
    case OMPI_OP_BASE_TYPE_C_FLOAT_COMPLEX:
    case OMPI_OP_BASE_TYPE_C_DOUBLE_COMPLEX:
        return sized(ORIEL_FLOAT_COMPLEX, ORIEL_DOUBLE_COMPLEX, size);
    case OMPI_OP_BASE_TYPE_C_LONG_DOUBLE_COMPLEX:
        return quad ? ORIEL_QUAD_COMPLEX : ORIEL_LONG_DOUBLE_COMPLEX;
    case OMPI_OP_BASE_TYPE_SHORT_INT:
        return ORIEL_SHORT_INT;
    case OMPI_OP_BASE_TYPE_2INT:
    case OMPI_OP_BASE_TYPE_2INTEGER:
        return sized(ORIEL_INT_INT, ORIEL_INT_INT, size);
    case OMPI_OP_BASE_TYPE_LONG_INT:
        return ORIEL_LONG_INT;
    case OMPI_OP_BASE_TYPE_FLOAT_INT:
        return ORIEL_FLOAT_INT;
    case OMPI_OP_BASE_TYPE_DOUBLE_INT:
        return ORIEL_DOUBLE_INT;
    case OMPI_OP_BASE_TYPE_LONG_DOUBLE_INT:
        return ORIEL_LONG_DOUBLE_INT;
    case OMPI_OP_BASE_TYPE_2REAL:
    case OMPI_OP_BASE_TYPE_2DOUBLE_PRECISION:
        return sized(ORIEL_FLOAT_FLOAT, ORIEL_DOUBLE_DOUBLE, size);
    default:
        return ORIEL_ELEMENTS;
    }
}

/* Open MPI checks MPI_Accumulate against its own kernels; the other calls get the same answer. */
static unsigned operations_of(oriel_element_t element, int kind)
{
    oriel_kernel_t *const *kernels = oriel_elements[element].kernels;
    unsigned operations =
        MOVES | (unsigned) (kernels[ORIEL_COMPARE_SWAP] != NULL) << ORIEL_COMPARE_SWAP;
    for (int handle = OMPI_OP_BASE_FORTRAN_MAX; handle < OMPI_OP_BASE_FORTRAN_REPLACE; handle++) {
        const ompi_op_t *op = opal_pointer_array_get_item(ompi_op_f_to_c_table, handle);
        oriel_op_t operation = oriel_predefined_operations[handle];
        if (op->o_func.intrinsic.fns[kind] != NULL && kernels[operation] != NULL) {
            operations |= 1U << operation;
        }
    }
    return operations;
}

oriel_predefined_t oriel_predefined_classify(const ompi_datatype_t *type)
{
    oriel_predefined_t described = {.element = ORIEL_UINT8, .operations = MOVES};
    if (type == NULL) {
        return described;
    }
    size_t size = type->super.size;
    if (size <= ORIEL_ELEMENT_MAX_SIZE && type->super.ub - type->super.lb == (ptrdiff_t) size) {
        described.plain_size = (uint8_t) size;
    }
    int kind = (unsigned) type->id < OMPI_DATATYPE_MAX_PREDEFINED ? ompi_op_ddt_map[type->id] : -1;
    oriel_element_t element = element_of(type, kind);
    if (element != ORIEL_ELEMENTS) {
        described.operations = (uint16_t) operations_of(element, kind);
    } else {
        /* Without arithmetic, any element of the same size moves it atomically. */
        element = sized(ORIEL_UINT8, ORIEL_QUAD_COMPLEX, size);
    }
    if (element != ORIEL_ELEMENTS) {
        described.element = (uint8_t) element;
    }
    return described;
}

void oriel_predefined_init(void)
{
    for (int handle = 0; handle < ORIEL_PREDEFINED_TYPES; handle++) {
        const ompi_datatype_t *type =
            opal_pointer_array_get_item(&ompi_datatype_f_to_c_table, handle);
        if (type != NULL && ompi_datatype_is_predefined(type) && type->super.size != 0) {
            oriel_predefined_types[handle] = oriel_predefined_classify(type);
        }
    }
}
